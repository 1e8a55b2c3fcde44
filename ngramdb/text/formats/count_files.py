"""Files of n-gram counts (SRILM's `w1 w2<TAB>count`, or CSV with a header), and word lists."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Bytes, Ints
from ngramdb.common.errors import InputError
from ngramdb.common.outputs import PathLike
from ngramdb.common.threads import read_ahead
from ngramdb.text.formats.delimited import csv_columns, from_spreadsheet_safe
from ngramdb.text.formats.files import File, content_suffix
from ngramdb.text.formats.google_books import google_books_rows, opens_like_google_books
from ngramdb.text.formats.open_file import OpenFile
from ngramdb.text.tokenizers.base import BREAK, MARKERS, Tokenizer, Verbatim
from ngramdb.text.tokenizers.memo import Runs
from ngramdb.text.tokenizers.sentences import BOS, EOS, Lexicon

MAX_COUNT = 1 << 46
_PLAIN_DIGITS = 13  # Any number of this many is below MAX_COUNT.
_NO_COUNT = -1
_ROWS_A_PAGE = 1 << 15
_NGRAM_COLUMN = ("ngram", "n-gram", "ngrams", "gram", "phrase", "word", "token", "term", "text")
_COUNT_COLUMN = ("count", "counts", "freq", "frequency", "occurrences")
# "1,234" and "1.234" can only be thousands, as a count is whole. "1.000" might be either.
_GROUPED = re.compile(r"\d{1,3}(?:[, '’\xa0\u202f]\d{3})+|\d{1,3}(?:\.\d{3}){2,}", re.ASCII)
_WHOLE = re.compile(r"\+?(\d{1,20})(?:[.,](?:0|00|0000+))?", re.ASCII)
_SCIENTIFIC = re.compile(r"\d(?:\.\d{1,20})?[eE]\+?\d{1,2}", re.ASCII)
_SPACES = re.compile("[ \t]+")
_SPACES_AT_ENDS = re.compile("^[ \t]+|[ \t]+$", re.MULTILINE)
_TOTALS = (["Total"], ["TOTAL"], ["Grand", "Total"], ["Sum"])
_MARKER_OF = {marker.upper(): marker for marker in MARKERS}  # As Google's Web 1T writes them.


@dataclass(frozen=True)
class TableTokens(Verbatim):
    """Tokens that were split elsewhere and joined by spaces, normalised for another tokenizer."""

    other: Tokenizer = field(default_factory=Verbatim)

    def split_lines(self, block: str) -> Iterator[list[str]]:
        """Each line is one token."""
        tokens = [BREAK] * (2 * block.count("\n"))
        words = block.split("\n")[:-1]
        tokens[::2] = [_MARKER_OF.get(word) or self.other.ready(word) or word for word in words]
        yield tokens


class _Page(NamedTuple):
    lines: Ints  # The number of each row's line.
    words: Runs
    sizes: Ints  # How many of the words each row has.
    counts: Ints


def _count(text: str, place: str) -> int:
    text, count = text.strip(), Decimal(_NO_COUNT)
    if whole := _WHOLE.fullmatch(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text):
        count = Decimal(whole[1])
    elif _SCIENTIFIC.fullmatch(text):
        count = Decimal(text)
    if not 0 <= count <= MAX_COUNT or count % 1:
        raise InputError(
            f"{place}: the count {text[:30]!r} is not a whole number from 0 to {MAX_COUNT:,}; "
            "write it in plain digits, last on the line"
        )
    return int(count)


def _plain_numbers(data: Bytes, starts: Ints, ends: Ints) -> Ints:
    """_NO_COUNT for a span that is anything but a few digits."""
    sizes = ends - starts
    numbers = np.where((sizes > 0) & (sizes <= _PLAIN_DIGITS), 0, _NO_COUNT)
    rows, place = (numbers == 0).nonzero()[0], 0
    while len(rows):
        digits = data[starts[rows] + place] - np.uint8(ord("0"))
        numbers[rows] = np.where(digits < 10, numbers[rows] * 10 + digits, _NO_COUNT)
        place += 1
        rows = rows[(digits < 10) & (sizes[rows] > place)]
    return numbers


def _last_before(places: Ints, ends: Ints) -> Ints:
    """For each end, the last of the sorted places before it, or -1."""
    return np.append(places, -1)[places.searchsorted(ends) - 1]


def _line_spans(data: Bytes) -> tuple[Ints, Ints]:
    ends = np.flatnonzero(data == ord("\n"))
    return np.append(0, ends[:-1] + 1), ends


def _page_of_lines(block: str, first_line: int, label: str) -> _Page:
    """The count follows a line's tab or, if it has none, its last space."""
    block = block if block.endswith("\n") else block + "\n"
    data = np.frombuffer(encoded := block.encode(), np.uint8)
    starts, ends = _line_spans(data)
    outermost = data.take(np.append(starts, ends - 1))
    if ((outermost == ord(" ")) | (outermost == ord("\t"))).any():
        return _page_of_lines(_SPACES_AT_ENDS.sub("", block), first_line, label)
    tabs = np.flatnonzero(data == ord("\t"))
    one_each = len(tabs) == len(ends) and ((starts < tabs) & (tabs < ends)).all()
    cuts = tabs if one_each else _last_before(tabs, ends)
    if not one_each and len(extra := np.flatnonzero(_last_before(tabs, cuts) >= starts)):
        raise InputError(
            f"{label}, line {first_line + extra[0]}: more than two columns; keep the n-gram, with "
            "spaces between its words, and its count, or add a header that names those two"
        )
    if (cuts < starts).any():
        spaces = _last_before(np.flatnonzero(data == ord(" ")), ends)
        cuts = np.where(cuts < starts, np.maximum(spaces, starts - 1), cuts)
    filled = np.flatnonzero(ends > starts)
    counts = _plain_numbers(data, cuts[filled] + 1, ends[filled])
    for row in np.flatnonzero(counts == _NO_COUNT):
        line = filled[row]
        cell = data[cuts[line] + 1 : ends[line]].tobytes().decode()
        counts[row] = _count(cell, f"{label}, line {first_line + line}")
    return _Page(
        first_line + filled, *_words_between(encoded, starts[filled], cuts[filled]), counts
    )


