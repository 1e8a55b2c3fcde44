"""One file or stream as bytes, and the fingerprints of its content."""

import hashlib
import os
import select
import sys
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from ngramdb.common.errors import InputError, NotTextError
from ngramdb.common.feedback import Advance, ignore
from ngramdb.common.sqlite_files import belongs_to_database

STANDARD_INPUT = "-"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
HEAD_SIZE = 1 << 10

_BLOCK = 1 << 18
_FLOOD, _SECONDS_FOR_A_FLOOD = 1 << 12, 0.02


class Fingerprint(NamedTuple):
    """Identifies a file's content, after decompression."""

    digest: str
    size: int


class _Hasher:
    """Also notes the digest of each start of the content whose size is among the sorted `sizes`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes, self._hash, self._size = sizes, hashlib.sha256(), 0
        self.starts = {0: self._hash.hexdigest()}

    def update(self, block: bytes) -> None:
        sizes, rest, end = self._sizes, memoryview(block), self._size + len(block)
        for cut in sizes[bisect(sizes, self._size) : bisect(sizes, end)]:
            self._hash.update(rest[: cut - self._size])
            rest, self._size = rest[cut - self._size :], cut
            self.starts[cut] = self._hash.hexdigest()
        self._hash.update(rest)
        self._size = end

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self._hash.hexdigest(), self._size)


def content_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix that says what a file holds: ".csv" for "a.CSV.gz"."""
    stem, suffix = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSED else suffix


def _past_hole(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A log that was truncated under a program that does not append goes on after NULs."""
    first = next(blocks, b"")
    if first.startswith(bytes(4)):
        first = next(filter(None, (own.lstrip(b"\0") for own in chain([first], blocks))), b"")
    return chain([first], blocks)


def _is_ready(pipe: BinaryIO, seconds: float) -> bool:
    try:
        return bool(select.select([pipe], [], [], seconds)[0])
    except OSError:  # Windows cannot tell.
        return False


class File:
    """A path, or standard input. `limit` reads it as it was when it had that many bytes."""

    def __init__(
        self, path: str, limit: int | None = None, advance: Advance = ignore, checkpoint: int = 0
    ) -> None:
        self.path = path
        self.label = "standard input" if path == STANDARD_INPUT else path
        self._limit = sys.maxsize if limit is None else limit
        self._checkpoint = checkpoint
        self._advance = advance
        self.is_prompt = False  # If so, a pipe's lines are passed on as they come.
        self.has_paused = False  # Whether that pipe had no more to give at the last read.
        # Of the bytes that the last complete pass saw, however the file has changed since.
        self.fingerprint = Fingerprint("", 0)
        # Those of their first HEAD_SIZE and first `checkpoint` bytes, if there are as many.
        self.head: str | None = None
        self.checkpoint_digest: str | None = None

    def byte_blocks(self, size: int = _BLOCK) -> Iterator[bytes]:
        from xopen import xopen

        if belongs_to_database(self.path):
            raise NotTextError(
                f"{self.label} is a store, not text, or some other database; the store comes first"
            )
        try:
            with ExitStack() as stack:
                piped = self.path == STANDARD_INPUT
                raw = sys.stdin.buffer if piped else stack.enter_context(open(self.path, "rb"))
                stream = stack.enter_context(xopen(raw, "rb", threads=0))
                seekable, remaining, reported = raw.seekable(), self._limit, 0
                prompt = self.is_prompt and not seekable
                read = partial(self._what_has_come, stream, raw) if prompt else stream.read
                for block in _past_hole(iter(partial(read, size), b"")):
                    if not (block := block[:remaining]):
                        break
                    remaining -= len(block)
                    done = raw.tell() if seekable else reported + len(block)
                    self._advance(done - reported)
                    reported = done
                    yield block
        except Exception as error:  # Each decompressor has error classes of its own.
            cause = getattr(error, "strerror", None) or f"it is damaged or cut off ({error})"
            raise InputError(f"cannot read {self.label}: {cause}") from error

    def _what_has_come(self, stream: Any, pipe: BinaryIO, size: int) -> bytes:
        """Up to `size` bytes, or fewer if they hold a line and no more are ready."""
        block, self.has_paused = bytearray(), False
        while len(block) < size and (more := stream.read1(size)):
            block += more
            # Whoever wrote that much is not waiting for an answer, and will soon write more.
            patience = _SECONDS_FOR_A_FLOOD if len(more) >= _FLOOD else 0
            if not _is_ready(pipe, patience) and b"\n" in block:
                self.has_paused = True
                break
        return bytes(block)

    def hashed_blocks(self, block_size: int = _BLOCK) -> Iterator[bytes]:
        """As `byte_blocks`, setting the digests at the end."""
        hasher = _Hasher(sorted({HEAD_SIZE, self._checkpoint}))
        for block in self.byte_blocks(block_size):
            hasher.update(block)
            yield block
        self.fingerprint = hasher.fingerprint()
        self.head = hasher.starts.get(HEAD_SIZE)
        self.checkpoint_digest = hasher.starts.get(self._checkpoint)

    def read_through(self) -> None:
        """Set `fingerprint` and `head` without decoding anything."""
        for _ in self.hashed_blocks():
            pass

    def fingerprints(self, sizes: Sequence[int] = ()) -> list[Fingerprint]:
        """Of the whole content, then of its starts of these sorted sizes."""
        hasher = _Hasher(sizes)
        for block in self.byte_blocks():
            hasher.update(block)
        starts = (Fingerprint(digest, size) for size, digest in hasher.starts.items())
        return [hasher.fingerprint(), *starts]

    def packed_digest(self) -> str | None:
        """A digest of a compressed file as it lies, which spares unpacking it to compare."""
        if not self.path.endswith(COMPRESSED) or not os.access(self.path, os.R_OK):
            return None
        if belongs_to_database(self.path):
            return None
        with open(self.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
