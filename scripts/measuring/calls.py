"""One word or one sentence a call, beside KenLM. Each method prints its rows of the speed table."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import takewhile
from statistics import median

import kenlm

import ngramdb
import ngramdb.kenlm
from measuring.peers import Built, Peers
from measuring.tools import NGRAMDB, each, kenlm_program, print_row, process, seconds

FEWER_WORDS = 31_000


def in_turns(ours: Callable[[], object], peer: Callable[[], object], repeats: int) -> list[float]:
    """The best time of each. They alternate, so that a slow spell falls on both."""
    return list(
        map(min, zip(*((seconds(ours), seconds(peer)) for _ in range(repeats)), strict=True))
    )


class Calls:
    def __init__(self, peers: Peers) -> None:
        self.peers, self.lines = peers, peers.lines

    @cached_property
    def sentences(self) -> list[list[str]]:
        return [[*line.split(), "</s>"] for line in self.lines]

    def scoring(self, score: Callable[[str], float]) -> Callable[[], object]:
        return lambda: list(map(score, self.lines))

    def stepping(self, model: ngramdb.LanguageModel) -> None:
        with model.scorer(base=10) as scorer:
            step = scorer.step
            for sentence in self.sentences:
                state = scorer.start
                for word in sentence:
                    _, state = step(state, word)

    def base_scoring(self, module, model) -> None:
        score, state, following = model.BaseScore, module.State(), module.State()
        for sentence in self.sentences:
            model.BeginSentenceWrite(state)
            for word in sentence:
                score(state, word, following)
                state, following = following, state

    def one_at_a_time(self) -> None:
        peers, small = self.peers, self.peers.small
        lines, tokens = len(self.lines), sum(map(len, self.sentences))
        by_sentence = self.scoring(peers.kenlm.score)
        by_word = partial(self.base_scoring, kenlm, peers.kenlm)
        one, two = (ngramdb.load(small.compiled, threads=threads) for threads in (1, 2))
        same_calls = ngramdb.kenlm.Model(small.compiled)

        def live() -> ngramdb.LanguageModel:  # A new one, which remembers nothing.
            return ngramdb.load(small.store)

        for row, work, ours, peer, calls, repeats in [
            (
                "Q1",
                "compiled, a sentence",
                self.scoring(one.sentence_log_probability),
                by_sentence,
                lines,
                9,
            ),
            (
                "Q2",
                "compiled, a batch, 1 thread",
                partial(one.log_probabilities, self.lines),
                by_sentence,
                1,
                9,
            ),
            (
                "Q2",
                "compiled, a batch, 2 threads",
                partial(two.log_probabilities, self.lines),
                by_sentence,
                1,
                9,
            ),
            ("Q3", "compiled, a step", partial(self.stepping, one), by_word, tokens, 7),
            ("Q4", "live, a step", lambda: self.stepping(live()), by_word, tokens, 2),
            (
                "Q5",
                "live, a sentence",
                lambda: self.scoring(live().sentence_log_probability)(),
                by_sentence,
                lines,
                2,
            ),
            ("", "`ngramdb.kenlm`, `score`", self.scoring(same_calls.score), by_sentence, lines, 9),
            (
                "",
                "`ngramdb.kenlm`, `BaseScore`",
                partial(self.base_scoring, ngramdb.kenlm, same_calls),
                by_word,
                tokens,
                5,
            ),
        ]:
            peers.faster(row, work, *(time / calls for time in in_turns(ours, peer, repeats)))

    def compact(self) -> None:
        peers, small = self.peers, self.peers.small
        ours, theirs = (small.text.with_suffix(end) for end in (".compact", ".trie"))
        process(*NGRAMDB, "compile", small.store, ours, "--compact")
        process(
            kenlm_program("build_binary"), "-q", 8, "-b", 8, "-a", 255, "trie", small.arpa, theirs
        )
        model, peer = ngramdb.load(ours), kenlm.Model(str(theirs))
        change = model.perplexity(self.lines) / ngramdb.load(small.compiled).perplexity(self.lines)
        sizes = [path.stat().st_size for path in (ours, theirs)]
        cells = [
            *(f"{size / 1e6:.1f} MB" for size in sizes),
            f"{sizes[0] / sizes[1]:.2f}x the size",
        ]
        print_row("Q6", f"compact, size (perplexity {change - 1:+.3%})", peers.order, *cells)
        times = in_turns(self.scoring(model.sentence_log_probability), self.scoring(peer.score), 7)
        peers.faster("Q7", "compact, a sentence", *(time / len(self.lines) for time in times))
        peers.slower(
            "Q8", "top 10, compact against the store", self.top(ours), self.top(small.store)
        )

    def top(self, path: object) -> float:
        model = ngramdb.load(path)
        return median(each(lambda query: model.predict(query[1], k=10), self.peers.typed))

    def top_ten(self) -> None:
        peers, small, seen = self.peers, self.peers.small, set()
        peers.slower(
            "Q8",
            "top 10, compiled against the store",
            self.top(small.compiled),
            self.top(small.store),
        )
        with open(small.text, encoding="utf-8") as lines:
            start = takewhile(
                lambda line: seen.update(line.split()) or len(seen) <= FEWER_WORDS, lines
            )
            (text := small.text.with_name("fewer.txt")).write_text("".join(start), "utf-8")
        fewer = Built(text, peers.order, "1G", 1)
        work = f"top 10 live, with {FEWER_WORDS:,} words"
        peers.faster("Q9", work, self.top(fewer.store), median(peers.scanning(fewer)))

    def suggesting(self) -> None:
        """One to four letters of each word; the context is the raw text before it."""
        typed = [
            (" ".join(tokens[:at]), tokens[at][: 1 + number % 4])
            for number, (tokens, at) in enumerate(self.peers.places)
            if tokens[at].isalpha()
        ]
        for size, built in self.peers.sizes.items():
            for kind, path in (("store", built.store), ("compiled", built.compiled)):
                # A model each, so that neither gains from what the other has looked up.
                one, other = ngramdb.load(path), ngramdb.load(path)
                ours = each(lambda own, one=one: one.suggest(" ".join(own)), typed)
                peer = each(lambda own, other=other: other.predict(*own, k=3), typed)
                work = f"`suggest` against `predict`, {kind}, {size}"
                self.peers.slower("S1", work, median(ours), median(peer))
