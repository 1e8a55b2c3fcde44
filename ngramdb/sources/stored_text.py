"""A source's stored words as one sequence, for finding places in it and blanking them."""

from collections.abc import Iterator

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Ints, run_lengths
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import schema
from ngramdb.sources.catalogue import Source
from ngramdb.sources.chunks import (
    Chunk,
    chunks_of,
    packed_text,
    read_chunk,
    size_of,
    text_of,
    unpacked_text,
)
from ngramdb.sources.writer import SourceWriter
from ngramdb.text.tokenizers.alignment import edited
from ngramdb.text.tokenizers.sentences import BOS, UNK


def stored_ids(snapshot: Snapshot, words: list[str]) -> Ints:
    """The ids under which these words were counted; NOT_FOUND for one that never was."""
    ids = np.array(snapshot.word_ids(words), np.int32)
    if snapshot.settings.closed_vocabulary:
        outside = np.array(snapshot.word_ids(words, schema.allowed_words)) == NOT_FOUND
        ids[outside & (ids == NOT_FOUND)] = UNK
    return ids


def edited_text(snapshot: Snapshot, chunk: Chunk, places: Ints, blank: bool) -> bytes | None:
    """A chunk's packed text, with the words at these places blanked or else left out."""
    text, (_, words) = unpacked_text(text_of(snapshot, chunk)), size_of(chunk.content())
    return packed_text(text and edited(text, snapshot.settings.tokenizer, words, places, blank))


class StoredText:
    """A word's place is the number of words before it; sentence markers have none."""

    def __init__(self, snapshot: Snapshot, source: Source) -> None:
        self._snapshot = snapshot
        self._source = source
        self._chunks: list[int] = []
        self._first_places: list[int] = []

    def framed_chunks(self) -> Iterator[tuple[int, Ints]]:
        """Each chunk's sentences, with the place of its first word."""
        self._chunks, self._first_places, place = [], [], 0
        for chunk in chunks_of(self._snapshot, self._source):
            framed = np.asarray(chunk.content())
            self._chunks.append(chunk.id)
            self._first_places.append(place)
            yield place, framed
            place += int(np.count_nonzero(framed >= UNK))

    def words(self) -> Iterator[Ints]:
        return (framed[framed >= UNK] for _, framed in self.framed_chunks())

    def blank(self, writer: SourceWriter, places: Ints) -> bool:
        """Turn words that have been read past into `<unk>`. True if any was not that already."""
        places, changed = np.unique(places), False
        cuts = places.searchsorted(self._first_places[1:])
        parts = zip(self._chunks, self._first_places, np.split(places, cuts), strict=False)
        for number, first, own in parts:
            if not len(own):
                continue
            chunk = read_chunk(self._snapshot, number)
            old = np.asarray(chunk.content())
            new = old.copy()
            new[(old >= UNK).nonzero()[0][own - first]] = UNK
            starts = (old == BOS).nonzero()[0]
            differs = np.logical_or.reduceat(old != new, starts)
            if differs.any():
                in_those_sentences = differs.repeat(run_lengths(starts, len(old)))
                writer.count(self._source, new[in_those_sentences], 1)
                writer.count(self._source, old[in_those_sentences], -1)
                text = edited_text(self._snapshot, chunk, own - first, blank=True)
                writer.rewrite(self._source, chunk, new, text)
                changed = True
        return changed
