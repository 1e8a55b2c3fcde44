"""A change that is as large as the store: its tables are read through and written afresh.

SQLite appends a row in under half the time that it takes to put one between others. So the old
rows, read on a second connection, are merged with the change, and go on as if to an empty store.
"""

from collections.abc import Iterator

import numpy as np

from ngramdb.common.arrays import Bools, Ints, row_order, rows_below, run_starts, run_sums
from ngramdb.counting.running_text import Receive
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import schema


class Rewrite:
    """Turns changes to counts into the new counts of every n-gram, for `receive_whole`."""

    def __init__(self, before: Snapshot, receive_whole: Receive) -> None:
        self._receive_whole = receive_whole
        self._pages = _old_pages(before)
        # The old rows that are next: an n-gram, its count and its adjusted count.
        self._old = next(self._pages, None)

    def receive(self, keys: Ints, counts: Ints, adjusted: Ints) -> Bools:
        n, change = keys.shape[1], np.column_stack([keys, counts, adjusted])
        self._pass_on_orders_above(n)
        answers = []
        while len(change):
            old = self._old if self._old is not None and _order_of(self._old) == n else change[:0]
            # As far as both sides are known to be complete.
            last = min(_context_of(rows[-1]).tolist() for rows in (old, change) if len(rows))
            beyond = np.array([*last[:-1], last[-1] + 1])
            old_rows, changed_rows = rows_below(old, beyond), rows_below(change, beyond)
            answers.append(self._merge(old[:old_rows], change[:changed_rows]))
            change = change[changed_rows:]
            if old_rows:
                self._old = old[old_rows:] if old_rows < len(old) else next(self._pages, None)
        return np.concatenate(answers)

    def finish(self) -> None:
        self._pass_on_orders_above(0)

    def _pass_on_orders_above(self, n: int) -> None:
        while self._old is not None and _order_of(self._old) > n:
            self._receive_whole(self._old[:, :-2], *self._old.T[-2:])
            self._old = next(self._pages, None)

    def _merge(self, old: Ints, change: Ints) -> Bools:
        """Answers which of the changed n-grams came or went."""
        both = np.concatenate([old, change])
        sorting = row_order(both[:, :-2])
        both = both.take(sorting, 0)
        starts = run_starts(both[:, :-2])
        merged = both.take(starts, 0)
        merged[:, -2], merged[:, -1] = (run_sums(column, starts) for column in both.T[-2:])
        self._receive_whole(merged[:, :-2], *merged.T[-2:])
        # The changed n-grams are sorted, so they come in their own order.
        is_changed = run_sums(sorting >= len(old), starts) > 0
        new_counts = merged[:, -2][is_changed]
        came_or_went: Bools = (new_counts == 0) != (new_counts == change[:, -2])
        return came_or_went


def _order_of(rows: Ints) -> int:
    return int(rows.shape[1] - 2)


def _context_of(row: Ints) -> Ints:
    """Single words all have the one empty context, and so may be cut anywhere."""
    return row[: max(len(row) - 3, 1)]


def _old_pages(before: Snapshot) -> Iterator[Ints]:
    """Highest order first, with no context split between two pages."""
    for n in range(before.order, 0, -1):
        kinds = schema.count_columns(n, before.order)
        rest = np.empty((0, n + 2), np.int64)
        for page in before.ngram_pages(n, kinds):
            # At the top order the count is the adjusted count too.
            rows = np.concatenate([rest, np.hstack([page[:, : n + 1], page[:, -1:]])])
            complete = rows_below(rows, _context_of(rows[-1]))
            rest = rows[complete:]
            if complete:
                yield rows[:complete]
        if len(rest):
            yield rest
