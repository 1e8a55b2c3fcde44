"""Two stores' copies of one source: whether one goes on from the other, and their erasures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.sources.arrivals import is_in_place
from ngramdb.sources.catalogue import FILE, Source
from ngramdb.sources.chunks import chunks_of
from ngramdb.sources.erasure import erase_from_table
from ngramdb.sources.identity import Arrival, Contents
from ngramdb.sources.stored_text import StoredText
from ngramdb.sources.transfer import Transfer
from ngramdb.sources.writer import SourceWriter
from ngramdb.text.tokenizers.sentences import FIRST_WORD, UNK

# Telling growth means reading both texts, so it is not tried among more lookalikes than this.
_MOST_COMPARED = 64
_NOTHING: Ints = np.empty(0, np.int64)


class Erasures(NamedTuple):
    """What one copy has and the other has erased: places in a text, or the words of a table."""

    places: Ints = _NOTHING
    words: Ints = _NOTHING

    @property
    def differ(self) -> bool:
        return bool(len(self.places) or len(self.words))

    def apply(self, writer: SourceWriter, source: Source) -> None:
        writer.flush()
        if source.kind == FILE:
            text = StoredText(writer.update, source)
            for _ in text.framed_chunks():
                pass
            text.blank(writer, self.places)
        else:
            replacements = np.arange(writer.update.last_word_id() + 1, dtype=np.int32)
            replacements[self.words] = UNK
            erase_from_table(writer, source, replacements)


class SourceArrival(Arrival):
    """Another store's source. Either copy may be the later one, so `beginnings` works both ways."""

    def __init__(self, source: Source, transfer: Transfer, writer: SourceWriter) -> None:
        self.source, self._transfer, self._update = source, transfer, writer.update
        self.kind, self.path, self.uid = source.kind, source.path, source.uid
        self.sighting = source.sighting
        self.is_emptied = not source.size
        self._compared: dict[int, Ints | None] = {}

    def head(self) -> str | None:
        return self.source.head

    def equals(self, source: Source) -> bool:
        return source.digest == self.source.digest

    def predates(self, source: Source) -> bool:
        return (self.source.seen or 0) < (source.seen or 0)

    def rules_out_move(self, source: Source) -> bool:
        return is_in_place(source) and is_in_place(self.source)

    def beginnings(self, candidates: Sequence[Contents]) -> set[str | None]:
        digests = {self.source.digest}
        for contents in candidates:
            if len(contents) <= _MOST_COMPARED >= sum(map(len, contents.values())):
                held = (own for alike in contents.values() for own in alike.values())
                digests |= {own.digest for own in held if self._is_another_length_of(own)}
        return digests

    def _is_another_length_of(self, held: Source) -> bool:
        own = self.source
        if not (own.kind == held.kind == FILE) or own.size == held.size:
            return False
        shorter, longer = sorted((own, held), key=lambda source: source.size)
        if (shorter.seen or 0) > (longer.seen or shorter.seen or 0):  # A file does not shrink.
            return False
        if shorter.head and longer.head and shorter.head != longer.head:
            return False
        if not shorter.size:
            return True
        return own.has_text and held.has_text and self._differences(held) is not None

    def _differences(self, held: Source) -> Ints | None:
        """The places where just one copy has `<unk>`; None if they differ in any other way."""
        if held.id not in self._compared:
            self._compared[held.id] = self._compare(held)
        return self._compared[held.id]

    def _compare(self, held: Source) -> Ints | None:
        own = self.source
        shorter = min(own, held, key=lambda source: source.size)
        if shorter.tokens > min(own.tokens, held.tokens) or shorter.part_of or held.part_of:
            return None
        theirs = (self._transfer.ids[words] for words in self._words(self._transfer.snapshot, own))
        place, erased = 0, [_NOTHING]
        for there, here in _side_by_side(theirs, self._words(self._update, held)):
            differ = (there != here).nonzero()[0]
            is_erasure = (there[differ] == UNK) | (here[differ] == UNK)
            for at in differ[~is_erasure].tolist():
                # The last word of the shorter copy may have been unfinished.
                last = place + at == shorter.tokens - 1 and own.size != held.size
                start, whole = (there[at], here[at]) if shorter is own else (here[at], there[at])
                if not (last and _starts(self._update, int(start), int(whole))):
                    return None
            erased.append(place + differ[is_erasure])
            place += len(there)
        return np.concatenate(erased)

    @staticmethod
    def _words(snapshot: Snapshot, source: Source) -> Iterator[Ints]:
        return StoredText(snapshot, source).words()

    def erasures(self, held: Source) -> Erasures:
        """Of a source that is in both stores. Refuses if they cannot be told."""
        own, snapshot = self.source, self._transfer.snapshot
        if own.has_text and held.has_text and (places := self._differences(held)) is not None:
            return Erasures(places=places)
        theirs = self._transfer.ids[_used_words(snapshot, own)]
        ours = _used_words(self._update, held)
        if (
            own.kind != FILE
            and held.has_content
            and UNK in (*theirs[:FIRST_WORD], *ours[:FIRST_WORD])
        ):
            return Erasures(words=np.setdiff1d(np.setxor1d(theirs, ours), [UNK]))
        if held.has_content:  # They were read with different options.
            erased = UNK in theirs or (UNK in ours and own.size > held.size)
        else:
            erased = UNK in theirs and not self._update.count(["<unk>"])
        if erased and not snapshot.settings.closed_vocabulary:
            raise StoreError(
                f"cannot merge: text may have been erased from one copy of {own.name}, and the "
                "copies cannot be compared; remove it from one store"
            )
        return Erasures()


def _used_words(snapshot: Snapshot, source: Source) -> Ints:
    used = np.zeros(snapshot.last_word_id() + 1, bool)
    for chunk in chunks_of(snapshot, source):
        content = chunk.content()
        used[content.keys if isinstance(content, NgramCounts) else content] = True
    return used.nonzero()[0]


def _starts(snapshot: Snapshot, start: int, whole: int) -> bool:
    prefix, word = snapshot.words_of(np.array([start, whole]))
    return word.startswith(prefix)


def _side_by_side(left: Iterator[Ints], right: Iterator[Ints]) -> Iterator[tuple[Ints, Ints]]:
    """Parts of equal length, until either text ends."""
    one: Ints | None = _NOTHING
    other: Ints | None = _NOTHING
    while one is not None and other is not None:
        size = min(len(one), len(other))
        yield one[:size], other[:size]
        one = one[size:] if len(one) > size else next(left, None)
        other = other[size:] if len(other) > size else next(right, None)
