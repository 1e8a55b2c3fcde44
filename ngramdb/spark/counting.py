"""Counting a corpus on executors, and streaming the sorted counts into a store.

1. Executors tokenise. The driver collects the vocabulary and a digest of the sentences.
2. Executors count, and cut their counts into ranges of keys.
3. The shuffle sums each range, and the driver stores one at a time, all in one transaction.

Only the driver writes, so a retried task cannot count twice; the digest stops a repeated job.
"""

import hashlib
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ngramdb.api.inspection import opened
from ngramdb.api.store import Store
from ngramdb.common.arrays import Floats, Ints, joined, run_starts
from ngramdb.common.errors import InputError, UsageError, import_extra
from ngramdb.common.outputs import PathLike
from ngramdb.counting.ngram_counts import NgramCounts, summed, tables_of_text
from ngramdb.database.settings import Settings
from ngramdb.sources.catalogue import source_name
from ngramdb.sources.report import OnChange, Report
from ngramdb.sources.tokenizer_fit import may_misfit, require_fit
from ngramdb.spark.jobs import Job
from ngramdb.spark.session import explained_failures, text_column
from ngramdb.text.blocks import Block, document_blocks, item_blocks, tokenised
from ngramdb.text.formats.documents import ReadOptions, documents_of, sample_of
from ngramdb.text.formats.files import File
from ngramdb.text.formats.folders import InputPath, find_files, folders_among
from ngramdb.text.tokenizers.base import MARKERS, Tokenizer
from ngramdb.text.tokenizers.sentences import Lexicon, check_vocabulary_size, sentence_hashes

_TOKENS_A_SEGMENT = 1 << 22
_TOKENS_A_RANGE = 1 << 21

Segment = tuple[list[str], Ints]


def ingest(
    dataframe: Any,
    store: Store | PathLike,
    column: str | None = None,
    *,
    name: str | None = None,
    replace: bool = False,
    keep_both: bool = False,
) -> Report:
    """Count a DataFrame's text column as one source. The same sentences never count twice."""
    texts = dataframe.select(dataframe[f"`{text_column(dataframe, column)}`"]).dropna().rdd
    texts = texts.map(operator.itemgetter(0))
    with ExitStack() as stack:
        database = opened(store, stack)
        settings = database.stored_settings() or database.requested.for_new_store(
            "\n".join(text[:2000] for text in texts.take(200))
        )
        blocks = texts.mapPartitions(partial(item_blocks, tokenizer=settings.tokenizer))
        return _count(blocks, Job(database, name, OnChange(replace, keep_both)), settings)


def ingest_files(
    session: Any,
    store: Store,
    paths: Sequence[PathLike],
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    replace: bool = False,
    keep_both: bool = False,
    **reading: Any,
) -> Report:
    """Count files that every executor can see, read as `Store.ingest` reads them."""
    found, options = find_files(paths, include, exclude), ReadOptions(**reading)
    if not found or any(entry.is_stream for entry in found):
        raise UsageError("Spark needs files that its executors can read; give files or folders")
    database, context = store.database, session.sparkContext
    name = source_name(os.path.realpath(paths[0])) if len(paths) == 1 else None
    job = Job(database, name, OnChange(replace, keep_both))
    if not (found := job.choose_files(found, folders_among(paths))):
        return job.finish_without_counting()
    settings = database.stored_settings() or database.requested.for_new_store(
        sample_of(found, options)
    )
    if may_misfit(database, settings):
        require_fit(sample_of(found, options), name or found[0].path)
    files = context.parallelize(found, min(len(found), 16 * context.defaultParallelism))
    with explained_failures():
        job.describe_files(files.map(_read_through).collect())
    blocks = files.flatMap(partial(_read, options=options, tokenizer=settings.tokenizer))
    if len(found) < context.defaultParallelism:
        blocks = blocks.repartition(context.defaultParallelism)
    return _count(blocks, job, settings)


def _read_through(found: InputPath) -> File:
    file = File(found.path)
    file.read_through()
    return file


def _read(found: InputPath, options: ReadOptions, tokenizer: Tokenizer) -> Iterator[Block]:
    for document in documents_of([found], options):
        yield from document_blocks(document, tokenizer)


