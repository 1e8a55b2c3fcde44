"""Handing text to the kernel that splits and scores it.

Most text needs no normalising, and finding that out in Python takes as long as scoring it. But the
model's own words are normalised, so text goes in as it is, and again normalised only if it has an
unknown word with an unusual byte. What is doubtful even then, as markers are, is the caller's.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.arrays import Ints
from ngramdb.frozen.backoff_model import BackoffModel, address_of, kernels
from ngramdb.frozen.layout import ENDS_ITEM, ENDS_SENTENCE, ITEM_TOTALS, SEPARATES, UNUSUAL
from ngramdb.model.totals import Totals
from ngramdb.text.arguments import Tokens
from ngramdb.text.tokenizers.base import END

_NOT_A_STRING = (TypeError, AttributeError, UnicodeError)


def byte_kinds(
    separators: bytes, line_ends: bytes = b"", unusual: bytes = b""
) -> NDArray[np.uint8]:
    kinds = np.zeros(256, np.uint8)
    kinds[list(unusual)] = UNUSUAL
    kinds[list(separators)] = SEPARATES
    kinds[list(line_ends)] = SEPARATES | ENDS_SENTENCE
    kinds[0] = SEPARATES | ENDS_SENTENCE | ENDS_ITEM
    return kinds


def item_scorer() -> Any:
    """Takes a model's address, the bytes, the address of their kinds, `bos` and `eos`."""
    return kernels().entry_point(kernels().text.score_item, 0, b"", 0, True, True)


class PlainText:
    def __init__(self, arrays: BackoffModel) -> None:
        self._address = arrays.address
        self._tokenizer = tokenizer = arrays.header.tokenizer
        self._splits = bool(separators := tokenizer.separators)
        self._takes_raw_text = self._splits and not tokenizer.lowercase and arrays.has_normal_words
        self._kinds = (
            byte_kinds(separators, b"\n\r", b">" + bytes(range(128, 256))),
            byte_kinds(separators, b"\n\r"),
        )
        self._raw, self._normal = map(address_of, self._kinds)
        self._score: Any = self._splits and item_scorer()

    def _normalised(self, item: Any) -> str:
        """Empty, and so doubtful, if it has an end marker, after which a name may follow."""
        return "" if END in item else self._tokenizer.spaced(item)

    def score(self, item: Any, bos: bool, eos: bool) -> float:
        """The natural log, or NaN if it is doubtful."""
        log: float = math.nan
        try:
            if self._takes_raw_text:
                log = self._score(self._address, str.encode(item), self._raw, bos, eos)
            if log != log and self._splits:
                text = str.encode(self._normalised(item))
                log = self._score(self._address, text, self._normal, bos, eos)
        except _NOT_A_STRING:
            pass
        return log

    def totals(self, items: list[Tokens], bos: bool, eos: bool) -> tuple[Totals, Ints]:
        """Also the doubtful items, whose totals are void."""
        rows = np.ones(len(items), ITEM_TOTALS)
        try:
            if self._takes_raw_text:
                rows = self._rows(items, self._raw, bos, eos)
            if self._splits and len(again := rows["doubts"].nonzero()[0]):
                normal = [self._normalised(items[at]) for at in again.tolist()]
                rows[again] = self._rows(normal, self._normal, bos, eos)
        except _NOT_A_STRING:
            pass
        return Totals(*(rows[name] for name in Totals._fields)), rows["doubts"].nonzero()[0]

    def _rows(self, items: Any, kinds: int, bos: bool, eos: bool) -> NDArray[np.void]:
        rows, text = np.zeros(len(items), ITEM_TOTALS), b"\0".join(map(str.encode, items))
        if not kernels().text.score_items(self._address, text, kinds, bool(bos), bool(eos), rows):
            rows["doubts"] = 1  # One of them holds a NUL.
        return rows
