"""Hash tables with open addressing: words by the hash of their bytes, and n-grams by their keys.

Files hold these tables as they lie in memory, so the hash functions must not change.
"""

from typing import Any

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Ints
from ngramdb.frozen.kernels.machine import (
    Record,
    clamped,
    for_batches,
    inner,
    item_at,
    level_of,
    prefetch,
)
from ngramdb.frozen.layout import BUCKET, KEY, NGRAM_ENTRY, VALUE, WORD_ENTRY, WORD_MASK

HASH_SEED = 0x1B873593CC9E2D51
_HASH_STEP = 0x2545F4914F6CDD1D
_ENTRY_BYTES = NGRAM_ENTRY.itemsize
_AHEAD = 24  # The bucket of a later key is fetched meanwhile, so that cache misses overlap.


@inner
def _scrambled(number: Any) -> Any:
    # Unsigned, as Numba assumes that signed arithmetic never overflows.
    product = np.uint64(number) * np.uint64(_HASH_STEP)
    return product ^ (product >> np.uint64(29))


@inner
def hashed(state: int, byte: Any) -> Any:
    """A word's hash after one more byte."""
    return np.int64(_scrambled(state ^ np.int64(byte))) & 0x7FFFFFFFFFFFFFFF


@inner
def fetch_bucket(table: Any, slots: int, key: Any) -> Any:
    """The first slot of the key's bucket, which is then on its way to the cache."""
    share = _scrambled(key ^ (key >> 31)) >> np.uint64(32)
    home = np.int64(share * (np.uint64(slots) // np.uint64(BUCKET)) >> np.uint64(32)) * BUCKET
    prefetch(table + home * _ENTRY_BYTES)
    prefetch(table + (home + BUCKET) * _ENTRY_BYTES)
    return home


@inner
def _passed_in_bucket(table: Any, start: int, key: Any) -> int:
    """How many slots hold other keys, before this key or an empty one. A bucket fills in order."""
    passed, searching = 0, True
    for place in range(BUCKET):
        found = item_at(table, start + place, WORD_ENTRY).key
        searching &= (found != key) & (found >= 0)
        passed += searching
    return passed


@inner
def _next_bucket(start: int, slots: int) -> int:
    return start + BUCKET if start + BUCKET < slots else 0


@inner
def _probe(table: Any, slots: int, key: Any, home: int) -> Any:
    """The slot that holds the key, or else the empty one where it would go."""
    start = home
    while True:
        passed = _passed_in_bucket(table, start, key)
        if passed < BUCKET:
            return start + passed
        start = _next_bucket(start, slots)
        if start == home:
            return 0


@inner
def _probe_in_turn(table: Ints, keys: Ints, at: int) -> Any:
    address, slots = np.int64(table.ctypes.data), len(table)
    fetch_bucket(address, slots, keys[min(at + _AHEAD, len(keys) - 1)])
    return _probe(address, slots, keys[at], fetch_bucket(address, slots, keys[at]))


@for_batches
def insert(table: Ints, keys: Ints, values: Ints) -> Ints:
    """Each key's slot. A key that is there already keeps its first value."""
    slots = np.empty(len(keys), np.int32)
    for at in range(len(keys)):
        slot = slots[at] = _probe_in_turn(table, keys, at)
        if table[slot, KEY] != keys[at]:
            table[slot, KEY], table[slot, VALUE] = keys[at], values[at]
    return slots


@for_batches
def find(table: Ints, keys: Ints) -> Ints:
    """Each key's slot, or NOT_FOUND. A negative key is never found."""
    slots = np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        slot = _probe_in_turn(table, keys, at)
        slots[at] = slot if (keys[at] >= 0) & (table[slot, KEY] == keys[at]) else NOT_FOUND
    return slots


@for_batches
def word_ids(table: Ints, hashes: Ints, words: int, otherwise: int) -> Ints:
    ids = np.empty(len(hashes), np.int32)
    for at in range(len(hashes)):
        slot = _probe_in_turn(table, hashes, at)
        number = table[slot, VALUE]
        known = (table[slot, KEY] == hashes[at]) & (number >= 0) & (number < words)
        ids[at] = number if known else otherwise
    return ids


@for_batches
def slots_by_context(table: Ints, contexts: int) -> tuple[Ints, Ints]:
    """The filled slots in the order of their contexts, and where each context's begin."""
    starts = np.zeros(contexts + 2, np.int32)
    for key in table[:, KEY]:  # Empty slots are counted as one more context, the last.
        starts[clamped(key >> 32, contexts + 1)] += 1
    starts[:] = starts.cumsum()
    slots = np.empty(len(table), np.int32)
    for slot in range(len(table)):
        context = clamped(table[slot, KEY] >> 32, contexts + 1)
        starts[context] -= 1
        slots[starts[context]] = slot
    return slots[: starts[contexts]], starts[: contexts + 1]


@inner
def word_id(model: Record, word_hash: int, home: int) -> Any:
    """NOT_FOUND for a word that the model lacks."""
    slot = _probe(model.word_table, model.word_slots, word_hash, home)
    entry = item_at(model.word_table, slot, WORD_ENTRY)
    known = (entry.key == word_hash) & (np.uint64(entry.id) < np.uint64(model.words))
    return entry.id if known else NOT_FOUND


@inner
def weights(level: Record, slot: int) -> Any:
    entry = item_at(level.entries, slot, NGRAM_ENTRY)
    return entry.log, entry.backoff


@inner
def find_followers(level: Record, lookups: Any, count: int) -> int:
    """Turn each lookup's context into its n-gram. Keeps those found, and answers their number."""
    table, slots = level.entries, level.size
    for at in range(count):
        lookup = lookups[at]
        lookup.first = fetch_bucket(table, slots, np.int64(lookup.node) << 32 | lookup.symbol)
    found = 0
    for at in range(count):
        lookup = lookups[at]
        key, place, word = np.int64(lookup.node) << 32 | lookup.symbol, lookup.place, lookup.symbol
        slot = _probe(table, slots, key, lookup.first)
        kept = lookups[np.uint64(found)]
        kept.place, kept.node, kept.symbol = place, slot, word
        found += item_at(table, slot, NGRAM_ENTRY).key == key
    return found


@inner
def last_word(model: Record, n: int, slot: int) -> int:
    key = item_at(level_of(model, n).entries, slot, NGRAM_ENTRY).key
    return clamped(key & WORD_MASK, model.words)


@inner
def spell(model: Record, n: int, slot: int, positions: Any) -> None:
    """Write the n-gram's words into the first n positions."""
    for length in range(n, 0, -1):
        level = level_of(model, length)
        slot = clamped(slot, level.size)
        positions[length - 1].word = last_word(model, length, slot)
        slot = item_at(level.entries, slot, NGRAM_ENTRY).key >> 32


@inner
def follower_slot(level: Record, place: int) -> int:
    return clamped(item_at(level.followers, place, np.int32), level.size)


@inner
def first_follower(level: Record, context: int) -> int:
    """Where the context's followers begin in the level's list of followers."""
    low, high = 0, level.follower_count
    while low < high:
        middle = (low + high) >> 1
        if item_at(level.entries, follower_slot(level, middle), NGRAM_ENTRY).key >> 32 < context:
            low = middle + 1
        else:
            high = middle
    return low
