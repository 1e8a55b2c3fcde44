"""Files and tables as `identity.plan` sees them. A file is read only as far as a question needs."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from ngramdb.common.errors import InputError
from ngramdb.counts.snapshot import Snapshot
from ngramdb.sources.catalogue import (
    COUNTS,
    FILE,
    Sighting,
    Source,
    path_named,
    source_name,
    sources_and_parts,
)
from ngramdb.sources.identity import Arrival, Contents, Verdict, plan
from ngramdb.text.formats.files import HEAD_SIZE, File, Fingerprint
from ngramdb.text.formats.folders import InputPath

_TICK = 10_000_000  # Of the clock that stamps files, in nanoseconds.


def sighting_of(path: str) -> Sighting:
    """A small file is known by its time, so wait until no later file can be given the same one."""
    try:
        status = os.stat(path)
        age = time.time_ns() - status.st_ctime_ns
        if 0 < status.st_size < HEAD_SIZE and abs(age) < 2 * _TICK:
            time.sleep((2 * _TICK - age) / 1e9)
            status = os.stat(path)
    except OSError:
        return Sighting()
    modified = status.st_mtime_ns if abs(status.st_mtime_ns) < 1 << 63 else None
    return Sighting(status.st_ino % (1 << 63), modified, status.st_ctime_ns, time.time_ns() - _TICK)


def is_in_place(source: Source) -> bool:
    """Whether the source's path still begins with its content."""
    if not source.path or not os.path.isabs(source.path):
        return False
    path = path_named(source.path)
    if source.kind == COUNTS:  # It may be several files, of which only the first is recorded.
        return os.path.exists(path) and source.modified in (None, sighting_of(path).modified)
    with suppress(InputError):
        return os.path.isfile(path) and File(path, source.size).fingerprints()[0].digest == (
            source.digest
        )
    return False


class FileArrival(Arrival):
    """One that cannot be read matches nothing, and has its `failure`."""

    kind = FILE
    path: str

    def __init__(self, found: InputPath) -> None:
        self.found = found
        self.path = source_name(found.path)
        self.sighting = sighting_of(found.path)
        self.is_emptied = not found.size
        self.failure: InputError | None = None
        self.whole: Fingerprint | None = None  # Once it has been read through.
        self._starts: dict[int, str | None] = {}

    @cached_property
    def packed_digest(self) -> str | None:
        return File(self.found.path).packed_digest()

    def _read(self, sizes: set[int], to_the_end: bool) -> None:
        """Learn the digests of its starts of these sizes."""
        sizes = {size for size in sizes if size not in self._starts}
        if self.whole:
            sizes, to_the_end = {size for size in sizes if size < self.whole.size}, False
        if self.failure or not (sizes or to_the_end):
            return
        sizes.add(HEAD_SIZE)
        limit = None if to_the_end else max(sizes) + 1
        try:
            read, *starts = File(self.found.path, limit).fingerprints(sorted(sizes))
        except InputError as error:
            self.failure = error
            return
        self._starts |= {size: digest for digest, size in (read, *starts)}
        if limit is None or read.size < limit:
            self.whole = read

    def head(self) -> str | None:
        self._read({HEAD_SIZE}, to_the_end=False)
        return self._starts.get(HEAD_SIZE)

    def equals(self, source: Source) -> bool:
        if source.packed_digest and source.packed_digest == self.packed_digest:
            return True  # Which spares unpacking it.
        self._read({source.size}, to_the_end=False)
        return self.whole == (source.digest, source.size)

    def beginnings(self, candidates: Sequence[Contents]) -> set[str | None]:
        sizes = {size for contents in candidates for size in contents}
        self._read(sizes, to_the_end=False)
        return {self._starts[size] for size in sizes & self._starts.keys()}

    def rules_out_move(self, source: Source) -> bool:
        return is_in_place(source)

    def was_replaced(self) -> bool:
        """Whether another file has taken its path since it was looked at."""
        with suppress(OSError):
            return os.stat(self.found.path).st_ino % (1 << 63) != self.sighting.inode
        return False


class TableArrival(Arrival):
    """Counts cannot be added to in part, so a table is a source only if it is all of it."""

    kind = COUNTS
    path: str

    def __init__(self, name: str, digest: str, size: int = 0, file: str | None = None) -> None:
        self.path, self.digest, self.size = name, digest, size
        self.sighting = sighting_of(file) if file else Sighting()

    def head(self) -> str | None:
        return None

    def equals(self, source: Source) -> bool:
        return source.digest == self.digest

    def beginnings(self, candidates: Sequence[Contents]) -> set[str | None]:
        return {self.digest}

    def rules_out_move(self, source: Source) -> bool:
        return bool(self.size and source.size) and is_in_place(source)


def stored_among(snapshot: Snapshot, found: list[InputPath]) -> list[str]:
    """The files that are a source's, or a copy of one."""
    sources = [own for own in sources_and_parts(snapshot) if own.kind == FILE and own.size]
    arrivals = [_AnyCopy(entry) for entry in found if sources and not entry.is_stream]
    return [
        arrival.found.path
        for arrival, decision in zip(arrivals, plan(arrivals, sources), strict=True)
        if decision.verdict is not Verdict.NEW or any(map(arrival.equals, _small(sources, arrival)))
    ]


def _small(sources: list[Source], arrival: FileArrival) -> list[Source]:
    return [source for source in sources if source.size == arrival.found.size < HEAD_SIZE]


class _AnyCopy(FileArrival):
    def rules_out_move(self, source: Source) -> bool:
        return False
