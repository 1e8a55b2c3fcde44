"""A store's life: opening, creating and upgrading it, and the transactions on it."""

import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from ngramdb.common.errors import MissingStoreError, ReadOnlyError
from ngramdb.common.feedback import log
from ngramdb.database import migrate, schema
from ngramdb.database.backend import Backend
from ngramdb.database.connection import Connection, Parameters, Query
from ngramdb.database.direct import Row
from ngramdb.database.location import Location, backend_at
from ngramdb.database.settings import RequestedSettings, Settings, insert_settings, read_settings
from ngramdb.database.streaming import stream_rows
from ngramdb.text.tokenizers.base import MARKERS


class NewStore(NamedTuple):
    """How to create a store, should there be none."""

    settings: Settings
    allowed_words: Sequence[str] = ()
    as_private_as: Backend | None = None


class Transaction:
    def __init__(
        self, database: "Database", connection: Connection, settings: Settings, is_new: bool = False
    ) -> None:
        self._database = database
        self.connection = connection
        self.settings = settings
        self.name = database.name
        self.format = database.format
        self.any_thread = database.backend.any_thread
        self.scratch_folder = database.backend.scratch_folder
        self.is_new = is_new  # Whether this transaction creates the store.
        self.is_large = False  # Set by a writer, for the housekeeping that follows.

    @contextmanager
    def read_beside(self) -> Iterator["Transaction | None"]:
        """For a writer: the state that it began with, where a second connection can show that."""
        with ExitStack() as stack:
            backend = None if self.is_new else stack.enter_context(self._database.backend.twin())
            if not backend:
                yield None
                return
            connection = stack.enter_context(backend.borrow())
            stack.enter_context(connection.transaction(write=False))
            yield Transaction(self._database, connection, self.settings)


class Database:
    def __init__(self, location: Location, requested: RequestedSettings | None = None) -> None:
        self.requested = requested or RequestedSettings()
        self.backend = backend_at(location)
        self.name = self.backend.name
        self.format = migrate.HEAD  # Older only where the store may not be written to.
        self.close = weakref.finalize(self, self.backend.close)
        self._settings: Settings | None = None
        try:
            self.stored_settings()
        except BaseException:
            self.close()
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        """A store in memory goes whole. Of others the revision goes, as tools cache by pickles."""
        arguments = self.backend.address, self.requested
        if not self.stored_settings():
            return Database, arguments
        with self.read() as transaction:
            if self.backend.in_memory:
                return Database, (None, self.requested), transaction.connection.driver.serialize()
            revision = transaction.connection.execute(sa.select(schema.state.c.revision)).scalar()
        return Database, arguments, revision

    def __setstate__(self, image: bytes | int) -> None:
        if isinstance(image, bytes):
            with self.backend.borrow() as connection:
                connection.driver.deserialize(image)

    def stored_settings(self) -> Settings | None:
        """None until the first write, here or elsewhere, has created the store."""
        if self._settings is None and self.backend.may_exist():
            self._settings = self._open()
        return self._settings

    @property
    def settings(self) -> Settings:
        return self._settings or self.require_store()

    def present_or_coming_settings(self) -> Settings:
        return self.stored_settings() or self.requested.for_new_store()

    def require_store(self) -> Settings:
        if settings := self.stored_settings():
            return settings
        if self.backend.in_memory:
            return self.requested.for_new_store()
        raise MissingStoreError(
            f"there is no store at {self.name}; check the name, or create it with `ingest`"
        )

    def _open(self) -> Settings | None:
        with self.backend.borrow() as connection, connection.transaction(write=False):
            if not connection.holds_store():
                return None
            self.format = migrate.format_of(connection, self.name)
        if self.format != migrate.HEAD:
            with suppress(ReadOnlyError):  # An older format can still be read.
                self._upgrade()
        with self.backend.borrow() as connection, connection.transaction(write=False):
            settings = read_settings(connection, self.name)
        return self.requested.applied_to(settings, self.name)

    def _upgrade(self) -> None:
        with (
            self.backend.borrow() as connection,
            connection.turn(),
            connection.transaction(write=True),
        ):
            # Another process may have done it while this one waited.
            if (found := migrate.format_of(connection, self.name)) != migrate.HEAD:
                migrate.upgrade(connection.sqlalchemy)
        if found != migrate.HEAD:
            log.warning("upgraded %s from format %s to %s", self.name, found, migrate.HEAD)
        self.format = migrate.HEAD

    @contextmanager
    def read(self, lasting: bool = False) -> Iterator[Transaction]:
        """One committed state. It is `lasting` if the caller's own code runs within it."""
        settings = self.settings
        if self._settings is None:  # In memory and unwritten, which reads as empty.
            with closing(_empty_store(settings)) as empty, empty.read() as transaction:
                yield transaction
            return
        with self.backend.borrow() as connection:
            if lasting:
                connection.let_writers_pass()
            with connection.transaction(write=False):
                yield Transaction(self, connection, settings)

    @contextmanager
    def write(self, new: NewStore | None = None) -> Iterator[Transaction]:
        """All of the block's changes or none. A new store appears together with them."""
        with ExitStack() as stack:
            backend = self.backend
            if self.stored_settings() is None:
                new = new or NewStore(self.require_store())
                backend = stack.enter_context(backend.for_new_store(new.as_private_as))
            elif self.format != migrate.HEAD:
                self._upgrade()
            backend.leave_readers_behind()
            connection = stack.enter_context(backend.borrow())
            stack.enter_context(connection.turn())
            with connection.transaction(write=True):
                transaction = self._start_writing(connection, new)
                yield transaction
            try:
                connection.after_write(transaction.is_large)
            except Exception as error:  # The write is safe, so this must not look like a failure.
                log.warning("saved, but could not tidy up: %s", backend.explain(error) or error)

    def _start_writing(self, connection: Connection, new: NewStore | None) -> Transaction:
        if new and self._settings is None and not connection.holds_store():
            _create(connection, new)
            return Transaction(self, connection, new.settings, is_new=True)
        settings = self._settings or read_settings(connection, self.name)
        if new:  # Another process may have created it first.
            RequestedSettings.exactly(new.settings).check(settings, self.name)
        return Transaction(self, connection, settings)

    def scrub(self) -> None:
        """Remove every trace of deleted rows, as far as the database allows."""
        self.backend.leave_readers_behind()
        with self.backend.borrow() as connection:
            connection.scrub()

    def query(self, query: Query, parameters: Parameters) -> Generator[Row, None, None]:
        """The column names and then the rows of a user's query."""
        settings = self.settings
        with ExitStack() as stack:
            database = self
            if self._settings is None:
                database = stack.enter_context(closing(_empty_store(settings)))
            yield from stream_rows(database.backend, query, parameters)


def _create(connection: Connection, new: NewStore) -> None:
    connection.prepare_new_store()
    migrate.upgrade(connection.sqlalchemy, new.settings.order)
    insert_settings(connection, new.settings)
    connection.execute(sa.insert(schema.state), dict.fromkeys(schema.state.c.keys(), 0))
    connection.direct.append(schema.words, np.array(list(enumerate(MARKERS)), object))
    if listed := list(enumerate(sorted(set(new.allowed_words)))):
        connection.direct.append(schema.allowed_words, np.array(listed, object))


def _empty_store(settings: Settings) -> Database:
    database = Database(None)
    with database.write(NewStore(settings)):
        return database
