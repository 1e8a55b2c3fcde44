"""Holding a recount against a store's tables, with neither of them in memory as a whole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import Ints, rows_below
from ngramdb.counts.derivation import ChangedRows
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.write_behind import WriteBehind
from ngramdb.database import schema

_MOST_DIFFERENCES = 20


class Difference(NamedTuple):
    key: tuple[int, ...]
    column: str
    found: int  # 0 where there is no row.
    wanted: int


class _StoredTable:
    def __init__(self, snapshot: Snapshot, table: sa.TableClause) -> None:
        self.width = schema.key_width(table)
        self.columns = table.c.keys()[self.width :]
        self.pages = snapshot.pages(table, self.width, self.columns)
        self.unmatched: Ints = np.empty((0, len(table.c)), np.int64)

    def take_through(self, key: Ints) -> Ints:
        """The next rows, up to and including this key."""
        beyond = np.append(key[:-1], key[-1] + 1)
        parts = [self.unmatched]
        while rows_below(parts[-1], beyond) == len(parts[-1]):
            if (page := next(self.pages, None)) is None:
                break
            parts.append(page)
        rows = np.concatenate(parts)
        self.unmatched = rows[(taken := rows_below(rows, beyond)) :]
        return rows[:taken]


class Comparison:
    """It reads in a thread of its own, so the snapshot is not free until `differences` returns."""

    def __init__(self, snapshot: Snapshot) -> None:
        tables = schema.count_tables(snapshot.order)
        self._stored = {table.name: _StoredTable(snapshot, table) for table in tables}
        self._behind = WriteBehind(snapshot.connection, snapshot.transaction.any_thread)
        self._found: list[Difference] = []

    def close(self) -> None:
        self._behind.stop()

    def expect(self, recounted: ChangedRows) -> None:
        """Each table's rows come in key order."""
        stored = self._stored[recounted.table.name]
        rows = np.hstack([recounted.keys, recounted.values])
        rows = rows if recounted.exists.all() else rows[recounted.exists]
        self._behind.submit(
            len(rows),
            lambda _: self._compare(stored, stored.take_through(rows[-1, : stored.width]), rows),
        )

    def differences(self) -> list[Difference]:
        """The first few."""
        self._behind.wait()
        for stored in self._stored.values():
            for rows in (stored.unmatched, next(stored.pages, stored.unmatched[:0])):
                self._compare(stored, rows, rows[:0])
        return self._found

    def _compare(self, stored: _StoredTable, found: Ints, wanted: Ints) -> None:
        if len(self._found) < _MOST_DIFFERENCES and not np.array_equal(found, wanted):
            self._found += _differences(stored, found, wanted)


def _differences(stored: _StoredTable, found: Ints, wanted: Ints) -> Iterator[Difference]:
    width, absent = stored.width, [0] * len(stored.columns)
    ours, right = (
        {tuple(row[:width]): row[width:] for row in rows.tolist()} for rows in (found, wanted)
    )
    keys = sorted(key for key in ours.keys() | right.keys() if ours.get(key) != right.get(key))
    for key in keys[:_MOST_DIFFERENCES]:
        values = zip(stored.columns, ours.get(key, absent), right.get(key, absent), strict=True)
        unequal = [Difference(key, *own) for own in values if own[1] != own[2]]
        yield from unequal or [Difference(key, "the number of rows", 1, 0)]
