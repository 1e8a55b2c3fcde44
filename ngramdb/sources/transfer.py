"""Passing one store's sources to another's ledger."""

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError
from ngramdb.common.feedback import log
from ngramdb.counting.ngram_counts import NgramCounts, filled
from ngramdb.counts.snapshot import Snapshot
from ngramdb.sources.catalogue import ADDED, COUNTS, Source, all_sources, chunks_of, renumbered
from ngramdb.sources.report import OnChange, Outcome
from ngramdb.sources.writer import SourceWriter, cut_off_tables
from ngramdb.text.tokenizers.sentences import UNK


def _intern_all(snapshot: Snapshot, writer: SourceWriter) -> Ints:
    """The target's id for each id of the snapshot."""
    ids, words = snapshot.vocabulary()
    new = writer.update.intern(words, snapshot.counts(ids[:, None])[:, 0] + 1)
    writer.update.drop_if_unused(new)
    mapping = np.zeros(ids[-1] + 1, np.int32)
    mapping[ids] = new
    return mapping


def copy_sources(snapshot: Snapshot, writer: SourceWriter, on_change: OnChange) -> list[Outcome]:
    ids, sources = _intern_all(snapshot, writer), all_sources(snapshot)
    held = all_sources(writer.update)
    by_name = {source.name: source for source in held}
    by_content = {own.digest: own for own in held if own.digest and (own.tokens or own.size)}
    # Without the sources' own content, the counts can only come across as one lump.
    as_lump = not all(source.has_content for source in sources)
    if as_lump:
        copy_counts(snapshot, writer, ids)
    outcomes = []
    for source in sources:
        old, action = by_name.get(source.name), "added"
        if source.kind == ADDED:
            copy = writer.added_source(source.name, added_at=source.added_at)
        else:
            twin = _same_source(source, old, by_content.get(source.digest or ""))
            if twin and as_lump and not on_change.keep_both:
                raise StoreError(
                    f"{source.name} is in both stores, and {snapshot.name} keeps counts only, so "
                    "it would count twice; use --keep-both if that is what you want"
                )
            if twin and not as_lump:
                if not _more_erased(snapshot, source, writer.update, twin):
                    outcomes.append(Outcome(source.name, "unchanged", note="in both; counted once"))
                    continue
                writer.remove_source(twin)
                old, action = None if old is twin else old, "replaced"
            if old:
                action = on_change.make_room(writer, old, taken={own.name for own in sources})
            copy = _blank_copy(source, writer)
        _copy_content(snapshot, source, writer, copy, ids, as_lump and not source.cut_off)
        outcomes.append(Outcome(source.name, action, source.sentences, source.tokens))
    return outcomes


def _same_source(source: Source, namesake: Source | None, alike: Source | None) -> Source | None:
    """As in an ingest, one content under two names is one source unless both files exist."""
    if namesake and namesake.digest == source.digest:
        return namesake
    if alike and source.kind != COUNTS and source.file_exists and alike.file_exists:
        log.warning("%s has the same content as %s, so it counts again", source.name, alike.name)
        return None
    return alike


def _more_erased(theirs: Snapshot, source: Source, ours: Snapshot, twin: Source) -> bool:
    """Two copies of a source differ only by erasures, which a merge must not undo."""

    def unknown(snapshot: Snapshot, own: Source) -> int:
        contents = (chunk.content() for chunk in chunks_of(snapshot, own))
        ids = (
            content.keys if isinstance(content, NgramCounts) else content for content in contents
        )
        return sum(int(np.count_nonzero(part == UNK)) for part in ids)

    if not twin.has_content:
        return False
    there, here = unknown(theirs, source), unknown(ours, twin)
    if there > here:
        log.warning("words were erased from one copy of %s; erase them here too", source.name)
    return there > here


def _copy_content(
    snapshot: Snapshot, source: Source, writer: SourceWriter, copy: Source, ids: Ints, counted: bool
) -> None:
    if counted:
        copy.sentences += source.sentences
        copy.tokens += source.tokens
        writer.save(copy)
    for chunk in chunks_of(snapshot, source):
        if chunk.n <= writer.update.order:
            (writer.keep if counted else writer.add_content)(copy, renumbered(chunk.content(), ids))


def _blank_copy(source: Source, writer: SourceWriter) -> Source:
    names = ("added_at", "cut_off", "size", "digest", "packed_digest", "reading")
    details = {name: getattr(source, name) for name in names}
    if source.kind == COUNTS:
        details["has_content"] = source.has_content
    return writer.new_source(source.name, source.kind, **details)


def copy_counts(snapshot: Snapshot, writer: SourceWriter, ids: Ints) -> None:
    """Add a store's count tables, less its cut-off imports, which are deposited on their own."""
    order = writer.update.order
    for n in range(1, order + 1):
        for rows in snapshot.ngram_pages(n):
            writer.update.apply_table(NgramCounts(ids[rows[:, :n]], rows[:, n]))
    for keys, counts in reversed(filled(cut_off_tables(snapshot))[:order]):
        writer.update.apply_table(NgramCounts(ids[keys], -counts))
