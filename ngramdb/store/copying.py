"""Whole stores: merging, rebuilding and backing up, all by passing sources to a ledger."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError, UsageError
from ngramdb.common.outputs import whole_file
from ngramdb.counting.tables import Table, filled
from ngramdb.store import schema
from ngramdb.store.database import Database
from ngramdb.store.ledger import Ledger, cut_off_tables, open_ledger
from ngramdb.store.pool import Location
from ngramdb.store.report import OnChange, Outcome, Report
from ngramdb.store.settings import Request, Settings
from ngramdb.store.snapshot import Snapshot
from ngramdb.store.sources import ADDED, COUNTS, Source, all_sources, chunks_of, renumbered
from ngramdb.store.sqlite import SQLiteFile, SQLiteLink


def merge(target: Database, others: Sequence[Database], on_change: OnChange) -> Report:
    if not others:
        raise UsageError("name at least one store to merge")
    places = [d.backend.address if not d.backend.in_memory else id(d) for d in (target, *others)]
    if len(set(places)) < len(places):
        raise UsageError("a store is named twice; name the target first, then each other one once")
    counts_only = bool(target.request.counts_only) or any(d.settings.counts_only for d in others)
    is_new = target.stored_settings() is None
    settings = target.stored_settings() or replace(others[0].settings, counts_only=counts_only)
    target.request.check(settings, others[0].name if is_new else target.name)
    report = Report()
    with ExitStack() as stack:
        snapshots = [stack.enter_context(other.read()) for other in others]
        allowed = snapshots[0].allowed_words()
        if not is_new:
            with target.read() as snapshot:
                allowed = snapshot.allowed_words()
        for snapshot in snapshots:
            _require_agreement(snapshot, settings, allowed)
        with open_ledger(target, settings) as ledger:
            if is_new:
                _close_vocabulary(ledger, allowed)
            for snapshot in snapshots:
                report += _copy(snapshot, ledger, on_change)
                _copy_tuning(snapshot, ledger)
                ledger.settle()
    return report


def _require_agreement(snapshot: Snapshot, settings: Settings, allowed: list[str]) -> None:
    wanted = Request.exactly(settings)
    # Tokens can be dropped on the way, but not made up.
    wanted = replace(wanted, counts_only=None) if settings.counts_only else wanted
    wanted.check(snapshot.settings, f"cannot merge: {snapshot.name}")
    if snapshot.settings.closed != settings.closed or snapshot.allowed_words() != allowed:
        raise UsageError(
            f"cannot merge: {snapshot.name} has another closed vocabulary; "
            "rebuild the stores with one word list"
        )


@contextmanager
def _new_store(location: Location) -> Iterator[Database]:
    """A store that must not exist yet. A file appears only when it is complete."""
    with closing(Database(location)) as target:
        if target.stored_settings() or target.backend.in_memory:
            raise UsageError(f"{target.name} exists or is no place to keep a store; use a new name")
        if not isinstance(target.backend, SQLiteFile):
            yield target
            return
    with whole_file(target.backend.address) as draft, closing(Database(draft)) as database:
        yield database


def rebuild(
    database: Database,
    location: Location,
    order: int | None,
    counts_only: bool,
    allowed: list[str] | None,
) -> None:
    Request(order)
    with database.read() as snapshot, _new_store(location) as target:
        old = snapshot.settings
        new = Settings(
            order or old.order,
            old.tokenizer,
            counts_only or old.counts_only,
            old.closed or allowed is not None,
        )
        without_text = [source for source in all_sources(snapshot) if not source.has_text]
        if new.order > old.order and without_text:
            raise StoreError(
                f"cannot raise the order: {without_text[0].name} was imported or stored with "
                "--counts-only, and has no text to count again; ingest the text into a new store"
            )
        with open_ledger(target, new) as ledger:
            _close_vocabulary(ledger, snapshot.allowed_words() if allowed is None else allowed)
            _copy(snapshot, ledger, OnChange())
            if new.order == old.order and allowed is None:
                _copy_tuning(snapshot, ledger)


def backup(database: Database, location: Location, counts_only: bool) -> None:
    with closing(Database(location)) as target:
        between_files = all(isinstance(end.backend, SQLiteFile) for end in (database, target))
    if counts_only or not between_files or not database.stored_settings():
        rebuild(database, location, None, counts_only, None)
        return
    with _new_store(location) as target, database.pool.borrow() as link:
        assert isinstance(link, SQLiteLink)
        link.copy_to(target.backend.address)


def _close_vocabulary(ledger: Ledger, allowed: list[str]) -> None:
    if allowed:
        rows = np.array(list(enumerate(sorted(set(allowed)))), object)
        ledger.transaction.link.append(schema.allowed_words, rows)


def _copy_tuning(snapshot: Snapshot, ledger: Ledger) -> None:
    ledger.transaction.save_recipes(snapshot.tuned_recipes() | ledger.transaction.tuned_recipes())


def _intern_all(snapshot: Snapshot, ledger: Ledger) -> Ints:
    """The target's id for each id of the snapshot."""
    ids, words = snapshot.vocabulary()
    new = ledger.transaction.intern(words, snapshot.counts(ids[:, None])[:, 0] + 1)
    ledger.transaction.drop_if_unused(new)
    mapping = np.zeros(ids[-1] + 1, np.int32)
    mapping[ids] = new
    return mapping


