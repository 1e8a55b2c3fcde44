"""The inner loops of the frozen model, compiled by Numba on first use.

A table is an array of 16-byte entries with open addressing: a key, then either a word's id or a
log10 probability and back-off weight. A damaged file must not crash these loops, so every probe
is bounded and every id is checked before it is used as an index.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Bools, Bytes, Floats, Ints
from ngramdb.common.errors import import_extra
from ngramdb.frozen.layout import BUCKET, KEY, VALUE
from ngramdb.text.tokenizers.sentences import BOS, GAP

numba = import_extra("numba", "compiled")

F = TypeVar("F", bound=Callable[..., Any])

_AHEAD = 24
_LOG_10 = float(np.log(10))
_NEWLINE, _BACKSLASH = ord("\n"), ord("\\")
_POWERS_OF_TEN = 10.0 ** np.arange(309)
_HASH_SEED, _HASH_STEP = 0x1B873593CC9E2D51, 0x2545F4914F6CDD1D

# What `parse_ngrams` stopped at.
TEXT_END, SECTION_END, BAD_NUMBER, FEW_WORDS, EXTRA_FIELDS, POSITIVE = range(6)


def compiled(function: F) -> F:
    try:
        return cast(F, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:  # No folder can take the cache, as on a read-only system.
        return cast(F, numba.njit(nogil=True)(function))


def inlined(function: F) -> F:
    return cast(F, numba.njit(inline="always")(function))


@inlined
def _scrambled(number: Any) -> Any:
    # Unsigned, as Numba assumes that signed arithmetic never overflows.
    product = np.uint64(number) * np.uint64(_HASH_STEP)
    return product ^ (product >> np.uint64(29))


@inlined
def _home(key: int, capacity: int) -> Any:
    """The first slot of the key's bucket."""
    share = np.int64(_scrambled(key ^ (key >> 31)) >> np.uint64(32))
    return (share * (capacity // BUCKET) >> 32) * BUCKET


@inlined
def _hashed(state: int, byte: Any) -> Any:
    return np.int64(_scrambled(state ^ np.int64(byte))) & 0x7FFFFFFFFFFFFFFF


def _prefetch_typing(typing: Any, table: Any, slot: Any) -> Any:
    """Ask the processor to fetch a slot, without waiting for it. Numba has no call for this."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ir, entries = (
            numba.core.cgutils.ir,
            context.make_array(table)(context, builder, arguments[0]),
        )
        address = builder.gep(entries.data, [builder.add(arguments[1], arguments[1])])
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        call = numba.core.cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, number(0), number(3), number(1)])  # Read; keep; data.

    return numba.void(table, slot), generate


_prefetch = import_extra("numba.extending", "compiled").intrinsic(_prefetch_typing)


@inlined
def _probe(table: Ints, keys: Ints, at: int) -> Any:
    """The slot that holds key number `at`, or else the empty one where it would go.

    A bucket is one cache line, and fills from its start. The bucket of a later key is fetched
    meanwhile, so that cache misses overlap.
    """
    _prefetch(table, _home(keys[min(at + _AHEAD, len(keys) - 1)], len(table)))
    key = keys[at]
    start = _home(key, len(table))
    for _ in range(len(table) // BUCKET):
        passed, searching = 0, True
        for place in range(BUCKET):
            found = table[np.uint64(start + place), KEY]
            searching &= (found != key) & (found >= 0)
            passed += searching
        if not searching:
            return start + passed
        start = start + BUCKET if start + 2 * BUCKET <= len(table) else 0
    return 0


@compiled
def insert(table: Ints, keys: Ints, values: Ints) -> Ints:
    """Each key's slot. A key that is there already keeps its first value."""
    slots = np.empty(len(keys), np.int32)
    for at in range(len(keys)):
        slot = slots[at] = _probe(table, keys, at)
        if table[slot, KEY] != keys[at]:
            table[slot, KEY], table[slot, VALUE] = keys[at], values[at]
    return slots


@compiled
def find(table: Ints, keys: Ints) -> Ints:
    """Each key's slot, or NOT_FOUND. A negative key is never found."""
    slots = np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        slot = _probe(table, keys, at)
        slots[at] = slot if (keys[at] >= 0) & (table[slot, KEY] == keys[at]) else NOT_FOUND
    return slots


@compiled
def word_ids(table: Ints, hashes: Ints, words: int, otherwise: int) -> Ints:
    """The id of each hashed word. GAP stays GAP."""
    ids = np.empty(len(hashes), np.int32)
    for at in range(len(hashes)):
        slot = _probe(table, hashes, at)
        number = table[slot, VALUE]
        known = (table[slot, KEY] == hashes[at]) & (number >= 0) & (number < words)
        ids[at] = GAP if hashes[at] == GAP else number if known else otherwise
    return ids


@compiled
def hash_tokens(text: Bytes, separates: Bools, line_end: int) -> Ints:
    """A hash for each token, and GAP for each line end. The text ends in a separator."""
    hashes = np.empty(len(text) + 1, np.int64)
    count, state, inside = 0, _HASH_SEED, False
    for byte in text:
        # Written without branches on the byte: where a token ends cannot be predicted.
        separator = separates[byte]
        hashes[count] = state
        count += separator & inside
        hashes[count] = GAP
        count += byte == line_end
        state = _HASH_SEED if separator else _hashed(state, byte)
        inside = not separator
    return hashes[:count]


@compiled
def score_unigrams(entries: Any, ids: Ints, slots: Ints, logs: Floats, backoffs: Floats) -> None:
    for at in range(len(ids)):
        word = slots[at] = ids[at]
        logs[at] = entries[word].log * _LOG_10 if word > BOS else 0.0
        backoffs[at] = entries[word].backoff if word >= 0 else 0.0


@compiled
def score_next_order(
    table: Ints,
    entries: Any,
    suffixes_listed: bool,
    ids: Ints,
    slots: Ints,
    logs: Floats,
    backoffs: Floats,
) -> None:
    """Move every position one order up: take the longer n-gram, or pay its context's back-off.

    `slots` and `backoffs` are those of the n-gram that ends at each position. With
    `suffixes_listed`, there is no looking for an n-gram whose suffix was not found.
    """
    keys, places = np.empty(len(ids), np.int64), np.empty(len(ids), np.uint32)
    count = 0
    for at in range(1, len(ids)):
        predicted = ids[at] > BOS
        keys[count], places[count] = np.int64(slots[at - 1]) << 32 | ids[at], at
        count += predicted & (slots[at - 1] >= 0) & ((slots[at] >= 0) | (not suffixes_listed))
        logs[at] += backoffs[at - 1] * _LOG_10 if predicted else 0.0
    slots[:], backoffs[:], keys = NOT_FOUND, 0, keys[:count]
    for number in range(count):
        at, slot = places[number], _probe(table, keys, number)
        found, log = table[slot, KEY] == keys[number], entries[slot].log
        # NaN marks a prefix that the ARPA file left out.
        logs[at] = log * _LOG_10 if found & (log == log) else logs[at]
        slots[at], backoffs[at] = (
            slot if found else NOT_FOUND,
            entries[slot].backoff if found else 0,
        )


@inlined
def _blank(byte: Any) -> bool:
    return bool((byte == 32) | (byte == 9) | (byte == 13))


@inlined
def _number(text: Bytes, at: int) -> tuple[float, int]:
    """A decimal number and the place after it; NaN if there is none."""
    sign = -1.0 if text[at] == 45 else 1.0
    at += (text[at] == 45) | (text[at] == 43)
    if text[at] | 32 == 105 and text[at + 1] | 32 == 110 and text[at + 2] | 32 == 102:  # "inf"
        return sign * np.inf, at + 3
    mantissa, digits, exponent, fraction = 0, 0, 0, False
    while 48 <= text[at] <= 57 or (text[at] == 46 and not fraction):
        if text[at] == 46:
            fraction = True
        elif mantissa < 10**17:
            mantissa, digits = mantissa * 10 + int(text[at]) - 48, digits + 1
            exponent -= fraction
        else:
            exponent += not fraction
        at += 1
    if text[at] | 32 == 101:  # "e"
        direction = -1 if text[at + 1] == 45 else 1
        at += 1 + ((text[at + 1] == 45) | (text[at + 1] == 43))
        power, digits = 0, digits if 48 <= text[at] <= 57 else 0
        while 48 <= text[at] <= 57:
            power, at = min(power * 10 + int(text[at]) - 48, 999), at + 1
        exponent += direction * power
    scale = _POWERS_OF_TEN[min(abs(exponent), 308)]
    value = sign * (mantissa / scale if exponent < 0 else mantissa * scale)
    return value if digits and (_blank(text[at]) or text[at] == _NEWLINE) else np.nan, at


@compiled
def parse_ngrams(
    text: Bytes, n: int, hashes: Ints, logs: Floats, backoffs: Floats, lines: Ints
) -> tuple[int, int, int]:
    """Read the lines of an ARPA section, from a text that ends in a line end.

    Fills a row of each array for each n-gram, `lines` with where it starts. Answers the number
    of rows, the start of the line that it stopped at, and why.
    """
    rows = at = 0
    while at < len(text):
        line = at
        while _blank(text[at]):
            at += 1
        if text[at] == _NEWLINE:
            at += 1
            continue
        if text[at] == _BACKSLASH:
            return rows, line, SECTION_END
        log, at = _number(text, at)
        if not log <= 0:
            return rows, line, POSITIVE if log > 0 else BAD_NUMBER
        for place in range(n):
            while _blank(text[at]):
                at += 1
            if text[at] == _NEWLINE:
                return rows, line, FEW_WORDS
            state = _HASH_SEED
            while text[at] > 32 or not (_blank(text[at]) or text[at] == _NEWLINE):
                state, at = _hashed(state, text[at]), at + 1
            hashes[rows, place] = state
        while _blank(text[at]):
            at += 1
        backoff = 0.0
        if text[at] != _NEWLINE:
            backoff, at = _number(text, at)
            while _blank(text[at]):
                at += 1
            if not backoff < 1e30 or text[at] != _NEWLINE:
                return rows, line, EXTRA_FIELDS
        logs[rows], backoffs[rows], lines[rows] = log, backoff, line
        rows, at = rows + 1, at + 1
    return rows, at, TEXT_END
