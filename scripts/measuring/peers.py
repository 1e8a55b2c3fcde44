"""ngramdb beside KenLM and NLTK, at one order. Each method prints its rows of the speed table."""

import heapq
import random
import sqlite3
import sys
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import mean, median, quantiles

import kenlm
import nltk.lm.counter
from nltk.collocations import BigramAssocMeasures, BigramCollocationFinder
from nltk.lm import WittenBellInterpolated
from nltk.lm.preprocessing import padded_everygram_pipeline

import ngramdb
from measuring.tools import (
    NGRAMDB,
    each,
    kenlm_rebuild,
    print_faster,
    print_row,
    print_slower,
    process,
    seconds,
)
from ngramdb.smoothing import SMOOTHERS


class Built:
    """One corpus, built by both tools, with the best time of `repeats` for each."""

    def __init__(self, text: Path, order: int, memory: str, repeats: int) -> None:
        self.text = text
        self.arpa, self.binary, self.store = (
            text.with_suffix(end) for end in (".arpa", ".bin", ".db")
        )
        ingest = ["ingest", self.store, text, "--order", order, "--tokenizer", "whitespace"]
        runs = []
        for _ in range(repeats):
            self.store.unlink(missing_ok=True)
            runs.append((*kenlm_rebuild(text, order, memory), process(*NGRAMDB, *ingest)))
        self.lmplz, self.build_binary, self.ingest = map(min, zip(*runs, strict=True))
        self.rebuild = self.lmplz.seconds + self.build_binary.seconds
        self.store_bytes = self.store.stat().st_size

    def kenlm(self) -> kenlm.Model:
        return kenlm.Model(str(self.binary))

    @cached_property
    def compiled(self) -> Path:
        process(*NGRAMDB, "compile", self.store, path := self.store.with_suffix(".lm"))
        return path


