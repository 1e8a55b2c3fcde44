"""Reading ARPA files, as other tools really write them, into hash tables."""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from ngramdb.common.arrays import NOT_FOUND, Ints
from ngramdb.common.errors import InputError
from ngramdb.common.threads import read_ahead, threaded_map, usable_cores
from ngramdb.frozen.backoff_model import (
    MAX_FROZEN_ORDER,
    ids_of_hashes,
    kernels,
    spelled,
    word_table,
)
from ngramdb.frozen.hashed import HashedModel
from ngramdb.frozen.layout import VALUE, empty_table, packed_weights, unigram_table
from ngramdb.frozen.trie import NOT_NORMALISED, Header, key_of, slices
from ngramdb.text.formats.decoding import count_lines, decoded, whole_lines
from ngramdb.text.formats.files import File
from ngramdb.text.tokenizers.base import CAPITAL_UNKNOWN, MARKERS, UNKNOWN, Tokenizer
from ngramdb.text.tokenizers.sentences import UNK

MISSING_UNKNOWN_LOG = -100.0  # As in KenLM.
_DECLARATION = re.compile(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_SECOND_FIELD = re.compile(r"^[ \t]*[^ \t\n]+[ \t]+([^ \t\n]+)", re.MULTILINE)
_BLOCK = 1 << 23
_SPAN = 1 << 19


class _Rows(NamedTuple):
    ngrams: Ints
    values: Ints


class _Lines(NamedTuple):
    words: Ints
    values: Ints
    starts: Ints


class _Cursor:
    """A place in the file's text, which is held a block of whole lines at a time."""

    def __init__(self, path: str, encoding: str | None) -> None:
        self.path = path
        texts = whole_lines(decoded(File(path).byte_blocks(_BLOCK), path, encoding), path)
        ended = (text if text.endswith("\n") else text + "\n" for text in texts)
        self._blocks = read_ahead(map(str.encode, ended))
        self.block, self.at, self._lines_before = b"", 0, 0

    def has_more(self) -> bool:
        if self.at == len(self.block) and (following := next(self._blocks, None)):
            self._lines_before += count_lines(self.block)
            self.block, self.at = following, 0
        return self.at < len(self.block)

    def spans(self) -> list[tuple[int, int]]:
        """The rest of the block, cut between lines."""
        size = len(self.block)
        cuts = {self.block.index(b"\n", at) + 1 for at in range(self.at + _SPAN, size, _SPAN)}
        return list(pairwise(sorted({self.at, *cuts, size})))

    def next_line(self) -> bytes | None:
        """The next line that is not blank."""
        while self.has_more():
            start, self.at = self.at, self.block.index(b"\n", self.at) + 1
            if line := self.block[start : self.at].strip():
                return line
        return None

    def error(self, cause: str, at: int | None = None) -> InputError:
        """About the line that starts at `at`, or else the one just read."""
        line = self._lines_before + self.block.count(b"\n", 0, self.at if at is None else at)
        return InputError(f"{self.path}, line {max(line + (at is not None), 1)}: {cause}")


def read_arpa(path: str, tokenizer: Tokenizer, encoding: str | None = None) -> HashedModel:
    cursor = _Cursor(path, encoding)
    normalised = not (cursor.has_more() and cursor.block.startswith(NOT_NORMALISED))
    declared, line = _read_header(cursor)
    sections: list[_Rows] = []
    for n, size in enumerate(declared, 1):
        _expect(cursor, line, f"\\{n}-grams:")
        if n == 1:
            words, values, found = _read_unigrams(cursor)
            table = word_table(spelled([*words, CAPITAL_UNKNOWN]), len(words) + 1)
            table[table[:, VALUE] == len(words), VALUE] = UNK
            sections.append(_Rows(np.arange(len(words))[:, None], values))
        else:
            sections.append(_read_ngrams(cursor, n, table, len(words)))
            found = len(sections[-1].values)
        line = cursor.next_line()
        if line is not None and found != size:
            raise cursor.error(
                f"the header promises {size:,} {n}-grams and {found:,} came; "
                "correct the header or export the file again"
            )
    _expect(cursor, line, "\\end\\")
    orders = _hashed(sections)
    header = Header(tokenizer, "arpa", normalised, {"read_from": path})
    sizes = [len(words), *declared[1:]]
    checksum = reduce(lambda so_far, own: zlib_ng.crc32(own.data, so_far), [table, *orders], 0)
    return HashedModel(header, sizes, spelled(words), table, checksum, orders, None, False)


def _expect(cursor: _Cursor, line: bytes | None, wanted: str) -> None:
    if line is None:
        raise cursor.error(f"the file is cut off before {wanted}; copy or export it again")
    if line != wanted.encode():
        raise cursor.error(f"expected {wanted}, not {line[:40].decode(errors='replace')!r}")


def _read_header(cursor: _Cursor) -> tuple[list[int], bytes | None]:
    while (line := cursor.next_line()) != b"\\data\\":
        if line and line.split()[0] in (b"iARPA", b"qARPA"):
            raise cursor.error(
                f"this is IRSTLM's {line.split()[0].decode()}, whose numbers are not ARPA's; "
                "convert it with compile-lm --text=yes"
            )
        if line is None:
            raise InputError(
                f"{cursor.path} is not a store, a compiled model or an ARPA file (it has no "
                "\\data\\ line); the model is the first argument"
            )
    declared: list[int] = []
    while (line := cursor.next_line()) and (declaration := _DECLARATION.fullmatch(line)):
        if int(declaration[1]) != len(declared) + 1 or len(declared) == MAX_FROZEN_ORDER:
            raise cursor.error(
                f"the orders must be listed from 1 up, to {MAX_FROZEN_ORDER} at most"
            )
        declared.append(int(declaration[2]))
    if not declared:
        raise cursor.error("expected `ngram 1=COUNT` after \\data\\")
    return declared, line


def _parsed(cursor: _Cursor, n: int, finish: Callable[[Ints], Ints]) -> Iterator[_Lines]:
    """A section's lines, a part of a block at a time. `finish` works on each part's hashes."""
    kernel = kernels().arpa_lines
    causes = {
        kernel.BAD_NUMBER: "the line does not start with a log probability",
        kernel.POSITIVE: "the log probability is above 0",
        kernel.FEW_WORDS: f"fewer than {n} words",
        kernel.EXTRA_FIELDS: f"more than {n} words and a back-off weight",
    }

    def parse(span: tuple[int, int]) -> tuple[_Lines, int, int]:
        start, end = span
        text = np.frombuffer(cursor.block, np.uint8, end - start, start)
        most = len(text) // (2 * n + 2) + 1
        hashes, (logs, backoffs) = np.empty((most, n), np.int64), np.empty((2, most), np.float32)
        starts = np.empty(most, np.int64)
        rows, stop, reason = kernel.parse_ngrams(text, n, hashes, logs, backoffs, starts)
        lines = _Lines(
            finish(hashes[:rows]),
            packed_weights(logs[:rows], backoffs[:rows]),
            starts[:rows] + start,
        )
        return lines, start + stop, reason

    while cursor.has_more():
        for lines, stop, reason in threaded_map(parse, cursor.spans(), usable_cores()):
            if reason in causes:
                raise cursor.error(f"{causes[reason]}; the file is damaged or cut off", stop)
            yield lines
            cursor.at = stop
            if reason == kernel.SECTION_END:
                return


def _read_unigrams(cursor: _Cursor) -> tuple[list[str], Ints, int]:
    """The words, markers first, their entries, and the number of lines."""
    words: list[str] = []
    values: list[int] = []
    for _, own, starts in _parsed(cursor, 1, lambda hashes: hashes):
        if len(starts):
            text = cursor.block[starts[0] : cursor.block.index(b"\n", starts[-1])].decode()
            words += _SECOND_FIELD.findall(text)
            values += own.tolist()
    if UNKNOWN not in words:  # Beside it, `<UNK>` was a word like any other to the file's maker.
        words = [UNKNOWN if word == CAPITAL_UNKNOWN else word for word in words]
    listed = dict(zip(reversed(words), reversed(values), strict=True))  # The first of two wins.
    listed.setdefault(MARKERS[UNK], packed_weights(np.array([MISSING_UNKNOWN_LOG]), np.zeros(1))[0])
    for marker in MARKERS:
        if marker not in listed and cursor.has_more():
            raise cursor.error(f"the unigrams lack {marker}, so sentences cannot be scored; add it")
    ordered = dict.fromkeys(MARKERS, 0) | dict(reversed(listed.items()))
    return list(ordered), np.array(list(ordered.values()), np.int64), len(words)


def _read_ngrams(cursor: _Cursor, n: int, table: Ints, words: int) -> _Rows:
    ngrams, values = [np.empty((0, n), np.int32)], [np.empty(0, np.int64)]

    def ids_of(hashes: Ints) -> Ints:
        return ids_of_hashes(table, hashes.ravel(), words, NOT_FOUND).reshape(hashes.shape)

    for ids, own, starts in _parsed(cursor, n, ids_of):
        if ids.min(initial=0) == NOT_FOUND:
            start = int(starts[(ids == NOT_FOUND).any(1).argmax()])
            raise cursor.error("a word here is not among the unigrams; add it there", start)
        ngrams.append(ids)
        values.append(own)
    return _Rows(np.concatenate(ngrams), np.concatenate(values))


def _slots(orders: list[Ints], ngrams: Ints) -> Ints:
    slots = ngrams[:, 0]
    for table, words in zip(orders[1:], ngrams.T[1:], strict=False):
        slots = kernels().hashing.find(table, key_of(slots, words))
    return slots


def _hashed(sections: list[_Rows]) -> list[Ints]:
    orders = [unigram_table(sections[0].values)]
    while len(orders) < len(sections):
        ngrams, values = sections[len(orders)]
        table, parts = empty_table(len(values)), list(slices(len(values), 1 << 16))
        found = threaded_map(lambda part: _slots(orders, ngrams[part, :-1]), parts, usable_cores())  # noqa: B023
        orphans = []
        for part, parents in zip(parts, found, strict=True):
            if parents.min() == NOT_FOUND:
                orphans.append(ngrams[part][parents == NOT_FOUND, :-1])
            else:
                kernels().hashing.insert(table, key_of(parents, ngrams[part, -1]), values[part])
        if not orphans:
            orders.append(table)
            continue
        # Pruning can drop a prefix. It goes back in with no probability, and its order is redone.
        orders.pop()
        prefixes, below = np.unique(np.concatenate(orphans), axis=0), sections[len(orders)]
        blanks = packed_weights(np.full(len(prefixes), np.nan), np.zeros(len(prefixes)))
        sections[len(orders)] = _Rows(
            np.concatenate([below.ngrams, prefixes]), np.concatenate([below.values, blanks])
        )
    return orders
