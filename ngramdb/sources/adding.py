"""Text that is given directly: adding it, and taking exactly the same back."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Ints
from ngramdb.common.errors import StoreError, UsageError
from ngramdb.counts import statements
from ngramdb.counts.update import CountUpdate
from ngramdb.database import schema
from ngramdb.database.database import Database, NewStore
from ngramdb.sources.catalogue import ADDED, Source, source_named, source_numbered
from ngramdb.sources.chunks import read_chunk
from ngramdb.sources.staging import Staging
from ngramdb.sources.writer import SourceWriter, writing_sources
from ngramdb.text.arguments import Text, Tokens, sentences_of
from ngramdb.text.passages import batches, encode_items
from ngramdb.text.tokenizers.base import check_text
from ngramdb.text.tokenizers.sentences import (
    UNK,
    Lexicon,
    frame,
    sentence_ends,
    sentence_hashes,
)

DEFAULT_SOURCE = "added"
_BATCH_CHARACTERS = 1 << 18


def framed_items(items: Iterable[Tokens], lexicon: Lexicon) -> Iterator[Ints]:
    for batch in batches(items, _BATCH_CHARACTERS):
        yield frame(encode_items(batch, lexicon)[0])


def add(database: Database, text: Text, name: str) -> None:
    if not isinstance(name, str) or not 0 < len(check_text(name)) <= 500:
        raise UsageError(f"a source's name is a string of 1 to 500 characters, not {name!r}")
    settings = database.stored_settings() or database.requested.for_new_store()
    items = sentences_of(text, settings.tokenizer, "add")
    with closing(Staging(settings.tokenizer)) as staging:
        spans = staging.write(framed_items(items, staging.lexicon))
        with writing_sources(database, NewStore(settings)) as writer:
            if staging.size:
                source, ids = writer.added_source(name), staging.intern(writer.update)
                for part in staging.read(spans):
                    writer.add_content(source, ids[part])


def stored_ids(update: CountUpdate, words: list[str]) -> Ints:
    """The ids under which these words were counted; NOT_FOUND for one that never was."""
    ids = np.array(update.word_ids(words), np.int32)
    if update.settings.closed_vocabulary:
        outside = np.array(update.word_ids(words, schema.allowed_words)) == NOT_FOUND
        ids[outside & (ids == NOT_FOUND)] = UNK
    return ids


def _each_sentence(framed: Ints) -> list[bytes]:
    data, ends = framed.astype(np.int32).tobytes(), (4 * sentence_ends(framed)).tolist()
    return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def subtract(database: Database, text: Text, name: str | None) -> None:
    settings = database.settings
    if settings.counts_only:
        raise StoreError(
            f"cannot subtract: {database.name} was made with --counts-only and cannot tell what "
            "was added; add the text to a new store without that option"
        )
    lexicon = Lexicon(settings.tokenizer)
    items = sentences_of(text, settings.tokenizer, "subtract")
    given = np.concatenate([np.empty(0, np.int32), *framed_items(items, lexicon)])
    if not len(given):
        return
    with writing_sources(database) as writer:
        framed = stored_ids(writer.update, lexicon.words)[given]
        sentences = _each_sentence(framed)
        wanted = Counter(sentences)
        _take_back(writer, wanted, np.unique(sentence_hashes(framed)), name)
        if missing := +wanted:
            local = _each_sentence(given)[sentences.index(next(iter(missing)))]
            words = lexicon.words
            sentence = settings.tokenizer.join([words[i] for i in np.frombuffer(local, "i")[1:-1]])
            raise UsageError(
                f"{sentence[:80]!r} was not given to add{f' as {name!r}' if name else ''}, or not "
                "that often, so nothing was subtracted; a file is taken out with remove"
            )


def _take_back(
    writer: SourceWriter, wanted: Counter[bytes], hashes: Ints, name: str | None
) -> None:
    """Remove the newest copies of the wanted sentences, and count `wanted` down."""
    update = writer.update
    only = source_named(update, name) if name else None
    if name and (only is None or only.kind != ADDED):
        return
    query = statements.matching(schema.sentences, 1, ("chunk",))
    candidates = np.unique(update.connection.direct.lookup(query, hashes[:, None])[:, 1])
    sources: dict[int, Source] = {}
    remaining = wanted.total()
    for number in reversed(candidates.tolist()):
        if not remaining:
            break
        chunk = read_chunk(update, number)
        if only and chunk.source != only.id:
            continue
        staying, taken = [], []
        for sentence in reversed(_each_sentence(np.asarray(chunk.content()))):
            if wanted[sentence]:
                wanted[sentence] -= 1
                taken.append(sentence)
            else:
                staying.append(sentence)
        if taken:
            remaining -= len(taken)
            source = sources.setdefault(chunk.source, source_numbered(update, chunk.source))
            writer.count(source, np.frombuffer(b"".join(taken), np.int32), -1)
            writer.rewrite(source, chunk, np.frombuffer(b"".join(reversed(staying)), np.int32))
    for source in sources.values():
        if not source.sentences:
            writer.forget(source)
