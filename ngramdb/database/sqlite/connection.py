"""One connection to SQLite: its settings, transactions, guarded queries and scrubbing."""

import math
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import sqlalchemy as sa

from ngramdb.common.errors import ReadOnlyError, StoreError, UsageError
from ngramdb.common.sqlite_files import error_code
from ngramdb.database import schema
from ngramdb.database.connection import Connection, Parameters, Query, Result
from ngramdb.database.sqlite.direct import SQLiteCursor
from ngramdb.database.sqlite.locks import file_id, writers_turn
from ngramdb.database.sqlite.log import LOG_LIMIT, bound_log, checkpoint, log_size

if TYPE_CHECKING:
    from ngramdb.database.sqlite.backend import SQLiteBackend, SQLiteFile

_SECONDS_TO_SCRUB = 60
_SECONDS_FOR_OWN_READER = 2  # Time enough for a stream of rows to step aside.
_PRAGMAS = (
    "synchronous = EXTRA",
    "fullfsync = ON",  # Without it, a commit on macOS stops at the drive's cache.
    "cache_size = -65536",
    "temp_store = MEMORY",
    "wal_autocheckpoint = 0",
    f"journal_size_limit = {LOG_LIMIT}",
)
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_HARMLESS_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info"}


def _floor(value: object) -> object:
    """SQLAlchemy gives each connection Python's `floor`, which fails on a null."""
    if isinstance(value, float):
        return math.floor(value) if abs(value) < 1 << 62 else value
    return value if isinstance(value, int) else None


class SQLiteConnection(Connection):
    """To a database that nobody else has open: one in memory, or a draft."""

    direct: SQLiteCursor

    def __init__(self, backend: "SQLiteBackend") -> None:
        super().__init__(backend.engine.connect())
        self.direct = SQLiteCursor(self.driver, backend.name)
        self._backend = backend
        self._remembered = self.sqlalchemy.info  # Lasts as long as the driver's connection.

    def make_ready(self) -> bool:
        if self._backend.callers_engine:  # Its listeners may issue a BEGIN when SQLAlchemy begins.
            self.sqlalchemy.begin()
            self.driver.rollback()
        if "configured" not in self._remembered:
            for pragma in _PRAGMAS:
                self.direct.run(f"PRAGMA {pragma}")
            self.driver.create_function("floor", 1, _floor, deterministic=True)
            self._remembered["configured"] = True
        return True

    def begin(self, write: bool) -> None:
        self.direct.run("BEGIN EXCLUSIVE" if write else "BEGIN")

    def after_write(self, large: bool) -> None:
        pass

    def names(self) -> set[str]:
        return {name for (name,) in self.direct.run("SELECT name FROM sqlite_master")}

    def holds_store(self) -> bool:
        if (names := self.names()) and schema.version.name not in names:
            raise self._backend.not_a_store()
        return bool(names)

    def prepare_new_store(self) -> None:
        pass

    def clear(self, tables: Sequence[sa.TableClause]) -> None:
        # Some builds zero each freed page, which would put it through the log twice.
        ((usual,),) = self.direct.run("PRAGMA secure_delete")
        self.direct.run("PRAGMA secure_delete = OFF")
        try:
            super().clear(tables)
        finally:
            self.direct.run(f"PRAGMA secure_delete = {('OFF', 'ON', 'FAST')[usual]}")

    def size(self) -> int:
        pages, size = (self.direct.run(f"PRAGMA page_{name}")[0][0] for name in ("count", "size"))
        return int(pages * size)

    def damage(self) -> list[str]:
        return [text for (text,) in self.direct.run("PRAGMA quick_check(5)") if text != "ok"]

    def scrub(self) -> None:
        with self._scratch_on_disk():
            self.direct.run("VACUUM")

    @contextmanager
    def _scratch_on_disk(self) -> Iterator[None]:
        """Our statements' scratch data is small; a VACUUM's or a user's sort's may not be."""
        if self._backend.in_memory:
            yield
            return
        self.direct.run("PRAGMA temp_store = FILE")
        try:
            yield
        finally:
            self.direct.run("PRAGMA temp_store = MEMORY")

    @contextmanager
    def user_query(self, query: Query, parameters: Parameters) -> Iterator[Result]:
        # Setting an authorizer throws every prepared statement away, so one is set once and left.
        # It is asked only when a statement is prepared, so a user's text must differ from ours.
        if "guard" not in self._remembered or not isinstance(query, str | sa.GenerativeSelect):
            self._remembered["guard"] = _ReadOnlyGuard()
            self.driver.set_authorizer(self._remembered["guard"])
        query = f"/* user */ {query}" if isinstance(query, str) else query
        with self._scratch_on_disk():
            self._remembered["guard"].is_on = True
            # Returning to Python now and then lets Ctrl-C stop a long query.
            self.driver.set_progress_handler(lambda: 0, 1_000_000)
            try:
                with self._run_query(query, parameters) as result:
                    yield result
            except (sa.exc.SQLAlchemyError, OverflowError, UnicodeError) as error:
                if error_code(error) == sqlite3.SQLITE_INTERRUPT:
                    raise KeyboardInterrupt from None
                cause = getattr(error, "orig", error)
                if error_code(error) == sqlite3.SQLITE_AUTH:
                    cause = "it may only read; use ingest or remove to change a store"
                raise UsageError(f"the query failed: {cause}") from error
            finally:
                self._remembered["guard"].is_on = False
                self.driver.set_progress_handler(None, 0)

    @staticmethod
    def matches(column: schema.Column, literals: Sequence[str]) -> schema.Column:
        return column.op("GLOB")("*".join(re.sub(r"[*?\[]", r"[\g<0>]", text) for text in literals))


