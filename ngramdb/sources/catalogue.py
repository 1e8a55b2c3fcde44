"""Sources, and the compressed chunks in which they keep their tokens or counts."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import schema

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What a source is made of: a file's text, text given to `add` or piped in, or a table of counts.
FILE, ADDED, COUNTS = "file", "added", "counts"

_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
_sources, _chunks = schema.sources, schema.chunks
_ALL = sa.select(_sources).order_by(_sources.c.id)
_NAMED = sa.select(_sources).where(_sources.c.name == sa.bindparam("name"))
_NUMBERED = sa.select(_sources).where(_sources.c.id == sa.bindparam("id"))
_CHUNK_IDS = (
    sa.select(_chunks.c.id).where(_chunks.c.source == sa.bindparam("source")).order_by(_chunks.c.id)
)
_CHUNK = sa.select(_chunks).where(_chunks.c.id == sa.bindparam("id"))
_ZSTD_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


@dataclass
class Source:
    """A row of `schema.sources`."""

    id: int
    name: str
    kind: str
    added_at: str
    has_content: int  # Whether it has chunks.
    sentences: int = 0
    tokens: int = 0
    cut_off: int = 0  # Whether it is a table whose orders do not add up.
    size: int = 0
    digest: str | None = None
    packed_digest: str | None = None
    reading: str | None = None

    @property
    def has_text(self) -> bool:
        return bool(self.has_content) and self.kind != COUNTS

    @property
    def file_exists(self) -> bool:
        unescaped = _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), self.name)
        return os.path.exists(self.name) or (unescaped != self.name and os.path.exists(unescaped))


class Chunk(NamedTuple):
    id: int
    source: int
    n: int  # The order of its counts; 0 for tokens.
    data: bytes

    def content(self) -> Ints | NgramCounts:
        try:
            planes = np.frombuffer(zstd.decompress(self.data), np.uint8)
        except zstd.ZstdError as error:
            raise StoreError(f"stored text is damaged ({error}); restore a backup") from error
        size = 8 if self.n else 4
        numbers = np.ascontiguousarray(planes.reshape(size, -1).T).view(f"<i{size}").ravel()
        if not self.n:
            return numbers
        columns = numbers.reshape(self.n + 1, -1)
        return NgramCounts(columns[:-1].T.astype(np.int32, order="C"), columns[-1])


def packed(content: Ints | NgramCounts) -> tuple[int, bytes]:
    """A chunk's `n` and `data`. Bytes of equal weight go together, which compresses best."""
    if isinstance(content, NgramCounts):
        n, numbers = (
            content.order,
            np.vstack([content.keys.T, content.counts]).astype("<i8").ravel(),
        )
    else:
        n, numbers = 0, np.ascontiguousarray(content, "<i4")
    planes = numbers.view(np.uint8).reshape(-1, numbers.itemsize).T
    return n, zstd.compress(planes.tobytes(), options=_ZSTD_OPTIONS)


def renumbered(content: Ints | NgramCounts, ids: Ints) -> Ints | NgramCounts:
    return (
        NgramCounts(ids[content.keys], content.counts)
        if isinstance(content, NgramCounts)
        else ids[content]
    )


def source_name(path: str) -> str:
    """A path as text that a database takes, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def all_sources(snapshot: Snapshot) -> list[Source]:
    return [Source(*row) for row in snapshot.connection.rows(_ALL)]


def source_named(snapshot: Snapshot, name: str) -> Source | None:
    return next((Source(*row) for row in snapshot.connection.rows(_NAMED, name=name)), None)


def source_numbered(snapshot: Snapshot, number: int) -> Source:
    return Source(*snapshot.connection.rows(_NUMBERED, id=number)[0])


def read_chunk(snapshot: Snapshot, number: int) -> Chunk:
    return Chunk(*snapshot.connection.rows(_CHUNK, id=number)[0])


def chunks_of(snapshot: Snapshot, source: Source, backwards: bool = False) -> Iterator[Chunk]:
    numbers = [number for (number,) in snapshot.connection.rows(_CHUNK_IDS, source=source.id)]
    return (read_chunk(snapshot, number) for number in numbers[:: -1 if backwards else 1])


def require_content(sources: list[Source], action: str) -> None:
    for source in sources:
        if not source.has_content:
            raise StoreError(
                f"cannot {action}: this store was made with --counts-only and did not keep "
                f"{source.name}; ingest the text into a new store without that option"
            )
