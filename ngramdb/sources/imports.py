"""Sources that are tables of counts: from files, or from a job that counted elsewhere."""

import hashlib
import os
from collections.abc import Iterable, Sequence

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import InputError
from ngramdb.common.feedback import log, progress
from ngramdb.counting.ngram_counts import NgramCounts, adds_up, joined_tables
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.database import Database, NewStore
from ngramdb.database.schema import MAX_ORDER
from ngramdb.sources.arrivals import TableArrival, is_in_place
from ngramdb.sources.catalogue import ADDED, COUNTS, Source, source_name
from ngramdb.sources.chunks import renumbered
from ngramdb.sources.identity import Verdict, plan
from ngramdb.sources.names import Names
from ngramdb.sources.report import OnChange, Outcome, Report
from ngramdb.sources.writer import TABLE_CHUNK, SourceWriter, writing_sources
from ngramdb.text.formats.count_files import TableTokens, read_counts
from ngramdb.text.formats.documents import ReadOptions
from ngramdb.text.formats.files import File
from ngramdb.text.formats.folders import InputPath
from ngramdb.text.formats.open_file import OpenFile
from ngramdb.text.tokenizers.sentences import BOS, Lexicon

MAX_IMPORTED_ROWS = 200_000_000


def import_files(
    database: Database,
    found: list[InputPath],
    origin: str,
    name: str,
    options: ReadOptions,
    on_change: OnChange,
) -> Report:
    """The files are one source, as the orders of a table often come in a file each.

    `origin` is the first path that was given, a file or a folder.
    """
    stored = database.stored_settings()
    tokenizer = (stored or database.requested.for_new_store()).tokenizer
    highest = stored.order if stored else database.requested.order or MAX_ORDER
    lexicon, tables, fingerprints, rows = Lexicon(TableTokens(other=tokenizer)), [], [], 0
    with progress("Reading", sum(entry.size for entry in found), "B") as advance:
        for path in dict.fromkeys(entry.path for entry in found):
            file = OpenFile(File(path, advance=advance), options.encoding)
            for keys, counts in read_counts(file, lexicon, highest):
                if len(keys):
                    tables.append(NgramCounts(keys, counts))
                if (rows := rows + len(keys)) > MAX_IMPORTED_ROWS:
                    raise InputError(
                        f"{path}: more than {MAX_IMPORTED_ROWS:,} n-grams, which is the limit of "
                        "one import; raise the table's cut-off"
                    )
            fingerprints.append(file.file.fingerprint)
    if not any((table.keys != BOS).any() for table in tables):
        raise InputError(
            f"{name}: no counts to import; each line needs an n-gram, a tab and a count"
        )
    order = max(table.order for table in tables)
    settings = stored or database.requested.for_new_store(order=order)
    words = lexicon.words
    frequencies = np.zeros(len(words), np.int64)
    for table in tables:
        frequencies[table.keys] = 1
    for table in tables:
        if table.order == 1:
            np.add.at(frequencies, table.keys[:, 0], table.counts)
    cut_off = not adds_up(tables, settings.order)
    digest = hashlib.sha256(
        "".join(sorted(own.digest for own in fingerprints)).encode()
    ).hexdigest()
    if any(entry.is_stream for entry in found):
        arrival = TableArrival(f"{name} {digest[:8]}", digest)
    else:
        size = sum(own.size for own in fingerprints)
        arrival = TableArrival(source_name(name), digest, size, origin)
    report = Report()
    with writing_sources(database, NewStore(settings)) as writer:
        names = Names(writer)
        outcome = admit_table(names, arrival, on_change)
        if outcome.action in ("added", "replaced"):
            details = {"has_content": 1, "cut_off": int(cut_off)}
            parts = joined_tables(tables, TABLE_CHUNK // 2)
            source = store_tables(names, writer, arrival, words, frequencies, parts, **details)
            outcome = outcome._replace(sentences=source.sentences, tokens=source.tokens)
        report.append(outcome)
    if not stored:
        log.info("new store of order %d; tokenizer: %s", settings.order, settings.tokenizer)
    with read_snapshot(database) as snapshot:
        if snapshot.cut_off:
            log.warning(
                "the orders of these counts do not add up, so the default model is witten-bell"
            )
    return report


def admit_table(names: Names, arrival: TableArrival, on_change: OnChange) -> Outcome:
    """What is to become of a table. If it replaces a source, that is taken out here."""
    jobs = {source.part_of for source in names.sources.values()}  # These are known by their files.
    stored = [own for own in names.sources.values() if own.id not in jobs and own.part_of is None]
    ((_, verdict, source),) = plan([arrival], stored)
    if source and verdict is Verdict.SAME:
        if not (arrival.size and os.path.isabs(source.name) and not is_in_place(source)):
            return Outcome(arrival.path, "unchanged", note=f"stored as {source.name}")
        action = "unchanged" if source.name == arrival.path else "moved"
        outcome = Outcome(arrival.path, action, note=f"stored as {source.name}")
        source.sighting = arrival.sighting
        names.move([(source, arrival.path)])
        return outcome
    for twin in (own for own in stored if own.digest == arrival.digest and is_in_place(own)):
        log.warning("%s has the same content as %s, so it counts again", arrival.path, twin.name)
    if verdict is not Verdict.CHANGED:
        source = names.holder(arrival.path)
        if source is None or source.kind != ADDED:
            return Outcome(arrival.path, "added")
    assert source
    on_change.check(source)
    if not on_change.replace:
        return Outcome(arrival.path, "added")
    names.remove(source)
    return Outcome(arrival.path, "replaced")


def store_tables(
    names: Names,
    writer: SourceWriter,
    arrival: TableArrival,
    words: Sequence[str],
    frequencies: Ints,
    tables: Iterable[NgramCounts],
    **details: object,
) -> Source:
    """Store tables as a new source."""
    details |= {"digest": arrival.digest, "size": arrival.size, **arrival.sighting._asdict()}
    source = writer.new_source(arrival.path, COUNTS, **details)
    names.place(source, arrival.path)
    ids = writer.update.intern(words, frequencies)
    for table in tables:
        writer.add_content(source, renumbered(table, ids))
    return source
