"""The sums that are kept up beside the counts, so that no query has to read a whole table."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.database.schema import COUNTS_OF_COUNTS

# The two kinds of count, by their columns' names. An adjusted count is Kneser-Ney's.
RAW, ADJUSTED = KINDS = ("count", "adjusted")


@dataclass
class OrderStatistics:
    """About one kind of count at one order. `<s>` is never predicted, so it enters none."""

    ngrams: int = 0
    total: int = 0
    # t1, t2, …: how many n-grams have count 1, 2, …
    counts_of_counts: Ints = field(default_factory=lambda: np.zeros(COUNTS_OF_COUNTS, np.int64))

    def tally(self, counts: Ints, sign: int) -> None:
        """Enter these n-grams, or with a sign of -1 take them out. A count of 0 is no n-gram."""
        tally = np.bincount(np.minimum(counts, COUNTS_OF_COUNTS + 1), None, COUNTS_OF_COUNTS + 1)
        self.ngrams += sign * (len(counts) - int(tally[0]))
        self.total += sign * int(counts.sum())
        self.counts_of_counts += sign * tally[1 : COUNTS_OF_COUNTS + 1]

    def as_row(self) -> list[int]:
        return [self.ngrams, self.total, *self.counts_of_counts.tolist()]


Statistics = dict[tuple[int, str], OrderStatistics]  # By order and kind of count.


def no_statistics(order: int) -> Statistics:
    return {(n, kind): OrderStatistics() for n in range(1, order + 1) for kind in KINDS}


class ContextSums(NamedTuple):
    """About one kind of count among the followers of contexts, with an entry for each context."""

    followers: Ints
    total: Ints
    once: Ints  # The followers whose count is 1.
    twice: Ints

    @classmethod
    def of(cls, counts: Ints, starts: Ints) -> "ContextSums":
        """`starts` has the place in `counts` where each context's followers begin."""
        terms = np.array([counts > 0, counts, counts == 1, counts == 2], np.int64)
        return cls(*np.add.reduceat(terms, starts, axis=1))


def sums_of_followers(counts: Ints, starts: Ints) -> Ints:
    """As `schema.sum_columns`, from a row of followers' counts for each kind of count."""
    terms = [counts[0] > 0, *(term for own in counts for term in (own, own == 1, own == 2))]
    return np.add.reduceat(np.array(terms, np.int64), starts, axis=1).T


def as_columns(sums: list[ContextSums]) -> Ints:
    """The sums of each kind of count as `schema.sum_columns`. The kinds share their followers."""
    columns = [part for own in sums for part in (own.total, own.once, own.twice)]
    return np.column_stack([sums[0].followers, *columns])


def from_columns(rows: Ints) -> list[ContextSums]:
    followers, by_kind = rows[:, 0], rows[:, 1:].T.reshape(rows.shape[1] // 3, 3, len(rows))
    return [ContextSums(followers.copy(), *own) for own in by_kind]
