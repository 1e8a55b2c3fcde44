"""Finding a store's database, and lending its connections to threads and processes."""

import os
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from ngramdb.common.errors import StoreError, UsageError, import_extra
from ngramdb.common.outputs import PathLike
from ngramdb.database.connection import Backend, Connection
from ngramdb.database.sqlite.connection import SQLiteFile

Location = PathLike | sa.URL | None

_URL = re.compile(r"[A-Za-z][\w+]+://")
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()
_crossed_a_fork: set[str] = set()


def is_url(location: Location) -> bool:
    return isinstance(location, sa.URL) or (
        isinstance(location, str) and bool(_URL.match(location))
    )


def backend_at(location: Location) -> Backend:
    if location is None or location == ":memory:":
        return SQLiteFile(None)
    if not isinstance(location, sa.URL) and not is_url(location):
        if not (path := os.fspath(location)):
            raise UsageError("the store's path is empty; name a file, such as corpus.db")
        if re.match(r"postgres(ql)?(\+\w+)?:/", path):
            raise UsageError("a database URL became a path; pass it as a string, with its ://")
        return SQLiteFile(path)
    try:
        url = sa.make_url(location if isinstance(location, sa.URL) else os.fspath(location))
    except (sa.exc.ArgumentError, ValueError):
        # The cause is left out, as it may quote the password.
        raise UsageError("cannot read the URL; write postgresql://user@host:port/name") from None
    kind = url.get_backend_name()
    if kind == "sqlite":
        if url.query:
            raise UsageError("an SQLite URL takes no options here; give the file's path")
        return SQLiteFile(None if url.database in (None, "", ":memory:") else url.database)
    if kind not in ("postgresql", "postgres"):
        raise UsageError(f"a store cannot live in {kind}; give a path or a postgresql:// URL")
    import_extra("psycopg", "postgres")
    from ngramdb.database.postgres.connection import PostgresSchema

    return PostgresSchema(url)


class Pool:
    """Each borrower gets a link of its own. A store in memory has one, lent in turns."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._idle: list[Connection] = []
        self._lent: list[Connection] = []
        self._turn = threading.RLock()
        self.close = weakref.finalize(self, _close_all, self._idle, backend)
        _pools.add(self)

    @contextmanager
    def borrow(self, create: bool = False) -> Iterator[Connection]:
        if not self.close.alive:
            raise StoreError(f"{self.backend.name} is closed; open it again, or stay in its `with`")
        try:
            if self.backend.in_memory:
                with self._turn:
                    if not self._idle:
                        self._idle.append(self.backend.connect(create))
                    yield self._idle[0]
                return
            connection = self._take(create)
            self._lent.append(connection)
            try:
                yield connection
            finally:
                self._idle.append(connection)
                self._lent.remove(connection)
                if not self.close.alive:
                    _close_links(self._idle)
        except Exception as error:
            if explained := self.backend.explain(error):
                raise explained from None
            raise

    def _take(self, create: bool) -> Connection:
        if self.backend.address in _crossed_a_fork:
            raise StoreError(
                f"this process was forked while {self.backend.name} was being read or written, so "
                "it cannot lock the file; finish that call before forking, or use spawn"
            )
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self.backend.connect(create)
            if connection.is_current():
                return connection
            connection.close()

    @property
    def is_connected(self) -> bool:
        return not self.backend.in_memory and bool(self._lent or self._idle)

    def drop_idle(self) -> None:
        if not self.backend.in_memory:
            _close_links(self._idle)


def _close_links(links: list[Connection]) -> None:
    while links:
        try:
            connection = links.pop()
        except IndexError:  # Another thread took the last one.
            return
        connection.close()


def _close_all(links: list[Connection], backend: Backend) -> None:
    _close_links(links)
    backend.release()


def _before_fork() -> None:
    """A child would think that it held its parent's locks, so no connection may cross."""
    for pool in list(_pools):
        pool.drop_idle()


def _in_child() -> None:
    for pool in list(_pools):
        if isinstance(pool.backend, SQLiteFile) and pool.is_connected:
            _crossed_a_fork.add(pool.backend.address)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
