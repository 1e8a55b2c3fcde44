"""Sorting and summing more rows than fit in memory.

In: rows of n word ids and then some numbers, in any order. Out: batches in key order, with one row
for each key whose numbers do not sum to zero. No context is split between two batches.

Rows are sorted a run at a time, and each run goes to disk in small blocks. Reading the blocks in
the order of their first keys then brings the runs together: once a block is next, every row below
its first key has been read.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Ints, is_sorted, row_order, rows_below, run_starts, run_sums
from ngramdb.common.spool import Span, Spool

RUN_BYTES = 1 << 24
_BLOCK_ROWS = 1 << 9
_BATCH_ROWS = 1 << 17


def sum_by_key(rows: Ints, n: int) -> Ints:
    """Sorted by the first n columns, with the other columns summed for each key."""
    if not is_sorted(rows[:, :n]):
        rows = rows.take(row_order(rows[:, :n]), 0)
    starts = run_starts(rows[:, :n])
    if len(starts) == len(rows):
        return rows
    sums = [run_sums(column, starts) for column in rows.T[n:]]
    rows = rows.take(starts, 0).astype(narrowest_type(*sums), copy=False)
    for place, column in enumerate(sums, n):
        rows[:, place] = column
    return rows


def narrowest_type(*columns: Ints) -> type[np.int32] | type[np.int64]:
    fits = all(own.min(initial=0) >= -(1 << 31) and own.max(initial=0) < 1 << 31 for own in columns)
    return np.int32 if fits else np.int64


class _Run(NamedTuple):
    span: Span
    dtype: np.dtype[np.signedinteger]
    width: int
    first_keys: Ints  # Of its blocks.


class Sorter:
    def __init__(self, n: int, folder: str | None) -> None:
        self._n = n
        self._spool = Spool(folder)
        self._runs: list[_Run] = []
        self._unsorted: list[Ints] = []
        self._unsorted_bytes = 0

    def close(self) -> None:
        self._spool.close()

    def add(self, rows: Ints) -> None:
        self._unsorted.append(rows)
        self._unsorted_bytes += rows.nbytes
        if self._unsorted_bytes >= RUN_BYTES:
            self.add_run(self._sorted_rest())

    def add_run(self, rows: Ints) -> None:
        """Rows that have been through `sum_by_key`."""
        if len(rows):
            first_keys = rows[::_BLOCK_ROWS, : self._n].astype(np.int32)
            self._runs.append(_Run(self._spool.append(rows), rows.dtype, rows.shape[1], first_keys))

    def _sorted_rest(self) -> Ints:
        rows, self._unsorted, self._unsorted_bytes = np.concatenate(self._unsorted), [], 0
        return sum_by_key(rows, self._n)

    def batches(self) -> Iterator[Ints]:
        if self._unsorted and not self._runs and self._unsorted_bytes < 4 * _BATCH_ROWS:
            batches: Iterator[Ints] = iter([self._sorted_rest()])
        else:
            if self._unsorted:
                self.add_run(self._sorted_rest())
            batches = self._merged() if self._runs else iter([])
        for rows in batches:
            counting = np.logical_or.reduce([column != 0 for column in rows.T[self._n :]])
            if counting.any():
                yield rows if counting.all() else rows[counting]
        self.close()

    def _merged(self) -> Iterator[Ints]:
        first_keys = np.concatenate([run.first_keys for run in self._runs])
        run_of_block = np.repeat(range(len(self._runs)), [len(r.first_keys) for r in self._runs])
        by_first_key = row_order(first_keys)
        blocks_read = np.zeros(len(self._runs), np.int64)
        # Each run leaves part of a block over, which is sorted again with the next step.
        step = max(_BATCH_ROWS // _BLOCK_ROWS, 3 * len(self._runs))
        left_over: list[Ints] = []
        for start in range(0, len(by_first_key), step):
            wanted = np.bincount(run_of_block[by_first_key[start:][:step]], None, len(self._runs))
            parts = map(self._read, self._runs, blocks_read.tolist(), wanted.tolist())
            rows = sum_by_key(np.concatenate([*left_over, *parts]), self._n)
            blocks_read += wanted
            if start + step < len(by_first_key):
                next_context = first_keys[by_first_key[start + step], : max(self._n - 1, 1)]
                complete = rows_below(rows, next_context)
                rows, left_over = rows[:complete], [rows[complete:]]
            yield rows

    def _read(self, run: _Run, first_block: int, blocks: int) -> Ints:
        block_bytes = _BLOCK_ROWS * run.width * run.dtype.itemsize
        start = min(first_block * block_bytes, run.span.size)
        span = Span(run.span.start + start, min(blocks * block_bytes, run.span.size - start))
        data = self._spool.read(span) if span.size else b""
        return np.frombuffer(data, run.dtype).reshape(-1, run.width)
