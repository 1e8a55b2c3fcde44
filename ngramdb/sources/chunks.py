"""The compressed chunks in which sources keep their tokens or counts, and perhaps their text."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import migrate, schema
from ngramdb.sources.catalogue import Source
from ngramdb.text.tokenizers.sentences import BOS, UNK

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_chunks = schema.chunks
_CHUNK_IDS = (
    sa.select(_chunks.c.id).where(_chunks.c.source == sa.bindparam("source")).order_by(_chunks.c.id)
)
_CHUNK = sa.select(*list(_chunks.c)[:-1]).where(_chunks.c.id == sa.bindparam("id"))
_NEXT_CHUNK = (
    sa.select(*_CHUNK.selected_columns)
    .where(_chunks.c.source == sa.bindparam("source"), _chunks.c.id > sa.bindparam("id"))
    .order_by(_chunks.c.id)
    .limit(1)
)
_TEXT = sa.select(_chunks.c.text).where(_chunks.c.id == sa.bindparam("id"))
_ZSTD_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
_TEXT_OPTIONS = _ZSTD_OPTIONS | {zstd.CompressionParameter.compression_level: 6}


def _decompressed(data: bytes) -> bytes:
    try:
        return zstd.decompress(data)
    except zstd.ZstdError as error:
        raise StoreError(f"stored text is damaged ({error}); restore a backup") from error


class Chunk(NamedTuple):
    id: int
    source: int
    n: int  # The order of its counts; 0 for tokens.
    data: bytes

    def content(self) -> Ints | NgramCounts:
        planes = np.frombuffer(_decompressed(self.data), np.uint8)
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


def packed_text(text: str | None) -> bytes | None:
    """No text stays None, and the empty text of what was given as tokens stays empty."""
    return (
        text
        if text is None
        else zstd.compress(text.encode(), options=_TEXT_OPTIONS)
        if text
        else b""
    )


def unpacked_text(packed: bytes | None) -> str | None:
    return packed if packed is None else _decompressed(packed).decode() if packed else ""


def text_of(snapshot: Snapshot, chunk: Chunk) -> bytes | None:
    """The packed text that a chunk's tokens came from, if it was kept."""
    if not snapshot.settings.keeps_text or snapshot.transaction.format == migrate.FIRST:
        return None
    text: bytes | None = snapshot.connection.direct.rows(_TEXT, id=chunk.id)[0][0]
    return text


def size_of(content: Ints | NgramCounts) -> tuple[int, int]:
    """Its sentences and tokens. Of a table's orders, only the first has any."""
    if not isinstance(content, NgramCounts):
        sentences = int(np.count_nonzero(content == BOS))
        return sentences, len(content) - 2 * sentences
    if content.order > 1:
        return 0, 0
    words, counts = content.keys[:, 0], content.counts
    return int(counts[words == BOS].sum()), int(counts[words >= UNK].sum())


def renumbered(content: Ints | NgramCounts, ids: Ints) -> Ints | NgramCounts:
    return (
        NgramCounts(ids.take(content.keys), content.counts)
        if isinstance(content, NgramCounts)
        else ids[content]
    )


def read_chunk(snapshot: Snapshot, number: int) -> Chunk:
    return Chunk(*snapshot.connection.direct.rows(_CHUNK, id=number)[0])


def chunk_after(snapshot: Snapshot, source: Source, number: int) -> Chunk:
    return Chunk(*snapshot.connection.direct.rows(_NEXT_CHUNK, source=source.id, id=number)[0])


def chunks_of(snapshot: Snapshot, source: Source, backwards: bool = False) -> Iterator[Chunk]:
    numbers = [
        number for (number,) in snapshot.connection.direct.rows(_CHUNK_IDS, source=source.id)
    ]
    return (read_chunk(snapshot, number) for number in numbers[:: -1 if backwards else 1])
