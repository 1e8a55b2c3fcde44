"""Tokenising without making a string of every token.

Most of a text is the same few thousand words again. This remembers, in arrays, the id that each
short run of bytes between spaces was given, and asks the tokenizer only about the others.
"""

from collections.abc import Callable

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.text.tokenizers.base import BREAK, Tokenizer

_SLOT_BITS = 19
_LONGEST = 16  # Bytes, held as two 64-bit halves.
_LOW_MASKS = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(_LONGEST + 1)], np.uint64)
_HIGH_MASKS = np.concatenate([np.zeros(8, np.uint64), _LOW_MASKS[:9]])
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


class Memo:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        # Two halves and id + 1, padded to 32 bytes. All zeros is right for BREAK, whose id is -1.
        self._slots = np.zeros((1 << _SLOT_BITS, 4), np.uint64)

    def ids(self, text: str, encode: Callable[[list[str]], Ints]) -> Ints | None:
        """None if some run between spaces is not exactly one token."""
        data = b" %b " % text.encode().replace(b"\n", b" \0 ").replace(b"\t", b" ")
        spaces = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(" "))
        starts, sizes = spaces[:-1] + 1, np.diff(spaces) - 1
        if not sizes.all():
            starts, sizes = starts[sizes > 0], sizes[sizes > 0]
        windows = np.ndarray(len(data), f"V{_LONGEST}", data + bytes(_LONGEST), strides=(1,))
        halves = windows[starts].view("<u8").reshape(-1, 2)
        low = halves[:, 0] & _LOW_MASKS.take(sizes, mode="clip")
        high = halves[:, 1] & _HIGH_MASKS.take(sizes, mode="clip")
        hashed = (low + high * _MULTIPLIERS[1]) * _MULTIPLIERS[0] >> np.uint64(64 - _SLOT_BITS)
        places = hashed.view(np.int64)
        found = self._slots.take(places, 0)
        ids: Ints = found[:, 2].astype(np.int32) - 1
        new = np.flatnonzero((found[:, 0] != low) | (found[:, 1] != high) | (sizes > _LONGEST))
        if len(new):
            spans = zip(starts[new].tolist(), (starts[new] + sizes[new]).tolist(), strict=True)
            tokens = self._tokenizer.tokens(b"\n".join([data[a:b] for a, b in spans]).decode())
            if len(tokens) != 2 * len(new) - 1 or tokens[1::2].count(BREAK) != len(new) - 1:
                return None
            ids[new] = encode(tokens[::2])
            new = new[(sizes[new] <= _LONGEST) & (places[new] > 0)]
            rows = np.zeros((len(new), 4), np.uint64)
            rows[:, 0], rows[:, 1], rows[:, 2] = low[new], high[new], ids[new] + 1
            self._slots[places[new]] = rows
        return ids
