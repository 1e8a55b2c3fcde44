"""A store into a new one: rebuilding and backing up."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ngramdb.common.errors import StoreError, UsageError, require_whole_number
from ngramdb.common.sqlite_files import SIDE_FILES
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.database import Database, NewStore
from ngramdb.database.location import Location
from ngramdb.database.schema import MAX_ORDER
from ngramdb.database.settings import Settings
from ngramdb.database.sqlite.backend import SQLiteBackend, SQLiteFile
from ngramdb.sources.catalogue import all_sources
from ngramdb.sources.retokenising import Retokenising
from ngramdb.sources.transfer import Transfer
from ngramdb.sources.writer import writing_sources
from ngramdb.text.tokenizers.base import Tokenizer


def refuse_stale_log(target: Database) -> None:
    """It may be all that is left of the last commits of a store that was moved without it."""
    if isinstance(target.backend, SQLiteFile) and not os.path.exists(
        path := target.backend.address
    ):
        for stale in filter(os.path.exists, (path + suffix for suffix in SIDE_FILES)):
            raise StoreError(
                f"{stale} is left from another store and would damage a new one; move it"
            )


def _exists(target: Database) -> UsageError:
    return UsageError(f"{target.name} exists or is no place to keep a store; use a new name")


@contextmanager
def _new_store(location: Location) -> Iterator[Database]:
    with closing(Database(location)) as target:
        if target.stored_settings() or target.backend.in_memory:
            raise _exists(target)
        refuse_stale_log(target)
        yield target


def rebuild(
    database: Database,
    location: Location,
    order: int | None,
    counts_only: bool,
    allowed: list[str] | None,
    tokenizer: Tokenizer | None = None,
    is_named: bool = False,
) -> None:
    if order is not None:
        require_whole_number("the order", order, 1, MAX_ORDER)
    with read_snapshot(database) as snapshot, _new_store(location) as target:
        old = snapshot.settings
        new = Settings(
            order or old.order,
            tokenizer or old.tokenizer,
            counts_only or old.counts_only,
            old.closed_vocabulary or allowed is not None,
            old.guessed and not is_named,
        )
        splits_anew = (new.tokenizer, new.tokenizer.rules) != (old.tokenizer, old.tokenizer.rules)
        splits_anew |= (
            not new.tokenizer.one_a_line and new.tokenizer.language != old.tokenizer.language
        )
        if splits_anew and old.closed_vocabulary and new.tokenizer.name != old.tokenizer.name:
            raise StoreError(
                f"cannot change the tokenizer: {snapshot.name} has a closed vocabulary, and lost "
                "the words outside it; rebuild the store that it was made from"
            )
        without_text = [source for source in all_sources(snapshot) if not source.has_text]
        if new.order > old.order and without_text:
            raise StoreError(
                f"cannot raise the order: {without_text[0].name} was imported or stored with "
                "--counts-only, and has no text to count again; ingest the text into a new store"
            )
        words = (
            list(map(new.tokenizer.ready, snapshot.allowed_words())) if allowed is None else allowed
        )
        with writing_sources(target, NewStore(new, words, database.backend)) as writer:
            if not writer.update.transaction.is_new:
                raise _exists(target)
            transfer = (Retokenising if splits_anew else Transfer)(snapshot, writer)
            transfer.copy_all()
            if new.order == old.order and allowed is None and not splits_anew:
                transfer.copy_tuning()


def backup(database: Database, location: Location, counts_only: bool) -> None:
    """From one SQLite file to a new one the database makes the copy; otherwise it is a rebuild."""
    with _new_store(location) as target:
        origin, file = database.backend, target.backend
        plain = not counts_only and database.stored_settings() and not os.path.exists(file.address)
        if plain and isinstance(origin, SQLiteBackend) and isinstance(file, SQLiteFile):
            with file.new_file(like=origin) as draft:
                if draft is None:
                    raise _exists(target)
                origin.copy_to(draft)
            return
    rebuild(database, location, None, counts_only, None)
