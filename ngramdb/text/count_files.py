"""Files of n-gram counts (SRILM's `w1 w2<TAB>count`, or CSV with a header), and word lists."""

import os
import re
from array import array
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import InputError
from ngramdb.common.outputs import PathLike
from ngramdb.text.documents import Document, Reading
from ngramdb.text.files import File, content_suffix
from ngramdb.text.records import csv_columns, from_spreadsheet_safe
from ngramdb.text.sentences import BOS, EOS, Lexicon

MAX_COUNT = 1 << 46
_NGRAM_COLUMN = ("ngram", "n-gram", "ngrams", "gram", "phrase", "word", "token", "term", "text")
_COUNT_COLUMN = ("count", "counts", "freq", "frequency", "occurrences")
# "1,234" and "1.234" can only be thousands, as a count is whole. "1.000" might be either.
_GROUPED = re.compile(r"\d{1,3}(?:[, '’\xa0\u202f]\d{3})+|\d{1,3}(?:\.\d{3}){2,}", re.ASCII)
_WHOLE = re.compile(r"\+?(\d{1,20})(?:[.,](?:0|00|0000+))?", re.ASCII)
_SPACES = re.compile("[ \t]+")


def _count(text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 14:
        return int(text)
    text = text.strip()
    if _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)
    if not (whole := _WHOLE.fullmatch(text)) or int(whole[1]) > MAX_COUNT:
        raise InputError(
            f"the count {text[:30]!r} is not a whole number from 0 to {MAX_COUNT:,}; "
            "write it in plain digits, last on the line"
        )
    return int(whole[1])


def _entries(document: Document) -> Iterator[tuple[int, list[str]]]:
    first_line = document.opening.lstrip().partition("\n")[0].rstrip()
    has_header = first_line.casefold().rstrip('"').endswith(_COUNT_COLUMN)
    if has_header or content_suffix(document.file.path) == ".csv":
        columns: list[tuple[str, ...]] = [_NGRAM_COLUMN, _COUNT_COLUMN]
        rows = csv_columns(document.lines(), columns, document.file.label, "add that header")
        yield from ((line, [from_spreadsheet_safe(ngram), count]) for line, (ngram, count) in rows)
        return
    for number, line in enumerate(document.lines(), 1):
        if line := line.strip(" \t"):
            ngram, _, count = line.rpartition("\t" if "\t" in line else " ")
            yield number, [ngram, count]


def read_counts(document: Document, lexicon: Lexicon, highest: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield n-grams of one order with their counts, in no particular order."""
    entries = _entries(document)
    while page := list(islice(entries, 1 << 16)):
        tokens: list[str] = []
        orders, counts = array("q"), array("q")
        for line, (ngram, count) in page:
            try:
                counts.append(_count(count))
                if not (ngram := ngram.strip(" \t")):
                    raise InputError("a count with no n-gram; remove the line")
            except InputError as error:
                raise InputError(f"{document.file.label}, line {line}: {error}") from error
            words = _SPACES.split(ngram) if "  " in ngram or "\t" in ngram else ngram.split(" ")
            if len(words) > highest:
                raise InputError(
                    f"{document.file.label}, line {line}: {len(words)} words, over the order of "
                    f"{highest}; use a store of a higher order, or drop the line"
                )
            orders.append(len(words))
            tokens += words
        normal = {token: lexicon.tokenizer.ready(token) or token for token in set(tokens)}
        ids = lexicon.encode(list(map(normal.__getitem__, tokens)))
        sizes = np.array(orders)
        starts = sizes.cumsum() - sizes
        for order in np.unique(sizes).tolist():
            rows = ((sizes == order) & (np.array(counts) > 0)).nonzero()[0]
            keys = ids[starts[rows, None] + np.arange(order)]
            # Other tools pad with "<s> <s>" and "</s> </s>"; the shorter n-gram says the same.
            padded = (keys[:, 1:2] == BOS).any(1) & (keys[:, 0] == BOS)
            padded |= (keys[:, -2:-1] == EOS).any(1) & (keys[:, -1] == EOS)
            crossing = ((keys[:, 1:] == BOS) | (keys[:, :-1] == EOS)).any(1) & ~padded
            if crossing.any():
                raise InputError(
                    f"{document.file.label}, line {page[rows[crossing.argmax()]][0]}: this n-gram "
                    "crosses a sentence boundary; remove those with <s> or </s> inside"
                )
            yield keys[~padded], np.array(counts)[rows[~padded]]


def read_word_list(path: PathLike) -> list[str]:
    """A word a line. What follows it, such as a count or a pronunciation, is ignored."""
    document = Document(File(os.fspath(path)), Reading())
    if content_suffix(path) == ".csv":
        rows = csv_columns(document.lines(), [("word",)], document.file.label, "add that header")
        return [from_spreadsheet_safe(word) for _, (word,) in rows if word]
    return [word for line in document.lines() if (word := _SPACES.split(line.strip(" \t"))[0])]