def _count(blocks: Any, job: Job, settings: Settings) -> Report:
    on_disk = import_extra("pyspark", "spark").StorageLevel.DISK_ONLY
    with ExitStack() as stack:
        stack.enter_context(explained_failures())
        segments = blocks.mapPartitions(partial(_tokenise, tokenizer=settings.tokenizer))
        stack.callback(segments.persist(on_disk).unpersist)
        words, frequencies = _vocabulary(segments)
        digest = (
            f"{segments.map(_digest).fold(0, operator.add) % (1 << 64):016x}{frequencies.sum():x}"
        )

        ids = blocks.context.broadcast({word: number for number, word in enumerate(words)})
        stack.callback(ids.destroy)
        ranges = int(frequencies.sum()) // _TOKENS_A_RANGE + 1
        edges = blocks.context.broadcast(np.cumsum([0, *frequencies]) / max(frequencies.sum(), 1))
        stack.callback(edges.destroy)
        counted = segments.flatMap(
            lambda segment: _ranges_of_counts(
                segment, ids.value, edges.value, ranges, settings.order
            )
        )
        shuffled = counted.partitionBy(settings.order * ranges, int)
        merged = shuffled.mapPartitions(_sum_range).persist(on_disk)
        stack.callback(merged.unpersist)
        if not job.is_stored(digest):
            # The cluster does its work now, before other writers are made to wait.
            unigrams = merged.map(lambda table: int(table.counts.sum()) * (table.order == 1)).sum()
            if unigrams != frequencies.sum():
                raise InputError("the data changed while it was counted; checkpoint it first")
        return job.commit(settings, digest, words, frequencies, _streamed(merged))


def _streamed(merged: Any) -> Iterator[NgramCounts]:
    yield from merged.toLocalIterator(prefetchPartitions=True)


def _tokenise(blocks: Iterable[Block], tokenizer: Tokenizer) -> Iterator[Segment]:
    remaining = iter(blocks)
    for first in remaining:
        lexicon = Lexicon(tokenizer)
        parts = (own.framed for own in tokenised(chain([first], remaining), lexicon))
        if len(framed := next(joined(parts, _TOKENS_A_SEGMENT), ())):
            yield lexicon.words, np.asarray(framed)


def _vocabulary(segments: Any) -> tuple[list[str], Ints]:
    """The markers, then the words from the most frequent down."""

    def frequencies(segment: Segment) -> Iterable[tuple[str, int]]:
        words, framed = segment
        return zip(words, np.bincount(framed, minlength=len(words)).tolist(), strict=True)

    totals = segments.flatMap(frequencies).reduceByKey(operator.add)
    check_vocabulary_size(totals.count())
    ranked = sorted(totals.collect(), key=lambda entry: (-entry[1], entry[0]))
    ordered = dict.fromkeys(MARKERS, 0) | dict(ranked)
    return list(ordered), np.array(list(ordered.values()), np.int64)


def _digest(segment: Segment) -> int:
    """A sum over sentences, so it is the same however the rows are ordered or partitioned."""
    words, framed = segment
    hashed = b"".join(hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words)
    return int(sentence_hashes(framed, np.frombuffer(hashed, "<i8")).sum())


def _ranges_of_counts(
    segment: Segment, ids: dict[str, int], edges: Floats, ranges: int, order: int
) -> Iterator[tuple[int, NgramCounts]]:
    """`edges` divides [0, 1] among the words by frequency, and so the keys into even ranges."""
    words, framed = segment
    for table in tables_of_text(np.array([ids[word] for word in words], np.int32)[framed], order):
        first, second = table.keys[:, 0], table.keys[:, min(table.order - 1, 1)]
        place = edges[first] + (edges[first + 1] - edges[first]) * edges[second]
        numbers = np.minimum(place * ranges, ranges - 1).astype(int)
        starts = run_starts(numbers[:, None]).tolist()
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            yield (table.order - 1) * ranges + int(numbers[start]), table.select(slice(start, end))


def _sum_range(pieces: Iterable[tuple[int, NgramCounts]]) -> Iterator[NgramCounts]:
    if tables := [table for _, table in pieces]:
        yield summed(*tables)
