"""A back-off model as hash tables, the layout that scores fastest.

As in the trie, a key is a prefix's place and a last word, so lookups are exact. Beside each table
is a list of its slots by context, likeliest first, from which `predict` reads.
"""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ngramdb.common.arrays import Bytes, Floats, Ints
from ngramdb.frozen.backoff_model import BackoffModel, address_of, kernels, spelled, word_table
from ngramdb.frozen.layout import (
    KEY,
    WORD_MASK,
    empty_table,
    mark_contexts,
    ngram_entries,
    packed_weights,
    unigram_table,
)
from ngramdb.frozen.trie import Header, Trie, key_of, slices

_preparing = threading.Lock()


def ngram_tables(trie: Trie) -> Iterator[Ints]:
    """One order at a time, so that a file can be written without holding them all."""
    trie.mark_contexts()
    first = trie.layers[0]
    yield unigram_table(packed_weights(first.logs, first.backoffs))
    slots: Ints = first.keys
    for keys, logs, backoffs in trie.layers[1:]:
        table, slots_below, slots = empty_table(len(keys)), slots, np.empty(len(keys), np.int32)
        for part in slices(len(keys)):
            hashed = key_of(slots_below[keys[part] >> 32], keys[part] & WORD_MASK)
            values = packed_weights(logs[part], backoffs[part])
            slots[part] = kernels().hashing.insert(table, hashed, values)
        yield table
        del table


def follower_list(table: Ints, contexts: int) -> Ints:
    """`contexts` is the number of slots one order down."""
    slots, starts = kernels().hashing.slots_by_context(table, contexts)
    logs, cuts = (
        ngram_entries(table)["log"],
        starts[starts.searchsorted(range(0, len(slots), 1 << 16))],
    )
    for start, end in zip(cuts, [*cuts[1:], len(slots)], strict=True):
        own = slots[start:end]
        # The bits of a float sort as it does, and those of NaN come last.
        own[:] = own[key_of(table[own, KEY] >> 32, np.abs(logs[own]).view(np.int32)).argsort()]
    return slots  # type: ignore[no-any-return]


class HashedModel(BackoffModel):
    """ARPA files and those of format 1 come without `followers`, and without marked contexts."""

    def __init__(
        self,
        header: Header,
        sizes: list[int],
        spelling: Bytes,
        words: Ints,
        checksum: int,
        orders: list[Ints],
        followers: list[Ints] | None = None,
        suffixes_listed: bool = True,  # They are, in all but other tools' files.
    ) -> None:
        super().__init__(header, sizes, spelling, words, checksum)
        self.orders, self.suffixes_listed = orders, suffixes_listed
        self.describe(suffixes_listed=suffixes_listed, contexts_marked=followers is not None)
        for n, table in enumerate(orders, 1):
            self.describe(n, entries=address_of(table), size=len(table))
        self._followers: list[Ints] | None = None
        if followers is not None:
            self._use_followers(followers)

    @classmethod
    def of(cls, trie: Trie) -> "HashedModel":
        sizes, spelling = trie.sizes, spelled(trie.words)
        words = word_table(spelling, sizes[0])
        return cls(trie.header, sizes, spelling, words, 0, list(ngram_tables(trie)))

    def __reduce__(self) -> tuple[Any, ...]:
        self.prepare_states()  # So that using a model does not change its pickle.
        common = self.header, self.sizes, self.spelling, self.word_table, self.checksum
        return HashedModel, (*common, self.orders, None, self.suffixes_listed)

    def prepare_states(self) -> None:
        if not self.record["contexts_marked"]:
            for below, table in zip(self.orders, self.orders[1:], strict=False):
                for part in slices(len(table)):
                    contexts = table[part, KEY] >> 32
                    listed = (contexts >= 0) & (contexts < len(below))
                    mark_contexts(ngram_entries(below)["backoff"], contexts[listed])
            self.describe(contexts_marked=True)

    def prepare_followers(self) -> None:
        with _preparing:
            if self._followers is None:
                sizes = map(len, self.orders)
                self._use_followers(list(map(follower_list, self.orders[1:], sizes)))

    def _use_followers(self, followers: list[Ints]) -> None:
        for n, slots in enumerate(followers, 2):
            self.describe(n, followers=address_of(slots), follower_count=len(slots))
        self._followers = followers

    def listed(self) -> Iterator[tuple[Ints, Floats]]:
        ngrams, rows_below = np.empty((1, 0), np.int32), np.zeros(1, np.int32)
        for table in self.orders:
            slots = (table[:, KEY] >= 0).nonzero()[0]
            keys = table[slots, KEY]
            prefixes = ngrams.take(rows_below.take(keys >> 32), 0)
            ngrams = np.column_stack([prefixes, keys.astype(np.int32)])
            rows_below = np.zeros(len(table), np.int32)
            rows_below[slots] = np.arange(len(slots))
            yield ngrams, ngram_entries(table)["backoff"][slots]
