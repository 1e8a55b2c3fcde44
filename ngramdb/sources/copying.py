"""Whole stores: merging, rebuilding and backing up, each as a transfer of sources."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from ngramdb.common.errors import StoreError, UsageError, require_whole_number
from ngramdb.common.outputs import SQLITE_SIDE_FILES, whole_file
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database.database import Database
from ngramdb.database.location import Location
from ngramdb.database.schema import MAX_ORDER
from ngramdb.database.settings import RequestedSettings, Settings
from ngramdb.database.sqlite.connection import SQLiteConnection, SQLiteFile
from ngramdb.sources.catalogue import all_sources
from ngramdb.sources.report import OnChange, Report
from ngramdb.sources.transfer import copy_sources
from ngramdb.sources.writer import SourceWriter, writing_sources


def merge(target: Database, others: Sequence[Database], on_change: OnChange) -> Report:
    if not others:
        raise UsageError("name at least one store to merge")
    places = [d.backend.address if not d.backend.in_memory else id(d) for d in (target, *others)]
    if len(set(places)) < len(places):
        raise UsageError("a store is named twice; name the target first, then each other one once")
    counts_only = bool(target.requested.counts_only) or any(d.settings.counts_only for d in others)
    is_new = target.stored_settings() is None
    settings = target.stored_settings() or replace(others[0].settings, counts_only=counts_only)
    target.requested.check(settings, others[0].name if is_new else target.name)
    report = Report()
    with ExitStack() as stack:
        snapshots = [stack.enter_context(other.read()) for other in others]
        allowed = snapshots[0].allowed_words()
        if not is_new:
            with target.read() as snapshot:
                allowed = snapshot.allowed_words()
        for snapshot in snapshots:
            _require_agreement(snapshot, settings, allowed)
        if is_new:
            target = stack.enter_context(_drafted(target, others[0]))
            target.create(settings, allowed)
        with writing_sources(target, settings) as writer:
            for snapshot in snapshots:
                report += copy_sources(snapshot, writer, on_change)
                _copy_tuning(snapshot, writer)
                writer.flush()
    return report


def _require_agreement(snapshot: Snapshot, settings: Settings, allowed: list[str]) -> None:
    wanted = RequestedSettings.exactly(settings)
    # Tokens can be dropped on the way, but not made up.
    wanted = replace(wanted, counts_only=None) if settings.counts_only else wanted
    wanted.check(snapshot.settings, f"cannot merge: {snapshot.name}")
    if (
        snapshot.settings.closed_vocabulary != settings.closed_vocabulary
        or snapshot.allowed_words() != allowed
    ):
        raise UsageError(
            f"cannot merge: {snapshot.name} has another closed vocabulary; "
            "rebuild the stores with one word list"
        )


@contextmanager
def _drafted(target: Database, origin: Database) -> Iterator[Database]:
    """A stand-in for a new store: its file appears when complete, and is as private as `origin`."""
    path = target.backend.address
    if not isinstance(target.backend, SQLiteFile) or target.backend.in_memory:
        yield target
        return
    for stale in filter(os.path.exists, (path + suffix for suffix in SQLITE_SIDE_FILES)):
        raise StoreError(f"{stale} is left from another store and would damage a new one; move it")
    target.pool.drop_idle()
    with whole_file(path) as draft:
        source = origin.backend.address
        draft.touch(os.stat(source).st_mode & 0o666 | 0o600 if os.path.isfile(source) else 0o666)
        with closing(Database(draft)) as database:
            yield database


@contextmanager
def _new_store(location: Location, origin: Database) -> Iterator[Database]:
    with closing(Database(location)) as target:
        if target.stored_settings() or target.backend.in_memory:
            raise UsageError(f"{target.name} exists or is no place to keep a store; use a new name")
        with _drafted(target, origin) as draft:
            yield draft


def rebuild(
    database: Database,
    location: Location,
    order: int | None,
    counts_only: bool,
    allowed: list[str] | None,
) -> None:
    if order is not None:
        require_whole_number("the order", order, 1, MAX_ORDER)
    with database.read() as snapshot, _new_store(location, database) as target:
        old = snapshot.settings
        new = Settings(
            order or old.order,
            old.tokenizer,
            counts_only or old.counts_only,
            old.closed_vocabulary or allowed is not None,
        )
        without_text = [source for source in all_sources(snapshot) if not source.has_text]
        if new.order > old.order and without_text:
            raise StoreError(
                f"cannot raise the order: {without_text[0].name} was imported or stored with "
                "--counts-only, and has no text to count again; ingest the text into a new store"
            )
        target.create(new, snapshot.allowed_words() if allowed is None else allowed)
        with writing_sources(target, new) as writer:
            copy_sources(snapshot, writer, OnChange())
            if new.order == old.order and allowed is None:
                _copy_tuning(snapshot, writer)


def backup(database: Database, location: Location, counts_only: bool) -> None:
    with closing(Database(location)) as target:
        between_files = all(isinstance(end.backend, SQLiteFile) for end in (database, target))
    if counts_only or not between_files or not database.stored_settings():
        rebuild(database, location, None, counts_only, None)
        return
    with _new_store(location, database) as target, database.pool.borrow() as connection:
        assert isinstance(connection, SQLiteConnection)
        connection.copy_to(target.backend.address)


def _copy_tuning(snapshot: Snapshot, writer: SourceWriter) -> None:
    writer.update.save_specs(snapshot.tuned_specs() | writer.update.tuned_specs())