def _copy(snapshot: Snapshot, ledger: Ledger, on_change: OnChange) -> list[Outcome]:
    transaction = ledger.transaction
    ids, sources = _intern_all(snapshot, ledger), all_sources(snapshot)
    present = {source.name: source for source in all_sources(transaction)}
    # Without the sources' own content, the counts can only come across as one lump.
    as_lump = not all(source.kept for source in sources)
    if as_lump:
        copy_counts(snapshot, ledger, ids)
    outcomes = []
    for source in sources:
        old, action = present.get(source.name), "added"
        if source.kind == ADDED:
            copy = ledger.added_source(source.name, added_at=source.added_at)
        elif old and old.digest == source.digest and not as_lump:
            outcomes.append(Outcome(source.name, "unchanged", note="in both stores; counted once"))
            continue
        else:
            if old and as_lump and old.digest == source.digest and not on_change.keep_both:
                raise StoreError(
                    f"{source.name} is in both stores, and {snapshot.name} keeps counts only, so "
                    "it would count twice; use --keep-both if that is what you want"
                )
            action = on_change.make_room(ledger, old) if old else action
            copy = _blank_copy(source, ledger)
        if as_lump and not source.cut_off:
            copy.sentences += source.sentences
            copy.tokens += source.tokens
            ledger.save(copy)
        for chunk in chunks_of(snapshot, source):
            if chunk.n <= transaction.order:
                store = ledger.keep if as_lump and not source.cut_off else ledger.deposit
                store(copy, renumbered(chunk.content(), ids))
        outcomes.append(Outcome(source.name, action, source.sentences, source.tokens))
    return outcomes


def _blank_copy(source: Source, ledger: Ledger) -> Source:
    names = ("added_at", "cut_off", "size", "digest", "packed_digest", "reading")
    details = {name: getattr(source, name) for name in names}
    if source.kind == COUNTS:
        details["kept"] = source.kept
    return ledger.new_source(source.name, source.kind, **details)


def copy_counts(snapshot: Snapshot, ledger: Ledger, ids: Ints) -> None:
    """Add a store's count tables, less its cut-off imports, which are deposited on their own."""
    order = ledger.transaction.order
    for n in range(1, order + 1):
        for rows in snapshot.ngram_pages(n):
            ledger.transaction.apply_table(Table(ids[rows[:, :n]], rows[:, n]))
    for keys, counts in reversed(filled(cut_off_tables(snapshot))[:order]):
        ledger.transaction.apply_table(Table(ids[keys], -counts))
