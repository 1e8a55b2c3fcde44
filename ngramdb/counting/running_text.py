"""Counting every n-gram of a text with one sort.

In: framed sentences. Out: batches of distinct n-grams, highest order first and each order in key
order; no context is split between two batches.

Positions are sorted by the words that start there, so the occurrences of any n-gram lie side by
side. An n-gram begins wherever a position shares fewer than n words with the one above it:

    text        a b a b c          position   words   shared
                                       0      a b a     0      a, a b and a b a begin
                                       2      a b c     2      a b c begins
                                       1      b a b     0      b, b a and b a b begin

Only `position` and `shared` are kept between the orders, at five bytes a token.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Bytes, Ints, row_order, run_lengths, run_sums
from ngramdb.common.feedback import Advance, ignore
from ngramdb.text.tokenizers.sentences import BOS, EOS

# Takes n-grams and the changes to their counts and adjusted counts. Answers which of them came or
# went, since each of those is one left neighbour more or less for its suffix.
Receive = Callable[[Ints, Ints, Ints], Bools]

_BATCH = 1 << 17
_MOST_RANGES = 250  # A range's number fits in a byte.
_SCAN = 1 << 16


class _Sorted(NamedTuple):
    positions: Ints
    shared: Bytes  # How many words each position shares with the one before it.


def count_ngrams(padded: Ints, order: int, receive: Receive, advance: Advance = ignore) -> None:
    """Count a text that is followed by `order` ids of padding."""
    # Marks where an n-gram starts that gained or lost a left neighbour. Orders take turns at two
    # bits, as one order's marks are read while the next one's are set.
    marks = np.zeros(len(padded) - order + 1, np.uint8)

    def count_batch(n: int, positions: Ints, shared: Bytes) -> None:
        starts = (shared < n).nonzero()[0]
        examples = positions[starts]  # One occurrence of each n-gram.
        keys = ngrams_at(padded, examples, n)
        counts = adjusted = run_lengths(starts, len(positions))
        if n < order:
            is_marked = marks.take(positions) >> n % 2 & 1
            neighbours = run_sums(is_marked, starts)
            adjusted = np.where(keys[:, 0] == BOS, counts, neighbours)
        if len(rows := within_a_sentence(keys).nonzero()[0]):
            came_or_went = receive(keys.take(rows, 0), counts[rows], adjusted[rows])
            suffixes = examples[rows[came_or_went]] + 1
            marks[suffixes] |= 1 << (n - 1) % 2
        advance(len(positions))

    ranges: list[_Sorted] = []
    for positions in _ranges_by_first_word(padded[:-order]):
        ranges.append(_sort(padded, positions, order))  # One by one, so that writing starts early.
        for batch in _batches(ranges[-1], order):
            count_batch(order, *batch)
    for n in range(order - 1, 0, -1):
        marks &= 1 << n % 2
        for own in ranges:
            for batch in _batches(own, n):
                count_batch(n, *batch)


def ngrams_at(padded: Ints, positions: Ints, n: int) -> Ints:
    # Gathering each n-gram as one opaque item is many times quicker than as a row of numbers.
    items = np.ndarray(len(padded) - n, f"V{n * padded.itemsize}", padded, strides=padded.strides)
    return items[positions].view(padded.dtype).reshape(-1, n)


def within_a_sentence(ngrams: Ints) -> Bools:
    inside = np.ones(len(ngrams), bool)
    for column in ngrams.T[:-1]:
        inside &= column != EOS
    return inside


def _sort(padded: Ints, positions: Ints, order: int) -> _Sorted:
    """Sorts `positions` in place."""
    ngrams = ngrams_at(padded, positions, order)
    sorting = row_order(ngrams)
    positions[:] = positions.take(sorting)
    shared = np.zeros(len(positions), np.uint8)
    same_so_far = np.ones(len(positions) - 1, bool)
    for place in range(order):
        words = ngrams[:, place][sorting]
        same_so_far &= words[1:] == words[:-1]
        shared[1:] += same_so_far
    return _Sorted(positions, shared)


def _range_of_each_word(ids: Ints) -> Bytes:
    """Runs of word ids that have about a batch of occurrences each, judged from a sample."""
    sample = np.sort(ids[:: max(len(ids) // 10_007, 1)])
    ranges = min(len(ids) // _BATCH + 1, _MOST_RANGES)
    cuts = np.unique(sample[:: len(sample) // ranges + 1])
    return cuts.searchsorted(np.arange(ids.max() + 1), "right").astype(np.uint8)


def _ranges_by_first_word(ids: Ints) -> list[Ints]:
    """The positions of each range of words, so that each sort needs little room.

    This is a counting sort, done a block of the text at a time to stay in the cache.
    """
    if len(ids) <= _BATCH:
        return [np.arange(len(ids), dtype=np.int32)]
    range_of = _range_of_each_word(ids)
    blocks = [(at, range_of.take(ids[at : at + _SCAN])) for at in range(0, len(ids), _SCAN)]
    # A row for each block and a column for each range: how many positions, and where they end.
    sizes = np.array([np.bincount(ranges, None, int(range_of[-1]) + 1) for _, ranges in blocks])
    ends = sizes.T.cumsum().reshape(sizes.T.shape).T
    positions = np.empty(len(ids), np.int32)
    for (start, ranges), own_sizes, own_ends in zip(blocks, sizes, ends, strict=True):
        places = np.repeat(own_ends - own_sizes.cumsum(), own_sizes) + np.arange(len(ranges))
        positions[places] = ranges.argsort(kind="stable") + start
    return [part for part in np.split(positions, ends[-1]) if len(part)]


def _batches(whole: _Sorted, n: int) -> Iterator[_Sorted]:
    """Cut between the contexts of n-grams."""
    size = len(whole.shared)
    cuts = [0, size]
    if size > 2 * _BATCH:
        contexts = np.append((whole.shared < max(n - 1, 1)).nonzero()[0], size)
        cuts += contexts[contexts.searchsorted(np.arange(_BATCH, size, _BATCH))].tolist()
    for start, end in pairwise(sorted(set(cuts))):
        yield _Sorted(whole.positions[start:end], whole.shared[start:end])
