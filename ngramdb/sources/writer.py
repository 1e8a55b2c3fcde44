"""Keeping sources and counts in step: what a source gains or loses, the counts do too."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import UsageError
from ngramdb.common.feedback import utc_now
from ngramdb.counting.ngram_counts import NgramCounts, adds_up, by_order, filled, summed
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.update import CountUpdate, updating_counts
from ngramdb.database import schema
from ngramdb.database.connection import Connection
from ngramdb.database.database import Database, NewStore
from ngramdb.sources.catalogue import ADDED, COUNTS, Source, all_sources, source_named
from ngramdb.sources.chunks import Chunk, chunks_of, packed, size_of
from ngramdb.text.tokenizers.sentences import in_parts, sentence_hashes

_FILE_CHUNK = 1 << 16
_ADDED_CHUNK = 1 << 12  # Small, as `subtract` rewrites one.
TABLE_CHUNK = 1 << 18
_BUFFERED_IDS = 1 << 20
_NEXT_IDS = sa.select(
    *(
        sa.select(sa.func.coalesce(sa.func.max(table.c.id), 0) + 1).scalar_subquery()
        for table in (schema.sources, schema.chunks)
    )
)
_PARTS = sa.select(schema.sources.c.id).where(schema.sources.c.part_of == sa.bindparam("job"))
_INSERT_SOURCE = sa.insert(schema.sources)
_GROWING = ("sentences", "tokens", "reading")
_SAVE_SIZE = (
    sa.update(schema.sources)
    .where(schema.sources.c.id == sa.bindparam("number"))
    .values({name: sa.bindparam(name) for name in _GROWING})
)
_INSERT_CHUNK = sa.insert(schema.chunks)


class _NewChunk(NamedTuple):
    id: int
    source: Source
    content: Ints | NgramCounts
    text: bytes | None


@contextmanager
def writing_sources(database: Database, new: NewStore | None = None) -> Iterator["SourceWriter"]:
    with updating_counts(database, new) as update:
        writer = SourceWriter(update)
        yield writer
        writer.flush()


def cut_off_tables(snapshot: Snapshot) -> list[NgramCounts]:
    """The sum of the imports whose orders do not add up."""
    sources = [source for source in all_sources(snapshot) if source.cut_off]
    contents = (chunk.content() for source in sources for chunk in chunks_of(snapshot, source))
    return by_order((table for table in contents if isinstance(table, NgramCounts)), snapshot.order)


class SourceWriter:
    def __init__(self, update: CountUpdate) -> None:
        self.update = update
        self._next_source, self._next_chunk = update.connection.direct.rows(_NEXT_IDS)[0]
        self._changed: dict[int, Source | None] = {}
        self._appended_to: set[int] = set()
        self._chunks: list[_NewChunk] = []
        self._buffered = 0
        self._cut_off_before: list[NgramCounts] | None = None

    def new_source(self, name: str, kind: str, **details: Any) -> Source:
        defaults: dict[str, Any] = {
            "added_at": utc_now(),
            "uid": None if kind == ADDED else secrets.token_hex(8),
            "has_content": int(not self.update.settings.counts_only),
        }
        source = Source(self._next_source, name, kind, **(defaults | details))
        self._next_source += 1
        self.save(source)
        return source

    def added_source(self, name: str, **details: Any) -> Source:
        """The source that text given under this name is appended to."""
        if not (source := source_named(self.update, name)):
            return self.new_source(name, ADDED, **details)
        if source.kind != ADDED:
            raise UsageError(f"the source {name!r} is a file; give the added text another name")
        self._appended_to.add(source.id)
        return source

    def save(self, source: Source) -> None:
        self._changed[source.id] = source

    def add_content(
        self, source: Source, content: Ints | NgramCounts, text: bytes | None = None
    ) -> None:
        """Count framed sentences or a table, and keep them, with the sentences' packed text."""
        self.count(source, content, 1)
        self.keep(source, content, text)

    def keep(self, source: Source, content: Ints | NgramCounts, text: bytes | None = None) -> None:
        if not source.has_content:
            return
        text = text if self.update.settings.keeps_text else None
        parts: list[Ints] | list[NgramCounts]
        if isinstance(content, NgramCounts):
            starts = range(0, len(content.keys), TABLE_CHUNK)
            parts = [content.select(slice(start, start + TABLE_CHUNK)) for start in starts]
        elif text and len(content):  # It has been cut to size with its text.
            parts = [content]
        else:
            parts = in_parts(content, _ADDED_CHUNK if source.kind == ADDED else _FILE_CHUNK)
        for part in parts:
            self._put(_NewChunk(self._next_chunk, source, part, text))
            self._next_chunk += 1

    def count(self, source: Source, content: Ints | NgramCounts, sign: int) -> None:
        sentences, tokens = size_of(content)
        source.sentences += sign * sentences
        source.tokens += sign * tokens
        self.save(source)
        if not isinstance(content, NgramCounts):
            self.update.change.add_text(content, sign)
        elif not source.cut_off:
            self.update.change.add_table(content if sign > 0 else content.negated())
        elif self._cut_off_before is None:  # These are counted together, at the end.
            self._cut_off_before = cut_off_tables(self.update)

    def rewrite(
        self,
        source: Source,
        chunk: Chunk,
        content: Ints | NgramCounts | None,
        text: bytes | None = None,
    ) -> None:
        """Replace or drop what a chunk holds, leaving the counts alone."""
        connection = self.update.connection
        connection.direct.delete(schema.chunks, np.array([[chunk.id]]))
        if source.kind == ADDED:
            connection.direct.delete(
                schema.sentences, sentence_index_rows(chunk.id, chunk.content())
            )
        if content is not None and len(content):
            self._put(_NewChunk(chunk.id, source, content, text))

    def remove_source(self, source: Source) -> None:
        self.remove_content(source)
        self.forget(source)
        if source.kind == COUNTS:
            for number in self.update.connection.execute(_PARTS, {"job": source.id}).scalars():
                self._changed[number] = None

    def remove_content(self, source: Source) -> None:
        for chunk in chunks_of(self.update, source):
            self.count(source, chunk.content(), -1)
            self.rewrite(source, chunk, None)

    def forget(self, source: Source) -> None:
        self._changed[source.id] = None

    def _put(self, chunk: _NewChunk) -> None:
        self._chunks.append(chunk)
        content = chunk.content
        self._buffered += content.keys.size if isinstance(content, NgramCounts) else len(content)
        if self._buffered > _BUFFERED_IDS:
            self.write_chunks()

    def write_chunks(self) -> None:
        chunks, size, self._chunks, self._buffered = self._chunks, self._buffered, [], 0
        self.update.write_behind(len(chunks) + size // 8, partial(_insert_chunks, chunks))

    def flush(self) -> None:
        """Write and count all that is pending."""
        self.write_chunks()
        changed = list(self._changed.values())
        only = changed[0] if len(changed) == 1 else None
        if only and only.id in self._appended_to:  # As in an `add`, which leaves its name alone.
            self.update.write_behind(1, partial(_save_size, only))
        else:
            self.update.write_behind(len(changed), partial(_replace_sources, self._changed))
        if self._cut_off_before is not None:
            self._recount_cut_off(self._cut_off_before)
        self.update.apply_change()
        self._changed, self._cut_off_before = {}, None

    def _recount_cut_off(self, before: list[NgramCounts]) -> None:
        """What one table lacks another may have, so gaps are filled in the sum of them all."""
        after = cut_off_tables(self.update)
        for new, old in zip(filled(after), filled(before), strict=True):
            self.update.change.add_cut_off(summed(new, old.negated()))
        self.update.apply_change()
        self.update.cut_off = not adds_up(after, self.update.order)


def _insert_chunks(chunks: list[_NewChunk], connection: Connection) -> None:
    rows = [
        Chunk(own.id, own.source.id, *packed(own.content))._asdict() | {"text": own.text}
        for own in chunks
    ]
    connection.insert(_INSERT_CHUNK, rows)
    indexed = [
        sentence_index_rows(own.id, own.content) for own in chunks if own.source.kind == ADDED
    ]
    if indexed:
        hashes = np.concatenate(indexed)
        connection.direct.append(schema.sentences, hashes[hashes[:, 0].argsort()])


def _save_size(source: Source, connection: Connection) -> None:
    values = {name: getattr(source, name) for name in _GROWING}
    connection.direct.rows(_SAVE_SIZE, number=source.id, **values)


def _replace_sources(sources: dict[int, Source | None], connection: Connection) -> None:
    connection.direct.delete(schema.sources, np.array(list(sources))[:, None])
    connection.insert(_INSERT_SOURCE, [vars(source) for source in sources.values() if source])


def sentence_index_rows(chunk: int, framed: Ints | NgramCounts) -> Ints:
    assert not isinstance(framed, NgramCounts)
    hashes = np.unique(sentence_hashes(framed))
    return np.column_stack([hashes, np.full(len(hashes), chunk)])
