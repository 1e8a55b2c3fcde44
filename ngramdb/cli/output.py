"""Results on standard output: a table in a terminal, TSV in a pipe, or JSON or CSV on request."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from ngramdb.common.feedback import log
from ngramdb.common.rows import cell, printable, table
from ngramdb.common.runs import EndsRun, runs
from ngramdb.text.formats.delimited import spreadsheet_safe

FORMATS = ("table", "tsv", "csv", "json")
_TABLE_PAGE = 1000
_ROWS_A_WRITE = 256
_BREAKS_TSV = re.compile('[\t\n\r]|^"')


def chosen_format(style: str | None) -> str:
    return style or ("table" if sys.stdout.isatty() else "tsv")


def write_lines(lines: Iterable[str], ends_run: EndsRun = None) -> None:
    """Exactly, unless a terminal would obey them. At the end of a run, none is held back."""
    remaining = iter(lines)
    if sys.stdout.isatty():
        remaining = ("\t".join(map(printable, line.split("\t"))) for line in remaining)
    for some in runs(remaining, ends_run, _ROWS_A_WRITE):
        sys.stdout.write("\n".join(some) + "\n")
        if ends_run and ends_run():
            sys.stdout.flush()


def _plain(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value)
    return "" if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _tsv_field(value: object) -> str:
    if type(value) in (int, float):
        return str(value)
    text = _plain(value)
    return '"' + text.replace('"', '""') + '"' if _BREAKS_TSV.search(text) else text


class _Echo:
    """Makes `csv.writer` hand back each line instead of writing it."""

    def write(self, line: str) -> str:
        return line.removesuffix("\r\n")


def _csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    writer = csv.writer(_Echo())
    for row in rows:
        yield writer.writerow(spreadsheet_safe(v) if isinstance(v, str) else _plain(v) for v in row)


def _number(exact: Decimal) -> int | float:
    """PostgreSQL's sums and averages are decimals."""
    return int(exact) if exact.is_finite() and exact.as_tuple().exponent == 0 else float(exact)


def _json(record: Mapping[str, object]) -> str:
    """JSON has no infinity, so an impossible event's log probability is null."""
    record = {
        name: _number(own) if isinstance(own, Decimal) else own for name, own in record.items()
    }
    finite = {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in record.items()
    }
    return json.dumps(finite, ensure_ascii=False, default=_plain)


def _json_array(
    columns: Sequence[str], rows: Iterable[Sequence[object]], ends_run: EndsRun
) -> Iterator[str]:
    names = [f"{name}:{at}" if name in columns[:at] else name for at, name in enumerate(columns)]
    yield "["
    for number, run in enumerate(runs(rows, ends_run)):
        line = ", " if number else "  "  # A run's last row cannot wait to see if it needs a comma.
        for at, row in enumerate(run):
            if at:
                yield line + ","
                line = "  "
            line += _json(dict(zip(names, row, strict=True)))
        yield line
    yield "]"


def _table_pages(
    columns: Sequence[str], rows: Iterable[Sequence[object]], ends_run: EndsRun
) -> Iterator[str]:
    pages = map(list, runs(rows, ends_run, _TABLE_PAGE))
    yield from table(columns, next(pages, [])).split("\n")
    for page in pages:
        yield from ("", *table(columns, page).split("\n"))


def _caption(caption: str | None, style: str) -> None:
    if caption and style == "table":
        write_lines([caption])
    elif caption:
        log.info("%s", caption)


def show_rows(
    rows: Any,
    style: str | None,
    caption: str | None = None,
    columns: Sequence[str] | None = None,
    ends_run: EndsRun = None,
) -> None:
    """Stream rows. Their column names are `rows.columns` unless given."""
    style, columns = chosen_format(style), columns or rows.columns
    # Fetch one first, so that an error comes before any header.
    remaining = iter(rows)
    rows = chain(list(islice(remaining, 1)), remaining)
    _caption(caption, style)
    if style == "table":
        write_lines(_table_pages(columns, rows, ends_run), ends_run)
    elif style == "json":
        write_lines(_json_array(columns, rows, ends_run), ends_run)
    elif style == "csv":
        write_lines(_csv_lines(chain([columns], rows)), ends_run)
    else:
        write_lines(("\t".join(map(_tsv_field, row)) for row in chain([columns], rows)), ends_run)


def _spelled_out(value: object) -> str:
    if isinstance(value, list):
        nested = any(isinstance(item, list) for item in value)
        return (" | " if nested else "; ").join(map(_spelled_out, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_spelled_out(item)}" for name, item in value.items())
    return cell(value)


def show_record(
    record: Mapping[str, object], style: str | None, caption: str | None = None
) -> None:
    style = chosen_format(style)
    if style in ("tsv", "csv"):
        show_rows([list(record.values())], style, caption, list(record))
        return
    _caption(caption, style)
    if style == "json":
        write_lines([_json(record)])
        return
    width = max(map(len, record))
    texts = {name: _spelled_out(value) for name, value in record.items()}
    write_lines(f"{name:{width}}  {text}" for name, text in texts.items() if text)
