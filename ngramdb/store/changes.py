"""How a file differs from what the store holds: not at all, moved, grown, changed or new."""

import json
import os
from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.store.snapshot import Snapshot
from ngramdb.store.sources import FILE, Source, all_sources, source_name
from ngramdb.text.documents import Document, Reading
from ngramdb.text.files import File
from ngramdb.text.folders import Found
from ngramdb.text.sentences import EOS, Lexicon, framed_blocks


def reading_of(source: Source) -> Reading:
    return Reading(**json.loads(source.reading or "{}"))


class Catalogue:
    """The stored sources, by name and by content."""

    def __init__(self, sources: list[Source]) -> None:
        self.by_name = {source.name: source for source in sources}
        self._names_by_digest: dict[str | None, str] = {}
        self._vanished: dict[str | None, list[Source]] = {}
        for source in sources:
            if source.kind == FILE and source.size:
                self._names_by_digest[source.digest] = source.name
                if not os.path.exists(source.name):
                    self._vanished.setdefault(source.digest, []).append(source)

    def compare(self, path: str, name: str, packed_digest: str | None) -> tuple[str, Source | None]:
        """The kind of difference, and the stored source that it concerns."""
        if old := self.by_name.get(name):
            if packed_digest and packed_digest == old.packed_digest:
                return "unchanged", old
            more = File(path, old.size + 1).take_fingerprint()
            start = more if more.size <= old.size else File(path, old.size).take_fingerprint()
            if old.kind != FILE or start != (old.digest, old.size):
                return "changed", old
            return "grown" if more.size > old.size else "unchanged", old
        if self._vanished and (gone := self._vanished.get(File(path).take_fingerprint().digest)):
            return "moved", gone.pop()
        return "added", None

    def twin_of(self, name: str, file: File) -> str | None:
        """Another source with the content of a file that was just read."""
        digest, size = file.fingerprint
        twin = self._names_by_digest.setdefault(digest, name)
        return twin if size and twin != name else None


def stored_among(snapshot: Snapshot, found: list[Found]) -> list[str]:
    """The files whose name or content is a source's."""
    sources = [source for source in all_sources(snapshot) if source.kind == FILE and source.size]
    known = {value for s in sources for value in (s.name, s.digest, s.packed_digest) if value}
    sizes = {source.size for source in sources}

    def is_stored(entry: Found) -> bool:
        file = File(entry.path)
        if source_name(entry.path) in known or (packed := file.packed_digest()) in known:
            return True
        return bool(packed or entry.size in sizes) and file.take_fingerprint().digest in known

    return [entry.path for entry in found if sources and not entry.is_stream and is_stored(entry)]


def growth(old: Source, document: Document, lexicon: Lexicon) -> tuple[Ints, Iterator[Ints]]:
    """The sentences that a grown file no longer ends with, and those that take their place.

    An unfinished last line or paragraph may read differently now, so the file is read both
    as it was and as it is. Blocks that agree are passed over without being tokenised.
    """
    as_it_was = Document(File(document.file.path, old.size), reading_of(old))
    before, now = (iter(lexicon.tokenizer.unwrap(text.blocks())) for text in (as_it_was, document))
    for was, has in zip_longest(before, now, fillvalue=""):
        if was != has:
            before, now = chain([was], before), chain([has], now)
            break
    lost = np.concatenate([np.empty(0, np.int32), *framed_blocks(before, lexicon)])
    gained = framed_blocks(now, lexicon)
    head = np.empty(0, np.int32)
    while len(head) < len(lost) and (more := next(gained, None)) is not None:
        head = np.concatenate([head, more])
    overlap = min(len(head), len(lost))
    agree = np.logical_and.accumulate(head[:overlap] == lost[:overlap])
    common = int((agree & (lost[:overlap] == EOS)).nonzero()[0].max(initial=-1)) + 1
    return lost[common:], chain([head[common:]], gained)
