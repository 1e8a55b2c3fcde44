"""A back-off model as hash tables, the form in which it is scored.

As in the trie, a key is a prefix's place and a last word, so lookups are exact. Words are found
by a 63-bit hash of their bytes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from ngramdb.common.arrays import Bytes, Floats, Ints
from ngramdb.common.errors import InputError
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.frozen.layout import KEY, empty_table, ngram_entries, packed_weights, unigram_table
from ngramdb.frozen.trie import WORD_MASK, Header, Trie, key_of, slices
from ngramdb.text.tokenizers.base import BREAK
from ngramdb.text.tokenizers.sentences import FIRST_WORD, GAP, UNK

_NO_LINE_END = -1  # No byte has this value.


def kernels() -> ModuleType:
    """Importing Numba takes a while, so it waits until a kernel is needed."""
    from ngramdb.frozen import kernels

    return kernels


def spelled(words: Sequence[str]) -> Bytes:
    return np.frombuffer((BREAK.join(words) + BREAK).encode(), np.uint8)


def hashes_of(spelling: Bytes) -> Ints:
    hashes: Ints = kernels().hash_tokens(spelling, np.arange(256) == 0, _NO_LINE_END)
    return hashes


def word_table(words: Sequence[str]) -> Ints:
    table = empty_table(2 * len(words))  # Roomy, as every token probes it.
    kernels().insert(table, hashes_of(spelled(words)), np.arange(len(words)))
    return table


def ngram_tables(trie: Trie) -> Iterator[Ints]:
    """One order at a time, so that a file can be written without holding them all."""
    first = trie.layers[0]
    yield unigram_table(packed_weights(first.logs, first.backoffs))
    slots: Ints = first.keys
    for keys, logs, backoffs in trie.layers[1:]:
        table, slots_below, slots = empty_table(len(keys)), slots, np.empty(len(keys), np.int32)
        for part in slices(len(keys)):
            hashed = key_of(slots_below[keys[part] >> 32], keys[part] & WORD_MASK)
            slots[part] = kernels().insert(
                table, hashed, packed_weights(logs[part], backoffs[part])
            )
        yield table
        del table


@dataclass
class HashedModel:
    header: Header
    sizes: list[int]  # N-grams by order.
    spelling: Bytes  # The words, each followed by a NUL.
    word_table: Ints
    orders: list[Ints]
    # Whether every suffix is listed, as it is in all but other tools' files.
    suffixes_listed: bool = True

    @classmethod
    def of(cls, trie: Trie) -> "HashedModel":
        sizes, words = [len(layer.keys) for layer in trie.layers], trie.words
        return cls(trie.header, sizes, spelled(words), word_table(words), list(ngram_tables(trie)))

    @cached_property
    def words(self) -> list[str]:
        words = self.spelling.tobytes().decode(errors="replace").split(BREAK)[:-1]
        if len(words) != len(self.orders[0]) or len(words) < FIRST_WORD:
            raise InputError("the compiled model's word list is damaged; compile it again")
        return words

    def ids_of_hashes(self, hashes: Ints, otherwise: int = UNK) -> Ints:
        ids: Ints = kernels().word_ids(self.word_table, hashes, len(self.orders[0]), otherwise)
        return ids

    def ids_of(self, words: Sequence[str]) -> Ints:
        return self.ids_of_hashes(hashes_of(spelled(words)))

    def log_probabilities(self, ids: Ints) -> Floats:
        """Natural logs for a passage in this model's ids; 0 where nothing is predicted."""
        ids = np.ascontiguousarray(ids, np.int32)
        work = np.empty(len(ids), np.int32), np.empty(len(ids)), np.empty(len(ids), np.float32)
        kernels().score_unigrams(ngram_entries(self.orders[0]), ids, *work)
        for table in self.orders[1:]:
            kernels().score_next_order(
                table, ngram_entries(table), self.suffixes_listed, ids, *work
            )
        return work[1]

    def last_word_logs(self, ngrams: Ints) -> Floats:
        """The log probability of each row's last word after its other words."""

        def logs_of(part: slice) -> Floats:
            rows = np.pad(ngrams[part], ((0, 0), (1, 0)), constant_values=GAP)
            return self.log_probabilities(rows.ravel()).reshape(rows.shape)[:, -1].copy()

        parts = threaded_map(logs_of, slices(len(ngrams), 1 << 15), usable_cores())
        return np.concatenate([np.empty(0), *parts])

    def listed(self) -> Iterator[tuple[Ints, Floats]]:
        """For each order: its n-grams, and their back-off weights."""
        ngrams, rows_below = np.empty((1, 0), np.int32), np.zeros(1, np.int32)
        for table in self.orders:
            slots = (table[:, KEY] >= 0).nonzero()[0]
            keys = table[slots, KEY]
            prefixes = ngrams.take(rows_below.take(keys >> 32), 0)
            ngrams = np.column_stack([prefixes, keys.astype(np.int32)])
            rows_below = np.zeros(len(table), np.int32)
            rows_below[slots] = np.arange(len(slots))
            yield ngrams, ngram_entries(table)["backoff"][slots]