class Peers:
    def __init__(self, order: int, small: Path, large: Path | None, test: Path) -> None:
        self.order, self._small, self._large = order, small, large
        self.lines = test.read_text("utf-8").splitlines()

    @cached_property
    def small(self) -> Built:
        return Built(self._small, self.order, "1G", 3)

    @cached_property
    def sizes(self) -> dict[str, Built]:
        large = {"large": Built(self._large, self.order, "2G", 1)} if self._large else {}
        return {"small": self.small, **large}

    @cached_property
    def kenlm(self) -> kenlm.Model:
        return self.small.kenlm()

    @cached_property
    def kenlm_scoring(self) -> float:
        return seconds(lambda: list(map(self.kenlm.score, self.lines)), 7)

    @cached_property
    def nltk(self) -> WittenBellInterpolated:
        nltk.lm.counter.MAX_NGRAMS = sys.maxsize  # Its default is too low for order 5.
        model = WittenBellInterpolated(self.order)
        sentences = [line.split() for line in self._small.read_text("utf-8").splitlines()]
        model.fit(*padded_everygram_pipeline(self.order, sentences))
        return model

    @cached_property
    def queries(self) -> list[tuple[str, tuple[str, ...]]]:
        """Words of the test text with their contexts, no context twice."""
        size, found = self.order - 1, {}
        for tokens in map(str.split, self.lines):
            found.update(
                (tuple(tokens[at - size : at]), tokens[at]) for at in range(size, len(tokens))
            )
        chosen = random.Random(0).sample(list(found), min(len(found), 2000))
        return [(found[context], context) for context in chosen]

    def faster(self, row: object, work: str, ours: float, peer: float, note: str = "") -> None:
        print_faster(row, work + note, self.order, ours, peer)

    def slower(self, row: object, work: str, ours: float, peer: float) -> None:
        print_slower(row, work, self.order, ours, peer)

    def building(self) -> None:
        for row, (size, built) in enumerate(self.sizes.items(), 1):
            peak = f" (peak {built.ingest.peak_bytes / 1e6:.0f} MB)"
            self.faster(row, f"text to store, {size}", built.ingest.seconds, built.rebuild, peak)
        for size, built in self.sizes.items():
            ours, peer = built.store_bytes, built.binary.stat().st_size
            cells = (f"{bytes_ / 1e6:.0f} MB" for bytes_ in (ours, peer))
            print_row(11, f"size, {size}", self.order, *cells, f"{ours / peer:.2f}x the size")

    def updating(self) -> None:
        sentences, medians = random.Random(0).sample(self.lines, min(len(self.lines), 300)), []
        tokens, some = 0, []
        for line in self.lines:
            if (tokens := tokens + len(line.split())) <= 50_000:
                some.append(line)
        for size, built in self.sizes.items():
            with ngramdb.Store(built.store) as store:
                model = store.model()

                def add_and_query(line: str, store=store, model=model) -> None:
                    store.add(line)
                    model.probability(line.split()[-1], line.split()[:-1])

                medians.append(median(each(add_and_query, filter(str.strip, sentences))))
                if size == "small":
                    self.faster(3, "add a sentence and query it", medians[0], built.rebuild)
                else:
                    self.slower(4, "the same, large against small", medians[1], medians[0])
                store.remove("added")
                times = [
                    (*each(store.add, [some]), *each(store.remove, ["added"])) for _ in range(3)
                ]
                for verb, own in zip(("add", "remove"), zip(*times, strict=True), strict=True):
                    self.faster(5, f"{verb} 50k tokens, {size}", median(own), built.rebuild)

    def scoring(self) -> None:
        def live(name: str) -> float:
            return seconds(
                lambda: ngramdb.load(self.small.store, name).log_probabilities(self.lines), 2
            )

        times = {name: live(name) for name in SMOOTHERS}
        self.faster(6, "score live", times["kneser-ney"], self.kenlm_scoring)
        slowest = max(times, key=times.get)
        self.slower(
            "",
            f"slowest smoother ({slowest}) against kneser-ney",
            times[slowest],
            times["kneser-ney"],
        )

    def compiled(self) -> None:
        model = ngramdb.load(self.small.compiled)
        self.faster(
            7,
            "score compiled",
            seconds(lambda: model.log_probabilities(self.lines), 7),
            self.kenlm_scoring,
        )
        loading = seconds(lambda: ngramdb.load(self.small.arpa), 3)
        self.faster("", "read ARPA, from Python", loading, self.small.build_binary.seconds)
        reading = min(process(*NGRAMDB, "info", self.small.arpa) for _ in range(3))
        self.faster(
            "", "read ARPA, whole process", reading.seconds, self.small.build_binary.seconds
        )

    def single(self) -> None:
        model = ngramdb.load(self.small.store)
        ours = each(lambda query: model.probability(*query), self.queries)
        peer_model = self.nltk
        peer = each(lambda query: peer_model.score(*query), self.queries)
        self.faster(8, "one probability, mean", mean(ours), mean(peer))
        self.faster(8, "one probability, median", median(ours), median(peer))

    def in_sql(self) -> None:
        size, built = list(self.sizes.items())[-1]
        words = [f"word{place}" for place in range(1, self.order + 1)]
        where = " and ".join(f"{word} = ?" for word in words)
        query = f"select probability from kneser_ney_{self.order} where {where}"
        with open(built.text, encoding="utf-8") as lines:
            starts = (line.split()[: self.order] for line in islice(lines, 0, 200_000, 100))
            ngrams = [own for own in starts if len(own) == self.order]
        model = ngramdb.load(built.store)
        ours = each(lambda own: model.probability(own[-1], own[:-1]), ngrams)
        with closing(sqlite3.connect(built.store)) as plain:
            view = each(lambda own: plain.execute(query, own).fetchone()[0], ngrams)
        work = f"a lookup in the view against `probability`, {size}"
        self.slower("", work, median(view), median(ours))

    def generating(self) -> None:
        def thousand_words() -> None:
            model, words = ngramdb.load(self.small.store), 0
            for seed in range(10_000):
                if (words := words + len(model.generate(seed=seed).split())) >= 1000:
                    break

        peer_model, words, peer = self.nltk, 0, 0.0
        start = ["<s>"] * (self.order - 1)
        while words < 1000 and peer < 20:  # NLTK would take too long, so its time is scaled up.
            peer += seconds(lambda: peer_model.generate(10, start, random_seed=words))  # noqa: B023
            words += 10
        note = f" (NLTK scaled from {words})" if words < 1000 else ""
        self.faster("", "generate 1,000 words", seconds(thousand_words), peer * 1000 / words, note)

    @cached_property
    def places(self) -> list[tuple[list[str], int]]:
        """As when typing: positions of the running text, so that common contexts are common."""
        size, chance = self.order - 1, random.Random(1)
        long_enough = [tokens for tokens in map(str.split, self.lines) if len(tokens) > size]
        return [(t, chance.randrange(size, len(t))) for t in chance.choices(long_enough, k=1000)]

    @cached_property
    def typed(self) -> list[tuple[str, tuple[str, ...]]]:
        """The word at each of those places, and its context."""
        return [(tokens[at], tuple(tokens[at - self.order + 1 : at])) for tokens, at in self.places]

    def scanning(self, built: Built) -> list[float]:
        """KenLM's times to find the top 10 in its vocabulary."""
        vocabulary, model = list(set(built.text.read_text("utf-8").split())), built.kenlm()
        score, after = model.BaseScore, kenlm.State()

        def scan(query: tuple[str, tuple[str, ...]]) -> None:
            state = kenlm.State()
            model.NullContextWrite(state)
            for word in query[1]:
                previous, state = state, kenlm.State()
                score(previous, word, state)
            heapq.nlargest(10, vocabulary, key=lambda word: score(state, word, after))

        return each(scan, self.typed[:150])

    def predicting(self) -> None:
        def tail(times: list[float]) -> float:
            return quantiles(times, n=100)[-1]

        places, queries, peer = self.places, self.typed, self.scanning(self.small)
        with ngramdb.Store(self.small.store) as store:
            model, fresh = store.model(), []
            cases = {
                "top 10": each(lambda q: model.predict(q[1], k=10), queries),
                "with a prefix": each(
                    lambda q: model.predict(q[1], q[0][: 1 + len(q[0]) % 2], 10), queries
                ),
                "after an add": fresh,
            }
            for (tokens, _), query in islice(zip(places, queries, strict=True), 400):
                store.add([tokens])
                fresh += each(lambda q: model.predict(q[1], k=10), [query])
            store.remove("added")
        for case, ours in cases.items():
            self.faster(9, f"{case}, median", median(ours), median(peer))
            self.faster(9, f"{case}, slowest 1%", tail(ours), tail(peer))

    def exporting(self) -> None:
        out = self.small.store.with_suffix(".out")
        ours = min(process(*NGRAMDB, "export", self.small.store, out) for _ in range(2))
        self.slower(10, "store to ARPA", ours.seconds, self.small.lmplz.seconds)

    def starting(self) -> None:
        size, built = list(self.sizes.items())[-1]
        commands = (
            [*NGRAMDB, "count", built.store, "of the"],
            [sys.executable, "-c", "import sqlalchemy, numpy"],
        )
        runs = [[process(*command).seconds for command in commands] for _ in range(15)]
        self.slower(12, f"`ngramdb count`, {size}", *map(median, zip(*runs, strict=True)))

    def collocating(self) -> None:
        def from_text() -> None:
            finder = BigramCollocationFinder.from_words(self._small.read_text("utf-8").split())
            finder.apply_freq_filter(5)
            finder.nbest(BigramAssocMeasures.likelihood_ratio, 20)

        with ngramdb.Store(self.small.store) as store:
            self.faster(
                "", "top 20 collocations", seconds(store.collocations, 3), seconds(from_text)
            )
