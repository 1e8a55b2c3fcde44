"""Reading and writing the rows of a compact model, whose fields are a few bits each.

`frozen/compact.py` describes the layout.
"""

from typing import Any

import numpy as np

from ngramdb.common.arrays import Bytes, Ints
from ngramdb.frozen.kernels.machine import (
    Record,
    clamped,
    for_batches,
    inner,
    item_at,
    level_of,
    model_at,
    prefetch,
    scratch,
)
from ngramdb.frozen.layout import BLOCK, BLOCK_ROWS

_BLOCK_BITS, _BLOCK_BYTES = BLOCK_ROWS.bit_length() - 1, BLOCK.itemsize
_UNALIGNED = np.dtype([("bits", "<i8")])


@inner
def _block_of(level: Record, row: int) -> Record:
    return item_at(
        level.blocks, np.uint64(clamped(row, level.size + 1)) // np.uint64(BLOCK_ROWS), BLOCK
    )


@inner
def _first_bit(block: Record, row: int) -> Any:
    return np.int64(block.offset) * BLOCK_ROWS + (row & BLOCK_ROWS - 1) * block.row_bits


@inner
def _field(level: Record, bit: int, width: int) -> Any:
    bits = item_at(level.entries + min(bit >> 3, level.last_byte), 0, _UNALIGNED).bits
    return bits >> (bit & 7) & (1 << (np.int64(width) & 31)) - 1


@inner
def rank_of(level: Record, row: int) -> Any:
    block = _block_of(level, row)
    return block.least_rank + _field(level, _first_bit(block, row), block.rank_bits)


@inner
def first_follower(level: Record, row: int) -> Any:
    """A row of the next order. The row after the last has one too."""
    block = _block_of(level, row)
    bit = _first_bit(block, row) + block.rank_bits
    return row + block.least_lead + _field(level, bit, block.lead_bits)


@inner
def followers_of(level: Record, row: int, above: Record) -> Any:
    """Their first row, and their number."""
    first = clamped(first_follower(level, row), above.size + 1)
    return first, max(clamped(first_follower(level, row + 1), above.size + 1) - first, 0)


@inner
def weights(level: Record, row: int) -> Any:
    block = _block_of(level, row)
    codes = _first_bit(block, row) + block.rank_bits + block.lead_bits
    log = item_at(level.logs, _field(level, codes, level.log_bits), np.float32)
    code = _field(level, codes + level.log_bits, level.backoff_bits)
    return log, item_at(level.backoffs, code, np.float32)


@inner
def _at_most(rank: Any, wanted: Any) -> Any:
    """All ones or all zeros: a mask and not a branch, as the comparison cannot be predicted."""
    return np.int64(rank - wanted - 1) >> 63


@inner
def _find_blocks(level: Record, lookups: Any, count: int) -> None:
    """Narrow each `node` to a block, among the `span` that begin with that one.

    All but the first hold only that context's followers, so their least ranks are in order. The
    binary searches take turns, so that their cache misses overlap.
    """
    unfinished, searching, blocks = scratch(), 0, level.blocks
    for at in range(count):
        item_at(unfinished, searching, _UNALIGNED).bits = at
        searching += lookups[at].span > 1
    while searching:
        turns, searching = searching, 0
        for turn in range(turns):
            at = item_at(unfinished, turn, _UNALIGNED).bits
            lookup = lookups[np.uint64(at)]
            half = lookup.span >> 1
            least = item_at(blocks, lookup.node + half, BLOCK).least_rank
            lookup.node += half & _at_most(least, lookup.symbol)
            lookup.span -= half
            item_at(unfinished, searching, _UNALIGNED).bits = at
            searching += lookup.span > 1


@inner
def _narrow_to_rows(level: Record, lookup: Record) -> None:
    """From a block to its rows of this context, or to those of the block where the context ends."""
    next_block = (lookup.node + 1) << _BLOCK_BITS
    may_be_next = (next_block < lookup.end) & (lookup.end < next_block + BLOCK_ROWS)
    if may_be_next and rank_of(level, next_block) <= lookup.symbol:
        next_block += BLOCK_ROWS
    lookup.node = max(lookup.first, next_block - BLOCK_ROWS)
    lookup.span = min(lookup.end, next_block) - lookup.node
    block = _block_of(level, lookup.node)
    prefetch(level.entries + (_first_bit(block, lookup.node) >> 3))
    prefetch(level.entries + (_first_bit(block, lookup.node + lookup.span - 1) >> 3))


