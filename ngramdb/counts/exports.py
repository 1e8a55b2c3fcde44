"""Counts and the vocabulary as files for other tools."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from ngramdb.common.feedback import log
from ngramdb.counts.snapshot import Snapshot
from ngramdb.text.formats.delimited import spreadsheet_safe
from ngramdb.text.formats.line_writing import require_unspaced
from ngramdb.text.tokenizers.sentences import FIRST_WORD

Page = Iterable[tuple[Any, ...]]  # Rows of a text and its count.


def ranked_words(snapshot: Snapshot) -> list[tuple[str, int]]:
    """Words and their counts, most frequent first and ties alphabetical; no markers."""
    ids, words = snapshot.vocabulary()
    counts = snapshot.counts(ids[FIRST_WORD:, None])[:, 0].tolist()
    ranked = sorted(zip(words[FIRST_WORD:], counts, strict=True))
    return sorted(ranked, key=lambda entry: -entry[1])


def count_pages(snapshot: Snapshot) -> Iterator[Page]:
    ids, words = snapshot.vocabulary()
    require_unspaced(words, "a count file")
    if any(word.startswith("##") for word in words):
        log.warning("SRILM will skip the lines that start with ##, as some of these words do")
    spelling = np.empty(ids[-1] + 1, object)
    spelling[ids] = words
    for n in range(1, snapshot.order + 1):
        for rows in snapshot.ngram_pages(n):
            columns = (spelling[column].tolist() for column in rows.T[:n])
            yield zip(map(" ".join, zip(*columns, strict=True)), rows[:, n].tolist(), strict=True)


def write_pages(pages: Iterable[Page], stream: BinaryIO, csv_header: list[str] | None) -> None:
    """Lines of text, tab and count; or, given its header, CSV."""
    if csv_header:
        stream.write(f"{','.join(csv_header)}\r\n".encode())
    for page in pages:
        text = io.StringIO(newline="")
        if csv_header:
            csv.writer(text).writerows((spreadsheet_safe(row[0]), *row[1:]) for row in page)
        else:
            text.write("".join([f"{ngram}\t{count}\n" for ngram, count in page]))
        stream.write(text.getvalue().encode())
