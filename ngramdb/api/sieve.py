"""Judging scored documents: by perplexity, by rank, and by their share of unknown words."""

import math
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple, Self, TypeVar

import numpy as np

from ngramdb.common.arrays import Floats
from ngramdb.common.errors import UsageError
from ngramdb.common.feedback import log
from ngramdb.common.spool import Spool
from ngramdb.model.totals import Evaluation

T = TypeVar("T")
# Documents in any form, and each one's evaluation; None for one that is malformed.
Scored = tuple[T, Sequence[Evaluation | None]]

_MOST_UNKNOWN = 0.5
_DOCUMENTS_A_WRITE = 256


class _Verdicts(NamedTuple):
    kept: int
    dropped: int
    empty: int
    malformed: int


class FilterCounts(_Verdicts):
    """It unpacks as its first four."""

    words = 0
    unknown = 0  # Of the words.
    mostly_unknown = 0  # Of the dropped documents.

    @classmethod
    def of(cls, tally: Counter[str]) -> Self:
        counts = cls(*(tally[verdict] for verdict in cls._fields))
        vars(counts).update({name: tally[name] for name in ("words", "unknown", "mostly_unknown")})
        return counts


def words_of(result: Evaluation) -> int:
    return result.tokens - result.sentences


def _enough(groups: Iterator[Scored[T]]) -> list[Scored[T]]:
    some, documents = [], 0
    for group in groups:
        some.append(group)
        if (documents := documents + len(group[1])) >= _DOCUMENTS_A_WRITE:
            break
    return some


@dataclass
class Sieve:
    lowest: float = 0
    highest: float = math.inf
    percentiles: Sequence[float] | None = None
    max_unknown: float | None = None

    def __post_init__(self) -> None:
        self._tally: Counter[str] = Counter()
        self._within_percentiles: Iterator[bool] = repeat(True)  # For each that has a rank.
        if not self.lowest <= self.highest:
            raise UsageError(
                f"no perplexity is from {self.lowest} to {self.highest}; put the lower bound first"
            )
        # With only a lower bound, it is the odd documents that are wanted.
        usual = _MOST_UNKNOWN if self.highest < math.inf or self.percentiles else 1
        self._most_unknown = usual if self.max_unknown is None else self.max_unknown
        if not 0 <= self._most_unknown <= 1:
            raise UsageError(f"the share of unknown words is from 0 to 1, not {self.max_unknown}")
        given = self.percentiles
        if given is not None and not (np.shape(given) == (2,) and 0 <= given[0] < given[1] <= 100):
            raise UsageError(f"give two rising percentiles from 0 to 100, as in 0,30; not {given}")

    def counts(self) -> FilterCounts:
        return FilterCounts.of(self._tally)

    def sifted(self, groups: Iterable[Scored[T]]) -> Iterator[tuple[T, list[bool]]]:
        """Each group, and which of its documents to keep."""
        for documents, results in self._once_ranked(groups) if self.percentiles else groups:
            yield documents, [self._keeps(result) for result in results]

    def _is_mostly_unknown(self, result: Evaluation) -> bool:
        """Then its perplexity is that of `<unk>`, which a closed vocabulary finds very likely."""
        return result.unknown > self._most_unknown * words_of(result)

    def _keeps(self, result: Evaluation | None) -> bool:
        tally = self._tally
        if result is None or result.perplexity is None:
            tally["empty" if result else "malformed"] += 1
            return False
        tally["words"] += words_of(result)
        tally["unknown"] += result.unknown
        tally["mostly_unknown"] += (is_void := self._is_mostly_unknown(result))
        is_kept = not is_void and next(self._within_percentiles)
        is_kept &= self.lowest <= result.perplexity <= self.highest
        tally["kept" if is_kept else "dropped"] += 1
        return is_kept

    def _once_ranked(self, groups: Iterable[Scored[T]]) -> Iterator[Scored[T]]:
        """All must be scored before the first is judged, so they wait in a temporary file."""
        remaining, spans, perplexities = iter(groups), [], [np.empty(0)]
        with closing(Spool()) as spool:
            while some := _enough(remaining):
                spans.append(spool.append(np.frombuffer(pickle.dumps(some), np.uint8)))
                results = (own for _, results in some for own in results if own and own.tokens)
                ranked = [own.perplexity for own in results if not self._is_mostly_unknown(own)]
                perplexities.append(np.array(ranked, float))
            self._choose_by_rank(np.concatenate(perplexities))
            for span in spans:
                yield from pickle.loads(spool.read(span))

    def _choose_by_rank(self, perplexities: Floats) -> None:
        """Of equal ones, the earlier ranks lower."""
        first, beyond = (
            math.ceil(round(own * len(perplexities) / 100, 6)) for own in self.percentiles or ()
        )
        chosen, is_chosen = (
            perplexities.argsort(kind="stable")[first:beyond],
            np.zeros(len(perplexities), bool),
        )
        is_chosen[chosen] = True
        self._within_percentiles = map(bool, is_chosen)
        if len(chosen):
            log.info(
                "those percentiles are perplexities from %.6g to %.6g",
                *perplexities[chosen[[0, -1]]],
            )
