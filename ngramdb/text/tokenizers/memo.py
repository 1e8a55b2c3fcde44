"""Tokenising without making a string of every token.

Most of a text is the same few thousand words again. This remembers, in arrays, the id that each
short run of bytes between spaces was given, and asks the tokenizer only about the others.

In: text. Out: an id for each run. A run's first 16 bytes are its key, as two numbers:

    text     the   cat   the   ⏎
    starts   1     5     9     13
    sizes    3     3     3     1      a line's end is the run NUL, whose key is 0
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.arrays import Ints
from ngramdb.text.tokenizers.base import BREAK, Tokenizer

_SLOT_BITS = 19
_LONGEST = 16
# For each size, the bits of each half of the key that lie within the run.
_LOW_MASKS = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(_LONGEST + 1)], np.uint64)
_HIGH_MASKS = np.concatenate([np.zeros(8, np.uint64), _LOW_MASKS[:9]])
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
# A slot's columns; a fourth pads it to 32 bytes. All zeros is right for BREAK, whose id is -1.
_LOW, _HIGH, _ID_PLUS_ONE = range(3)


class _Runs(NamedTuple):
    starts: Ints
    sizes: Ints
    low: NDArray[np.uint64]
    high: NDArray[np.uint64]


def _runs_between_spaces(data: bytes) -> _Runs:
    spaces = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(" "))
    starts, sizes = spaces[:-1] + 1, np.diff(spaces) - 1
    if not sizes.all():
        starts, sizes = starts[sizes > 0], sizes[sizes > 0]
    # Overlapping items, one at each byte, so that one gather fetches every run's first bytes.
    windows = np.ndarray(len(data), f"V{_LONGEST}", data + bytes(_LONGEST), strides=(1,))
    low, high = windows[starts].view("<u8").reshape(-1, 2).T
    low = low & _LOW_MASKS.take(sizes, mode="clip")
    return _Runs(starts, sizes, low, high & _HIGH_MASKS.take(sizes, mode="clip"))


def _slots_of(runs: _Runs) -> Ints:
    hashed = (runs.low + runs.high * _MULTIPLIERS[1]) * _MULTIPLIERS[0]
    slots: Ints = (hashed >> np.uint64(64 - _SLOT_BITS)).view(np.int64)
    return slots


class Memo:
    """A hash table in which a newcomer simply takes its slot."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._table = np.zeros((1 << _SLOT_BITS, 4), np.uint64)

    def ids(self, text: str, encode: Callable[[list[str]], Ints]) -> Ints | None:
        """None if some run between spaces is not exactly one token."""
        data = b" %b " % text.encode().replace(b"\n", b" \0 ").replace(b"\t", b" ")
        runs = _runs_between_spaces(data)
        slots = _slots_of(runs)
        found = self._table.take(slots, 0)
        ids: Ints = found[:, _ID_PLUS_ONE].astype(np.int32) - 1
        other_key = (found[:, _LOW] != runs.low) | (found[:, _HIGH] != runs.high)
        if len(new := np.flatnonzero(other_key | (runs.sizes > _LONGEST))):
            if (tokens := self._tokenise(data, runs.starts[new], runs.sizes[new])) is None:
                return None
            ids[new] = encode(tokens)
            self._remember(new[(runs.sizes[new] <= _LONGEST) & (slots[new] > 0)], runs, slots, ids)
        return ids

    def _tokenise(self, data: bytes, starts: Ints, sizes: Ints) -> list[str] | None:
        """All the runs in one call, a line each."""
        spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        tokens = self._tokenizer.tokens(b"\n".join([data[a:b] for a, b in spans]).decode())
        breaks = len(starts) - 1
        one_each = len(tokens) == len(starts) + breaks and tokens[1::2].count(BREAK) == breaks
        return tokens[::2] if one_each else None

    def _remember(self, chosen: Ints, runs: _Runs, slots: Ints, ids: Ints) -> None:
        rows = np.zeros((len(chosen), 4), np.uint64)
        rows[:, _LOW], rows[:, _HIGH] = runs.low[chosen], runs.high[chosen]
        rows[:, _ID_PLUS_ONE] = ids[chosen] + 1
        self._table[slots[chosen]] = rows
