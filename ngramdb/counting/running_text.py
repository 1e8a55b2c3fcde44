"""Counting every n-gram of a text with one sort.

In: framed sentences. Out: batches of distinct n-grams, highest order first and each order in key
order; no context is split between two batches.

Positions are sorted by the words that start there, so the occurrences of any n-gram lie side by
side. Only that order is kept between passes, at five bytes a token.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ngramdb.common.arrays import Bools, Bytes, Ints, row_order, run_lengths
from ngramdb.common.feedback import Advance, ignore
from ngramdb.text.sentences import BOS, EOS

# Takes n-grams, their counts and their adjusted counts. Answers which of them appeared or
# vanished, since each of those is one left neighbour more or less for its suffix.
Receive = Callable[[Ints, Ints, Ints], Bools]

_BATCH = 1 << 17
_RANGES = 48
_SCAN = 1 << 18


def count_ngrams(padded: Ints, order: int, receive: Receive, advance: Advance = ignore) -> None:
    """Count a text that is followed by `order` ids of padding."""
    size = len(padded) - order
    windows = as_strided(padded, (size, order), padded.strides * 2, writeable=False)
    # Bit n % 2 is set where an n-gram starts that gained or lost a left neighbour.
    neighbours = np.zeros(size + 1, np.uint8)

    def count_batch(n: int, positions: Ints, shared: Bytes) -> None:
        starts = (shared < n).nonzero()[0]
        counts = adjusted = run_lengths(starts, len(positions))
        examples = positions[starts]
        keys = windows[examples, :n]
        if n < order:
            changes = np.add.reduceat(neighbours[positions] >> n % 2 & 1, starts, dtype=np.int64)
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
    for positions, shared in _sorted_ranges(windows, padded[:size]):
        ranges.append((positions, shared))
        for part in _whole_contexts(shared, order):
            count_batch(order, positions[part], shared[part])
    for n in range(order - 1, 0, -1):
        neighbours &= 1 << n % 2
        for positions, shared in ranges:
            for part in _whole_contexts(shared, n):
                count_batch(n, positions[part], shared[part])


def _sorted_ranges(windows: Ints, ids: Ints) -> Iterator[tuple[Ints, Bytes]]:
    """Sorted positions, and how many words each shares with the one before it."""
    for positions in _positions_by_first_word(ids):
        positions = positions[row_order(windows[positions])]
        rows = windows[positions]
        shared = np.zeros(len(positions), np.uint8)
        same = np.ones(len(positions) - 1, bool)
        for column in rows.T:
            same &= column[1:] == column[:-1]
            shared[1:] += same
        del rows
        yield positions, shared


def _positions_by_first_word(ids: Ints) -> Iterator[Ints]:
    """A range of first words at a time, so that sorting needs little room."""
    if len(ids) <= _BATCH:
        yield np.arange(len(ids), dtype=np.int32)
        return
    blocks = range(0, len(ids), _SCAN)
    sample = np.sort(ids[:: len(ids) // 10_007])
    ranges = min(len(ids) // _BATCH + 1, _RANGES)
    cuts = sample[:: len(sample) // ranges + 1]
    for low, high in pairwise(np.unique([0, *cuts, ids.max() + 1]).tolist()):
        found = []
        for start in blocks:
            block = ids[start : start + _SCAN]
            found.append((((block >= low) & (block < high)).nonzero()[0] + start).astype(np.int32))
        if len(positions := np.concatenate(found)):
            yield positions


def _whole_contexts(shared: Bytes, n: int) -> Iterator[slice]:
    cuts = [0, len(shared)]
    if len(shared) > 2 * _BATCH:
        starts = np.append((shared < max(n - 1, 1)).nonzero()[0], len(shared))
        cuts += starts[starts.searchsorted(np.arange(_BATCH, len(shared), _BATCH))].tolist()
    return (slice(start, end) for start, end in pairwise(sorted(set(cuts))))
