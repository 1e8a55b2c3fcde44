"""One connection to PostgreSQL. It keeps nothing in the session: no setting, lock or prepared
statement outlives its transaction, since a pooler may give the next one to another server process.
"""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import psycopg
import sqlalchemy as sa

from ngramdb.common.errors import StoreError, UsageError
from ngramdb.common.feedback import announcing_wait, log
from ngramdb.database import schema
from ngramdb.database.connection import Connection, Parameters, Query, Result
from ngramdb.database.postgres.direct import PostgresCursor

if TYPE_CHECKING:
    from ngramdb.database.postgres.backend import PostgresSchema

# Every statement of ours is a series of index lookups, whatever stale statistics suggest.
_LOOKUP_PLANS = (
    "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; "
    "SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off; "
    "SET LOCAL enable_memoize = off; SET LOCAL jit = off"
)
_GROWING_TABLE = re.compile("_(grams_|contexts_|words|allowed_words|sources|chunks|sentences)")
_TABLES_OF_TEXT = ("_words", "_allowed_words", "_sources", "_chunks")
_QUOTED_OR_NAMED = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?<![:\w]):([^\W\d]\w*)|\?""")


class PostgresConnection(Connection):
    direct: PostgresCursor

    def __init__(self, backend: "PostgresSchema") -> None:
        super().__init__(backend.engine.connect())
        self._backend = backend
        self._is_new_store = False
        self._callers_threshold = self.driver.prepare_threshold
        self.driver.prepare_threshold = None

    def make_ready(self) -> bool:
        # The first read takes in a farewell from the server, and the second finds the line dead.
        try:
            self.driver.pgconn.consume_input()
            self.driver.pgconn.consume_input()
        except psycopg.OperationalError:
            return False
        self.direct = PostgresCursor(self.driver)
        return True

    def close(self) -> None:
        self.driver.prepare_threshold = self._callers_threshold
        if self.driver.closed and not self.sqlalchemy.invalidated:
            self.sqlalchemy.invalidate()
        super().close()

    @property
    def _schema(self) -> str:
        return '"' + self._backend.schema.replace('"', '""') + '"'

    def _opening(self, mode: str) -> str:
        return f"BEGIN ISOLATION LEVEL {mode}; SET LOCAL search_path = {self._schema}"

    def begin(self, write: bool) -> None:
        if not write:
            self.direct.run(f"{self._opening('REPEATABLE READ READ ONLY')}; {_LOOKUP_PLANS}")
            return
        # One writer at a time for each store, in order of arrival, so writers cannot deadlock.
        key = zlib.crc32(b"ngramdb" + self._schema.encode())
        opening = f"{self._opening('READ COMMITTED')}; {_LOOKUP_PLANS}"
        if not self._value(f"{opening}; SELECT pg_try_advisory_xact_lock({key})"):
            with announcing_wait(self._backend.name):
                self.direct.run(f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({key})")

    def _value(self, query: str, *values: object) -> Any:
        return self.direct.run(query, values)[0][0]

    def names(self) -> set[str]:
        query = (
            "SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE nspname = %s AND relkind IN ('r', 'v')"
        )
        return {name for (name,) in self.direct.run(query, [self._backend.schema])}

    def _tables(self) -> list[str]:
        return sorted(filter(_GROWING_TABLE.match, self.names()))

    def holds_store(self) -> bool:
        return bool(self._tables())

    def prepare_new_store(self) -> None:
        self._is_new_store = True
        if (encoding := self._value("SHOW server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"{self._backend.name} is in {encoding}; use a database in UTF8")
        query = "SELECT count(*) FROM pg_namespace WHERE nspname = %s"
        if not self._value(query, self._backend.schema):
            self.direct.run(f"CREATE SCHEMA {self._schema}")

    def suspend_keys(self, table: sa.TableClause) -> bool:
        """Building an index from sorted rows is quicker than keeping it up row by row."""
        if self._is_new_store:  # So this role owns the tables, and nobody else can see them yet.
            self.direct.run(f"ALTER TABLE {table.name} DROP CONSTRAINT {table.name}_pkey")
        return self._is_new_store

    def restore_keys(self, table: sa.TableClause, key_width: int) -> None:
        key = ", ".join(table.c.keys()[:key_width])
        self.direct.run("SET LOCAL maintenance_work_mem = '512MB'")
        self.direct.run("SET LOCAL max_parallel_maintenance_workers = 0")
        self.direct.run(f"ALTER TABLE {table.name} ADD PRIMARY KEY ({key})")

    def _maintain(self, commands: str) -> None:
        try:
            self.direct.run(f"{self._opening('READ COMMITTED')}; {commands}; COMMIT")
        finally:
            if not self.driver.closed:
                self.driver.rollback()

    def after_write(self, large: bool) -> None:
        if large:  # So that users' queries on the views are planned well at once.
            tables = ", ".join(self._tables())
            self._maintain(f"SET LOCAL default_statistics_target = 10; ANALYZE {tables}")

    def scrub(self) -> None:
        """Rewrite the tables of text, and the planner's statistics, which quote their words."""
        for table in _TABLES_OF_TEXT:
            try:
                self._maintain(f"ANALYZE {table}")
                self._maintain(f"SET LOCAL lock_timeout = '1s'; CLUSTER {table} USING {table}_pkey")
            except (psycopg.errors.LockNotAvailable, psycopg.errors.InsufficientPrivilege):
                log.warning("could not rewrite %s; its owner can, with VACUUM FULL", table)
        log.warning(
            "on PostgreSQL only the rows are erased: old row versions of the counts, and the "
            "server's log and backups, may still hold the text"
        )

    def size(self) -> int:
        query = "SELECT sum(pg_total_relation_size(name::regclass)) FROM unnest(%s::text[]) name"
        return int(self._value(query, self._tables()))

    @contextmanager
    def user_query(self, query: Query, parameters: Parameters) -> Iterator[Result]:
        if parameters and isinstance(query, str):
            query = _with_psycopg_placeholders(query, named=isinstance(parameters, Mapping))
        try:
            opening = self._opening("REPEATABLE READ READ ONLY")
            if self._value(f"{opening}; SET LOCAL jit = off; SHOW is_superuser") == "on":
                self.direct.run("SET LOCAL ROLE pg_read_all_data")  # Or it could write files.
            # A streamed result is a named cursor, which takes nothing but a single query.
            with self._run_query(query, parameters) as result:
                yield result
        except sa.exc.OperationalError:
            raise
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UsageError(
                f"the query failed: {cause}; it must be one that only reads"
            ) from error
        finally:
            if not self.driver.closed:
                self.driver.rollback()

    @staticmethod
    def matches(column: schema.Column, literals: Sequence[str]) -> schema.Column:
        return column.like("%".join(re.sub(r"[%_\\]", r"\\\g<0>", text) for text in literals))


def _with_psycopg_placeholders(query: str, named: bool) -> str:
    def placeholder(match: re.Match[str]) -> str:
        if named:
            return f"%({match[1]})s" if match[1] else match[0]
        return "%s" if match[0] == "?" else match[0]

    return _QUOTED_OR_NAMED.sub(placeholder, query.replace("%", "%%"))
