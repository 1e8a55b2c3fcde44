"""Counts that come as tables instead of text: summing them, and filling what was cut off."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Ints, is_sorted, row_order, run_starts
from ngramdb.counting.running_text import count_ngrams
from ngramdb.text.tokenizers.sentences import BOS, EOS, scrambled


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
    keys, counts = _end_to_end(tables)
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


def joined_tables(tables: Iterable[NgramCounts], size: int) -> Iterator[NgramCounts]:
    """Small tables of one order put together, until they have at least `size` rows."""
    groups: defaultdict[int, list[NgramCounts]] = defaultdict(list)
    rows: Counter[int] = Counter()
    for table in tables:
        groups[table.order].append(table)
        rows[table.order] += len(table.keys)
        if rows[table.order] >= size:
            del rows[table.order]
            yield _end_to_end(groups.pop(table.order))
    yield from map(_end_to_end, groups.values())


def _end_to_end(tables: Iterable[NgramCounts]) -> NgramCounts:
    return NgramCounts(*map(np.concatenate, zip(*tables, strict=True)))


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


def adds_up(tables: Sequence[NgramCounts], order: int) -> bool:
    """Whether these parts, in any order, could be the full counts of whole sentences.

    Each n-gram must occur as often as it begins a longer one, and as it ends one. Both sides are
    compared as sums of hashes, which needs no sorting.
    """
    as_prefix, as_suffix = [0] * (order + 1), [0] * (order + 1)
    sentences = unfinished = words = 0
    for keys, counts in tables:
        n = keys.shape[1]
        from_first, from_second = _prefix_hashes(keys), _prefix_hashes(keys[:, 1:])
        if n < order:
            as_prefix[n] += int(from_first[-1] @ (counts * (keys[:, -1] != EOS)))
            as_suffix[n] += int(from_first[-1] @ (counts * (keys[:, 0] != BOS)))
        if n > 1:
            as_prefix[n - 1] -= int(from_first[-2] @ counts)
            as_suffix[n - 1] -= int(from_second[-1] @ counts)
        else:
            begun, ended = (int(counts[keys[:, 0] == own].sum()) for own in (BOS, EOS))
            sentences, unfinished = sentences + begun, unfinished + begun - ended
            words += len(keys)
    balanced = not any(total % (1 << 64) for total in (*as_prefix, *as_suffix))
    return balanced and not unfinished and (sentences > 0 or not words)


def _prefix_hashes(keys: Ints) -> list[Ints]:
    hashes = [np.ones(len(keys), np.int64)]
    for words in keys.T:
        hashes.append(scrambled(hashes[-1] + words))
    return hashes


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
