"""One pass over a file, in whichever shape its format's reader wants it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

from ngramdb.common.errors import InputError
from ngramdb.text.formats.decoding import decoded, lines_of, whole_lines
from ngramdb.text.formats.files import File

T = TypeVar("T")

_DECLARED_ENCODING = re.compile(
    rb"\s*<(?:\?xml[^>]*encoding|(?s:.){0,2000}?meta\b[^>]*charset)\s*=\s*[\"']?([\w-]+)", re.I
)


@dataclass
class Peekable(Generic[T]):
    """Items that can be looked at first. An error met on the way is raised in its place too."""

    remaining: Iterator[T]

    def __post_init__(self) -> None:
        self.seen: list[T] = []
        self.error: InputError | None = None

    def advance(self) -> bool:
        """Look at one more item; false if there is none."""
        if not self.error:
            try:
                self.seen.append(next(self.remaining))
                return True
            except StopIteration:
                pass
            except InputError as error:
                self.error = error
        return False

    def first(self, otherwise: T) -> T:
        if not (self.seen or self.advance()) and self.error:
            raise self.error
        return self.seen[0] if self.seen else otherwise

    def __iter__(self) -> Iterator[T]:
        yield from self.seen
        if self.error:
            raise self.error
        yield from self.remaining


class OpenFile:
    """Its start can be looked at, even a stream's, before it is read through once."""

    def __init__(self, file: File, encoding: str | None, field: str | None = None) -> None:
        self.file, self.label, self.field = file, file.label, field
        self.is_growing = False  # If so, its last record may be only half written.
        self.is_waiting = False  # Whether the line after the last one given is yet to come.
        self._encoding = encoding
        self._bytes = Peekable(file.hashed_blocks())

    @property
    def first_bytes(self) -> bytes:
        return self._bytes.first(b"")

    @cached_property
    def _texts(self) -> Peekable[str]:
        encoding = self._encoding
        if not encoding and (declared := _DECLARED_ENCODING.match(self.first_bytes)):
            encoding = _as_browsers_take_it(declared[1].decode())
        return Peekable(decoded(self._bytes, self.label, encoding))

    @property
    def opening(self) -> str:
        """The start of the text, which may break off in a line."""
        return self._texts.first("")

    def texts(self) -> Iterator[str]:
        """All of the text, in parts of any length."""
        return iter(self._texts)

    def line_blocks(self) -> Iterator[str]:
        return whole_lines(self._texts, self.label)

    def lines(self) -> Iterator[str]:
        for block in self.line_blocks():
            self.is_waiting = False
            # A reader may pass over blank lines, so the wait begins with the last of the others.
            cut = block.rstrip().rfind("\n") + 1 if self.file.has_paused else len(block)
            yield from lines_of([block[:cut]])
            self.is_waiting = self.file.has_paused
            yield from lines_of([block[cut:]])

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For a format that has its index at the end."""
        if os.path.isfile(self.file.path):
            with open(self.file.path, "rb") as own:
                if own.read(len(self.first_bytes)) == self.first_bytes:  # It is not compressed.
                    for _ in self._bytes:  # For the fingerprint.
                        pass
                    yield own
                    return
        with TemporaryFile() as copy:
            copy.writelines(self._bytes)
            yield copy


def _as_browsers_take_it(declared: str) -> str | None:
    if declared.lower() in ("iso-8859-1", "latin1"):
        return "cp1252"
    with suppress(LookupError):  # If it could be read as ASCII, it is not in UTF-16.
        return declared if len("a".encode(declared)) == 1 else None
    return None
