"""A frozen model's one state."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Bools, Floats, Ints
from ngramdb.frozen.backoff_model import BackoffModel, kernels
from ngramdb.frozen.layout import TAG_SHIFT
from ngramdb.model.spellings import Spellings
from ngramdb.model.state import Context, ModelState, Scores, Shortlist, Step
from ngramdb.text.passages import Passage
from ngramdb.text.tokenizers.base import beyond
from ngramdb.text.tokenizers.sentences import BOS, GAP, UNK

LARGEST_LOG = 300  # Only a faulty file gets past this, where powers overflow.
_QUICKER_TO_SCORE = 1000  # So many words, than to look for them among a context's followers.
_ROUNDING = 1 + 1e-9  # The ceiling's terms are added in another order than a score's.


ScorerStep = Callable[[Context, str], tuple[float, Context]]


@cache
def _step_kernel() -> Any:
    return kernels().entry_point(kernels().stepping.step, object, object, object)


class Alphabetical(NamedTuple):
    """The words that can be generated."""

    words: list[str]
    ids: Ints
    ranks: Ints  # By id.


class FrozenState(ModelState):
    def __init__(self, arrays: BackoffModel) -> None:
        self.arrays = arrays
        self.empty = arrays.tag << TAG_SHIFT
        self.vocabulary_size = arrays.sizes[0] - 1

    @cached_property
    def id_of_bytes(self) -> Callable[[bytes], int]:
        return partial(kernels().entry_point(kernels().text.id_of, 0, b""), self.arrays.address)

    @cached_property
    def listed_log(self) -> Callable[[Context, int], tuple[float, Context, int]]:
        """As `follow`, from an id to a log10."""
        follow = kernels().entry_point(kernels().backoff.follow, 0, 0, 0)
        return partial(follow, self.arrays.address)

    def quick_step(self, scale: float, otherwise: ScorerStep) -> ScorerStep:
        """A step that is the kernel itself. It hands all that is unusual to `otherwise`."""
        own = self.arrays.address, scale, otherwise, self.arrays  # The last keeps the first valid.
        return MethodType(_step_kernel(), own)

    def id_of(self, token: str) -> int:
        return self.id_of_bytes(token.encode())

    def follow(self, context: Context, token: str) -> Step:
        word = self.id_of_bytes(token.encode())
        log, following, length = self.listed_log(context, word)
        return 10.0 ** min(log, LARGEST_LOG), following, length, word != UNK

    def score(self, passage: Passage, words: Sequence[str]) -> Scores:
        ids = self._ids(passage, words)
        return Scores(self.arrays.scores(ids)[0], ids == UNK)

    def _ids(self, passage: Passage, words: Sequence[str]) -> Ints:
        return np.append(self.arrays.ids_of(words), GAP).take(passage.ids)

    def unknown_probabilities(self, passage: Passage, words: Sequence[str]) -> Floats:
        order = len(self.arrays.sizes)
        ids = np.pad(self._ids(passage, words), (order - 1, 0), constant_values=GAP)
        ngrams = np.column_stack([ids[at : at + len(passage.ids)] for at in range(order)])
        ngrams[:, -1] = UNK
        return np.exp(self.arrays.last_word_logs(ngrams))

    def _after(self, context: Context, ids: Ints) -> Floats:
        logs: Floats = kernels().backoff.score_after(self.arrays.address, int(context), ids)
        return 10**logs

    def after(
        self, context: Context, words: Sequence[str], min_count: int = 1
    ) -> tuple[Floats, Bools]:
        ids = self.arrays.ids_of(words)
        return self._after(context, ids), ids == UNK

    @cached_property
    def _alphabetical(self) -> Alphabetical:
        words = self.arrays.words
        ids = sorted(set(range(len(words))) - {BOS, UNK}, key=words.__getitem__)
        ranks = np.full(len(words), NOT_FOUND, np.int32)
        ranks[ids] = np.arange(len(ids))
        return Alphabetical([words[number] for number in ids], np.array(ids, np.int32), ranks)

    @cached_property
    def _likeliest_first(self) -> Ints:
        every = np.arange(self.arrays.sizes[0], dtype=np.int32)
        return (-self._after(self.empty, every)).argsort().astype(np.int32)

    def vocabulary(self) -> list[str]:
        return self._alphabetical.words

    def distribution(self, context: Context) -> Floats:
        return self._after(context, self._alphabetical.ids)

    def _starting(self, prefix: str) -> tuple[int, int]:
        words = self._alphabetical.words
        return bisect_left(words, prefix), bisect_left(words, beyond(prefix))

    def has_prefix(self, prefix: str) -> bool:
        words = self._alphabetical.words
        return (first := bisect_left(words, prefix)) < len(words) and words[first].startswith(
            prefix
        )

    def shortlist(self, context: Context, prefix: str, size: int, thorough: bool) -> Shortlist:
        (words, ids, ranks), (first, last) = self._alphabetical, self._starting(prefix)
        if last - first <= 2 * size:
            return Shortlist(words[first:last], 0)
        if last - first <= _QUICKER_TO_SCORE:
            probabilities = self._after(context, ids[first:last])
            *best, runner_up = np.argpartition(-probabilities, size)[: size + 1].tolist()
            return Shortlist([words[first + at] for at in best], float(probabilities[runner_up]))
        self.arrays.prepare_followers()
        unigrams = ids[first:last] if prefix else self._likeliest_first
        # Twice the size, as a likely word is listed at several orders.
        leaders, ceiling = kernels().leaders.likeliest(
            self.arrays.address, context, ranks, first, last, unigrams, 2 * size
        )
        spelling = self.arrays.words
        found = [spelling[number] for number in leaders.tolist() if number != NOT_FOUND]
        return Shortlist(found, 10.0 ** min(ceiling, LARGEST_LOG) * _ROUNDING)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.vocabulary(), self.distribution(self.empty))

    def spellings(self) -> list[Spellings]:
        return [self._spellings]
