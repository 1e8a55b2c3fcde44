"""Counting every n-gram of a text with one sort.

In: framed sentences. Out: batches of distinct n-grams, highest order first and each order in key
order; no context is split between two batches.

Positions are sorted by the words that start there, so the occurrences of any n-gram lie side by
side. Only that order is kept between passes, at five bytes a token.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from ngramdb.common.arrays import Bools, Bytes, Ints, row_order, run_lengths
from ngramdb.common.feedback import Advance, ignore
from ngramdb.text.tokenizers.sentences import BOS, EOS

# Takes n-grams, their counts and their adjusted counts. Answers which of them appeared or
# vanished, since each of those is one left neighbour more or less for its suffix.
Receive = Callable[[Ints, Ints, Ints], Bools]

_BATCH = 1 << 17
_RANGES = 250
_SCAN = 1 << 16


def count_ngrams(padded: Ints, order: int, receive: Receive, advance: Advance = ignore) -> None:
    """Count a text that is followed by `order` ids of padding."""
    size = len(padded) - order
    # Bit n % 2 is set where an n-gram starts that gained or lost a left neighbour.
    neighbours = np.zeros(size + 1, np.uint8)

    def count_batch(n: int, positions: Ints, shared: Bytes) -> None:
        starts = (shared < n).nonzero()[0]
        counts = adjusted = run_lengths(starts, len(positions))
        examples = positions[starts]
        keys = _ngrams_at(padded, examples, n)
        if n < order:
            flags = neighbours.take(positions) >> n % 2 & 1
            changes = np.add.reduceat(flags, starts, dtype=np.int64)
            adjusted = np.where(keys[:, 0] == BOS, counts, changes)
        inside = np.ones(len(keys), bool)
        for column in keys.T[:-1]:
            inside &= column != EOS
        rows = inside.nonzero()[0]
        if len(rows):
            changed = receive(keys.take(rows, 0), counts[rows], adjusted[rows])
            neighbours[examples[rows[changed]] + 1] |= 1 << (n - 1) % 2
        advance(len(positions))

    ranges = []
    for positions, shared in _sorted_ranges(padded, order):
        ranges.append((positions, shared))
        for part in _whole_contexts(shared, order):
            count_batch(order, positions[part], shared[part])
    for n in range(order - 1, 0, -1):
        neighbours &= 1 << n % 2
        for positions, shared in ranges:
            for part in _whole_contexts(shared, n):
                count_batch(n, positions[part], shared[part])


def _ngrams_at(padded: Ints, positions: Ints, n: int) -> Ints:
    # Gathering each n-gram as one opaque item is many times quicker than as a row of numbers.
    items = np.ndarray(len(padded) - n, f"V{n * padded.itemsize}", padded, strides=padded.strides)
    return items[positions].view(padded.dtype).reshape(-1, n)


def _sorted_ranges(padded: Ints, order: int) -> Iterator[tuple[Ints, Bytes]]:
    """Sorted positions, and how many words each shares with the one before it."""
    for positions in _positions_by_first_word(padded[:-order]):
        rows = _ngrams_at(padded, positions, order)
        sorting = row_order(rows)
        positions[:] = positions.take(sorting)
        shared = np.zeros(len(positions), np.uint8)
        same = np.ones(len(positions) - 1, bool)
        for place in range(order):
            column = rows[:, place][sorting]
            same &= column[1:] == column[:-1]
            shared[1:] += same
        del rows, sorting, column, same
        yield positions, shared


def _positions_by_first_word(ids: Ints) -> list[Ints]:
    """Split into ranges of first words, so that each sort needs little room."""
    if len(ids) <= _BATCH:
        return [np.arange(len(ids), dtype=np.int32)]
    sample = np.sort(ids[:: max(len(ids) // 10_007, 1)])
    cuts = np.unique(sample[:: len(sample) // min(len(ids) // _BATCH + 1, _RANGES) + 1])
    range_of = cuts.searchsorted(np.arange(ids.max() + 1), "right").astype(np.uint8)
    blocks = [(at, range_of.take(ids[at : at + _SCAN])) for at in range(0, len(ids), _SCAN)]
    sizes = np.array([np.bincount(ranges, minlength=len(cuts) + 1) for _, ranges in blocks])
    ends = sizes.T.cumsum().reshape(sizes.T.shape).T  # Of each block's share of each range.
    positions = np.empty(len(ids), np.int32)
    for (start, ranges), own_sizes, own_ends in zip(blocks, sizes, ends, strict=True):
        places = np.repeat(own_ends - own_sizes.cumsum(), own_sizes) + np.arange(len(ranges))
        positions[places] = ranges.argsort(kind="stable") + start
    return [part for part in np.split(positions, ends[-1]) if len(part)]


def _whole_contexts(shared: Bytes, n: int) -> Iterator[slice]:
    cuts = [0, len(shared)]
    if len(shared) > 2 * _BATCH:
        starts = np.append((shared < max(n - 1, 1)).nonzero()[0], len(shared))
        cuts += starts[starts.searchsorted(np.arange(_BATCH, len(shared), _BATCH))].tolist()
    return (slice(start, end) for start, end in pairwise(sorted(set(cuts))))
