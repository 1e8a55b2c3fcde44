"""A back-off model as a packed trie with quantised weights, the layout that takes least room.

Each order is a table of rows in the trie's order, and a row has four fields:

    rank      its last word's place among the followers of the shorter context; for a bigram, its id
    lead      how far its first follower's row is ahead of its own row
    log       a code for its log probability
    backoff   a code for its back-off weight

If `b` is followed by `a`, `c` and `d`, then `x b d` has rank 2, which takes far fewer bits than a
word's id. A block of rows stores its least rank and lead, and each row only what it adds to them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.arrays import Bytes, Floats, Ints
from ngramdb.frozen.backoff_model import BackoffModel, address_of, kernels, word_table
from ngramdb.frozen.layout import BLOCK, BLOCK_ROWS, require_few_enough
from ngramdb.frozen.quantising import Quantised, quantised, quantised_backoffs
from ngramdb.frozen.trie import Header, Trie, slices

LOG_BITS, BACKOFF_BITS = 7, 6
UNIGRAM_BITS = 16  # Every token pays for an error here, and the rows are few.
PADDING = 8  # A field is read as the 8 bytes that it starts in.


class PackedOrder(NamedTuple):
    blocks: NDArray[np.void]
    rows: Bytes
    logs: Floats  # By code.
    backoffs: Floats


def packed_orders(trie: Trie) -> Iterator[PackedOrder]:
    trie.mark_contexts()
    suffixes, places = trie.all_suffixes(), np.empty(0, np.int32)
    firsts: Ints = np.zeros(1, np.int32)
    for n, layer in enumerate(trie.layers, 1):
        require_few_enough(size := len(layer.keys))
        ranks = places[suffixes[n - 1]] if n > 1 else np.zeros(size, np.int32)
        places = np.arange(size, dtype=np.int32) - firsts[layer.parents]  # Among its siblings.
        leads: Ints = np.zeros(size + 1, np.int32)
        backoffs: Floats = np.zeros(size, np.float32)
        if n < len(trie.layers):
            followers = np.bincount(trie.layers[n].parents, minlength=size)
            firsts = np.pad(followers.cumsum(dtype=np.int32), (1, 0))
            leads, backoffs = (
                np.subtract(firsts, np.arange(size + 1, dtype=np.int32)),
                layer.backoffs,
            )
        yield _packed(
            ranks,
            leads,
            quantised(layer.logs, LOG_BITS if n > 1 else UNIGRAM_BITS),
            quantised_backoffs(backoffs, BACKOFF_BITS if n > 1 else UNIGRAM_BITS),
        )


def _packed(ranks: Ints, leads: Ints, logs: Quantised, backoffs: Quantised) -> PackedOrder:
    """`leads` has one row more than the others, which ends the last row's followers."""
    blocks = np.zeros(len(ranks) // BLOCK_ROWS + 1, BLOCK)

    def by_block(column: Ints) -> Ints:
        filler = np.full(len(blocks) * BLOCK_ROWS - len(column), column[-1] if len(column) else 0)
        return np.concatenate([column, filler], dtype=np.int32).reshape(-1, BLOCK_ROWS)

    columns = [by_block(column) for column in (ranks, leads, logs.codes, backoffs.codes)]
    for name, column in zip(("rank", "lead"), columns, strict=False):
        least = blocks[f"least_{name}"] = column.min(1)
        column -= least[:, None]
        blocks[f"{name}_bits"] = np.frexp(column.max(1))[1]
    widths = np.empty((len(blocks), len(columns)), np.int64)
    widths[:, 2:] = [len(own.values).bit_length() - 1 for own in (logs, backoffs)]
    widths[:, 0], widths[:, 1] = blocks["rank_bits"], blocks["lead_bits"]
    row_bits = blocks["row_bits"] = widths.sum(1)
    blocks["offset"] = row_bits.cumsum() - row_bits
    rows = np.zeros(row_bits.sum() * BLOCK_ROWS // 8 + PADDING, np.uint8)
    for part in slices(len(blocks), 1 << 14):
        fields = np.column_stack([column[part].ravel() for column in columns])
        first_bit = int(blocks["offset"][part.start]) * BLOCK_ROWS
        kernels().packing.pack(fields, widths[part], rows, first_bit)
    return PackedOrder(blocks, rows, logs.values, backoffs.values)


class CompactModel(BackoffModel):
    suffixes_listed = True

    def __init__(
        self,
        header: Header,
        sizes: list[int],
        spelling: Bytes,
        checksum: int,
        orders: list[PackedOrder],
    ) -> None:
        # The table of words would be a third of a small file, and takes milliseconds to make.
        super().__init__(header, sizes, spelling, word_table(spelling, sizes[0]), checksum)
        self._orders = orders
        self.describe(compact=True, suffixes_listed=True, contexts_marked=True)
        for n, (size, order) in enumerate(zip(sizes, orders, strict=True), 1):
            self.describe(
                n,
                size=size,
                blocks=address_of(order.blocks),
                entries=address_of(order.rows),
                last_byte=len(order.rows) - PADDING,
                logs=address_of(order.logs),
                log_bits=len(order.logs).bit_length() - 1,
                backoffs=address_of(order.backoffs),
                backoff_bits=len(order.backoffs).bit_length() - 1,
            )

    def listed(self) -> Iterator[tuple[Ints, Floats]]:
        _, firsts, backoffs = kernels().packing.unpack(self.address, 1)
        ngrams = np.arange(len(firsts), dtype=np.int32)[:, None]
        suffix_firsts = np.zeros(len(firsts), np.int32)  # The first follower of each row's suffix.
        yield ngrams, backoffs
        for n in range(2, len(self.sizes) + 1):
            ranks, own_firsts, backoffs = kernels().packing.unpack(self.address, n)
            prefixes = firsts.searchsorted(np.arange(len(ranks)), "right") - 1
            suffixes = suffix_firsts[prefixes] + ranks
            ngrams = np.column_stack([ngrams[prefixes], ngrams[suffixes, -1]])
            suffix_firsts, firsts = firsts[suffixes], own_firsts
            yield ngrams, backoffs
