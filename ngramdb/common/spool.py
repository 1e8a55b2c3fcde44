"""Arrays that wait in a nameless temporary file, which vanishes however the process ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.errors import StoreError

_IN_MEMORY = 1 << 25


class Span(NamedTuple):
    """Where an array lies in a spool."""

    start: int
    size: int  # In bytes.


class Spool:
    """The first 32 MB stay in memory."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._file = SpooledTemporaryFile(_IN_MEMORY, buffering=0, dir=folder)  # noqa: SIM115
        self._end = 0

    def close(self) -> None:
        self._file.close()

    def append(self, array: NDArray[Any]) -> Span:
        span = Span(self._end, array.nbytes)
        self.overwrite(span, array)
        self._end += span.size
        return span

    def overwrite(self, span: Span, array: NDArray[Any]) -> None:
        rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with self._naming_errors():
            self._file.seek(span.start)
            while rest:
                rest = rest[self._file.write(rest) :]

    def read(self, span: Span) -> bytes:
        with self._naming_errors():
            self._file.seek(span.start)
            return self._file.read(span.size)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "free some space" + ("" if self._folder else " or set TMPDIR")
            raise StoreError(
                f"cannot use {self._folder or gettempdir()}: {error.strerror}; {remedy}"
            ) from error
