"""A file that has grown. Its unfinished last line is taken back, and read again with the rest."""

import json
from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Bools, Ints
from ngramdb.common.errors import StoreError
from ngramdb.database import schema
from ngramdb.sources.adding import stored_ids
from ngramdb.sources.catalogue import Source
from ngramdb.sources.chunks import chunks_of
from ngramdb.sources.writer import SourceWriter
from ngramdb.text.formats.documents import Document, ReadOptions
from ngramdb.text.formats.files import File
from ngramdb.text.tokenizers.sentences import BOS, EOS, UNK, Lexicon, framed_blocks


def options_of(source: Source) -> ReadOptions:
    return ReadOptions(**json.loads(source.reading or "{}"))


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


def retract(writer: SourceWriter, source: Source, lost: Ints, words: list[str]) -> Bools:
    """Take back a source's last sentences. Answers which of their tokens had been erased."""
    distinct, places = np.unique(lost, return_inverse=True)
    spelled = [words[number] for number in distinct]
    if source.has_content:
        stored = _cut_tail(writer, source, len(lost))
    else:
        stored = stored_ids(writer.update, spelled)[places]
        stored[stored == NOT_FOUND] = UNK
    writer.count(source, stored, -1)
    erased: Bools = (stored == UNK) & (lost != UNK)
    if writer.update.settings.closed_vocabulary:  # There an unlisted word is <unk> anyway.
        listed = np.array(writer.update.word_ids(spelled, schema.allowed_words)) != NOT_FOUND
        erased &= listed[places]
    return erased


def erase_again(lost: Ints, erased: Bools, regained: Ints, words: list[str]) -> Ints:
    """Blank whatever now stands where an erased token stood.

    The last token may have gone on, or be split otherwise, so places are counted in characters:

        lost      pw  hunter2         2 + 7 characters, the last 7 erased
        regained  pw  hunter2,  ok    `hunter2,` overlaps them
    """

    def lengths(ids: Ints) -> Ints:
        return np.array([len(words[number]) if number >= UNK else 0 for number in ids.tolist()])

    erased_before = np.concatenate([[0], np.repeat(erased, lengths(lost)).cumsum()])
    ends = np.concatenate([[0], lengths(regained).cumsum()])
    overlaps = np.diff(erased_before.take(ends, mode="clip")) > 0
    return np.where(overlaps, UNK, regained).astype(np.int32)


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