class SharedFileConnection(SQLiteConnection):
    """To a store's file, which other threads and processes may have open too."""

    _backend: "SQLiteFile"
    _log_size = 0  # When this writer's turn began.
    _has_turn = False

    def make_ready(self) -> bool:
        file, self._has_turn = self._backend, False
        opened_at = self._remembered.get("immutable")
        if opened_at and opened_at != file.immutable_version():
            return False
        super().make_ready()
        if not (opened_at or (file.anchor.held and "log" in self._remembered)):
            self._anchor_log()
        return True

    def _anchor_log(self) -> None:
        self.direct.run("PRAGMA schema_version")  # Reading opens the log, if the file has one.
        if self.direct.run("PRAGMA journal_mode") != [("wal",)]:
            return
        if not self._backend.anchor.hold():
            raise self._lost_log()
        self._remembered.setdefault("log", file_id(self._backend.log))

    def _lost_log(self) -> StoreError:
        return StoreError(
            f"the log of {self._backend.name} was deleted while this program had the store open; "
            "close every connection to it, those of sqlite3 too, and open it again"
        )

    def _require_live_log(self) -> None:
        if "log" not in self._remembered or self._remembered["log"] != file_id(self._backend.log):
            raise self._lost_log()

    def _start_log(self) -> None:
        """A backup, or an empty file, has no log until it needs one."""
        if self._remembered.get("immutable"):
            raise ReadOnlyError(
                f"{self._backend.name} is read-only; copy the store to a folder that you may "
                "write to"
            )
        if "log" not in self._remembered:
            self.direct.run("PRAGMA journal_mode = WAL")
            self._anchor_log()

    def let_writers_pass(self) -> None:
        if "log" not in self._remembered and not self._backend.is_read_only():
            self._start_log()

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._start_log()
        self._require_live_log()
        with ExitStack() as stack:
            with suppress(OSError):  # SQLite will say why this user may not write.
                stack.enter_context(writers_turn(self._backend.log, self._backend.name))
            self._log_size, self._has_turn = log_size(self._backend.address), True
            yield

    def commit(self) -> None:
        super().commit()
        if self._has_turn:
            self._require_live_log()
        opened_at = self._remembered.get("immutable")
        if opened_at and opened_at != self._backend.version():
            raise StoreError(
                f"another user changed {self._backend.name} while it was read; try again"
            )

    def _this_thread_is_reading(self) -> bool:
        """Then a wait for the readers could never end."""
        return sum(own == threading.get_ident() for own in self._backend.borrowers()) > 1

    def after_write(self, large: bool) -> None:
        file = self._backend
        if log_size(file.address) > LOG_LIMIT:
            patient = not self._this_thread_is_reading()
            bound_log(self.direct, file.address, file.name, self._log_size, patient)

    def scrub(self) -> None:
        file = self._backend
        wait = _SECONDS_FOR_OWN_READER if self._this_thread_is_reading() else _SECONDS_TO_SCRUB
        with self.turn():
            super().scrub()
            if not checkpoint(self.direct, file.address, "TRUNCATE", wait):
                raise StoreError(
                    f"the text is out of the model, but a reader keeps old pages of {file.name} "
                    "alive; let it finish, and run erase again"
                )


class _ReadOnlyGuard:
    is_on = False

    def __call__(self, action: int, subject: str | None, *_: object) -> int:
        if not self.is_on or action in _READING:
            return sqlite3.SQLITE_OK
        harmless = action == sqlite3.SQLITE_PRAGMA and subject in _HARMLESS_PRAGMAS
        # Table-valued functions such as json_each ask to update the schema table, but never do.
        harmless |= action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master"
        return sqlite3.SQLITE_OK if harmless else sqlite3.SQLITE_DENY