@inner
def _find_row(level: Record, lookup: Record) -> Any:
    """Within one block; and whether it has the wanted rank."""
    row, span, block = lookup.node, lookup.span, _block_of(level, lookup.node)
    wanted, width = lookup.symbol - block.least_rank, block.rank_bits
    for _ in range(_BLOCK_BITS):
        half = span >> 1
        row += half & _at_most(_field(level, _first_bit(block, row + half), width), wanted)
        span -= half
    return row, (span == 1) & (_field(level, _first_bit(block, row), width) == wanted)


@inner
def find_followers(below: Record, level: Record, lookups: Any, count: int) -> int:
    """As `hashing.find_followers`."""
    for at in range(count):
        lookup = lookups[at]
        first, followers = followers_of(below, lookup.node, level)
        lookup.first, lookup.end, lookup.node = first, first + followers, first >> _BLOCK_BITS
        lookup.span = (lookup.end >> _BLOCK_BITS) - lookup.node
        prefetch(level.blocks + (lookup.node + (lookup.span >> 1)) * _BLOCK_BYTES)
    _find_blocks(level, lookups, count)
    for at in range(count):
        _narrow_to_rows(level, lookups[at])
    found = 0
    for at in range(count):
        lookup = lookups[at]
        row, is_there = _find_row(level, lookup)
        place, rank, kept = lookup.place, row - lookup.first, lookups[np.uint64(found)]
        kept.place, kept.node, kept.symbol = place, row, rank
        found += is_there
    return found


@inner
def last_word(model: Record, n: int, row: int, firsts: Any) -> int:
    """`firsts[k]` is the first follower of the context's last k words; 0 for no words."""
    for length in range(n, 1, -1):
        row = firsts[length - 2] + rank_of(level_of(model, length), row)
    return clamped(row, model.words)


@inner
def _prefix_of(below: Record, row: int) -> int:
    low, high = 0, below.size
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if first_follower(below, middle) <= row else (low, middle)
    return low


@inner
def spell(model: Record, n: int, row: int, positions: Any) -> None:
    """Write the n-gram's words into the first n positions."""
    for length in range(n, 0, -1):  # For now, each position holds the prefix that ends there.
        positions[length - 1].word = row
        row = _prefix_of(level_of(model, length - 1), row) if length > 1 else 0
    for dropped in range(1, n):  # Each pass takes the first word off the longer ones.
        first = 0
        for at in range(dropped, n):
            length = at - dropped + 1
            row = first + rank_of(level_of(model, length + 1), positions[at].word)
            positions[at].word, first = row, first_follower(level_of(model, length), row)
    for at in range(n):
        positions[at].word = clamped(positions[at].word, model.words)


@for_batches
def pack(fields: Ints, widths: Ints, data: Bytes, bit: int) -> None:
    """Write rows of fields from that bit on, into zeros. `widths` has a row for each block."""
    for row in range(len(fields)):
        for column in range(fields.shape[1]):
            target = item_at(np.int64(data.ctypes.data) + (bit >> 3), 0, _UNALIGNED)
            target.bits |= np.int64(fields[row, column]) << (bit & 7)
            bit += widths[row // BLOCK_ROWS, column]


@for_batches
def unpack(address: int, n: int) -> tuple[Ints, Ints, Any]:
    """For each row of an order: its rank, its first follower and its back-off weight."""
    level = level_of(model_at(address), n)
    ranks, firsts = np.empty(level.size, np.int32), np.empty(level.size, np.int32)
    backoffs = np.empty(level.size, np.float32)
    for row in range(level.size):
        ranks[row], firsts[row] = rank_of(level, row), first_follower(level, row)
        backoffs[row] = weights(level, row)[1]
    return ranks, firsts, backoffs
