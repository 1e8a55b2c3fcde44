"""Batches on SQLite: rows go in as a long VALUES list, and come back through `group_concat`.

Binding a parameter costs as much as a fifth of a lookup, and holds the GIL. So a large batch of
small numbers goes as two or three numbers a parameter, which the statement takes apart.
"""

import sqlite3
import time
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles

from ngramdb.common.arrays import Ints
from ngramdb.common.feedback import announcing_wait
from ngramdb.common.sqlite_files import error_code
from ngramdb.database import schema
from ngramdb.database.direct import DirectCursor, Row, Statement, literal_sql

_ROWS_A_STATEMENT = 1024
_WORTH_PACKING = 256
_LOCKED_OUT = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


@compiles(schema.LookupJoin, "sqlite")
def _cross_join(join: schema.LookupJoin, compiler: Any, **options: Any) -> str:
    """SQLite never reorders the sides of a CROSS JOIN."""
    options.pop("asfrom", None)
    left, right = (
        compiler.process(side, asfrom=True, **options) for side in (join.left, join.right)
    )
    return f"{left} CROSS JOIN {right} ON {compiler.process(join.onclause, **options)}"


class SQLiteCursor(DirectCursor):
    dialect = sqlite.dialect(paramstyle="named")
    positional_dialect = sqlite.dialect(paramstyle="qmark")
    is_in_process = True

    def __init__(self, driver: sqlite3.Connection, store: str) -> None:
        self._execute = driver.execute
        self._store = store

    def run(self, text: str, values: Any = ()) -> list[Row]:
        """Waits for a lock in Python, where Ctrl-C can end the wait."""
        if (rows := self.run_if_free(text, values)) is None:
            with announcing_wait(self._store):
                while (rows := self.run_if_free(text, values)) is None:
                    time.sleep(0.001)
        return rows

    def run_if_free(self, text: str, values: Any = ()) -> list[Row] | None:
        try:
            return self._execute(text, values).fetchall()
        except sqlite3.OperationalError as error:
            if error_code(error) not in _LOCKED_OUT:
                raise
            return None

    def feed(self, statement: Statement, batch: NDArray[Any]) -> list[Row]:
        together = _numbers_a_parameter(batch)
        around = _around_batch(statement, batch.shape[1], together)
        return self._in_parts(around, _packed(batch, together) if together > 1 else batch)

    def append(self, table: sa.TableClause, rows: NDArray[Any]) -> None:
        self.feed(_append(table), rows)

    def _in_parts(self, around: tuple[str, str], batch: NDArray[Any]) -> list[Row]:
        rows: list[Row] = []
        start, (height, width) = 0, batch.shape
        values: Any = batch.ravel().tolist() if batch.dtype == object else batch.ravel().data
        while left := height - start:
            # Few distinct sizes, so that prepared statements are reused.
            size = left if left <= 8 else min(1 << left.bit_length() - 1, _ROWS_A_STATEMENT)
            part = values[start * width : (start + size) * width]
            rows += self._execute(_with_values(around, size, width), part).fetchall()
            start += size
        return rows

    @staticmethod
    def insert(table: sa.TableClause) -> Any:
        # The whole transaction is undone on failure, so a statement needs no journal of its own.
        return sqlite.insert(table).prefix_with("OR FAIL")

    @staticmethod
    @cache
    def delete_statement(table: sa.TableClause, key_width: int) -> Statement:
        key = sa.tuple_(*list(table.c)[:key_width])
        return sa.delete(table).where(key.in_(sa.select(schema.batch(key_width))))

    @staticmethod
    def pack(column: schema.Column) -> schema.Column:
        return sa.func.group_concat(column)

    @staticmethod
    def unpack(parts: Sequence[Any]) -> Ints:
        return np.fromstring(",".join(parts), np.int64, sep=",")


@cache
def _append(table: sa.TableClause) -> Any:
    rows = sa.select(schema.batch(len(table.c)))
    return SQLiteCursor.insert(table).from_select(list(table.c), rows)


def _numbers_a_parameter(batch: NDArray[Any]) -> int:
    if len(batch) < _WORTH_PACKING or batch.dtype == object or batch.min() < 0:
        return 1
    return min(63 // max(int(batch.max()).bit_length(), 1), 3, int(batch.shape[1]))


def _packed(batch: Ints, together: int) -> Ints:
    packed = np.zeros((len(batch), -(-batch.shape[1] // together)), np.int64)
    for at, column in enumerate(batch.T):
        shift = at % together * (63 // together)
        packed[:, at // together] |= np.left_shift(column, shift, dtype=np.int64)
    return packed


@cache
def _around_batch(statement: Statement, width: int, together: int) -> tuple[str, str]:
    """The SQL before and after the list of values."""
    names, sql = ",".join(schema.batch(width).c.keys()), literal_sql(SQLiteCursor, statement)
    if together == 1:
        return f"WITH batch({names}) AS (", f") {sql}"
    bits, numbers = 63 // together, []
    for at in range(width):
        parameter, place = divmod(at, together)
        shift = f" >> {place * bits}" if place else ""
        mask = f" & {(1 << bits) - 1}" if place < together - 1 and at < width - 1 else ""
        numbers.append(f"column{parameter + 1}{shift}{mask}")
    return f"WITH batch({names}) AS (SELECT {', '.join(numbers)} FROM (", f")) {sql}"


@lru_cache(maxsize=2048)
def _with_values(around: tuple[str, str], height: int, width: int) -> str:
    return ("VALUES " + ",".join([f"({','.join('?' * width)})"] * height)).join(around)
