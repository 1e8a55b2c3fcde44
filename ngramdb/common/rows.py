"""Result rows, and how they look to a person. Whatever a word holds, it is shown as text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

Row = TypeVar("Row", bound=tuple[Any, ...])

_ROWS_SHOWN = 200
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.4f}" if 0.1 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else printable(str(value))


def table(columns: Sequence[str], rows: Sequence[Sequence[object]], style: str = "simple") -> str:
    """Aligned text, or escaped HTML when `style` is "html"."""
    from tabulate import tabulate

    alignment = [
        # A concordance's left context leans against the phrase.
        "right" if name == "left" or any(type(row[at]) in (int, float) for row in rows) else "left"
        for at, name in enumerate(columns)
    ]
    cells = [[cell(value) for value in row] for row in rows]
    headers = [printable(name) for name in columns]
    text = tabulate(
        cells, headers, style, disable_numparse=True, colalign=alignment if rows else ()
    )
    return "\n".join(line.rstrip() for line in text.split("\n"))


def html_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    # The classes keep a notebook from typesetting $x$ as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table(columns, rows, "html")}</div>'


class Rows(list[Row]):
    """A list of named tuples that prints as a table. pandas and Polars take it as it is."""

    def __init__(self, row_type: type[Row], rows: Iterable[Row] = ()) -> None:
        super().__init__(rows)
        self.columns: tuple[str, ...] = getattr(row_type, "_fields")  # noqa: B009

    def __str__(self) -> str:
        return table(self.columns, self)

    def _repr_html_(self) -> str:
        hidden = len(self) - _ROWS_SHOWN
        more = f"<p>{hidden:,} more rows</p>" if hidden > 0 else ""
        return html_table(self.columns, self[:_ROWS_SHOWN]) + more
