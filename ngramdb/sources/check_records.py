"""Checking the tables beside the counts, which a recount does not cover."""

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statistics import KINDS as KINDS_OF_COUNT
from ngramdb.database import migrate, schema
from ngramdb.database.settings import read_settings
from ngramdb.database.views import public_views
from ngramdb.smoothing import SMOOTHERS
from ngramdb.sources.catalogue import ADDED, COUNTS, FILE, KINDS, Source, sources_and_parts
from ngramdb.sources.chunks import chunks_of, size_of, text_of, unpacked_text
from ngramdb.sources.writer import sentence_index_rows
from ngramdb.text.tokenizers.base import BEGIN, END, MARKERS
from ngramdb.text.tokenizers.sentences import UNK, Lexicon


def missing_tables(snapshot: Snapshot) -> list[str]:
    expected = {table.name for table in schema.all_tables(snapshot.order)}
    if snapshot.transaction.format == migrate.HEAD:
        expected |= public_views(snapshot.order, None).keys()
    names = snapshot.connection.names()
    beyond = schema.grams(snapshot.order + 1, snapshot.order + 1).name in names
    problems = ["the settings give a lower order than the tables have"] * beyond
    return problems + [f"{name} is missing" for name in sorted(expected - names)]


def record_problems(snapshot: Snapshot) -> Iterator[str]:
    sources = sources_and_parts(snapshot)
    yield from _settings(snapshot)
    yield from _words(snapshot)
    yield from _sources(snapshot, sources)
    yield from _sentence_index(snapshot, sources)
    yield from _kept_text(snapshot, sources)
    yield from _tuned_models(snapshot)


def _settings(snapshot: Snapshot) -> Iterator[str]:
    if read_settings(snapshot.connection, snapshot.name) != snapshot.settings:
        yield "the settings have changed since the store was opened"
    rows = snapshot.connection.execute(sa.select(sa.func.count()).select_from(schema.totals))
    if rows.scalar() != snapshot.order * len(KINDS_OF_COUNT):
        yield "the totals do not have a row for each order and kind of count"


def _words(snapshot: Snapshot) -> Iterator[str]:
    (ids, words), listed = snapshot.vocabulary(), snapshot.allowed_words()
    markers = len(MARKERS)
    if list(zip(ids[:markers].tolist(), words, strict=False)) != list(enumerate(MARKERS)):
        yield "the markers are not the first words"
    for own in (words, listed):
        yield from (
            f"{word!r} is listed twice" for word, times in Counter(own).items() if times > 1
        )
    if snapshot.settings.closed_vocabulary:
        for word in sorted(set(words[markers:]) - set(listed)):
            yield f"{word!r} is outside the closed vocabulary"
        has_ids = len(words) - markers == len(set(listed) - set(MARKERS)) == snapshot.listed_words
        if not has_ids and snapshot.transaction.format != migrate.FIRST:
            yield "the closed vocabulary's words or their number are not all stored"
    elif listed:
        yield "an open vocabulary has a list of allowed words"


def _sources(snapshot: Snapshot, sources: list[Source]) -> Iterator[str]:
    by_id = {source.id: source for source in sources}
    for source in sources:
        if source.kind not in KINDS or (source.kind != ADDED and not source.digest):
            yield f"{source.name} has lost its kind or its digest"
        if source.part_of is not None and source.part_of not in by_id:
            yield f"{source.name} is part of a source that is not there"
        if source.kind != COUNTS and bool(source.has_content) == snapshot.settings.counts_only:
            yield f"{source.name} and the settings disagree on whether tokens are kept"
    chunks = schema.chunks
    for number, n in snapshot.connection.execute(sa.select(chunks.c.source, chunks.c.n).distinct()):
        if number not in by_id or not by_id[number].has_content:
            yield f"there is stored text of source {number}, which is not listed as having any"
        elif (n == 0) != (by_id[number].kind in (FILE, ADDED)) or not 0 <= n <= snapshot.order:
            yield f"{by_id[number].name} has content of the wrong kind"
    if not any(source.cut_off for source in sources):
        sentences = sum(source.sentences for source in sources)
        tokens = sum(source.tokens for source in sources)
        counted = snapshot.count([BEGIN]), snapshot.total(1) - snapshot.count([END])
        if (sentences, tokens) != counted:
            yield f"the sources' {tokens:,} tokens in {sentences:,} sentences are not the counts'"


def _sentence_index(snapshot: Snapshot, sources: list[Source]) -> Iterator[str]:
    """Compared by number and by a sum of all rows, so that neither side is held in memory."""

    def summary(rows: np.ndarray) -> np.ndarray:
        hashes, chunks = rows.T
        return np.array([len(rows), (hashes * (2 * chunks + 1)).sum()])

    difference = np.zeros(2, np.int64)
    for source in sources:
        for chunk in chunks_of(snapshot, source) if source.kind == ADDED else ():
            if not chunk.n:
                difference += summary(sentence_index_rows(chunk.id, chunk.content()))
    for rows in snapshot.pages(schema.sentences, 2, ()):
        difference -= summary(rows)
    if difference.any():
        yield "the index of added sentences differs from them, so `subtract` would miss some"


def _kept_text(snapshot: Snapshot, sources: list[Source]) -> Iterator[str]:
    lexicon = Lexicon(snapshot.settings.tokenizer)
    for source in sources if snapshot.settings.keeps_text else ():
        for chunk in chunks_of(snapshot, source):
            if text := unpacked_text(text_of(snapshot, chunk)):
                words = np.count_nonzero(lexicon.encode_marked(text) >= UNK)
                if words != size_of(chunk.content())[1]:
                    yield f"the kept text of {source.name} does not give its tokens"
                    break


def _tuned_models(snapshot: Snapshot) -> Iterator[str]:
    for name, text in snapshot.tuned_specs().items():
        try:
            spec = json.loads(text)
            sound = spec["smoothing"] in SMOOTHERS and 1 <= spec["order"] <= snapshot.order
            sound &= isinstance(spec["parameters"], dict)
        except (ValueError, KeyError, TypeError):
            sound = False
        if not sound:
            yield f"the tuned model {name!r} cannot be read; remove it"
