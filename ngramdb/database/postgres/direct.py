"""Batches on PostgreSQL: columns go and come as binary arrays, and new rows go by COPY."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import psycopg
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.dialects import postgresql

from ngramdb.common.arrays import Bools, Ints
from ngramdb.database import schema
from ngramdb.database.direct import DirectCursor, Row, Statement, literal_sql

_ROWS_A_STATEMENT = 1 << 17
_WORTH_A_COPY = 64
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_ARRAY_HEADER = struct.Struct(">5i")
_ARRAY_ITEM = np.dtype([("length", ">i4"), ("value", ">i8")])
_BIGINT = psycopg.postgres.types["int8"]


class _BigintArray(psycopg.adapt.Dumper):
    format = psycopg.pq.Format.BINARY
    oid = _BIGINT.array_oid

    def dump(self, obj: Ints) -> bytes:
        items = np.empty(len(obj), _ARRAY_ITEM)
        items["length"], items["value"] = 8, obj
        return _ARRAY_HEADER.pack(1, 0, _BIGINT.oid, len(obj), 1) + items.tobytes()


class PostgresCursor(DirectCursor):
    dialect = postgresql.base.PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    positional_dialect = postgresql.base.PGDialect(paramstyle="format")  # type: ignore[no-untyped-call]
    is_in_process = False

    def __init__(self, driver: psycopg.Connection[Any]) -> None:
        self._cursor = psycopg.Cursor(driver, row_factory=psycopg.rows.tuple_row)
        self._cursor.adapters.register_dumper(np.ndarray, _BigintArray)

    def run(self, text: str, values: Any = (), binary: bool = False) -> list[Row]:
        """Of several statements, the last one's rows."""
        self._cursor.execute(text, None if values == () else values, binary=binary)
        while self._cursor.nextset():
            pass
        return self._cursor.fetchall() if self._cursor.description else []

    def feed(self, statement: Statement, batch: NDArray[Any]) -> list[Row]:
        rows: list[Row] = []
        for start in range(0, len(batch), _ROWS_A_STATEMENT):
            part = batch[start : start + _ROWS_A_STATEMENT].T
            kinds = tuple("text" if isinstance(column[0], str) else "bigint" for column in part)
            columns = [c.tolist() if k == "text" else c for c, k in zip(part, kinds, strict=True)]
            rows += self.run(_with_batch(statement, kinds), columns, binary=True)
        return rows

    def append(self, table: sa.TableClause, rows: NDArray[Any]) -> None:
        command = f"COPY {table.name} ({', '.join(table.c.keys())}) FROM STDIN"
        if rows.dtype == object:
            with self._cursor.copy(command) as copy:
                for row in rows.tolist():
                    copy.write_row(row)
            return
        # In the binary format each row is its number of fields, then each field's size and value.
        words = schema.key_width(table)
        sizes = [4] * words + [8] * (len(table.c) - words)
        fields = ",".join([">i2", *(f">i4,>i{size}" for size in sizes)])
        packed = np.empty(len(rows), fields)
        packed["f0"] = len(sizes)
        for at, size in enumerate(sizes):
            packed[f"f{2 * at + 1}"], packed[f"f{2 * at + 2}"] = size, rows[:, at]
        with self._cursor.copy(f"{command} (FORMAT BINARY)") as copy:
            copy.write(_COPY_HEADER + packed.tobytes() + b"\xff\xff")

    def put(self, table: sa.TableClause, key_width: int, rows: Ints, existed: Bools) -> None:
        """ON CONFLICT takes three times as long as COPY, which is worth a second statement."""
        if existed.any() and len(rows) < _WORTH_A_COPY:
            self.upsert(table, key_width, rows)
            return
        if existed.any():
            self.feed(_update(table, key_width), rows[existed])
            rows = rows[~existed]
        if len(rows):
            self.append(table, rows)

    insert = staticmethod(postgresql.insert)

    @staticmethod
    @cache
    def delete_statement(table: sa.TableClause, key_width: int) -> Statement:
        return sa.delete(table).where(schema.starts_with(table, list(schema.batch(key_width).c)))

    @staticmethod
    def pack(column: schema.Column) -> schema.Column:
        return sa.func.array_send(sa.func.array_agg(sa.cast(column, sa.BigInteger)))

    @staticmethod
    def unpack(parts: Sequence[Any]) -> Ints:
        arrays = [np.frombuffer(part, _ARRAY_ITEM, offset=_ARRAY_HEADER.size) for part in parts]
        return np.concatenate([array["value"] for array in arrays], dtype=np.int64)


@cache
def _update(table: sa.TableClause, key_width: int) -> Statement:
    given = list(schema.batch(len(table.c)).c)
    values = dict(zip(table.c.keys()[key_width:], given[key_width:], strict=True))
    return sa.update(table).where(schema.starts_with(table, given[:key_width])).values(values)


@cache
def _with_batch(statement: Statement, kinds: tuple[str, ...]) -> str:
    names = ", ".join(schema.batch(len(kinds)).c.keys())
    # Side by side in a select list, the arrays are unpacked in step without being copied first.
    arrays = ", ".join(f"unnest(%b::{kind}[])" for kind in kinds)
    return f"WITH batch({names}) AS (SELECT {arrays}) {literal_sql(PostgresCursor, statement)}"
