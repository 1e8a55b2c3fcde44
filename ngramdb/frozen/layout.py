"""The shapes in memory that Python and the kernels share."""

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.arrays import Floats, Ints
from ngramdb.common.errors import UsageError

# A hash table is an array of two columns, in buckets of one cache line. The value is a word's id,
# or an n-gram's two weights.
KEY, VALUE = 0, 1
WORD_ENTRY = np.dtype([("key", "<i8"), ("id", "<i8")])
NGRAM_ENTRY = np.dtype([("key", "<i8"), ("log", "<f4"), ("backoff", "<f4")])  # In log10.
BUCKET = 4
EMPTY = -1
WORD_MASK = 0xFFFFFFFF  # The rest of an n-gram's key is the place of its prefix.
MAX_NGRAMS_AN_ORDER = 1_400_000_000  # Slots are 31-bit numbers.

# The rows of a compact model are packed in blocks, each with its own widths.
BLOCK_ROWS = 32
BLOCK = np.dtype(
    [
        ("offset", "<u4"),  # In bits, over BLOCK_ROWS.
        ("least_rank", "<i4"),
        ("least_lead", "<i4"),
        ("rank_bits", "u1"),
        ("lead_bits", "u1"),
        ("row_bits", "<u2"),
    ]
)

# A kernel is given one address, as each further array would add a tenth to a short call.
_MODEL_NUMBERS = "order compact suffixes_listed contexts_marked lowercase tag words word_slots"
_MODEL_ADDRESSES = "word_table levels"
MODEL = np.dtype([(name, "i8") for name in f"{_MODEL_NUMBERS} {_MODEL_ADDRESSES}".split()])
_LEVEL_NUMBERS = "size follower_count last_byte log_bits backoff_bits"
_LEVEL_ADDRESSES = "entries followers blocks logs backoffs"
LEVEL = np.dtype([(name, "i8") for name in f"{_LEVEL_NUMBERS} {_LEVEL_ADDRESSES}".split()])
LENGTH_SHIFT, TAG_SHIFT = 31, 37  # Where the parts of a state begin.

# What a byte of text may mean. The tokenizer may change a word that has an unusual one.
SEPARATES, ENDS_SENTENCE, ENDS_ITEM, UNUSUAL = 1, 2, 4, 8
ITEM_TOTALS = np.dtype(
    [
        (name, "f8")
        for name in ("sentences", "tokens", "unknown", "known_logs", "unknown_logs", "doubts")
    ]
)


def require_few_enough(rows: int) -> None:
    if rows > MAX_NGRAMS_AN_ORDER:
        raise UsageError(f"more than {MAX_NGRAMS_AN_ORDER:,} n-grams of one order; prune the model")


def capacity_for(rows: int) -> int:
    require_few_enough(rows)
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


def mark_contexts(backoffs: Floats, contexts: Ints) -> None:
    """Turn the 0 of a context into -0. Then +0 is an n-gram that a state can leave out."""
    backoffs[contexts[backoffs[contexts] == 0]] = -0.0
