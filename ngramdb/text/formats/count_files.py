"""Files of n-gram counts (SRILM's `w1 w2<TAB>count`, or CSV with a header), and word lists."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Ints
from ngramdb.common.errors import InputError
from ngramdb.common.outputs import PathLike
from ngramdb.text.formats.delimited import csv_columns, from_spreadsheet_safe
from ngramdb.text.formats.documents import Document, ReadOptions
from ngramdb.text.formats.files import File, content_suffix
from ngramdb.text.tokenizers.sentences import BOS, EOS, GAP, Lexicon

MAX_COUNT = 1 << 46
_PAGE = 1 << 15
_NGRAM_COLUMN = ("ngram", "n-gram", "ngrams", "gram", "phrase", "word", "token", "term", "text")
_COUNT_COLUMN = ("count", "counts", "freq", "frequency", "occurrences")
# "1,234" and "1.234" can only be thousands, as a count is whole. "1.000" might be either.
_GROUPED = re.compile(r"\d{1,3}(?:[, '’\xa0\u202f]\d{3})+|\d{1,3}(?:\.\d{3}){2,}", re.ASCII)
_WHOLE = re.compile(r"\+?(\d{1,20})(?:[.,](?:0|00|0000+))?", re.ASCII)
_SPACES = re.compile("[ \t]+")


def _count(text: str) -> int:
    """-1 if it is not a count."""
    if len(text) < 14 and text.isdecimal():
        return int(text)
    text = text.strip()
    whole = _WHOLE.fullmatch(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
    return int(whole[1]) if whole and int(whole[1]) <= MAX_COUNT else -1


class _Page(NamedTuple):
    lines: Sequence[int]
    ngrams: Sequence[str]
    counts: Sequence[str]


def _pages(document: Document) -> Iterator[_Page]:
    first_line = document.opening.lstrip().partition("\n")[0].rstrip()
    has_header = first_line.casefold().rstrip('"').endswith(_COUNT_COLUMN)
    if has_header or content_suffix(document.file.path) == ".csv":
        columns: list[tuple[str, ...]] = [_NGRAM_COLUMN, _COUNT_COLUMN]
        rows = csv_columns(document.lines(), columns, document.file.label, "add that header")
        while page := list(islice(rows, _PAGE)):
            ngrams = [from_spreadsheet_safe(cells[0]).replace("\n", " ") for _, cells in page]
            yield _Page([line for line, _ in page], ngrams, [cells[1] for _, cells in page])
        return
    lines, start = document.lines(), 1
    while some := [line.rstrip(" \t") for line in islice(lines, _PAGE)]:
        numbers = [number for number, line in enumerate(some, start) if line]
        fields = [line.rpartition("\t" if "\t" in line else " ") for line in some if line]
        yield _Page(numbers, [field[0] for field in fields], [field[2] for field in fields])
        start += len(some)


def _tables(page: _Page, label: str, lexicon: Lexicon, highest: int) -> Iterator[tuple[Ints, Ints]]:
    def refuse(faulty: Bools, cause: str) -> None:
        if faulty.any():
            raise InputError(f"{label}, line {page.lines[int(faulty.argmax())]}: {cause}")

    counts = np.array(list(map(_count, page.counts)), np.int64)
    unread = page.counts[int(counts.argmin())][:30]
    refuse(
        counts < 0,
        f"the count {unread!r} is not a whole number from 0 to {MAX_COUNT:,}; "
        "write it in plain digits, last on the line",
    )
    ids = lexicon.encode_block("\n".join(page.ngrams) + "\n")
    ends = np.flatnonzero(ids == GAP)
    sizes = np.diff(ends, prepend=-1) - 1
    refuse(sizes == 0, "a count with no n-gram; remove the line")
    refuse(
        sizes > highest,
        f"{sizes[(sizes > highest).argmax()]} words, over the order of {highest}; "
        "use a store of a higher order, or drop the line",
    )
    for order in np.unique(sizes).tolist():
        chosen = (sizes == order) & (counts > 0)
        keys = ids[ends[chosen, None] + np.arange(-order, 0)]
        # Other tools pad with "<s> <s>" and "</s> </s>"; the shorter n-gram says the same.
        padded = (keys[:, 1:2] == BOS).any(1) & (keys[:, 0] == BOS)
        padded |= (keys[:, -2:-1] == EOS).any(1) & (keys[:, -1] == EOS)
        crossing = np.zeros(len(sizes), bool)
        crossing[chosen] = ((keys[:, 1:] == BOS) | (keys[:, :-1] == EOS)).any(1) & ~padded
        refuse(crossing, "this n-gram crosses a sentence; remove those with <s> or </s> inside")
        yield keys[~padded], counts[chosen][~padded]


def read_counts(document: Document, lexicon: Lexicon, highest: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield n-grams of one order with their counts, in no particular order."""
    total, last = 0, None
    for page in _pages(document):
        if page.lines:
            last = page
            for keys, counts in _tables(page, document.file.label, lexicon, highest):
                total += int(counts.sum())
                yield keys, counts
    is_sum = last and len(last.lines) > 2 and 2 * _count(last.counts[-1]) == total
    if last and is_sum and last.ngrams[-1].casefold() in ("total", "sum"):
        raise InputError(
            f"{document.file.label}, line {last.lines[-1]}: this looks like the sum of the rows "
            "above; delete it, or move it up if it is a word"
        )


def read_word_list(path: PathLike) -> list[str]:
    """A word a line. What follows it, such as a count or a pronunciation, is ignored."""
    document = Document(File(os.fspath(path)), ReadOptions())
    if content_suffix(path) == ".csv":
        rows = csv_columns(document.lines(), [("word",)], document.file.label, "add that header")
        return [from_spreadsheet_safe(word) for _, (word,) in rows if word]
    return [word for line in document.lines() if (word := _SPACES.split(line.strip(" \t"))[0])]
