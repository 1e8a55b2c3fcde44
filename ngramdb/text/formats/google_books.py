"""Google Books n-gram counts, which are given by year.

teapot ⇥ 1950 ⇥ 40 ⇥ 7             2012: year, count, volumes (2009 has pages before volumes)
teapot ⇥ 1950,40,7 ⇥ 1951,60,9     2020: all the years on one line
"""

import re
from collections.abc import Iterable, Iterator

from ngramdb.common.errors import InputError
from ngramdb.common.feedback import log, plural

_YEAR = "[12][0-9]{3}"
_ROW = re.compile(
    rf"([^\t]+)(?:\t{_YEAR}\t([0-9]+)(?:\t[0-9]+){{1,2}}|((?:\t{_YEAR},[0-9]+,[0-9]+)+))"
)
_COUNT_OF_YEAR = re.compile(",([0-9]+),")
_TAGS = r"NOUN|VERB|ADJ|ADV|PRON|DET|ADP|NUM|CONJ|PRT|X|\."
# A tagged row, `teapot_NOUN` or `the _NOUN_`, repeats what the plain rows count.
_TAGGED = re.compile(rf"(?:\S_(?:{_TAGS})|(?<!\S)_(?:{_TAGS}|ROOT)_)(?!\S)")
_BOUNDARY = re.compile(r"(?<!\S)_(START|END)_(?!\S)")
_MARKERS = {"START": "<s>", "END": "</s>"}


def opens_like_google_books(first_line: str) -> bool:
    return bool(_ROW.fullmatch(first_line))


def google_books_rows(lines: Iterable[str], label: str) -> Iterator[tuple[int, str, str]]:
    """The first line's number, the n-gram and its count over all years."""
    first, ngram, total, tagged = 0, "", 0, 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (row := _ROW.fullmatch(line.rstrip())):
            raise InputError(
                f"{label}, line {number}: not an n-gram with years and counts, as the first line "
                "is; keep Google Books counts in files of their own"
            )
        if _TAGGED.search(row[1]):
            tagged += 1
            continue
        if row[1] != ngram:
            if ngram:
                yield first, _with_markers(ngram), str(total)
            first, ngram, total = number, row[1], 0
        total += int(row[2]) if row[2] else sum(map(int, _COUNT_OF_YEAR.findall(row[3])))
    if ngram:
        yield first, _with_markers(ngram), str(total)
    if tagged:
        log.warning("%s: left out %s with part-of-speech tags", label, plural(tagged, "row"))


def _with_markers(ngram: str) -> str:
    return _BOUNDARY.sub(lambda found: _MARKERS[found[1]], ngram)
