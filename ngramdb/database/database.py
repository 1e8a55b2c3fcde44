"""A store's life: opening, creating and upgrading it, and the transactions on it."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from ngramdb.common.errors import MissingStoreError, StoreError
from ngramdb.common.feedback import log
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.update import CountUpdate
from ngramdb.database import migrate, schema
from ngramdb.database.connection import Connection, Parameters, Row
from ngramdb.database.location import Location, Pool, backend_at
from ngramdb.database.settings import RequestedSettings, Settings
from ngramdb.text.tokenizers.base import MARKERS
from ngramdb.text.tokenizers.choice import restore_tokenizer

_VERSION = sa.select(schema.version)
_SETTINGS = sa.select(schema.settings)


class Database:
    def __init__(self, location: Location, requested: RequestedSettings | None = None) -> None:
        self.requested = requested or RequestedSettings()
        self.pool = Pool(backend_at(location))
        self.backend = self.pool.backend
        self.name = self.backend.name
        self._settings: Settings | None = None
        try:
            self.stored_settings()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.pool.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if not (self.backend.in_memory and self._settings):
            return Database, (self.backend.address, self.requested)
        with self.pool.borrow() as connection:
            return Database, (None, self.requested), connection.driver.serialize()

    def __setstate__(self, image: bytes) -> None:
        with self.pool.borrow() as connection:
            connection.driver.deserialize(image)

    def stored_settings(self) -> Settings | None:
        """None until the first write, here or elsewhere, has created the store."""
        if self._settings is None and self.backend.may_exist():
            self._settings = self._open()
        return self._settings

    @property
    def settings(self) -> Settings:
        return self._settings or self.require_store()

    def require_store(self) -> Settings:
        if settings := self.stored_settings():
            return settings
        if self.backend.in_memory:
            return self.requested.for_new_store()
        raise MissingStoreError(
            f"there is no store at {self.name}; check the name, or create it with `ingest`"
        )

    def _open(self) -> Settings | None:
        with self.pool.borrow() as connection:
            with _transaction(connection, write=False):
                if not connection.holds_store():
                    return None
                revision = connection.rows(_VERSION)[0][0]
            if revision != migrate.HEAD:
                migrate.require_known(revision, self.name)
                with _transaction(connection, write=True):
                    migrate.upgrade(connection.connection)
                log.warning("upgraded %s from format %s to %s", self.name, revision, migrate.HEAD)
            with _transaction(connection, write=False):
                order, counts_only, closed_vocabulary, *tokenizer = connection.rows(_SETTINGS)[0]
        settings = Settings(
            order, restore_tokenizer(*tokenizer), bool(counts_only), bool(closed_vocabulary)
        )
        self.requested.check(settings, self.name)
        return settings

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """One committed state, however long the block takes."""
        settings = self.settings
        if self._settings is None:  # In memory and unwritten, which reads as empty.
            with _blank(settings) as snapshot:
                yield snapshot
            return
        with self.pool.borrow() as connection, _transaction(connection, write=False):
            yield Snapshot(connection, settings, self.name)

    @contextmanager
    def write(self, new: Settings | None = None) -> Iterator[CountUpdate]:
        """All of the block's changes or none. With `new`, a missing store is created so."""
        if self.stored_settings() is None and (new or self.backend.in_memory):
            self.create(new or self.settings)
        settings = self.settings
        if new:  # Another process may have created it first.
            RequestedSettings.exactly(new).check(settings, self.name)
        with self.pool.borrow() as connection:
            with _transaction(connection, write=True):
                update = CountUpdate(connection, settings, self.name)
                try:
                    yield update
                    update.finish()
                finally:
                    update.stop()
            try:
                connection.after_write(update.was_large)
            except Exception as error:  # The write is safe, so this must not look like a failure.
                log.warning(
                    "saved, but could not tidy up: %s", self.backend.explain(error) or error
                )

    def create(self, settings: Settings, allowed_words: Iterable[str] = ()) -> None:
        """Create the store, empty, unless another writer just has."""
        with self.pool.borrow(create=True) as connection, _transaction(connection, write=True):
            if connection.holds_store():
                return
            connection.prepare()
            migrate.upgrade(connection.connection, settings.order)
            tokenizer = settings.tokenizer
            row = (
                *(settings.order, int(settings.counts_only), int(settings.closed_vocabulary)),
                *(tokenizer.name, int(tokenizer.lowercase), tokenizer.definition),
            )
            connection.append(schema.settings, np.array([row], object))
            connection.append(schema.state, np.zeros((1, len(schema.state.c)), object))
            connection.append(schema.words, np.array(list(enumerate(MARKERS)), object))
            if listed := list(enumerate(sorted(set(allowed_words)))):
                connection.append(schema.allowed_words, np.array(listed, object))

    def query(self, query: str, parameters: Parameters) -> Generator[Row, None, None]:
        """The column names and then the rows of a user's query."""
        self.require_store()
        if not self.backend.in_memory:
            with self.pool.borrow() as connection:
                yield from connection.user_query(query, parameters)
            return
        # The one connection cannot stay lent while a caller takes its time over the rows.
        with self.read() as snapshot:
            rows = list(snapshot.connection.user_query(query, parameters))
        yield from rows


@contextmanager
def _blank(settings: Settings) -> Iterator[Snapshot]:
    database = Database(None)
    database.create(settings)
    database.stored_settings()
    try:
        with database.read() as snapshot:
            yield snapshot
    finally:
        database.close()


@contextmanager
def _transaction(connection: Connection, write: bool) -> Iterator[None]:
    if connection.busy:  # Only a store in memory lends one link twice.
        if write:
            raise StoreError(
                "a store in memory cannot change while it is read; finish reading first"
            )
        yield
        return
    connection.busy = True
    try:
        connection.begin(write)
        yield
        connection.commit()
    except BaseException:
        with suppress(Exception):  # A lost connection has been rolled back by the server.
            connection.rollback()
        raise
    finally:
        connection.busy = False
