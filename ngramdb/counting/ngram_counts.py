"""Counts that come as tables instead of text: summing them, and filling what was cut off."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Ints, is_sorted, row_order, run_starts
from ngramdb.counting.running_text import count_ngrams
from ngramdb.text.tokenizers.sentences import BOS, EOS


class NgramCounts(NamedTuple):
    """N-grams of one order, a row of word ids each."""

    keys: Ints
    counts: Ints

    @property
    def order(self) -> int:
        return int(self.keys.shape[1])

    def select(self, rows: Bools | slice) -> "NgramCounts":
        return NgramCounts(self.keys[rows], self.counts[rows])

    def negated(self) -> "NgramCounts":
        return NgramCounts(self.keys, -self.counts)


def empty_table(order: int) -> NgramCounts:
    return NgramCounts(np.empty((0, order), np.int32), np.empty(0, np.int64))


def summed(*tables: NgramCounts, by: np.ufunc = np.add) -> NgramCounts:
    """One row for each distinct n-gram whose total is not zero, in key order."""
    keys = np.concatenate([table.keys for table in tables])
    counts = np.concatenate([table.counts for table in tables])
    if not len(keys):
        return NgramCounts(keys, counts)
    if not is_sorted(keys):
        order = row_order(keys)
        keys, counts = keys.take(order, 0), counts.take(order)
    starts = run_starts(keys)
    totals = by.reduceat(counts, starts)
    return NgramCounts(keys.take(starts, 0), totals).select(totals != 0)


def by_order(tables: Iterable[NgramCounts], order: int) -> list[NgramCounts]:
    """One summed table for each order from 1 up."""
    groups = [[empty_table(n)] for n in range(1, order + 1)]
    for table in tables:
        groups[table.order - 1].append(table)
    return [summed(*group) for group in groups]


def tables_of_text(framed: Ints, order: int) -> list[NgramCounts]:
    found = []

    def receive(keys: Ints, counts: Ints, adjusted: Ints) -> Bools:
        found.append(NgramCounts(keys, counts))
        return np.zeros(len(keys), bool)

    count_ngrams(np.pad(framed, (0, order)), order, receive)
    return found


def _margins(table: NgramCounts) -> tuple[NgramCounts, NgramCounts]:
    """The table summed over its last word, and over its first."""
    keys, counts = table
    return summed(NgramCounts(keys[:, :-1], counts)), summed(NgramCounts(keys[:, 1:], counts))


def adds_up(tables: list[NgramCounts]) -> bool:
    """Whether these could be the full counts of whole sentences."""
    for lower, higher in pairwise(tables):
        prefixes, suffixes = _margins(higher)
        continued = lower.select(lower.keys[:, -1] != EOS)
        preceded = lower.select(lower.keys[:, 0] != BOS)
        if not all(map(np.array_equal, (*prefixes, *suffixes), (*continued, *preceded))):
            return False
    words, counts = tables[0].keys[:, 0], tables[0].counts
    begun, ended = counts[words == BOS].sum(), counts[words == EOS].sum()
    return bool(begun == ended and (begun > 0 or not len(words)))


def filled(tables: list[NgramCounts]) -> list[NgramCounts]:
    """Add each missing prefix and suffix, with the least count that the longer n-grams allow."""
    result = [tables[-1]]
    for table in reversed(tables[:-1]):
        implied = summed(*_margins(result[0]), by=np.maximum)
        # Pushes the n-grams that are there already below zero.
        present = np.full(len(table.keys), np.iinfo(np.int64).min // 2)
        missing = summed(implied, NgramCounts(table.keys, present))
        result.insert(0, summed(table, missing.select(missing.counts > 0)))
    return result
