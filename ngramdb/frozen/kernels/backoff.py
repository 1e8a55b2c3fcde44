"""Back-off, written once for a word, a sentence and a batch, and for both layouts.

All positions of a window go up through the orders together, so that their cache misses overlap.
With a model that lists `a b` and not `b c`:

    window     a           b            c
    order 1    log(a)      log(b)       log(c)
    order 2                log(a b)     log(c) + backoff(b)
    order 3                             log(c) + backoff(b) + backoff(a b)

A node is an n-gram's slot or row. A state is a model's tag, a context's length and its node, in
one integer. It is the longest context that still makes a difference, so equal futures are equal.
"""

import math
from typing import Any

import numpy as np

from ngramdb.common.arrays import Floats, Ints
from ngramdb.frozen.kernels import hashing, packing
from ngramdb.frozen.kernels.machine import (
    Record,
    array_at,
    for_batches,
    for_single_calls,
    inner,
    level_of,
    model_at,
    scratch,
)
from ngramdb.frozen.layout import LENGTH_SHIFT, TAG_SHIFT
from ngramdb.text.tokenizers.sentences import BOS, GAP

POSITION = np.dtype(
    [
        ("log", "f8"),  # In log10.
        ("state", "i8"),  # After it, without the tag.
        ("word", "i4"),
        ("length", "i4"),  # Of the longest n-gram that ends here.
        ("symbol", "i4"),  # What stands for the word in an n-gram that is one longer.
        ("item", "i4"),  # For the caller's use.
    ]
)
# `node` goes in as a context that ends before `place`, and comes out as the n-gram that ends there.
LOOKUP = np.dtype([(name, "i8") for name in ("place", "node", "symbol", "first", "end", "span")])
WINDOW = 256
LOG_10 = math.log(10)


@inner
def weights(model: Record, level: Record, node: int) -> Any:
    """An n-gram's log probability and back-off weight."""
    return packing.weights(level, node) if model.compact else hashing.weights(level, node)


@inner
def find_followers(model: Record, n: int, lookups: Any, count: int) -> int:
    if model.compact:
        return packing.find_followers(level_of(model, n - 1), level_of(model, n), lookups, count)
    return hashing.find_followers(level_of(model, n), lookups, count)


@inner
def score_window(model: Record, positions: Any, size: int) -> None:
    """Fill in the first `size` positions from their words. One more is written to."""
    lookups, found = array_at(scratch(), WINDOW, LOOKUP), 0
    positions[size].word = GAP
    for place in range(size):
        word, lookup = positions[place].word, lookups[np.uint64(found)]
        positions[place].log = positions[place].state = positions[place].length = 0
        lookup.place, lookup.node, lookup.symbol = place, word, word
        found += word != GAP
    order, tries_all, unmarked = model.order, not model.suffixes_listed, not model.contexts_marked
    for n in range(1, order + 1):
        level, count = level_of(model, n), 0
        # Right to left, so that a position has this order's n-gram before it pays for the next.
        for at in range(found - 1, -1, -1):
            lookup = lookups[np.uint64(at)]
            place, node = lookup.place, lookup.node
            log, backoff = weights(model, level, node)
            own, following = positions[np.uint64(place)], positions[np.uint64(place + 1)]
            if log == log:  # NaN marks a prefix that an ARPA file left out.
                own.log, own.length, own.symbol = log, n, lookup.symbol
            if n < order:
                is_context = unmarked | (np.float32(backoff).view(np.int32) != 0)  # Not +0.
                own.state = n << LENGTH_SHIFT | node if is_context else own.state
                following.log += backoff
        if n == order:
            break
        for at in range(found):
            place, node = lookups[at].place + 1, lookups[at].node
            following, lookup = positions[np.uint64(place)], lookups[np.uint64(count)]
            lookup.place, lookup.node, lookup.symbol = place, node, following.symbol
            count += (following.word > BOS) & ((following.length == n) | tries_all)
        if not count:
            break
        found = find_followers(model, n + 1, lookups, count)


@for_batches
def score_ids(address: int, ids: Ints, logs: Floats, lengths: Ints) -> None:
    """Natural logs, 0 where nothing is predicted, and the lengths of the n-grams behind them."""
    model, positions = model_at(address), array_at(scratch(), WINDOW + 1, POSITION)
    done = 0
    while done < len(ids):
        start = max(done - model.order + 1, 0)
        size = min(len(ids) - start, WINDOW)
        for at in range(size):
            positions[at].word = ids[start + at]
        score_window(model, positions, size)
        for at in range(done - start, size):
            position = positions[at]
            logs[start + at] = position.log * LOG_10 if position.word > BOS else 0.0
            lengths[start + at] = position.length
        done = start + size


@inner
def _length_of(state: int) -> int:
    return state >> LENGTH_SHIFT & (1 << TAG_SHIFT - LENGTH_SHIFT) - 1


@inner
def is_own_state(model: Record, state: int) -> Any:
    return state >> TAG_SHIFT == model.tag and _length_of(state) < model.order


@inner
def spell_state(model: Record, state: int, positions: Any) -> int:
    """Write a state's words into the first positions, and answer how many they are."""
    if not is_own_state(model, state):
        raise ValueError
    length, node = _length_of(state), state & (1 << LENGTH_SHIFT) - 1
    if model.compact:
        packing.spell(model, length, node, positions)
    else:
        hashing.spell(model, length, node, positions)
    return length


@inner
def follow_state(address: int, state: int, word: int) -> Any:
    model, positions = model_at(address), array_at(scratch(), WINDOW, POSITION)
    length = spell_state(model, state, positions)
    if length and not model.compact:  # These two keys are known before the others.
        bigrams, previous = level_of(model, 2), np.int64(positions[length - 1].word)
        hashing.fetch_bucket(bigrams.entries, bigrams.size, previous << 32 | word)
        longest, node = level_of(model, length + 1), state & (1 << LENGTH_SHIFT) - 1
        hashing.fetch_bucket(longest.entries, longest.size, node << 32 | word)
    last = positions[length]
    last.word = word
    score_window(model, positions, length + 1)
    return last.log, model.tag << TAG_SHIFT | last.state, last.length


@for_single_calls
def follow(address: int, state: int, word: int) -> Any:
    """The word's log10 as listed, even for `<s>`; the next state; and the n-gram's length."""
    return follow_state(address, state, word)


@for_batches
def score_after(address: int, state: int, words: Ints) -> Floats:
    """The log10 of each word after one context."""
    model, positions = model_at(address), array_at(scratch(), WINDOW + 1, POSITION)
    length, logs = spell_state(model, state, positions), np.empty(len(words))
    stride = length + 2  # A GAP, the context and a word.
    together = WINDOW // stride
    for at in range(length, together * stride):
        positions[at].word = positions[at % stride].word if at % stride < length else GAP
    for start in range(0, len(words), together):
        count = min(together, len(words) - start)
        for at in range(count):
            positions[at * stride + length].word = words[start + at]
        score_window(model, positions, count * stride - 1)
        for at in range(count):
            logs[start + at] = positions[at * stride + length].log
    return logs
