"""Parsing the lines of an ARPA file."""

from typing import Any

import numpy as np

from ngramdb.common.arrays import Bytes, Floats, Ints
from ngramdb.frozen.kernels.hashing import HASH_SEED, hashed
from ngramdb.frozen.kernels.machine import for_batches, inner

_NEWLINE, _BACKSLASH = ord("\n"), ord("\\")
_POWERS_OF_TEN = 10.0 ** np.arange(309)

# What `parse_ngrams` stopped at.
TEXT_END, SECTION_END, BAD_NUMBER, FEW_WORDS, EXTRA_FIELDS, POSITIVE = range(6)


@inner
def _blank(byte: Any) -> bool:
    return bool((byte == 32) | (byte == 9) | (byte == 13))


@inner
def _number(text: Bytes, at: int) -> tuple[float, int]:
    """A decimal number and the place after it; NaN if there is none."""
    sign = -1.0 if text[at] == 45 else 1.0
    at += (text[at] == 45) | (text[at] == 43)
    if text[at] | 32 == 105 and text[at + 1] | 32 == 110 and text[at + 2] | 32 == 102:  # "inf"
        return sign * np.inf, at + 3
    mantissa, digits, exponent, fraction = 0, 0, 0, False
    while 48 <= text[at] <= 57 or (text[at] == 46 and not fraction):
        if text[at] == 46:
            fraction = True
        elif mantissa < 10**17:
            mantissa, digits = mantissa * 10 + int(text[at]) - 48, digits + 1
            exponent -= fraction
        else:
            exponent += not fraction
        at += 1
    if text[at] | 32 == 101:  # "e"
        direction = -1 if text[at + 1] == 45 else 1
        at += 1 + ((text[at + 1] == 45) | (text[at + 1] == 43))
        power, digits = 0, digits if 48 <= text[at] <= 57 else 0
        while 48 <= text[at] <= 57:
            power, at = min(power * 10 + int(text[at]) - 48, 999), at + 1
        exponent += direction * power
    scale = _POWERS_OF_TEN[min(abs(exponent), 308)]
    value = sign * (mantissa / scale if exponent < 0 else mantissa * scale)
    return value if digits and (_blank(text[at]) or text[at] == _NEWLINE) else np.nan, at


@for_batches
def parse_ngrams(
    text: Bytes, n: int, hashes: Ints, logs: Floats, backoffs: Floats, lines: Ints
) -> tuple[int, int, int]:
    """Read the lines of an ARPA section, from a text that ends in a line end.

    Fills a row of each array for each n-gram, `lines` with where it starts. Answers the number
    of rows, the start of the line that it stopped at, and why.
    """
    rows = at = 0
    while at < len(text):
        line = at
        while _blank(text[at]):
            at += 1
        if text[at] == _NEWLINE:
            at += 1
            continue
        if text[at] == _BACKSLASH:
            return rows, line, SECTION_END
        log, at = _number(text, at)
        if not log <= 0:
            return rows, line, POSITIVE if log > 0 else BAD_NUMBER
        for place in range(n):
            while _blank(text[at]):
                at += 1
            if text[at] == _NEWLINE:
                return rows, line, FEW_WORDS
            state = HASH_SEED
            while text[at] > 32 or not (_blank(text[at]) or text[at] == _NEWLINE):
                state, at = hashed(state, text[at]), at + 1
            hashes[rows, place] = state
        while _blank(text[at]):
            at += 1
        backoff = 0.0
        if text[at] != _NEWLINE:
            backoff, at = _number(text, at)
            while _blank(text[at]):
                at += 1
            if not backoff < 1e30 or text[at] != _NEWLINE:
                return rows, line, EXTRA_FIELDS
        logs[rows], backoffs[rows], lines[rows] = log, backoff, line
        rows, at = rows + 1, at + 1
    return rows, at, TEXT_END
