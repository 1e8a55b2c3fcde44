"""Taking back sentences that were given to `add`: the newest copy of each, or the oldest of all."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Ints, run_lengths
from ngramdb.common.errors import StoreError, UsageError
from ngramdb.counts import statements
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import schema
from ngramdb.database.database import Database
from ngramdb.sources.catalogue import ADDED, Source, all_sources, source_named, source_numbered
from ngramdb.sources.chunks import Chunk, chunk_after, chunks_of, read_chunk, size_of, text_of
from ngramdb.sources.stored_text import edited_text, stored_ids
from ngramdb.sources.writer import SourceWriter, writing_sources
from ngramdb.text.arguments import Files, Text, resolved, sentences_of
from ngramdb.text.blocks import Block, document_blocks, item_blocks, tokenised
from ngramdb.text.tokenizers.sentences import BOS, UNK, Lexicon, sentence_ends, sentence_hashes

# By chunk, the numbers of some of its sentences.
Chosen = defaultdict[int, set[int]]
_NO_IDS = np.empty(0, np.int32)


def _each_sentence(framed: Ints) -> list[bytes]:
    data, ends = framed.astype(np.int32).tobytes(), (4 * sentence_ends(framed)).tolist()
    return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _passages(text: Text, lexicon: Lexicon) -> list[Ints]:
    """The framed sentences of each file or item, or of several where lines are sentences."""
    given, tokenizer = text if isinstance(text, str) else resolved(text), lexicon.tokenizer
    groups: Iterable[Iterable[Block]]
    if isinstance(given, Files):
        groups = (document_blocks(document, tokenizer) for document in given.documents())
    elif tokenizer.one_a_line:
        groups = [item_blocks(sentences_of(given, tokenizer, "subtract"), tokenizer)]
    else:
        items = sentences_of(given, tokenizer, "subtract")
        groups = (item_blocks([item], tokenizer) for item in items)
    parts = ([_NO_IDS, *(own.framed for own in tokenised(group, lexicon))] for group in groups)
    return [framed for framed in map(np.concatenate, parts) if len(framed)]


def subtract(database: Database, text: Text, name: str | None) -> None:
    settings = database.settings
    if settings.counts_only:
        raise StoreError(
            f"cannot subtract: {database.name} was made with --counts-only and cannot tell what "
            "was added; add the text to a new store without that option"
        )
    lexicon = Lexicon(settings.tokenizer)
    if not (given := _passages(text, lexicon)):
        return
    with writing_sources(database) as writer:
        update, words = writer.update, lexicon.words
        passages = list(map(stored_ids(update, words).take, given))
        chosen: Chosen = defaultdict(set)
        missing = _choose_sentences(update, passages, name, chosen)
        if missing and not settings.tokenizer.one_a_line:
            chosen.clear()
            older = _OlderText(update, name)
            passages = [
                own
                for own in passages
                if missing.isdisjoint(_each_sentence(own)) or not older.choose(own, chosen)
            ]
            missing = _choose_sentences(update, passages, name, chosen)
        if missing:
            framed = np.concatenate(given)
            as_stored = _each_sentence(stored_ids(update, words).take(framed))
            first = _each_sentence(framed)[[own in missing for own in as_stored].index(True)]
            sentence = settings.tokenizer.join([words[i] for i in np.frombuffer(first, "i")[1:-1]])
            raise UsageError(
                f"{sentence[:80]!r} was not given to add{f' as {name!r}' if name else ''}, or not "
                "that often, so nothing was subtracted; a file is taken out with remove"
            )
        take_out(writer, chosen)


def _choose_sentences(
    snapshot: Snapshot, passages: list[Ints], name: str | None, chosen: Chosen
) -> set[bytes]:
    """Answers those that were not found as often as they were given."""
    if not passages:
        return set()
    wanted = Counter(_each_sentence(framed := np.concatenate(passages)))
    only = source_named(snapshot, name) if name else None
    if name and only is None:
        return set(wanted)
    query, hashes = statements.matching(schema.sentences, 1, ("chunk",)), sentence_hashes(framed)
    candidates = snapshot.connection.direct.lookup(query, np.unique(hashes)[:, None])[:, 1]
    remaining = wanted.total()
    for number in reversed(np.unique(candidates).tolist()):
        if not remaining:
            break
        chunk = read_chunk(snapshot, number)
        if only and chunk.source != only.id:
            continue
        for at, sentence in reversed(list(enumerate(_each_sentence(np.asarray(chunk.content()))))):
            if wanted[sentence] and at not in chosen.get(number, ()):
                wanted[sentence] -= 1
                remaining -= 1
                chosen[number].add(at)
    return set(+wanted)


class _OlderText:
    """Added text from before stores kept it, whose sentences may have been found otherwise."""

    def __init__(self, snapshot: Snapshot, name: str | None) -> None:
        sources = [
            own for own in all_sources(snapshot) if own.kind == ADDED and name in (None, own.name)
        ]
        chunks = [chunk for source in sources for chunk in chunks_of(snapshot, source)]
        older = {
            own.id: np.asarray(own.content()) for own in chunks if text_of(snapshot, own) is None
        }
        self._sentences = [
            (number, at) for number, ids in older.items() for at in range(len(sentence_ends(ids)))
        ]
        framed = np.concatenate([_NO_IDS, *older.values()])
        self._words = framed[framed >= UNK].astype(np.int32).tobytes()
        # The byte at which each sentence starts, and the last one ends.
        ends = sentence_ends(framed)
        bounds = [0, *(4 * (ends - 2 * np.arange(1, len(ends) + 1))).tolist()]
        self._sentence_at = {byte: number for number, byte in enumerate(bounds)}

    def choose(self, passage: Ints, chosen: Chosen) -> bool:
        """Find whole sentences in a row that have just these words."""
        if (passage == NOT_FOUND).any():
            return False
        words, end = passage[passage >= UNK].astype(np.int32).tobytes(), len(self._words)
        while (start := self._words.rfind(words, 0, end)) >= 0:
            first, beyond = self._sentence_at.get(start), self._sentence_at.get(start + len(words))
            run = [] if first is None or beyond is None else self._sentences[first:beyond]
            if run and not any(at in chosen.get(number, ()) for number, at in run):
                for number, at in run:
                    chosen[number].add(at)
                return True
            end = start + len(words) - 1
        return False


def forget_oldest(writer: SourceWriter, source: Source, sentences: int) -> None:
    """Only the chunks that lose something are read."""
    if sentences > 0:
        writer.write_chunks()  # The text that has just come may be too long as well.
    number = 0
    while sentences > 0:
        chunk = chunk_after(writer.update, source, number)
        some = min(size_of(chunk.content())[0], sentences)
        _take_from_chunk(writer, source, chunk, range(some))
        number, sentences = chunk.id, sentences - some


def _take_from_chunk(
    writer: SourceWriter, source: Source, chunk: Chunk, sentences: Iterable[int]
) -> None:
    framed = np.asarray(chunk.content())
    starts = (framed == BOS).nonzero()[0]
    goes = np.isin(np.arange(len(starts)), list(sentences)).repeat(run_lengths(starts, len(framed)))
    writer.count(source, framed[goes], -1)
    text = None
    if not goes.all():
        text = edited_text(writer.update, chunk, goes[framed >= UNK].nonzero()[0], blank=False)
    writer.rewrite(source, chunk, framed[~goes], text)


def take_out(writer: SourceWriter, chosen: Chosen) -> None:
    sources: dict[int, Source] = {}
    for number, sentences in chosen.items():
        chunk = read_chunk(writer.update, number)
        if chunk.source not in sources:
            sources[chunk.source] = source_numbered(writer.update, chunk.source)
        _take_from_chunk(writer, sources[chunk.source], chunk, sentences)
    for source in sources.values():
        if not (source.sentences or source.reading):  # A query's source remembers its last key.
            writer.forget(source)
