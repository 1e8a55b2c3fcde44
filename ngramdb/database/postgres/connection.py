"""All that is particular to PostgreSQL: URLs, schemas, locks, COPY and passing batches."""

import re
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import psycopg
import sqlalchemy as sa
from numpy.typing import NDArray
from psycopg import sql
from sqlalchemy.dialects import postgresql

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError, UsageError
from ngramdb.common.feedback import log
from ngramdb.database import schema
from ngramdb.database.connection import Backend, Connection, Parameters, Row, Statement, literal_sql

_ROWS_A_STATEMENT = 1 << 17
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_ARRAY_HEADER = struct.Struct(">5i")
_ARRAY_ITEM = np.dtype([("length", ">i4"), ("value", ">i8")])
_BIGINT = psycopg.postgres.types["int8"]
# Every statement of ours is a series of index lookups, whatever stale statistics suggest.
_LOOKUP_PLANS = (
    "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; "
    "SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off; "
    "SET LOCAL enable_memoize = off; SET LOCAL jit = off"
)
_QUOTED_OR_NAMED = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?<![:\w]):([^\W\d]\w*)|\?""")


class PostgresSchema(Backend):
    def __init__(self, url: sa.URL) -> None:
        self.address = url.render_as_string(hide_password=False)
        self.schema = url.normalized_query.get("schema", ("public",))[-1]
        if not 0 < len(self.schema.encode()) < 64:
            raise UsageError("a schema's name has 1 to 63 bytes; choose a shorter one")
        secret_keys = [key for key in url.query if "password" in key]
        self._secrets = [url.password, *(url.normalized_query[key][0] for key in secret_keys)]
        shown = url.difference_update_query(secret_keys)
        # An unescaped @ in a password leaves the rest of it in the host.
        if "@" in (url.host or ""):
            raise UsageError("the URL has two @ signs; write the one in the password as %40")
        self.name = shown.render_as_string(hide_password=True)
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg").difference_update_query(["schema"]),
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
            connect_args={
                "client_encoding": "utf8",
                "connect_timeout": url.query.get("connect_timeout", 10),
            },
        )

    def may_exist(self) -> bool:
        return True

    def connect(self, create: bool) -> "PostgresConnection":
        return PostgresConnection(self)

    def explain(self, error: BaseException) -> BaseException | None:
        error = getattr(error, "orig", error)
        if not isinstance(error, psycopg.Error):
            return None
        cause = str(error).partition("\n")[0]
        for secret in filter(None, self._secrets):
            cause = cause.replace(secret, "***")
        if isinstance(error, psycopg.errors.DuplicateTable):
            remedy = "give the store a schema of its own with ?schema=NAME"
        elif isinstance(error, psycopg.OperationalError):
            remedy = "check the server and the URL, then run this again; no source is half stored"
        else:
            remedy = "check this role's rights on the schema"
        return StoreError(f"{self.name}: {cause}; {remedy}")


class _BigintArray(psycopg.adapt.Dumper):
    format = psycopg.pq.Format.BINARY
    oid = _BIGINT.array_oid

    def dump(self, obj: Ints) -> bytes:
        items = np.empty(len(obj), _ARRAY_ITEM)
        items["length"], items["value"] = 8, obj
        return _ARRAY_HEADER.pack(1, 0, _BIGINT.oid, len(obj), 1) + items.tobytes()


class PostgresConnection(Connection):
    dialect = postgresql.base.PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]

    def __init__(self, place: PostgresSchema) -> None:
        super().__init__(place.engine)
        self._place = place
        self._first_load = False
        self.driver.adapters.register_dumper(np.ndarray, _BigintArray)
        self.cursor = self.driver.cursor()
        self._schema = sql.Identifier(place.schema).as_string(self.driver)
        self.cursor.execute(f"SET search_path = {self._schema}")

    def is_current(self) -> bool:
        # The first read takes in a farewell from the server, and the second finds the line dead.
        try:
            self.driver.pgconn.consume_input()
            self.driver.pgconn.consume_input()
        except psycopg.OperationalError:
            return False
        return True

    def begin(self, write: bool) -> None:
        level = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        self.cursor.execute(f"BEGIN ISOLATION LEVEL {level}; {_LOOKUP_PLANS}")
        if not write:
            return
        # One writer at a time for each store, so writers cannot deadlock.
        lock = f"SELECT pg_advisory_xact_lock({zlib.crc32(b'ngramdb' + self._schema.encode())})"
        try:
            self.cursor.execute(
                f"SET LOCAL lock_timeout = '1s'; {lock}; SET LOCAL lock_timeout = 0"
            )
        except psycopg.errors.LockNotAvailable:
            log.warning("waiting for another writer to finish with %s", self._place.name)
            self.rollback()
            self.cursor.execute(f"BEGIN ISOLATION LEVEL {level}; {_LOOKUP_PLANS}; {lock}")

    def _value(self, query: str, *values: object) -> Any:
        return self.cursor.execute(query, values).fetchone()[0]

    def _tables(self) -> list[str]:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = %s"
        ours = re.compile("_(grams_|contexts_|words|allowed_words|sources|chunks|sentences)")
        names = (name for (name,) in self.cursor.execute(query, [self._place.schema]))
        return [name for name in names if ours.match(name)]

    def holds_store(self) -> bool:
        return bool(self._tables())

    def prepare(self) -> None:
        self._first_load = True
        if (encoding := self._value("SHOW server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"{self._place.name} is in {encoding}; use a database in UTF8")
        if not self._value(
            "SELECT count(*) FROM pg_namespace WHERE nspname = %s", self._place.schema
        ):
            self.cursor.execute(f"CREATE SCHEMA {self._schema}")

    def suspend_keys(self, table: sa.TableClause) -> bool:
        """Building an index from sorted rows is quicker than keeping it up row by row."""
        if self._first_load:  # So this role owns the tables, and no reader has data to wait for.
            # Readers take _state first, so locking it first rules out a deadlock with them.
            self.cursor.execute(f"LOCK {schema.state.name}")
            self.cursor.execute(f"ALTER TABLE {table.name} DROP CONSTRAINT {table.name}_pkey")
        return self._first_load

    def restore_keys(self, table: sa.TableClause, key_width: int) -> None:
        key = ", ".join(table.c.keys()[:key_width])
        self.cursor.execute("SET LOCAL maintenance_work_mem = '512MB'")
        self.cursor.execute("SET LOCAL max_parallel_maintenance_workers = 0")
        self.cursor.execute(f"ALTER TABLE {table.name} ADD PRIMARY KEY ({key})")

    def after_write(self, loaded: bool) -> None:
        self._first_load = False
        if loaded:  # So that users' queries on the views are planned well at once.
            self.cursor.execute("SET default_statistics_target = 10")
            self.cursor.execute(f"ANALYZE {', '.join(self._tables())}")

    def scrub(self) -> None:
        log.warning(
            "on PostgreSQL only the rows are erased: the server's old row versions, "
            "log and backups may still hold the words"
        )

    def size(self) -> int:
        query = "SELECT sum(pg_total_relation_size(name::regclass)) FROM unnest(%s::text[]) name"
        return int(self._value(query, self._tables()))

    def feed(self, statement: Statement, batch: NDArray[Any]) -> list[Row]:
        rows: list[Row] = []
        for start in range(0, len(batch), _ROWS_A_STATEMENT):
            part = batch[start : start + _ROWS_A_STATEMENT].T
            kinds = tuple("text" if isinstance(column[0], str) else "bigint" for column in part)
            columns = [c.tolist() if k == "text" else c for c, k in zip(part, kinds, strict=True)]
            self.cursor.execute(_with_batch(statement, kinds), columns, binary=True)
            rows += self.cursor.fetchall() if self.cursor.description else []
        return rows

    def append(self, table: sa.TableClause, rows: NDArray[Any]) -> None:
        command = f"COPY {table.name} ({', '.join(table.c.keys())}) FROM STDIN"
        if rows.dtype == object:
            with self.cursor.copy(command) as copy:
                for row in rows.tolist():
                    copy.write_row(row)
            return
        # In the binary format each row is its number of fields, then each field's size and value.
        sizes = [4 if re.fullmatch(r"w\d+", name) else 8 for name in table.c.keys()]  # noqa: SIM118
        fields = ",".join([">i2", *(f">i4,>i{size}" for size in sizes)])
        packed = np.empty(len(rows), fields)
        packed["f0"] = len(sizes)
        for at, size in enumerate(sizes):
            packed[f"f{2 * at + 1}"], packed[f"f{2 * at + 2}"] = size, rows[:, at]
        with self.cursor.copy(f"{command} (FORMAT BINARY)") as copy:
            copy.write(_COPY_HEADER + packed.tobytes() + b"\xff\xff")

    def user_query(self, query: str, parameters: Parameters) -> Iterator[Row]:
        def placeholder(match: re.Match[str]) -> str:
            if isinstance(parameters, Mapping):
                return f"%({match[1]})s" if match[1] else match[0]
            return "%s" if match[0] == "?" else match[0]

        if parameters:
            query = _QUOTED_OR_NAMED.sub(placeholder, query.replace("%", "%%"))
        try:
            self.cursor.execute("BEGIN READ ONLY")
            if self._value("SHOW is_superuser") == "on":  # Who could write the server's files.
                self.cursor.execute("SET LOCAL ROLE pg_read_all_data")
            # A named cursor streams, and takes nothing but a single query.
            with self.driver.cursor("rows") as cursor:
                cursor.itersize = 2000
                cursor.execute(query, parameters or None)
                yield tuple(column.name for column in cursor.description)
                yield from cursor
        except psycopg.OperationalError:
            raise
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(
                f"the query failed: {cause}; it must be one that only reads"
            ) from error
        finally:
            if not self.driver.closed:
                self.rollback()

    insert = staticmethod(postgresql.insert)

    @staticmethod
    @cache
    def delete_statement(table: sa.TableClause, key_width: int) -> Statement:
        return sa.delete(table).where(schema.starts_with(table, list(schema.batch(key_width).c)))

    @staticmethod
    def gather(column: schema.Column) -> schema.Column:
        return sa.func.array_send(sa.func.array_agg(sa.cast(column, sa.BigInteger)))

    @staticmethod
    def unpack(parts: Sequence[Any]) -> Ints:
        arrays = [np.frombuffer(part, _ARRAY_ITEM, offset=_ARRAY_HEADER.size) for part in parts]
        return np.concatenate([array["value"] for array in arrays], dtype=np.int64)

    @staticmethod
    def matches(column: schema.Column, literals: Sequence[str]) -> schema.Column:
        return column.like("%".join(re.sub(r"[%_\\]", r"\\\g<0>", text) for text in literals))


@cache
def _with_batch(statement: Statement, kinds: tuple[str, ...]) -> str:
    names = ", ".join(schema.batch(len(kinds)).c.keys())
    # Side by side in a select list, the arrays are unpacked in step without being copied first.
    arrays = ", ".join(f"unnest(%b::{kind}[])" for kind in kinds)
    return f"WITH batch({names}) AS (SELECT {arrays}) {literal_sql(PostgresConnection, statement)}"
