"""Data frames, columns and database cursors that are given as a text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ngramdb.common.errors import UsageError

_ROWS_A_SLICE = 1 << 14


def texts_of_table(table: Any) -> Iterable[Any] | None:
    """None if it is no table. A null is an empty text, so that each row keeps its score."""
    if getattr(table, "description", None) and hasattr(table, "fetchone"):
        _require_one([column[0] for column in table.description], "select only the text's column")
        return _cells(table)
    if hasattr(table, "scalars") and hasattr(table, "keys"):  # SQLAlchemy's result.
        _require_one(list(table.keys()), "select only the text's column")
        return _cells(table)
    if hasattr(table, "columns") and hasattr(table, "shape"):
        names = list(getattr(table, "column_names", table.columns))
        _require_one(names, "give one of them, as in frame['text']")
        table = table[names[0]]
    if hasattr(table, "to_pylist") or hasattr(table, "to_list"):
        return _values(table)
    return None


def _require_one(columns: Sequence[object], remedy: str) -> None:
    if len(columns) != 1:
        raise UsageError(f"this table has the columns {columns[:12]}; {remedy}")


def _cells(rows: Iterable[Any]) -> Iterator[Any]:
    for row in rows:
        (cell,) = row.values() if isinstance(row, dict) else row
        yield "" if cell is None else cell


def _values(column: Any) -> Iterator[Any]:
    if hasattr(column, "notna"):  # pandas has several kinds of null.
        column = column.astype(object).where(column.notna(), None).iloc
    start = 0
    while len(part := column[start : (start := start + _ROWS_A_SLICE)]):
        values = part.to_pylist() if hasattr(part, "to_pylist") else part.to_list()
        yield from ("" if value is None else value for value in values)


def without_rows(items: Iterable[Any]) -> Iterator[Any]:
    """A row of one cell, as `fetchall` gives, is that cell's text and not one token."""
    for item in items:
        is_row = (
            not isinstance(item, str | list | dict) and hasattr(item, "__len__") and len(item) == 1
        )
        yield next(_cells([item])) if is_row else item
