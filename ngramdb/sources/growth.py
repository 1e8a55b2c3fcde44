"""A file that has grown. Its unfinished end is taken back, and read again with the rest."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Bools, Ints
from ngramdb.common.errors import StoreError
from ngramdb.database import schema
from ngramdb.sources.catalogue import FILE, Source
from ngramdb.sources.chunks import chunks_of, unpacked_text
from ngramdb.sources.staging import Part, Staging
from ngramdb.sources.stored_text import edited_text, stored_ids
from ngramdb.sources.writer import SourceWriter
from ngramdb.text.blocks import Sentences, tokenised, unwrapped_blocks, with_sentences
from ngramdb.text.formats.documents import Document
from ngramdb.text.formats.files import File
from ngramdb.text.tokenizers.alignment import edited
from ngramdb.text.tokenizers.sentences import BOS, EOS, UNK

_NO_IDS = np.empty(0, np.int32)


def growth(old: Source, document: Document, staging: Staging) -> tuple[Ints, Iterator[Sentences]]:
    """The sentences that a grown file no longer ends with, and those that take their place.

    An unfinished last line or paragraph may read differently now, so the file is read both
    as it was and as it is. Blocks that agree are passed over without being tokenised.
    """
    tokenizer = staging.tokenizer
    as_it_was = Document(File(document.file.path, old.size), document.options)
    as_it_was.is_growing = document.is_growing = True
    before, now = (iter(unwrapped_blocks(own, tokenizer)) for own in (as_it_was, document))
    for was, has in zip_longest(before, now, fillvalue=""):
        if was != has:
            before, now = chain([was], before), chain([has], now)
            break
    lost_parts = tokenised(with_sentences(before, tokenizer), staging.lexicon)
    lost = np.concatenate([_NO_IDS, *(own.framed for own in lost_parts)])
    gained = staging.tokenised(with_sentences(now, tokenizer), FILE)
    if staging.keeps_text:  # The text is kept in whole blocks, so these are stored anew.
        return lost, gained
    head = _NO_IDS
    while len(head) < len(lost) and (more := next(gained, None)) is not None:
        head = np.concatenate([head, more.framed])
    overlap = min(len(head), len(lost))
    agree = np.logical_and.accumulate(head[:overlap] == lost[:overlap])
    common = int((agree & (lost[:overlap] == EOS)).nonzero()[0].max(initial=-1)) + 1
    return lost[common:], chain([Sentences(head[common:], None)], gained)


def retract(writer: SourceWriter, source: Source, lost: Ints, words: list[str]) -> Bools:
    """Take back a source's last sentences. Answers which of their words had been erased."""
    distinct, places = np.unique(lost, return_inverse=True)
    spelled, is_word = [words[number] for number in distinct], lost >= UNK
    expected = stored_ids(writer.update, spelled)[places]
    expected[expected == NOT_FOUND] = UNK
    if source.has_content:
        stored = _cut_tail(writer, source, int(is_word.sum()))
        if len(stored) < is_word.sum() or ((stored != expected[is_word]) & (stored != UNK)).any():
            raise StoreError(
                f"{source.name} no longer splits into the words that were stored; "
                "remove it and ingest it again"
            )
    else:
        stored = expected[is_word]
        writer.count(source, expected, -1)
    erased: Bools = (stored == UNK) & (lost[is_word] != UNK)
    if writer.update.settings.closed_vocabulary:  # There an unlisted word is <unk> anyway.
        listed = np.array(writer.update.word_ids(spelled, schema.allowed_words)) != NOT_FOUND
        erased &= listed[places][is_word]
    return erased


def _cut_tail(writer: SourceWriter, source: Source, words: int) -> Ints:
    """Take back and answer the last words, wherever the stored sentences begin and end."""
    tail, chunks = _NO_IDS, chunks_of(writer.update, source, backwards=True)
    while len(tail) < words and (chunk := next(chunks, None)):
        framed = np.asarray(chunk.content())
        offsets = (framed >= UNK).nonzero()[0]
        first = max(len(offsets) + len(tail) - words, 0)  # The place of the first word that goes.
        cut = int(offsets[first])
        sentence_start = int((framed[:cut] == BOS).nonzero()[0][-1])
        staying, text = framed[:sentence_start], None
        writer.count(source, framed[sentence_start:], -1)
        if cut > sentence_start + 1:
            beginning = np.append(framed[sentence_start:cut], np.int32(EOS))
            writer.count(source, beginning, 1)
            staying = np.concatenate([staying, beginning])
        if first:
            text = edited_text(writer.update, chunk, np.arange(first, len(offsets)), blank=False)
        writer.rewrite(source, chunk, staying, text)
        tail = np.concatenate([framed[offsets[first:]], tail])
    return tail


def erase_again(lost: Ints, erased: Bools, parts: list[Part], staging: Staging) -> None:
    """Blank whatever now stands where an erased word stood.

    The last token may have gone on, or be split otherwise, so places are counted in characters:

        lost      pw  hunter2         2 + 7 characters, the last 7 erased
        regained  pw  hunter2,  ok    `hunter2,` overlaps them
    """
    words = staging.lexicon.words

    def lengths(ids: Ints) -> Ints:
        """A hyphen at a line's end may be a token in one reading and nothing in the other."""
        return np.array([len(words[number].replace("-", "")) for number in ids.tolist()], int)

    erased_before = np.concatenate([[0], np.repeat(erased, lengths(lost[lost >= UNK])).cumsum()])
    start = 0
    for at, part in enumerate(parts):
        if start >= len(erased_before):
            break
        framed, packed = staging.read(part)
        offsets = (framed >= UNK).nonzero()[0]
        ends = np.concatenate([[start], start + lengths(framed[offsets]).cumsum()])
        start = ends[-1]
        if len(places := np.diff(erased_before.take(ends, mode="clip")).nonzero()[0]):
            framed, text = framed.copy(), unpacked_text(packed)
            framed[offsets[places]] = UNK
            text = text and edited(text, staging.tokenizer, len(offsets), places, blank=True)
            parts[at] = staging.overwrite(part, Sentences(framed, text))
