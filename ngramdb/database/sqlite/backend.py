"""The places of an SQLite store: a file, the draft that a new file starts as, or memory."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ngramdb.common.drafts import draft_folder
from ngramdb.common.errors import ReadOnlyError, StoreError
from ngramdb.common.outputs import move_into_place, sync_file
from ngramdb.common.sqlite_files import SIDE_FILES, SMALLEST_PAGE, error_code, file_uri
from ngramdb.database.backend import POOL_OPTIONS, Backend
from ngramdb.database.connection import Connection
from ngramdb.database.sqlite.connection import SharedFileConnection, SQLiteConnection
from ngramdb.database.sqlite.locks import Anchor

_REMEDIES = {
    sqlite3.SQLITE_FULL: "free some space and run this again; no source is half stored",
    sqlite3.SQLITE_IOERR: "check the disk and its free space, then run this again",
    sqlite3.SQLITE_READONLY: "copy the store to a folder that you may write to",
    sqlite3.SQLITE_CANTOPEN: "check that its folder exists and that you may use it",
}

_files: "weakref.WeakSet[SQLiteFile]" = weakref.WeakSet()
_crossed_a_fork: set[str] = set()


def _open(uri: str) -> sqlite3.Connection:
    # A short timeout keeps Ctrl-C alive; `SQLiteCursor.run` does the real waiting.
    return sqlite3.connect(
        uri, timeout=0.1, uri=True, check_same_thread=False, cached_statements=1024
    )


def _keep_connection(context: Any) -> None:
    """SQLAlchemy closes a connection that Ctrl-C has hit, and a store in memory with it."""
    context.is_disconnect = False


def backend_of_engine(engine: sa.Engine) -> "SQLiteBackend":
    try:
        with engine.connect() as connection, ThreadPoolExecutor(1) as other_thread:
            path = connection.exec_driver_sql("PRAGMA database_list").all()[0].file
            driver: Any = connection.connection.dbapi_connection
            any_thread = not other_thread.submit(driver.cursor).exception()
    except sa.exc.DBAPIError as error:
        raise StoreError(f"cannot open {engine.url}: {error.orig}") from None
    backend = SQLiteFile(path, engine) if path else SQLiteMemory(engine)
    backend.any_thread = any_thread
    return backend


class SQLiteBackend(Backend):
    def __init__(self, engine: sa.Engine, callers_engine: bool = False) -> None:
        super().__init__(engine, callers_engine)
        if not sa.event.contains(engine, "handle_error", _keep_connection):
            sa.event.listen(engine, "handle_error", _keep_connection)

    def may_exist(self) -> bool:
        return True

    def connect(self) -> SQLiteConnection:
        return SQLiteConnection(self)

    def copy_to(self, path: Path) -> None:
        with self.borrow() as connection:
            connection.direct.run("VACUUM INTO ?", [str(path)])

    def not_a_store(self) -> StoreError:
        return StoreError(
            f"{self.name} is not an ngramdb store; the store is the first argument, "
            "as in: ngramdb ingest corpus.db corpus.txt"
        )

    def explain(self, error: BaseException) -> BaseException | None:
        error = getattr(error, "orig", error)
        if not isinstance(error, sqlite3.Error):
            return None
        if (code := error_code(error)) == sqlite3.SQLITE_NOTADB:
            return self.not_a_store()
        remedy = _REMEDIES.get(
            code, "the store may be damaged: run `ngramdb check`, or restore a backup"
        )
        kind = ReadOnlyError if code == sqlite3.SQLITE_READONLY else StoreError
        return kind(f"{self.name}: {error}; {remedy}")


def _one_connection(uri: str) -> sa.Engine:
    return sa.create_engine(
        "sqlite://",
        creator=partial(_open, uri),
        poolclass=sa.StaticPool,
        isolation_level="AUTOCOMMIT",
    )


class SQLiteMemory(SQLiteBackend):
    """It has one connection, which threads take in turns and a thread's own calls share."""

    name, address, in_memory = "the store in memory", ":memory:", True

    def __init__(self, engine: sa.Engine | None = None) -> None:
        super().__init__(engine or _one_connection(":memory:"), engine is not None)
        self._turn = threading.RLock()
        self._loan: _SharedLoan | None = None

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        with self._turn:
            if not (self._loan and self._loan.borrowers):
                self._loan = _SharedLoan(super().borrow())
            with self._loan as connection:
                yield connection

    def leave_readers_behind(self) -> None:
        """They keep their connection, and a copy of it becomes the store."""
        with self._turn:
            loan = self._loan
            if loan and loan.borrowers and not (loan.connection.is_writing or self.callers_engine):
                engine = _one_connection(":memory:")
                with engine.connect() as copy:
                    loan.connection.driver.backup(copy.connection.dbapi_connection)
                sa.event.listen(engine, "handle_error", _keep_connection)
                self.engine, self._loan = engine, None


