"""The likeliest words after a context, from the followers of each of its suffixes."""

from typing import Any

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Floats, Ints
from ngramdb.frozen.kernels import hashing, packing
from ngramdb.frozen.kernels.backoff import (
    LOOKUP,
    POSITION,
    WINDOW,
    find_followers,
    spell_state,
    weights,
)
from ngramdb.frozen.kernels.machine import (
    Record,
    array_at,
    for_batches,
    inner,
    level_of,
    model_at,
    scratch,
)


@inner
def _suffix_nodes(model: Record, positions: Any, length: int, nodes: Any) -> None:
    """`nodes[k]` becomes the node of the context's last k words, or NOT_FOUND."""
    lookups = array_at(scratch(), WINDOW, LOOKUP)
    for place in range(length):
        lookups[place].place = place
        lookups[place].node = lookups[place].symbol = positions[place].word
    found = length
    for n in range(1, length + 1):
        ends_there = found > 0 and lookups[found - 1].place == length - 1
        nodes[n] = lookups[found - 1].node if ends_there else NOT_FOUND
        for at in range(found):
            positions[lookups[at].place].symbol = lookups[at].symbol
        found -= ends_there
        for at in range(found):
            lookups[at].place += 1
            lookups[at].symbol = positions[lookups[at].place].symbol
        found = find_followers(model, n + 1, lookups, found)


@inner
def _admit(logs: Floats, words: Ints, log: float, word: int) -> None:
    """Replace the least of a heap."""
    at = 0
    while 2 * at + 1 < len(logs):
        left, right = 2 * at + 1, min(2 * at + 2, len(logs) - 1)
        child = right if logs[right] < logs[left] else left
        if logs[child] >= log:
            break
        logs[at], words[at], at = logs[child], words[child], child
    logs[at], words[at] = log, word


@for_batches
def likeliest(
    address: int, state: int, ranks: Ints, first: int, last: int, unigrams: Ints, size: int
) -> tuple[Ints, float]:
    """Up to `size` words, perhaps repeated, and a log10 that no other word exceeds.

    Only words whose rank is from `first` up to `last` count. `unigrams` lists them, or else it
    lists all words, likeliest first.
    """
    model, positions = model_at(address), array_at(scratch(), WINDOW, POSITION)
    length = spell_state(model, state, positions)
    nodes, firsts, spans = np.zeros((3, length + 1), np.int64)
    _suffix_nodes(model, positions, length, nodes)
    for k in range(1, length + 1):
        level = level_of(model, k + 1)
        if model.compact:
            firsts[k], spans[k] = packing.followers_of(level_of(model, k), nodes[k], level)
        elif nodes[k] != NOT_FOUND:
            firsts[k] = hashing.first_follower(level, nodes[k])
            spans[k] = hashing.first_follower(level, nodes[k] + 1) - firsts[k]
    spans[0] = len(unigrams)

    logs, words = np.full(size, -np.inf), np.full(size, NOT_FOUND, np.int32)
    backoffs = 0.0  # Those of the longer contexts.
    for k in range(length, -1, -1):
        level = level_of(model, k + 1)
        likeliest_first = not model.compact if k else len(unigrams) > last - first
        for place in range(firsts[k], firsts[k] + spans[k]):
            node = place if k else unigrams[place]
            if k and not model.compact:
                node = hashing.follower_slot(level, place)
            log = weights(model, level, node)[0] + backoffs
            if log > logs[0]:
                if model.compact:
                    word = packing.last_word(model, k + 1, node, firsts)
                else:
                    word = hashing.last_word(model, k + 1, node)
                if first <= ranks[word] < last:
                    _admit(logs, words, log, word)
            elif likeliest_first:
                break
        if k and nodes[k] != NOT_FOUND:
            backoffs += weights(model, level_of(model, k), nodes[k])[1]
    return words, logs[0]