def _words_between(data: bytes, starts: Ints, ends: Ints) -> tuple[Runs, Ints]:
    """The words of each span, and how many each has. A span is followed by white space."""
    codes = np.frombuffer(data, np.uint8)
    after = np.flatnonzero((codes == ord(" ")) | (codes == ord("\t")) | (codes == ord("\n")))
    first = np.append(0, after[:-1] + 1)
    begun, ended = first.searchsorted(starts), after.searchsorted(ends, "right")
    sizes = np.maximum(ended - begun, 0)
    chosen = np.repeat(begun - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
    first = first.take(chosen)
    lengths = after.take(chosen) - first
    if not lengths.all():  # Between two spaces.
        sizes = np.bincount(np.repeat(range(len(sizes)), sizes)[lengths > 0], None, len(sizes))
        first, lengths = first[lengths > 0], lengths[lengths > 0]
    return Runs.at(data, first, lengths), sizes


def _pages_of_rows(rows: Iterable[tuple[int, str, str]], label: str) -> Iterator[_Page]:
    remaining = iter(rows)
    while page := list(islice(remaining, _ROWS_A_PAGE)):
        counts = [
            int(text)
            if text.isdecimal() and len(text) <= _PLAIN_DIGITS
            else _count(text, f"{label}, line {line}")
            for line, _, text in page
        ]
        data = "".join([ngram.replace("\n", " ") + "\n" for _, ngram, _ in page]).encode()
        words = _words_between(data, *_line_spans(np.frombuffer(data, np.uint8)))
        yield _Page(np.array([row[0] for row in page]), *words, np.array(counts))


def _pages(file: OpenFile) -> Iterator[_Page]:
    label, first_line = file.label, file.opening.lstrip().partition("\n")[0].rstrip()
    titles = re.split('[,;\t|"]', first_line.casefold())
    has_header = first_line.casefold().rstrip('"').endswith(_COUNT_COLUMN) or (
        set(titles) & set(_COUNT_COLUMN) and set(titles) & set(_NGRAM_COLUMN)
    )
    if opens_like_google_books(first_line):
        yield from _pages_of_rows(google_books_rows(file.lines(), label), label)
    elif has_header or content_suffix(file.file.path) == ".csv":
        columns: list[tuple[str, ...]] = [_NGRAM_COLUMN, _COUNT_COLUMN]
        table = csv_columns(file.lines(), columns, label, "add that header")
        rows = ((line, from_spreadsheet_safe(ngram), count) for line, (ngram, count) in table)
        yield from _pages_of_rows(rows, label)
    else:
        line = 1
        for block in file.line_blocks():
            yield _page_of_lines(block, line, label)
            line += block.count("\n")


def _tables(page: _Page, label: str, lexicon: Lexicon, highest: int) -> Iterator[tuple[Ints, Ints]]:
    def refuse(rows: Ints, cause: str) -> None:
        if len(rows):
            raise InputError(f"{label}, line {page.lines[rows[0]]}: {cause}")

    ids, sizes, ends = lexicon.encode_runs(page.words), page.sizes, page.sizes.cumsum()
    refuse(np.flatnonzero(sizes == 0), "a count with no n-gram; remove the line")
    refuse(
        np.flatnonzero(sizes > highest),
        f"{sizes[(sizes > highest).argmax()]} words, over the order of {highest}; "
        "use a store of a higher order, or drop the line",
    )
    for n in np.bincount(sizes).nonzero()[0].tolist():
        rows = np.flatnonzero((sizes == n) & (page.counts > 0))
        keys = np.column_stack([ids.take(ends[rows] - back) for back in range(n, 0, -1)])
        if (odd := _has_marker_inside(keys)).any():
            # Other tools pad with "<s> <s>" and "</s> </s>"; the shorter n-gram says the same.
            padded = (keys[:, :2] == BOS).all(1) | (keys[:, -2:] == EOS).all(1)
            refuse(
                rows[odd & ~padded],
                "this n-gram crosses a sentence; remove those with <s> or </s> inside",
            )
            keys, rows = keys[~odd], rows[~odd]
        yield keys, page.counts[rows]


def _has_marker_inside(keys: Ints) -> Bools:
    found = np.zeros(len(keys), bool)
    for word, following in zip(keys.T, keys.T[1:], strict=False):
        found |= (word == EOS) | (following == BOS)
    return found


def read_counts(file: OpenFile, lexicon: Lexicon, highest: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield n-grams of one order with their counts, in no particular order."""
    last = None
    for page in read_ahead(_pages(file)):
        if len(page.lines):
            yield from _tables(last := page, file.label, lexicon, highest)
    if last and last.words.as_lines(np.arange(-last.sizes[-1], 0)).split() in _TOTALS:
        raise InputError(
            f"{file.label}, line {last.lines[-1]}: a table may not end with a total; delete the "
            "row, or move it up if it is a word"
        )


def read_word_list(path: PathLike) -> list[str]:
    """A word a line. What follows it, such as a count or a pronunciation, is ignored."""
    file = OpenFile(File(os.fspath(path)), None)
    if content_suffix(path) == ".csv":
        rows = csv_columns(file.lines(), [("word",)], file.label, "add that header")
        return [from_spreadsheet_safe(word) for _, (cell,) in rows if (word := cell.strip(" "))]
    return [word for line in file.lines() if (word := _SPACES.split(line.strip(" \t"))[0])]
