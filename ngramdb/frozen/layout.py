"""The shape of a hash table: 16-byte entries, in buckets of one cache line."""

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.arrays import Floats, Ints
from ngramdb.common.errors import UsageError

# A table is an array of two columns. The value is a word's id, or an n-gram's two weights.
KEY, VALUE = 0, 1
NGRAM_ENTRY = np.dtype([("key", "<i8"), ("log", "<f4"), ("backoff", "<f4")])  # In log10.
BUCKET = 4
EMPTY = -1
MAX_NGRAMS_AN_ORDER = 1_400_000_000  # Slots are 31-bit numbers.


def capacity_for(rows: int) -> int:
    if rows > MAX_NGRAMS_AN_ORDER:
        raise UsageError(f"more than {MAX_NGRAMS_AN_ORDER:,} n-grams of one order; prune the model")
    return ((rows + rows // 2) // BUCKET + 1) * BUCKET


def empty_table(rows: int) -> Ints:
    size = 2 * capacity_for(rows)
    memory = np.full(size + 8, EMPTY, np.int64)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(-1, 2)


def ngram_entries(table: Ints) -> NDArray[np.void]:
    """The same memory, with each entry's parts by name."""
    return table.view(NGRAM_ENTRY).reshape(-1)


def packed_weights(logs: Floats, backoffs: Floats) -> Ints:
    """Two 32-bit floats, as each entry's value."""
    return np.column_stack([logs, backoffs]).astype(np.float32).view(np.int64).ravel()


def unigram_table(values: Ints) -> Ints:
    """Needs no hashing: word i is in slot i."""
    return np.column_stack([np.arange(len(values)), values])
