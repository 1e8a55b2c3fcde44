"""Scoring with a frozen model: strings in, on all cores."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import numpy as np

from ngramdb.common.arrays import Bools, Floats, Ints
from ngramdb.common.errors import UsageError
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.frozen.hashed import HashedModel, kernels
from ngramdb.model.base import LanguageModel
from ngramdb.model.state import ModelState, Scores, Shortlist
from ngramdb.model.totals import Totals
from ngramdb.text.arguments import Tokens
from ngramdb.text.passages import Passage, as_lines, batches, make_passage, passage_of
from ngramdb.text.tokenizers.base import Tokenizer
from ngramdb.text.tokenizers.sentences import BOS, GAP, UNK

_BATCH_CHARACTERS = 1 << 18  # Small enough for a batch's arrays to stay in the cache.


class FrozenState(ModelState):
    def __init__(self, hashed: HashedModel) -> None:
        self.hashed = hashed

    def score_ids(self, ids: Ints) -> Scores:
        return Scores(self.hashed.log_probabilities(ids), ids == UNK)

    def score(self, passage: Passage, words: Sequence[str]) -> Scores:
        return self.score_ids(np.append(self.hashed.ids_of(words), GAP).take(passage.ids))

    def _after(self, context: Sequence[str], ids: Ints) -> Floats:
        known = self.hashed.ids_of(context)
        ngrams = np.column_stack([np.broadcast_to(known, (len(ids), len(known))), ids])
        return np.exp(self.hashed.last_word_logs(ngrams))

    def after(self, context: Sequence[str], words: Sequence[str]) -> tuple[Floats, Bools]:
        ids = self.hashed.ids_of(words)
        return self._after(context, ids), ids == UNK

    @cached_property
    def _spelling(self) -> tuple[list[str], Ints]:
        words = self.hashed.words
        ids = sorted(set(range(len(words))) - {BOS, UNK}, key=words.__getitem__)
        return [words[number] for number in ids], np.array(ids)

    def vocabulary(self) -> list[str]:
        return self._spelling[0]

    def distribution(self, context: Sequence[str]) -> Floats:
        return self._after(context, self._spelling[1])

    def shortlist(
        self, context: Sequence[str], prefix: str, size: int, thorough: bool
    ) -> Shortlist:
        """Hash tables cannot list followers, so every word with the prefix is scored."""
        words, ids = self._spelling
        first, last = (bisect_left(words, prefix + end) for end in ("", "\U0010ffff" * 4))
        if last - first <= size:
            return Shortlist(words[first:last], 0)
        probabilities = self._after(context, ids[first:last])
        ranks = np.argpartition(-probabilities, size)
        return Shortlist(
            [words[first + at] for at in ranks[:size]], float(probabilities[ranks[size]])
        )

    def frequencies(self, words: Sequence[str]) -> Ints:
        raise UsageError("min_count needs counts, which a frozen model lacks; use the store")


class FrozenScorer(LanguageModel):
    def __init__(self, hashed: HashedModel, threads: int | None = None) -> None:
        self.hashed = hashed
        self.threads = threads or usable_cores()
        self._state = FrozenState(hashed)
        self._separates = np.zeros(256, bool)
        self._separates[list(self.tokenizer.separators + b"\n")] = True

    @property
    def order(self) -> int:
        return len(self.hashed.orders)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.hashed.header.tokenizer

    @property
    def smoothing(self) -> str:
        return self.hashed.header.smoothing

    @property
    def normalised(self) -> bool:
        return self.hashed.header.normalised

    def state(self, lasting: bool = False) -> AbstractContextManager[ModelState]:
        return nullcontext(self._state)

    def _totals(
        self, items: Iterable[Tokens], bos: bool, eos: bool, lasting: bool
    ) -> Iterator[Totals]:
        def score(batch: list[Tokens]) -> Totals:
            strings = as_lines(batch) if self.tokenizer.separators else None
            if strings and (split := self._split(*strings)):
                passage = make_passage(*split, bos, eos)
                return Totals.of(passage, self._state.score_ids(passage.ids))
            passage, words = passage_of(batch, self.tokenizer, bos, eos)
            return Totals.of(passage, self._state.score(passage, words))

        return threaded_map(score, batches(items, _BATCH_CHARACTERS), self.threads)

    def _split(self, lines: list[str], last_lines: Ints) -> tuple[Ints, Ints] | None:
        """As `encode_items`, without making a string of each token. None if it has markers."""
        spaced = self.tokenizer.spaced
        if not self.tokenizer.lowercase:  # Then ASCII needs no normalising.
            lines = [line if line.isascii() else spaced(line) for line in lines]
        else:
            lines = list(map(spaced, lines))
        if ">" in (joined := "\n".join(lines) + "\n") and "s>" in joined:
            return None
        text = np.frombuffer(joined.encode(), np.uint8)
        raw = self.hashed.ids_of_hashes(kernels().hash_tokens(text, self._separates, ord("\n")))
        return raw, (raw == GAP).nonzero()[0][last_lines]
