"""The rows of a user's query, streamed without letting a slow consumer hold the store back.

An open read makes SQLite keep every later write in its log, and keeps erased pages alive. So once
the store is written to, a thread moves the rest of the rows to a temporary file and ends the read.
"""

import pickle
import threading
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import IO

from ngramdb.common.errors import StoreError
from ngramdb.database.backend import Backend
from ngramdb.database.connection import Parameters, Query
from ngramdb.database.direct import Row

Pages = Generator[list[Row], None, None]

_PAGE = 256
_SECONDS_BETWEEN_LOOKS = 0.05
_MOST_SPILLED_BYTES = 1 << 30  # A query may be endless.


def stream_rows(
    backend: Backend, query: Query, parameters: Parameters
) -> Generator[Row, None, None]:
    """The column names, and then the rows."""
    pages = _pages(backend, query, parameters)
    with ExitStack() as stack:
        stack.callback(pages.close)
        first = next(pages)
        if backend.in_memory:  # Its one connection cannot stay lent to a consumer.
            yield from first + [row for page in pages for row in page]
            return
        if len(first) <= _PAGE:  # That was all, so the read ends before the caller sees a row.
            pages.close()
            yield from first
            return
        if backend.reading_blocks_writers():
            pages.close()
            with backend.borrow() as connection:
                connection.let_writers_pass()
            stack.callback((pages := _pages(backend, query, parameters)).close)
            first = next(pages)
        spool = _Spool(pages)
        stack.callback(spool.close)
        if backend.any_thread and (mark := backend.write_mark()) is not None:
            threading.Thread(target=spool.watch, args=(backend, mark), daemon=True).start()
        yield from first
        while page := spool.next_page():
            yield from page


def _pages(backend: Backend, query: Query, parameters: Parameters) -> Pages:
    """The first page starts with the column names."""
    with backend.borrow() as connection, connection.user_query(query, parameters) as result:
        if not result.returns_rows:
            yield [()]
            return
        yield [tuple(result.keys()), *map(tuple, result.fetchmany(_PAGE))]
        while page := result.fetchmany(_PAGE):
            yield list(map(tuple, page))


class _Spool:
    """Pages in order, first those that were spilled to the file and then those still to come."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._file: IO[bytes] | None = None
        self._offsets: deque[int] = deque()
        self._failure: Exception | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def next_page(self) -> list[Row]:
        with self._lock:
            if self._file and self._offsets:
                self._file.seek(self._offsets.popleft())
                page: list[Row] = pickle.load(self._file)
                return page
            if self._failure:
                raise self._failure
            return next(self._pages, [])

    def watch(self, backend: Backend, mark: object) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            if backend.write_mark() != mark:
                while self._spill_a_page():
                    pass
                return

    def _spill_a_page(self) -> bool:
        with self._lock:
            try:
                if self._closed.is_set() or not (page := next(self._pages, None)):
                    return False
                self._file = self._file or TemporaryFile()  # noqa: SIM115
                offset = self._file.seek(0, 2)
                pickle.dump(page, self._file)
                self._file.flush()
            except OSError as error:
                self._failure = StoreError(f"cannot set the query's rows aside: {error.strerror}")
                return False
            except Exception as error:
                self._failure = error
                return False
            self._offsets.append(offset)
            return offset < _MOST_SPILLED_BYTES

    def close(self) -> None:
        self._closed.set()
        with self._lock, suppress(OSError):
            if self._file:
                self._file.close()
