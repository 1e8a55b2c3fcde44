"""How a file differs from what the store holds: not at all, moved, grown, changed or new."""

import json
from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Ints
from ngramdb.common.errors import StoreError
from ngramdb.counts.snapshot import Snapshot
from ngramdb.sources.adding import stored_ids
from ngramdb.sources.catalogue import FILE, Source, all_sources, chunks_of, source_name
from ngramdb.sources.writer import SourceWriter
from ngramdb.text.formats.documents import Document, ReadOptions
from ngramdb.text.formats.files import File, Fingerprint
from ngramdb.text.formats.folders import InputPath
from ngramdb.text.tokenizers.sentences import BOS, EOS, UNK, Lexicon, framed_blocks


def options_of(source: Source) -> ReadOptions:
    return ReadOptions(**json.loads(source.reading or "{}"))


class Catalogue:
    """The stored sources, by name and by content."""

    def __init__(self, sources: list[Source]) -> None:
        self.by_name = {source.name: source for source in sources}
        self._names_by_digest: dict[str | None, str] = {}
        self._vanished: dict[Fingerprint, list[Source]] = {}
        for source in sources:
            if source.kind == FILE and source.size:
                self._names_by_digest[source.digest] = source.name
                if not source.file_exists:
                    self._vanished.setdefault(
                        Fingerprint(source.digest or "", source.size), []
                    ).append(source)
        self._vanished_sizes = sorted({size for _, size in self._vanished})

    def compare(self, path: str, name: str, packed_digest: str | None) -> tuple[str, Source | None]:
        """The kind of difference, and the stored source that it concerns."""
        old = self.by_name.get(name)
        if old and packed_digest and packed_digest == old.packed_digest:
            return "unchanged", old
        if not old and not self._vanished:
            return "added", None
        whole, *starts = File(path).fingerprints([old.size] if old else self._vanished_sizes)
        if old:
            if old.kind != FILE or (old.digest, old.size) not in (whole, *starts):
                return "changed", old
            return "grown" if whole.size > old.size else "unchanged", old
        # A log may have grown before it was renamed.
        for fingerprint in (whole, *starts):
            if gone := self._vanished.get(fingerprint):
                return "moved" if fingerprint == whole else "grown", gone.pop()
        return "added", None

    def twin_of(self, name: str, file: File) -> str | None:
        """Another source with the content of a file that was just read."""
        digest, size = file.fingerprint
        twin = self._names_by_digest.setdefault(digest, name)
        return twin if size and twin != name else None


def stored_among(snapshot: Snapshot, found: list[InputPath]) -> list[str]:
    """The files whose name or content is a source's."""
    sources = [source for source in all_sources(snapshot) if source.kind == FILE and source.size]
    known = {value for s in sources for value in (s.name, s.digest, s.packed_digest) if value}
    sizes = {source.size for source in sources}

    def is_stored(entry: InputPath) -> bool:
        file = File(entry.path)
        if source_name(entry.path) in known or (packed := file.packed_digest()) in known:
            return True
        return bool(packed or entry.size in sizes) and file.fingerprints()[0].digest in known

    return [entry.path for entry in found if sources and not entry.is_stream and is_stored(entry)]


def growth(old: Source, document: Document, lexicon: Lexicon) -> tuple[Ints, Iterator[Ints]]:
    """The sentences that a grown file no longer ends with, and those that take their place.

    An unfinished last line or paragraph may read differently now, so the file is read both
    as it was and as it is. Blocks that agree are passed over without being tokenised.
    """
    as_it_was = Document(File(document.file.path, old.size), options_of(old))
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


def retract(writer: SourceWriter, source: Source, lost: Ints, lexicon: Lexicon) -> Ints:
    """Take back a source's last sentences. Answers which of their words were stored as `<unk>`."""
    if source.has_content:
        stored = _cut_tail(writer, source, len(lost))
    else:
        distinct, places = np.unique(lost, return_inverse=True)
        words = lexicon.words
        stored = stored_ids(writer.update, [words[number] for number in distinct])[places]
        stored[stored == NOT_FOUND] = UNK
    writer.count(source, stored, -1)
    return np.unique(lost[(stored == UNK) & (lost != UNK)])


def _cut_tail(writer: SourceWriter, source: Source, size: int) -> Ints:
    tail: Ints = np.empty(0, np.int32)
    chunks = chunks_of(writer.update, source, backwards=True)
    while len(tail) < size and (chunk := next(chunks, None)):
        ids = np.asarray(chunk.content())
        cut = max(len(ids) + len(tail) - size, 0)
        writer.rewrite(source, chunk, ids[:cut])
        tail = np.concatenate([ids[cut:], tail])
    if len(tail) < size or tail[0] != BOS:
        raise StoreError(
            f"{source.name} no longer splits into the sentences that were stored; "
            "remove it and ingest it again"
        )
    return tail
