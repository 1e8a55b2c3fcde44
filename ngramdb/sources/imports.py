"""Sources that are tables of counts: from files, or from a job that counted elsewhere."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import InputError
from ngramdb.common.feedback import log, progress
from ngramdb.counting.ngram_counts import NgramCounts, adds_up, by_order
from ngramdb.database.database import Database
from ngramdb.database.schema import MAX_ORDER
from ngramdb.database.settings import Settings
from ngramdb.sources.catalogue import COUNTS, all_sources, renumbered, source_name
from ngramdb.sources.report import OnChange, Outcome, Report
from ngramdb.sources.writer import writing_sources
from ngramdb.text.formats.count_files import read_counts
from ngramdb.text.formats.documents import Document, ReadOptions
from ngramdb.text.formats.files import File
from ngramdb.text.formats.folders import InputPath
from ngramdb.text.tokenizers.base import ReadyTokens
from ngramdb.text.tokenizers.sentences import BOS, Lexicon

MAX_IMPORTED_ROWS = 200_000_000


def import_files(
    database: Database, found: list[InputPath], name: str, reading: ReadOptions, on_change: OnChange
) -> Report:
    """The files are one source, as the orders of a table often come in a file each."""
    stored = database.stored_settings()
    tokenizer = (stored or database.requested.for_new_store()).tokenizer
    highest = stored.order if stored else database.requested.order or MAX_ORDER
    lexicon, tables, digests, rows = Lexicon(ReadyTokens(other=tokenizer)), [], [], 0
    with progress("Reading", sum(entry.size for entry in found), "B") as advance:
        for path in dict.fromkeys(entry.path for entry in found):
            document = Document(File(path, advance=advance), reading)
            for keys, counts in read_counts(document, lexicon, highest):
                tables.append(NgramCounts(keys, counts))
                if (rows := rows + len(keys)) > MAX_IMPORTED_ROWS:
                    raise InputError(
                        f"{path}: more than {MAX_IMPORTED_ROWS:,} n-grams, which is the limit of "
                        "one import; raise the table's cut-off"
                    )
            digests.append(document.file.fingerprint.digest)
    if not any((table.keys != BOS).any() for table in tables):
        raise InputError(
            f"{name}: no counts to import; each line needs an n-gram, a tab and a count"
        )
    order = max(table.order for table in tables if len(table.keys))
    settings = stored or database.requested.for_new_store(order=order)
    tables = by_order((table for table in tables if len(table.keys)), settings.order)
    words = lexicon.words
    frequencies = np.zeros(len(words), np.int64)
    for table in tables:
        frequencies += np.bincount(table.keys.ravel(), minlength=len(words))
    piped = any(entry.is_stream for entry in found)
    digest = hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
    details = {"has_content": 1, "cut_off": int(not adds_up(tables)), "digest": digest}
    name = f"{name} {digest[:8]}" if piped else source_name(name)
    report = store_tables(database, settings, name, words, frequencies, tables, on_change, details)
    if not stored:
        log.info("new store of order %d; tokenizer: %s", settings.order, settings.tokenizer)
    with database.read() as snapshot:
        if snapshot.cut_off:
            log.warning(
                "the orders of these counts do not add up, so the default model is witten-bell"
            )
    return report


def store_tables(
    database: Database,
    settings: Settings,
    name: str,
    words: Sequence[str],
    frequencies: Ints,
    tables: Iterable[NgramCounts],
    on_change: OnChange,
    details: dict[str, object],
) -> Report:
    """Store tables, lowest order first, unless a source with their digest is there already."""
    report = Report()
    with writing_sources(database, settings) as writer:
        sources, action = all_sources(writer.update), "added"
        if twin := next((s for s in sources if s.digest == details["digest"]), None):
            report.append(Outcome(name, "unchanged", note=f"stored as {twin.name}"))
            return report
        for source in sources:
            if source.name == name:
                action = on_change.make_room(writer, source)
        source = writer.new_source(name, COUNTS, **details)
        ids = writer.update.intern(words, frequencies)
        for table in tables:
            writer.add_content(source, renumbered(table, ids))
        report.append(Outcome(name, action, source.sentences, source.tokens))
    return report
