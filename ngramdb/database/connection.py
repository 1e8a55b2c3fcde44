"""What ngramdb asks of one connection. `sqlite/` and `postgres/` each answer it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import sqlalchemy as sa

from ngramdb.common.errors import StoreError
from ngramdb.database import schema
from ngramdb.database.direct import DirectCursor

Query = str | sa.Executable
Parameters = Mapping[str, object] | Sequence[object]
Result = sa.CursorResult[*tuple[Any, ...]]


class Connection(ABC):
    """A connection from SQLAlchemy's pool, used by one thread at a time.

    The driver is in autocommit, as each dialect needs a BEGIN of its own.
    """

    direct: DirectCursor

    def __init__(self, sqlalchemy: sa.Connection) -> None:
        self.sqlalchemy = sqlalchemy
        self.driver: Any = sqlalchemy.connection.dbapi_connection
        self._in_transaction = self.is_writing = False

    def execute(self, statement: sa.Executable, parameters: Any = None) -> Result:
        return self.sqlalchemy.execute(statement, parameters)

    def insert(self, statement: sa.Insert, rows: list[dict[str, Any]]) -> None:
        if len(rows) == 1:  # As in an `add`.
            self.direct.rows(statement, **rows[0])
        elif rows:
            self.execute(statement, rows)

    @contextmanager
    def transaction(self, write: bool) -> Iterator[None]:
        """Writers come here within their `turn`."""
        if self._in_transaction:  # Only a store in memory lends one connection twice.
            if write:
                raise StoreError(
                    "a store in memory cannot change while it is read; finish reading first"
                )
            yield
            return
        self._in_transaction, self.is_writing = True, write
        try:
            self.begin(write)
            yield
            self.commit()
        except BaseException:
            with suppress(Exception):  # A lost connection has been rolled back by the server.
                self.driver.rollback()
            raise
        finally:
            self._in_transaction = self.is_writing = False

    def turn(self) -> AbstractContextManager[None]:
        """A writer's place in the queue, where `begin` does not take it."""
        return nullcontext()

    def commit(self) -> None:
        self.direct.run("COMMIT")

    def close(self) -> None:
        """Give it back to the pool."""
        self.sqlalchemy.close()

    def let_writers_pass(self) -> None:  # noqa: B027
        """Before a read that stays open while the caller's code runs, as that code may write."""

    def clear(self, tables: Sequence[sa.TableClause]) -> None:
        """Empty tables that are about to be filled again."""
        for table in tables:
            self.execute(sa.delete(table))

    def suspend_keys(self, table: sa.TableClause) -> bool:
        """Before a large load into a new store; true if `restore_keys` must follow it."""
        return False

    def restore_keys(self, table: sa.TableClause, key_width: int) -> None:
        raise NotImplementedError

    def damage(self) -> list[str]:
        """What the database's own check of its files finds."""
        return []

    @abstractmethod
    def make_ready(self) -> bool:
        """Called on each loan. False if the pool must replace this connection."""

    @abstractmethod
    def begin(self, write: bool) -> None: ...

    @abstractmethod
    def after_write(self, large: bool) -> None:
        """Housekeeping once a write is committed."""

    @abstractmethod
    def holds_store(self) -> bool:
        """False if there is room for a store here; an error if something else is in the way."""

    @abstractmethod
    def prepare_new_store(self) -> None:
        """Make the place in which the migrations create their tables."""

    @abstractmethod
    def names(self) -> set[str]:
        """Of the tables and views."""

    @abstractmethod
    def user_query(self, query: Query, parameters: Parameters) -> AbstractContextManager[Result]:
        """The streamed result of a query that may only read."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove what deleted rows have left behind, as far as the database allows."""

    @abstractmethod
    def size(self) -> int:
        """The store's bytes on disk."""

    @staticmethod
    @abstractmethod
    def matches(column: schema.Column, literals: Sequence[str]) -> schema.Column:
        """True for a text made of these literals, with anything between them."""

    def _run_query(self, query: Query, parameters: Parameters) -> Result:
        values: Any = dict(parameters) if isinstance(parameters, Mapping) else tuple(parameters)
        options = {"stream_results": True, "no_parameters": isinstance(query, str) and not values}
        if isinstance(query, str):
            return self.sqlalchemy.exec_driver_sql(query, values or None, options)
        return self.sqlalchemy.execute(query, values or None, execution_options=options)
