"""The statements that run on the driver's own cursor. All others go through `Connection.execute`.

SQLAlchemy's execution takes about 17 µs a statement and then handles each parameter in Python.
That is too much on three paths:

- `point`: each step of a scorer is one statement, which takes SQLite 4 µs.
- `rows`: one `add` has six small statements, which after a commit has emptied the caches would
  take a sixth of its time.
- `feed` and `append`: a batch has up to millions of values, which go as one array.

SQLAlchemy still builds these statements, and compiles each of them once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from ngramdb.common.arrays import Bools, Ints
from ngramdb.database import schema

Statement = sa.ClauseElement
Select = sa.Select[*tuple[Any, ...]]
Row = tuple[Any, ...]


class DirectCursor(ABC):
    dialect: ClassVar[sa.Dialect]
    positional_dialect: ClassVar[sa.Dialect]
    is_in_process: ClassVar[bool]  # Otherwise each statement costs a round trip.

    @abstractmethod
    def run(self, text: str, values: Any = ()) -> list[Row]:
        """The rows, if any, of SQL as the driver takes it."""

    def rows(self, statement: Statement, /, **values: object) -> list[Row]:
        text, constants = _compiled(type(self), statement)
        return self.run(text, constants | values if constants else values)

    def point(self, statement: Statement, key: tuple[object, ...]) -> list[Row]:
        """As `rows`, for a statement whose only parameters are `schema.parameters`."""
        text, in_their_order = _positional(type(self), statement)
        return self.run(text, in_their_order(key))

    def matrix(self, select: Select, /, **values: object) -> Ints:
        """The rows of a select of integers, fetched as one value a column."""
        return self._as_matrix(self.rows(_packed(type(self), select), **values))

    def lookup(self, select: Select, keys: Ints) -> Ints:
        """As `matrix`, for a select from `schema.batch`: each key's row number, then the key."""
        batch = np.empty((len(keys), keys.shape[1] + 1), np.int64)
        batch[:, 0] = np.arange(len(keys))
        batch[:, 1:] = keys
        return self._as_matrix(self.feed(_packed(type(self), select), batch))

    def upsert(self, table: sa.TableClause, key_width: int, rows: NDArray[Any]) -> None:
        self.feed(_upsert(type(self), table, key_width), rows)

    def put(self, table: sa.TableClause, key_width: int, rows: Ints, existed: Bools) -> None:
        """As `upsert`, for a caller who knows which of the rows are there already."""
        if existed.any():
            self.upsert(table, key_width, rows)
        else:
            self.append(table, rows)

    def delete(self, table: sa.TableClause, keys: NDArray[Any]) -> None:
        self.feed(self.delete_statement(table, keys.shape[1]), keys)

    @abstractmethod
    def feed(self, statement: Statement, batch: NDArray[Any]) -> list[Row]:
        """Run a statement over `schema.batch`, perhaps in several parts."""

    @abstractmethod
    def append(self, table: sa.TableClause, rows: NDArray[Any]) -> None:
        """Insert rows that are known to be new."""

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
    def pack(column: schema.Column) -> schema.Column:
        """An aggregate that packs a column of integers into one value."""

    @staticmethod
    @abstractmethod
    def unpack(parts: Sequence[Any]) -> Ints:
        """The integers in several values of `pack`."""

    def _as_matrix(self, rows: list[Row]) -> Ints:
        filled = [row for row in rows if row[0] is not None]
        if not filled:
            return np.empty((0, len(rows[0])), np.int64)
        by_column = [part for column in zip(*filled, strict=True) for part in column]
        return self.unpack(by_column).reshape(len(rows[0]), -1).T


@cache
def _compiled(kind: type[DirectCursor], statement: Statement) -> tuple[str, dict[str, object]]:
    compiled: Any = statement.compile(dialect=kind.dialect)
    return str(compiled), {name: own for name, own in compiled.params.items() if own is not None}


@cache
def _positional(kind: type[DirectCursor], statement: Statement) -> tuple[str, Callable[[Any], Any]]:
    compiled: Any = statement.compile(dialect=kind.positional_dialect)
    places = [schema.ID_NAMES.index(name) for name in compiled.positiontup]
    return str(compiled), tuple if len(places) == 1 else itemgetter(*places)


def literal_sql(kind: type[DirectCursor], statement: Statement) -> str:
    return str(statement.compile(dialect=kind.dialect, compile_kwargs={"literal_binds": True}))


@cache
def _packed(kind: type[DirectCursor], select: Select) -> Select:
    return sa.select(*map(kind.pack, select.subquery("found").c))


@cache
def _upsert(kind: type[DirectCursor], table: sa.TableClause, key_width: int) -> Any:
    # Without a WHERE, SQLite would read ON CONFLICT as the condition of a join.
    rows = sa.select(schema.batch(len(table.c))).where(sa.true())
    insert, names = kind.insert(table).from_select(list(table.c), rows), table.c.keys()
    changes = {name: insert.excluded[name] for name in names[key_width:]}
    return insert.on_conflict_do_update(index_elements=names[:key_width], set_=changes)