class _SharedLoan:
    """It ends with its last borrower, in whichever order they finish."""

    def __init__(self, loan: AbstractContextManager[Connection]) -> None:
        self._loan, self.connection, self.borrowers = loan, loan.__enter__(), 0

    def __enter__(self) -> Connection:
        self.borrowers += 1
        return self.connection

    def __exit__(self, *failure: Any) -> None:
        self.borrowers -= 1
        if not self.borrowers:
            self._loan.__exit__(*failure)


class _Draft(SQLiteBackend):
    def __init__(self, path: Path, name: str) -> None:
        self.name, self.address = name, str(path)
        super().__init__(_one_connection(file_uri(path)))

    def before_fork(self) -> None:
        """Its one connection is in use, and a child has no way to reach it."""


class SQLiteFile(SQLiteBackend):
    def __init__(self, path: str, engine: sa.Engine | None = None) -> None:
        self.name, self.address = path, os.path.realpath(path)
        self.log = f"{self.address}-wal"
        self.scratch_folder = os.path.dirname(self.address)
        self.anchor = Anchor(self.address)
        super().__init__(engine or sa.create_engine("sqlite://", **POOL_OPTIONS), bool(engine))
        if not engine:
            self.keeps_a_spare = True
            sa.event.listen(self.engine, "do_connect", partial(_open_file, self.address))
        _files.add(self)

    def may_exist(self) -> bool:
        if not os.path.exists(self.address):
            return False
        # SQLite takes a file of one byte for an empty database, and would overwrite it.
        if not os.path.isfile(self.address) or 0 < os.path.getsize(self.address) < SMALLEST_PAGE:
            raise self.not_a_store()
        return True

    def connect(self) -> SharedFileConnection:
        if self.address in _crossed_a_fork:
            raise StoreError(
                f"this process was forked while {self.name} was being read or written, so it "
                "cannot lock the file; finish that call before forking, or use spawn"
            )
        return SharedFileConnection(self)

    def twin(self) -> AbstractContextManager[Backend]:
        # The caller's pool may have no second connection to give.
        return closing(SQLiteFile(self.address)) if self.callers_engine else nullcontext(self)

    def borrowers(self) -> list[int]:
        """The thread behind each open call on this file, through whichever `Store`."""
        stores = [file for file in list(_files) if file.address == self.address]
        return [thread for file in stores for thread in list(file.lent.values())]

    def release(self) -> None:
        if not self.lent:
            self.anchor.release()

    def in_forked_child(self) -> None:
        self.anchor.disown()
        if self.lent:  # The child would think that it held its parent's locks.
            _crossed_a_fork.add(self.address)

    def is_read_only(self) -> bool:
        return _is_read_only(self.address)

    def version(self) -> tuple[int, int] | None:
        return _version(self.address)

    def immutable_version(self) -> tuple[int, int] | None:
        return _immutable_version(self.address)

    def reading_blocks_writers(self) -> bool:
        return not (os.path.exists(self.log) or self.is_read_only())

    def write_mark(self) -> object:
        return _version(self.log)

    @contextmanager
    def new_file(self, like: Backend | None) -> Iterator[Path | None]:
        """A draft, which becomes the store's file if the block succeeds. None if it exists."""
        target = Path(self.address)
        try:
            with draft_folder(target) as folder:
                if target.exists():
                    yield None
                    return
                yield (draft := folder / "draft.db")
                sync_file(draft)
                if isinstance(like, SQLiteFile):
                    draft.chmod(os.stat(like.address).st_mode & 0o666 | 0o600)
                if target.exists():
                    raise StoreError(f"{self.name} appeared while it was being made; try again")
                for suffix in SIDE_FILES:  # Those of a deleted store would damage this one.
                    Path(self.address + suffix).unlink(missing_ok=True)
                move_into_place(draft, target)
        except OSError as error:
            remedy = _REMEDIES[sqlite3.SQLITE_CANTOPEN]
            raise StoreError(f"{self.name}: {error.strerror}; {remedy}") from error

    @contextmanager
    def for_new_store(self, like: Backend | None) -> Iterator[Backend]:
        """A draft needs no log, so the pages of a first load are written once."""
        with self.new_file(like) as path:
            if path is None:
                yield self
                return
            with closing(_Draft(path, self.name)) as draft:
                yield draft
                with draft.borrow() as connection:
                    connection.direct.run("PRAGMA journal_mode = WAL")


def _version(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_size
    return None


def _is_read_only(path: str) -> bool:
    return not (os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK))


def _immutable_version(path: str) -> tuple[int, int] | None:
    """Time and size, if the file can only be read as one that nobody is changing.

    A reader of a WAL database needs side files, which it cannot make in a read-only place.
    """
    in_use = os.path.exists(f"{path}-wal") or os.path.exists(f"{path}-journal")
    return _version(path) if _is_read_only(path) and not in_use else None


def _open_file(path: str, dialect: object, record: Any, *_: object) -> sqlite3.Connection:
    record.info["immutable"] = version = _immutable_version(path)
    return _open(f"{file_uri(Path(path))}?mode={'ro&immutable=1' if version else 'rw'}")
