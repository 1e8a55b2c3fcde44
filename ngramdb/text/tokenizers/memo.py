"""Tokenising without making a string of every token.

Most of a text is the same few thousand words again. This remembers, in arrays, the ids that each
short run of bytes between spaces was given, and asks the tokenizer only about the others.

In: the runs of a text. Out: their tokens' ids. A run's first 16 bytes are its key:

    text     the   cat,   the   ⏎
    starts   1     5      10    14
    sizes    3     4      3     1      a line's end is the run NUL, whose key is 0
    ids      3     4 5    3     -1
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.arrays import Bytes, Ints

# Takes runs, a line each. Gives their ids, with a negative one wherever a line ends.
EncodeLines = Callable[[str], Ints]

_FIRST_SLOT_BITS, _LAST_SLOT_BITS = 18, 22
_LONGEST = 16
_MOST_TOKENS = 4
# For each size, the bits of each half of the key that lie within the run.
_LOW_MASKS = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(_LONGEST + 1)], np.uint64)
_HIGH_MASKS = np.concatenate([np.zeros(8, np.uint64), _LOW_MASKS[:9]])
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_SLOT = np.dtype([("low", "u8"), ("high", "u8"), ("ids", "i4", _MOST_TOKENS)])
_LINE_END, _NO_TOKEN = -1, -2


class Runs(NamedTuple):
    data: bytes
    starts: Ints
    sizes: Ints
    low: NDArray[np.uint64]  # The halves of each key.
    high: NDArray[np.uint64]

    @classmethod
    def at(cls, data: bytes, starts: Ints, sizes: Ints) -> "Runs":
        # Overlapping items, one at each byte, so that one gather fetches every run's first bytes.
        windows = np.ndarray(len(data), f"V{_LONGEST}", data + bytes(_LONGEST), strides=(1,))
        low, high = windows[starts].view("<u8").reshape(-1, 2).T
        low = low & _LOW_MASKS.take(sizes, mode="clip")
        high = high & _HIGH_MASKS.take(sizes, mode="clip")
        return cls(data, starts, sizes, low, high)

    @classmethod
    def of(cls, text: str) -> "Runs":
        data = b" %b " % text.encode().replace(b"\n", b" \0 ").replace(b"\t", b" ")
        spaces = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(" "))
        starts, sizes = spaces[:-1] + 1, np.diff(spaces) - 1
        if not sizes.all():
            starts, sizes = starts[sizes > 0], sizes[sizes > 0]
        return cls.at(data, starts, sizes)

    def as_lines(self, chosen: Ints) -> str:
        sizes = self.sizes[chosen] + 1
        ends = sizes.cumsum()
        places = np.repeat(self.starts[chosen] - ends + sizes, sizes) + np.arange(ends[-1])
        lines: Bytes = np.frombuffer(self.data, np.uint8).take(places, mode="clip")
        lines[ends - 1] = ord("\n")
        return lines.tobytes().decode()


class Memo:
    """A hash table in which a newcomer simply takes its slot. It grows as it fills."""

    def __init__(self) -> None:
        self._one_each = True  # Whether every run so far has been exactly one token.
        self._make_table(_FIRST_SLOT_BITS, np.empty(0, _SLOT))

    def _make_table(self, bits: int, entries: NDArray[np.void]) -> None:
        self._bits, self._stored = bits, 0
        self._table = np.zeros(1 << bits, _SLOT)
        self._table["ids"][0] = [_LINE_END] + [_NO_TOKEN] * (_MOST_TOKENS - 1)
        self._store(entries)

    def _slots(self, low: NDArray[np.uint64], high: NDArray[np.uint64]) -> Ints:
        hashed = (low + high * _MULTIPLIERS[1]) * _MULTIPLIERS[0]
        slots: Ints = (hashed >> np.uint64(64 - self._bits)).view(np.int64)
        return slots

    def ids(self, runs: Runs, encode: EncodeLines) -> Ints:
        found = self._table.take(self._slots(runs.low, runs.high))
        other_key = (found["low"] != runs.low) | (found["high"] != runs.high)
        new = np.flatnonzero(other_key | (runs.sizes > _LONGEST))
        if not len(new):
            return self._flattened(found["ids"])
        encoded = encode(runs.as_lines(new))
        ends = np.flatnonzero(encoded < 0)
        tokens = np.diff(ends, prepend=-1) - 1
        self._one_each &= bool((tokens == 1).all())
        places = np.arange(_MOST_TOKENS)
        first_few = encoded.take((ends - tokens)[:, None] + places, mode="clip")
        found["ids"][new] = np.where(places < tokens[:, None], first_few, _NO_TOKEN)
        fits = (tokens <= _MOST_TOKENS) & (runs.sizes[new] <= _LONGEST)
        entries = found.take(new[fits])
        entries["low"], entries["high"] = runs.low[new[fits]], runs.high[new[fits]]
        self._store(entries)
        ids = self._flattened(found["ids"])
        if tokens.max() <= _MOST_TOKENS:
            return ids
        # The further tokens of a run that has many go in after its first few.
        run_ends = (found["ids"] != _NO_TOKEN).sum(1).cumsum()
        place_in_run = np.arange(len(encoded)) - np.repeat(ends - tokens, tokens + 1)
        further = (place_in_run >= _MOST_TOKENS) & (encoded >= 0)
        return np.insert(ids, np.repeat(run_ends[new], tokens + 1)[further], encoded[further])

    def _flattened(self, ids: Ints) -> Ints:
        if self._one_each:
            return ids[:, 0].copy()
        flat = ids.ravel()
        return flat.take(np.flatnonzero(flat != _NO_TOKEN))

    def _store(self, entries: NDArray[np.void]) -> None:
        slots = self._slots(entries["low"], entries["high"])
        free = slots > 0  # The first is for a line's end.
        # As opaque items, so that two runs with one slot cannot leave it half of each.
        opaque = f"V{_SLOT.itemsize}"
        self._table.view(opaque)[slots[free]] = entries.view(opaque)[free]
        self._stored += len(entries)
        if self._stored > len(self._table) and self._bits < _LAST_SLOT_BITS:
            self._make_table(self._bits + 2, self._table[self._table["low"] != 0])
