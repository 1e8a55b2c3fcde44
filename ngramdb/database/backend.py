"""Where a store lives, and the lending of connections from its engine's pool."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import sqlalchemy as sa

from ngramdb.common.errors import StoreError
from ngramdb.database.connection import Connection

# A connection for each caller, however many there are, and the one with the warmest cache first.
# Every transaction is ended before its connection goes back.
POOL_OPTIONS: dict[str, Any] = {
    "poolclass": sa.QueuePool,
    "pool_size": 0,
    "pool_use_lifo": True,
    "pool_reset_on_return": None,
    "isolation_level": "AUTOCOMMIT",
}

_backends: "weakref.WeakSet[Backend]" = weakref.WeakSet()


class Backend(ABC):
    name: str  # For messages; never holds a password.
    address: str  # Opens the same store from another process.
    schema: str | None = None
    in_memory = False
    scratch_folder: str | None = None  # For what is as large as the store; else the system's.
    # A trip through the pool takes 20 µs, a third of one probability, so one connection stays out.
    keeps_a_spare = False
    any_thread = True  # Whether a connection may be handed to another thread.

    def __init__(self, engine: sa.Engine, callers_engine: bool) -> None:
        self.callers_engine = callers_engine
        self.engine = (
            engine.execution_options(isolation_level="AUTOCOMMIT") if callers_engine else engine
        )
        self.lent: dict[Connection, int] = {}  # With the thread that has each.
        self._spare: list[Connection] = []
        self._closed = False
        _backends.add(self)

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        """A connection of one's own. A driver's errors leave here in the user's terms."""
        if self._closed:
            raise StoreError(f"{self.name} is closed; open it again, or stay in its `with`")
        try:
            connection = self._check_out()
            try:
                yield connection
            finally:
                self._check_in(connection)
        except Exception as error:
            if explained := self.explain(error):
                raise explained from None
            raise

    def _check_out(self) -> Connection:
        while True:
            try:
                connection = self._spare.pop()
            except IndexError:
                connection = self.connect()
            try:
                ready = connection.make_ready()
            except BaseException:
                self._discard(connection)
                raise
            if ready:
                self.lent[connection] = threading.get_ident()
                return connection
            self._discard(connection)

    def _discard(self, connection: Connection) -> None:
        if not self.in_memory:  # There the connection is the store.
            connection.sqlalchemy.invalidate()
        connection.close()

    def _check_in(self, connection: Connection) -> None:
        del self.lent[connection]
        if self.keeps_a_spare and not (self._spare or connection.sqlalchemy.invalidated):
            self._spare.append(connection)
        else:
            connection.close()
        if self._closed:
            self.close()

    def _return_spare(self) -> None:
        with suppress(IndexError):
            while True:
                self._spare.pop().close()

    def close(self) -> None:
        self._closed = True
        self._return_spare()
        self.release()
        if not self.callers_engine:
            self.engine.pool.dispose()

    def release(self) -> None:  # noqa: B027
        """Let go of anything that is held between calls, before the connections close."""

    def before_fork(self) -> None:
        """A child must share no connection with its parent."""
        self._return_spare()
        self.release()
        self.engine.pool.dispose()

    def in_forked_child(self) -> None:  # noqa: B027
        pass

    def for_new_store(self, like: "Backend | None") -> AbstractContextManager["Backend"]:
        """Where the transaction that creates the store runs. It is as private as `like`."""
        return nullcontext(self)

    def twin(self) -> AbstractContextManager["Backend | None"]:
        """Where a writer can borrow a second connection, with no risk of waiting for one.

        Behind a pooler, all the others may be held by writers that wait for this one.
        """
        return nullcontext()

    def leave_readers_behind(self) -> None:  # noqa: B027
        """Before a write, where the database itself keeps no older state for open reads."""

    def reading_blocks_writers(self) -> bool:
        """Asked during a read. If so, a lasting one must `let_writers_pass` first."""
        return False

    def write_mark(self) -> object:
        """Changes with each write, where an open read makes the database keep that write's log."""
        return None

    @abstractmethod
    def may_exist(self) -> bool: ...

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def explain(self, error: BaseException) -> BaseException | None:
        """A driver's error in the user's terms; None for any other error."""


def _before_fork() -> None:
    for backend in list(_backends):
        if not backend.in_memory and not backend._closed:
            backend.before_fork()


def _in_forked_child() -> None:
    for backend in list(_backends):
        backend.in_forked_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
