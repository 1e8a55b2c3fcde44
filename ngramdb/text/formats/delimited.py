"""CSV and TSV, as spreadsheets and corpus tools write them."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ngramdb.common.errors import InputError
from ngramdb.text.formats.decoding import MAX_LINE_LENGTH
from ngramdb.text.formats.open_file import OpenFile

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
_LINES_JUDGED = 1000
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def spreadsheet_safe(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell


def from_spreadsheet_safe(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _column(header: list[str], names: Iterable[str]) -> int | None:
    titles = [title.strip().casefold() for title in header]
    return next(
        (titles.index(name.casefold()) for name in names if name.casefold() in titles), None
    )


def _has_bare_quotes(lines: list[str], columns: int) -> bool:
    reader = csv.reader(lines, delimiter="\t", strict=True)
    try:
        rows = len(list(reader))
    except csv.Error:
        if reader.line_num < _LINES_JUDGED:  # Otherwise the lines may just end inside a cell.
            return True
        rows = 0
    # Two stray quotes look like a cell of several lines, but each of those is a whole row.
    are_whole_rows = all(line.count("\t") == columns - 1 for line in lines if line.strip())
    return rows < len(lines) and columns > 1 and are_whole_rows


def _properly_quoted(lines: Iterator[str], columns: int) -> Iterator[str]:
    """Spreadsheets quote tab-separated cells; corpus tools leave a quote as it stands."""
    for line in lines:
        if '"' not in line:
            yield line
        elif _has_bare_quotes(sample := [line, *islice(lines, _LINES_JUDGED - 1)], columns):
            for bare in chain(sample, lines):
                yield '"' + bare[:-1].replace('"', '""').replace("\t", '"\t"') + '"\n'
        else:
            yield from sample
            is_in_cell = sum(own.count('"') for own in sample) % 2
            while is_in_cell and (more := next(lines, None)):
                is_in_cell ^= more.count('"') % 2
                yield more


def csv_texts(file: OpenFile) -> Iterator[str]:
    remedy = "name the text's column with --field, or use --input-format text"
    rows = csv_columns(file.lines(), [(file.field or "text",)], file.label, remedy)
    return (cells[0] for _, cells in rows)


def csv_columns(
    lines: Iterable[str], wanted: list[tuple[str, ...]], label: str, remedy: str
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and wanted cells. A column may go by several names.

    The header is the first row that names them all, under whichever delimiter makes it so.
    """
    csv.field_size_limit(MAX_LINE_LENGTH)
    remaining = (line + "\n" for line in lines)
    head = list(islice(remaining, 1000))
    if not any(line.strip() for line in head):
        return
    candidates = (
        (above, delimiter, next(csv.reader([line], delimiter=delimiter), []))
        for above, line in enumerate(head[:_ROWS_ABOVE_HEADER])
        for delimiter in ("\t" + _DELIMITERS if label.endswith(".tsv") else _DELIMITERS)
    )
    for above, delimiter, header in candidates:  # noqa: B007
        columns = [at for names in wanted if (at := _column(header, names)) is not None]
        if len(columns) == len(wanted):
            break
    else:
        missing = " and ".join(repr(names[0]) for names in wanted)
        raise InputError(
            f"{label}, line 1: no header names {missing} in {head[0][:80]!r}; {remedy}"
        )
    body: Iterator[str] = chain(head[above + 1 :], remaining)
    body = _properly_quoted(body, len(header)) if delimiter == "\t" else body
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    line = above + 2
    try:
        for row in reader:
            # Spreadsheets leave empty rows, and joined files repeat their header.
            if any(cell.strip() for cell in row) and (row != header or len(row) == 1):
                if len(row) <= max(columns) or any(row[len(header) :]):
                    raise csv.Error(f"{len(row)} cells under a header of {len(header)}")
                yield line, [row[column] for column in columns]
            line = above + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{label}, line {line}: {error}; put quotes around a cell that holds "
            f"{delimiter!r}, and double the quotes inside it"
        ) from error
