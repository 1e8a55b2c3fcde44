"""From bytes to scores, with no Python object for a word.

This serves plain text only. An item that the tokenizer might read otherwise is marked as doubtful,
and the caller scores it the long way.
"""

from typing import Any

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Ints
from ngramdb.frozen.kernels.backoff import LOG_10, POSITION, WINDOW, score_window
from ngramdb.frozen.kernels.hashing import HASH_SEED, fetch_bucket, hashed, word_id
from ngramdb.frozen.kernels.machine import (
    Record,
    array_at,
    for_batches,
    for_single_calls,
    inner,
    item_at,
    model_at,
    scratch,
)
from ngramdb.frozen.layout import (
    ENDS_ITEM,
    ENDS_SENTENCE,
    ITEM_TOTALS,
    SEPARATES,
    UNUSUAL,
)
from ngramdb.text.tokenizers.sentences import BOS, EOS, GAP, UNK

_TOKEN = np.dtype([("hash", "i8"), ("kinds", "i8"), ("home", "i8")])
# A token takes two positions at most, and the last window's end is carried over as context.
_TOKENS_A_WINDOW = WINDOW // 2 - 24


@inner
def _read_tokens(text: Any, at: int, byte_kinds: int, tokens: Any) -> tuple[int, int]:
    """Hash the next tokens, and note each end of a line. Answers their number, and where it got."""
    count, state, kinds, inside = 0, HASH_SEED, 0, False
    while at <= len(text) and count < _TOKENS_A_WINDOW:
        byte = text[np.uint64(at)] if at < len(text) else 0
        kind: Any = np.int64(item_at(byte_kinds, byte, np.uint8))
        # Masks and not branches, as where a token ends cannot be predicted.
        separates = kind & SEPARATES
        token, goes_on = tokens[np.uint64(count)], separates - 1
        token.hash, token.kinds = state, kinds
        count += separates & inside
        if kind & ENDS_SENTENCE:
            tokens[np.uint64(count)].kinds = kind
            count += 1
        state = hashed(state, byte) & goes_on | HASH_SEED & ~goes_on
        kinds, inside, at = (kinds | kind) & goes_on, not separates, at + 1
    return count, at


@inner
def _put(positions: Any, size: int, word: int, item: int) -> int:
    position = positions[np.uint64(size)]
    position.word, position.item = word, item
    return size + 1


@inner
def _add_up(positions: Any, first: int, size: int, totals: Any) -> None:
    for at in range(first, size):
        position = positions[np.uint64(at)]
        if position.word > BOS:
            own = totals[np.uint64(position.item)]
            own.tokens += 1
            if position.word == UNK:
                own.unknown += 1
                own.unknown_logs += position.log * LOG_10
            else:
                own.known_logs += position.log * LOG_10


@inner
def _score_items(
    model: Record, text: Any, byte_kinds: int, bos: bool, eos: bool, totals: Any
) -> bool:
    """Add to `totals`, which are zeros. False if the text has more items than they."""
    tokens, positions = array_at(scratch(), WINDOW, _TOKEN), array_at(scratch(), WINDOW, POSITION)
    at = item = carried = 0
    has_words = in_sentence = False
    while at <= len(text):
        count, at = _read_tokens(text, at, byte_kinds, tokens)
        for number in range(count):
            token = tokens[number]
            token.home = fetch_bucket(model.word_table, model.word_slots, token.hash)
        size = carried
        for number in range(count):
            token = tokens[number]
            if item == len(totals):
                return False
            if token.kinds & ENDS_SENTENCE:
                in_sentence = False
                if token.kinds & ENDS_ITEM:
                    totals[item].doubts += not has_words
                    size = _put(positions, size, EOS if eos and has_words else GAP, item)
                    item, has_words = item + 1, False
                continue
            if not in_sentence:
                if has_words:
                    size = _put(positions, size, EOS, item)
                size = _put(positions, size, BOS if bos or has_words else GAP, item)
                totals[item].sentences += 1
                has_words = in_sentence = True
            word = word_id(model, token.hash, token.home)
            if (word == NOT_FOUND) & (token.kinds & UNUSUAL > 0) | (word >= BOS) & (word <= EOS):
                totals[item].doubts += 1
            size = _put(positions, size, UNK if word == NOT_FOUND else word, item)
        score_window(model, positions, size)
        _add_up(positions, carried, size, totals)
        carried = min(size, model.order - 1)
        for place in range(carried):
            positions[place].word = positions[size - carried + place].word
    return True


@for_batches
def score_items(
    address: int, text: bytes, byte_kinds: int, bos: bool, eos: bool, totals: Any
) -> bool:
    """A NUL stands between each two."""
    return _score_items(model_at(address), text, byte_kinds, bos, eos, totals)


@for_single_calls
def score_item(address: int, text: bytes, byte_kinds: int, bos: bool, eos: bool) -> float:
    """Its natural log, or NaN if it is doubtful."""
    totals = array_at(scratch(), 1, ITEM_TOTALS)
    own = totals[0]
    own.sentences = own.tokens = own.unknown = own.known_logs = own.unknown_logs = own.doubts = 0
    is_one = _score_items(model_at(address), text, byte_kinds, bos, eos, totals)
    return float(own.known_logs + own.unknown_logs) if is_one and not own.doubts else np.nan


@for_batches
def hash_words(spelling: Any, size: int) -> Ints:
    """Of up to `size` words, each followed by a NUL."""
    hashes, count, state = np.zeros(size + 1, np.int64), 0, HASH_SEED
    for byte in spelling:
        hashes[count] = state
        count = min(count + (byte == 0), size)
        state = hashed(state, byte) if byte else HASH_SEED
    return hashes[:count]


@inner
def id_of_bytes(address: int, word: Any) -> Any:
    """UNK for a word that the model lacks."""
    model, state = model_at(address), HASH_SEED
    for byte in word:
        state = hashed(state, byte)
    number = word_id(model, state, fetch_bucket(model.word_table, model.word_slots, state))
    return UNK if number == NOT_FOUND else number


@for_single_calls
def id_of(address: int, word: bytes) -> Any:
    return id_of_bytes(address, word)
