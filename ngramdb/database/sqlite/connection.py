"""All that is particular to SQLite: files, locks, the write-ahead log and passing batches."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError, UsageError
from ngramdb.common.feedback import log
from ngramdb.common.outputs import open_databases
from ngramdb.database import schema
from ngramdb.database.connection import Backend, Connection, Parameters, Row, Statement, literal_sql

_ROWS_A_STATEMENT = 1024
_LOG_LIMIT = 4 << 20
_SMALLEST_DATABASE = 512
_SECONDS_TO_SCRUB = 60

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_HARMLESS_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info"}


@compiles(schema.LookupJoin, "sqlite")
def _cross_join(join: schema.LookupJoin, compiler: Any, **options: Any) -> str:
    """SQLite never reorders the sides of a CROSS JOIN."""
    options.pop("asfrom", None)
    left, right = (
        compiler.process(side, asfrom=True, **options) for side in (join.left, join.right)
    )
    return f"{left} CROSS JOIN {right} ON {compiler.process(join.onclause, **options)}"


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class SQLiteFile(Backend):
    def __init__(self, path: str | None) -> None:
        self.in_memory = path is None
        self.name = "the store in memory" if path is None else path
        self.address = ":memory:" if path is None else os.path.realpath(path)
        open_databases[self.address] = open_databases.get(self.address, 0) + 1

    def release(self) -> None:
        open_databases[self.address] -= 1
        if not open_databases[self.address]:
            del open_databases[self.address]

    def may_exist(self) -> bool:
        if self.in_memory or not os.path.exists(self.address):
            return self.in_memory
        # SQLite takes a file of one byte for an empty database, and would overwrite it.
        if (
            not os.path.isfile(self.address)
            or 0 < os.path.getsize(self.address) < _SMALLEST_DATABASE
        ):
            raise self.not_a_store()
        return True

    def not_a_store(self) -> StoreError:
        return StoreError(
            f"{self.name} is not an ngramdb store; the store is the first argument, "
            "as in: ngramdb ingest corpus.db corpus.txt"
        )

    def frozen_state(self) -> tuple[int, int] | None:
        """Time and size, if the file can only be read as one that nobody is changing.

        A reader of a WAL database needs side files, which it cannot make in a read-only place.
        """
        path = self.address
        if self.in_memory or not os.path.exists(path):
            return None
        if os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK):
            return None
        if os.path.exists(f"{path}-wal") or os.path.exists(f"{path}-journal"):
            return None
        status = os.stat(path)
        return status.st_mtime_ns, status.st_size

    def connect(self, create: bool) -> "SQLiteConnection":
        return SQLiteConnection(self, create)

    def explain(self, error: BaseException) -> BaseException | None:
        error = getattr(error, "orig", error)
        if not isinstance(error, sqlite3.Error):
            return None
        if _code(error) == sqlite3.SQLITE_NOTADB:
            return self.not_a_store()
        remedy = {
            sqlite3.SQLITE_FULL: "free some space and run this again; no source is half stored",
            sqlite3.SQLITE_IOERR: "check the disk and its free space, then run this again",
            sqlite3.SQLITE_READONLY: "copy the store to a folder that you may write to",
            sqlite3.SQLITE_CANTOPEN: "check that its folder exists and that you may use it",
        }.get(_code(error), "the store may be damaged: run `ngramdb check`, or restore a backup")
        return StoreError(f"{self.name}: {error}; {remedy}")


class SQLiteConnection(Connection):
    dialect = sqlite.dialect(paramstyle="named")

    def __init__(self, file: SQLiteFile, create: bool) -> None:
        self._file = file
        self._frozen = file.frozen_state()
        mode = "ro&immutable=1" if self._frozen else "rwc" if create else "rw"
        uri = ":memory:" if file.in_memory else f"{Path(file.address).as_uri()}?mode={mode}"

        def connect() -> sqlite3.Connection:
            # A short timeout keeps Ctrl-C alive; `_patiently` does the real waiting.
            return sqlite3.connect(
                uri, timeout=0.1, uri=True, check_same_thread=False, cached_statements=1024
            )

        super().__init__(
            sa.create_engine(
                "sqlite://", creator=connect, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
            )
        )
        self._logging = file.in_memory
        self._first_load = False
        try:
            for setting in (
                "synchronous = EXTRA",
                "cache_size = -65536",
                "temp_store = MEMORY",
                "wal_autocheckpoint = 0",
                f"journal_size_limit = {_LOG_LIMIT}",
            ):
                self._patiently(f"PRAGMA {setting}")
        except BaseException:
            self.close()
            raise

    def _patiently(self, command: str) -> list[Row]:
        announce_at = time.monotonic() + 1
        while True:
            try:
                rows: list[Row] = self.cursor.execute(command).fetchall()
                return rows
            except sqlite3.OperationalError as error:
                if _code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                    raise
            if time.monotonic() > announce_at:
                log.warning("waiting for another writer to finish with %s", self._file.name)
                announce_at = float("inf")
            time.sleep(0.001)

    def _spill_to_disk(self, spill: bool) -> None:
        """Our statements' scratch data is small; a VACUUM's or a user's sort's may not be."""
        if not self._file.in_memory:
            self.cursor.execute(f"PRAGMA temp_store = {'FILE' if spill else 'MEMORY'}")

    def is_current(self) -> bool:
        return not self._frozen or self._frozen == self._file.frozen_state()

    def begin(self, write: bool) -> None:
        if not write:
            self.cursor.execute("BEGIN")
            self._patiently("PRAGMA schema_version")  # The first read fixes the snapshot.
            return
        # A new store's first load goes straight into the file, so its pages are written once.
        if (
            not self._logging
            and not self._first_load
            and self._patiently("PRAGMA page_count")[0][0]
        ):
            self._start_logging()
        self._patiently("BEGIN EXCLUSIVE")

    def commit(self) -> None:
        super().commit()
        if self._frozen and self._frozen[0] != os.stat(self._file.address).st_mtime_ns:
            raise StoreError(f"another user changed {self._file.name} while it was read; try again")

    def _start_logging(self) -> None:
        self._patiently("PRAGMA journal_mode = WAL")
        self._logging = True

    def prepare(self) -> None:
        self._first_load = True

    def after_write(self, loaded: bool) -> None:
        if not self._logging:
            self._start_logging()
        elif not self._file.in_memory and self._log_size() > _LOG_LIMIT and self._checkpoint():
            self._write_if_free()

    def _log_size(self) -> int:
        try:
            return os.path.getsize(f"{self._file.address}-wal")
        except FileNotFoundError:
            return 0

    def _checkpoint(self) -> bool:
        """Copy the log into the file; true if no reader held any of it back.

        Before SQLite 3.51.3, a commit that overlaps a checkpoint can lose data. So automatic
        checkpoints are off, and a second connection holds the write lock throughout.
        """
        guard = sqlite3.connect(self._file.address, timeout=0, isolation_level=None)
        try:
            guard.execute("BEGIN IMMEDIATE")
            for _ in range(2):  # The second catches up with readers that were just finishing.
                busy, logged, copied = self._patiently("PRAGMA wal_checkpoint(PASSIVE)")[0]
            return bool(not busy and logged == copied)
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY:
                raise
            return False  # The writer that holds the lock will do it.
        finally:
            guard.close()

    def _write_if_free(self) -> None:
        """The first write after a full checkpoint restarts the log, which shrinks its file."""
        try:
            self.cursor.execute("PRAGMA user_version = 0")
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY:
                raise

    def scrub(self) -> None:
        self._spill_to_disk(True)
        self._patiently("VACUUM")
        self._spill_to_disk(False)
        deadline = time.monotonic() + _SECONDS_TO_SCRUB
        while not self._file.in_memory and (
            not self._checkpoint() or self._patiently("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        ):
            if time.monotonic() > deadline:
                raise StoreError(
                    f"the words are out of the model, but a reader keeps old pages of "
                    f"{self._file.name} alive; close it and run erase again"
                )
            time.sleep(0.05)

    def copy_to(self, path: str) -> None:
        self.cursor.execute("VACUUM INTO ?", [path])

    def holds_store(self) -> bool:
        names = {name for (name,) in self.cursor.execute("SELECT name FROM sqlite_master")}
        if names and schema.version.name not in names:
            raise self._file.not_a_store()
        return bool(names)

    def size(self) -> int:
        pages, size = (self._patiently(f"PRAGMA page_{name}")[0][0] for name in ("count", "size"))
        return int(pages * size)

    def damage(self) -> list[str]:
        return [text for (text,) in self.cursor.execute("PRAGMA quick_check(5)") if text != "ok"]

    def feed(self, statement: Statement, batch: NDArray[Any]) -> list[Row]:
        return self._in_parts(_around_batch(statement, batch.shape[1]), batch)

    def append(self, table: sa.TableClause, rows: NDArray[Any]) -> None:
        self._in_parts(_around_values(table), rows)

    def _in_parts(self, around: tuple[str, str], batch: NDArray[Any]) -> list[Row]:
        rows: list[Row] = []
        start, (height, width) = 0, batch.shape
        values = batch.ravel().tolist() if batch.dtype == object else batch.ravel().data
        while left := height - start:
            # Few distinct sizes, so that prepared statements are reused.
            size = left if left <= 8 else min(1 << left.bit_length() - 1, _ROWS_A_STATEMENT)
            part = values[start * width : (start + size) * width]
            rows += self.cursor.execute(_with_values(around, size, width), part).fetchall()
            start += size
        return rows

    def user_query(self, query: str, parameters: Parameters) -> Iterator[Row]:
        cursor = self.driver.cursor()
        self._spill_to_disk(True)
        self.driver.set_authorizer(_only_reading)
        # Returning to Python now and then lets Ctrl-C stop a long query.
        self.driver.set_progress_handler(lambda: 0, 1_000_000)
        try:
            cursor.execute(query, parameters)
            yield tuple(column[0] for column in cursor.description or ())
            yield from cursor
        except (sqlite3.Error, OverflowError, UnicodeError) as error:
            if _code(error) == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            refused = _code(error) == sqlite3.SQLITE_AUTH
            cause = "it may only read; use ingest or remove to change a store" if refused else error
            raise UsageError(f"the query failed: {cause}") from error
        finally:
            cursor.close()
            self.driver.set_authorizer(None)
            self.driver.set_progress_handler(None, 0)
            self._spill_to_disk(False)

    insert = staticmethod(sqlite.insert)

    @staticmethod
    @cache
    def delete_statement(table: sa.TableClause, key_width: int) -> Statement:
        key = sa.tuple_(*list(table.c)[:key_width])
        return sa.delete(table).where(key.in_(sa.select(schema.batch(key_width))))

    @staticmethod
    def gather(column: schema.Column) -> schema.Column:
        return sa.func.group_concat(column)

    @staticmethod
    def unpack(parts: Sequence[Any]) -> Ints:
        return np.fromstring(",".join(parts), np.int64, sep=",")

    @staticmethod
    def matches(column: schema.Column, literals: Sequence[str]) -> schema.Column:
        return column.op("GLOB")("*".join(re.sub(r"[*?\[]", r"[\g<0>]", text) for text in literals))


def _only_reading(action: int, subject: str | None, *_: object) -> int:
    harmless = action == sqlite3.SQLITE_PRAGMA and subject in _HARMLESS_PRAGMAS
    # Table-valued functions such as json_each ask to update the schema table, but never do.
    harmless |= action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master"
    return sqlite3.SQLITE_OK if harmless or action in _READING else sqlite3.SQLITE_DENY


@cache
def _around_values(table: sa.TableClause) -> tuple[str, str]:
    # The whole transaction is undone on failure, so a statement needs no journal of its own.
    insert = sa.insert(table).prefix_with("OR FAIL").compile(dialect=SQLiteConnection.dialect)
    return str(insert).partition("VALUES")[0], ""


@cache
def _around_batch(statement: Statement, width: int) -> tuple[str, str]:
    names = ",".join(schema.batch(width).c.keys())
    return f"WITH batch({names}) AS (", f") {literal_sql(SQLiteConnection, statement)}"


@lru_cache(maxsize=2048)
def _with_values(around: tuple[str, str], height: int, width: int) -> str:
    return ("VALUES " + ",".join([f"({','.join('?' * width)})"] * height)).join(around)
