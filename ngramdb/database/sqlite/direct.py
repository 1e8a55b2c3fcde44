"""Batches on SQLite: rows go in as a long VALUES list, and come back through `group_concat`."""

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
        return self._in_parts(_around_batch(statement, batch.shape[1]), batch)

    def append(self, table: sa.TableClause, rows: NDArray[Any]) -> None:
        # The whole transaction is undone on failure, so a statement needs no journal of its own.
        into = f"INSERT OR FAIL INTO {table.name} ({', '.join(table.c.keys())}) "
        self._in_parts((into, ""), rows)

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

    insert = staticmethod(sqlite.insert)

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
def _around_batch(statement: Statement, width: int) -> tuple[str, str]:
    names = ",".join(schema.batch(width).c.keys())
    return f"WITH batch({names}) AS (", f") {literal_sql(SQLiteCursor, statement)}"


@lru_cache(maxsize=2048)
def _with_values(around: tuple[str, str], height: int, width: int) -> str:
    return ("VALUES " + ",".join([f"({','.join('?' * width)})"] * height)).join(around)
