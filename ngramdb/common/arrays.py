"""Array types, and the few operations on runs of equal rows that several parts share."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

NOT_FOUND = -1  # Stands for the id, row or slot of something that a lookup did not find.


def run_starts(rows: Ints) -> Ints:
    """Where each run of equal rows begins."""
    differs = np.zeros(len(rows), bool)
    differs[:1] = True
    for column in rows.T:
        differs[1:] |= column[1:] != column[:-1]
    return differs.nonzero()[0]


def run_lengths(starts: Ints, end: int) -> Ints:
    lengths = np.empty_like(starts)
    lengths[:-1] = starts[1:] - starts[:-1]
    lengths[-1:] = end - starts[-1:]
    return lengths


def run_sums(values: Ints | Bools | Bytes, starts: Ints) -> Ints:
    """As `np.add.reduceat`, which is slow where runs are short."""
    running = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=running[1:])
    return run_lengths(running.take(starts), int(running[-1]))


def joined(parts: Iterable[Ints], size: int) -> Iterator[Ints]:
    """Small arrays put end to end, until they have at least `size` rows."""
    group, rows = [], 0
    for part in parts:
        group.append(part)
        if (rows := rows + len(part)) >= size:
            yield np.concatenate(group)
            group, rows = [], 0
    if group:
        yield np.concatenate(group)


def sums_by(groups: Ints, values: Floats | Ints | None, size: int = 0) -> Floats:
    """The sum of each group's values; without values, each group's size."""
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def is_sorted(rows: Ints) -> bool:
    tied = np.ones(max(len(rows) - 1, 0), bool)
    for column in rows.T:
        if (tied & (column[1:] < column[:-1])).any():
            return False
        tied &= column[1:] == column[:-1]
    return True


def rows_below(rows: Ints, key: Ints) -> int:
    """How many of the sorted rows begin with something lower than `key`."""
    return bisect_left(range(len(rows)), key.tolist(), key=lambda at: rows[at, : len(key)].tolist())


def row_order(rows: Ints) -> Ints:
    """The permutation that sorts rows of non-negative integers.

    Packs as many columns as fit into one 63-bit key, which sorts many times faster than
    `lexsort`, then carries each row's rank into the next key.
    """
    if len(rows) < 256:
        return np.lexsort(rows.T[::-1])
    width = max(int(rows.max()).bit_length(), 1)
    order = np.arange(len(rows), dtype=np.int32)
    key = np.zeros(len(rows), np.int64)
    used, shuffled = 0, False
    for column in rows.T:
        if used + width > 63:
            order = order.take(key.argsort())
            key.sort()
            key[1:] = key[1:] != key[:-1]
            key[0] = 0
            used, shuffled = int(np.cumsum(key, out=key)[-1]).bit_length(), True
        key <<= width
        key |= column[order] if shuffled else column
        used += width
    return order.take(key.argsort())
