"""What ngramdb asks of a database. `sqlite.py` and `postgres.py` each answer it.

Statements are built with SQLAlchemy Core and compiled once. They then run on the cursor of the
connection that SQLAlchemy manages, many rows at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, cast

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from ngramdb.common.arrays import Ints
from ngramdb.database import schema

Statement = sa.ClauseElement
Select = sa.Select[*tuple[Any, ...]]
Row = tuple[Any, ...]
Parameters = Mapping[str, object] | Sequence[object]


class Connection(ABC):
    """One connection, used by one thread at a time."""

    dialect: ClassVar[sa.Dialect]

    def __init__(self, engine: sa.Engine) -> None:
        self.connection = engine.connect()
        # The driver is in autocommit and `begin` issues BEGIN itself. This tells Alembic that
        # the transaction is not its to commit.
        self.connection.begin()
        self.driver: Any = cast(Any, self.connection.connection.driver_connection)
        self.cursor = self.driver.cursor()
        self.busy = False

    def close(self) -> None:
        self.cursor.close()
        self.connection.invalidate()
        self.connection.close()

    def rows(self, statement: Statement, /, **values: object) -> list[Row]:
        text, constants = _compiled(type(self), statement)
        cursor = self.cursor.execute(text, constants | values if constants else values)
        return cursor.fetchall() if cursor.description else []

    def each(self, statement: Statement, values: Sequence[Mapping[str, object]]) -> None:
        if values:
            self.cursor.executemany(_compiled(type(self), statement)[0], values)

    def matrix(self, select: Select, /, **values: object) -> Ints:
        """The rows of a select of integers, fetched as one value a column."""
        return self._ungather(self.rows(_gathered(type(self), select), **values))

    def lookup(self, select: Select, keys: Ints) -> Ints:
        """As `matrix`, for a select from `batch`: each key's row number, then the key."""
        batch = np.empty((len(keys), keys.shape[1] + 1), np.int64)
        batch[:, 0] = np.arange(len(keys))
        batch[:, 1:] = keys
        return self._ungather(self.feed(_gathered(type(self), select), batch))

    def upsert(self, table: sa.TableClause, key_width: int, rows: NDArray[Any]) -> None:
        self.feed(_upsert(type(self), table, key_width), rows)

    def delete(self, table: sa.TableClause, keys: NDArray[Any]) -> None:
        self.feed(self.delete_statement(table, keys.shape[1]), keys)

    def commit(self) -> None:
        self.cursor.execute("COMMIT")

    def rollback(self) -> None:
        self.driver.rollback()

    def is_current(self) -> bool:
        """False if the link must be replaced before it is used again."""
        return True

    @abstractmethod
    def begin(self, write: bool) -> None:
        """Start a transaction. A writer waits for its turn, and says so."""

    @abstractmethod
    def after_write(self, loaded: bool) -> None:
        """Housekeeping once a write is committed. `loaded` marks a large one."""

    @abstractmethod
    def holds_store(self) -> bool:
        """False if there is room for a store here; an error if something else is in the way."""

    @abstractmethod
    def prepare(self) -> None:
        """Make the place in which the migrations create their tables."""

    @abstractmethod
    def feed(self, statement: Statement, batch: NDArray[Any]) -> list[Row]:
        """Run a statement over `schema.batch`, perhaps in several parts."""

    @abstractmethod
    def append(self, table: sa.TableClause, rows: NDArray[Any]) -> None:
        """Insert rows that are known to be new."""

    @abstractmethod
    def user_query(self, query: str, parameters: Parameters) -> Iterator[Row]:
        """Yield the column names, then the rows, of a query that may only read."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove what deleted rows have left behind, as far as the database allows."""

    @abstractmethod
    def size(self) -> int:
        """The store's bytes on disk."""

    def suspend_keys(self, table: sa.TableClause) -> bool:
        """Before a large load into an empty table; true if `restore_keys` must follow it."""
        return False

    def restore_keys(self, table: sa.TableClause, key_width: int) -> None:
        raise NotImplementedError

    def damage(self) -> list[str]:
        """What the database's own check of its files finds."""
        return []

    @staticmethod
    @abstractmethod
    def insert(table: sa.TableClause) -> Any:
        """The dialect's INSERT, which has ON CONFLICT."""

    @staticmethod
    @abstractmethod
    def delete_statement(table: sa.TableClause, key_width: int) -> Statement:
        """Deletes the rows whose keys are in `schema.batch`."""

    @staticmethod
    @abstractmethod
    def gather(column: schema.Column) -> schema.Column:
        """An aggregate that packs a column of integers into one value."""

    @staticmethod
    @abstractmethod
    def unpack(parts: Sequence[Any]) -> Ints:
        """The integers in several values of `gather`."""

    @staticmethod
    @abstractmethod
    def matches(column: schema.Column, literals: Sequence[str]) -> schema.Column:
        """True for a text made of these literals, with anything between them."""

    def _ungather(self, rows: list[Row]) -> Ints:
        filled = [row for row in rows if row[0] is not None]
        if not filled:
            return np.empty((0, len(rows[0])), np.int64)
        by_column = [part for column in zip(*filled, strict=True) for part in column]
        return self.unpack(by_column).reshape(len(rows[0]), -1).T


class Backend(ABC):
    """Where a store lives."""

    name: str  # For messages; never holds a password.
    address: str  # Opens the same store from another process.
    in_memory = False

    @abstractmethod
    def may_exist(self) -> bool: ...

    @abstractmethod
    def connect(self, create: bool) -> Connection: ...

    @abstractmethod
    def explain(self, error: BaseException) -> BaseException | None:
        """A driver's error in the user's terms; None for any other error."""

    def release(self) -> None:  # noqa: B027
        """Called once, when the store is closed."""


@lru_cache(maxsize=2048)
def _compiled(kind: type[Connection], statement: Statement) -> tuple[str, dict[str, object]]:
    compiled: Any = statement.compile(dialect=kind.dialect)
    return str(compiled), {name: own for name, own in compiled.params.items() if own is not None}


@cache
def literal_sql(kind: type[Connection], statement: Statement) -> str:
    return str(statement.compile(dialect=kind.dialect, compile_kwargs={"literal_binds": True}))


@cache
def _gathered(kind: type[Connection], select: Select) -> Select:
    return sa.select(*map(kind.gather, select.subquery("found").c))


@cache
def _upsert(kind: type[Connection], table: sa.TableClause, key_width: int) -> Any:
    # Without a WHERE, SQLite would read ON CONFLICT as the condition of a join.
    rows = sa.select(schema.batch(len(table.c))).where(sa.true())
    insert, names = kind.insert(table).from_select(list(table.c), rows), table.c.keys()
    changes = {name: insert.excluded[name] for name in names[key_width:]}
    return insert.on_conflict_do_update(index_elements=names[:key_width], set_=changes)
