"""A back-off model as sorted arrays, the form in which it is estimated, pruned and written.

An n-gram's key is its prefix's row in the order below, times 2³², plus its last word. Keys are
sorted, word i is row i of the first layer, and every prefix and suffix is present.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Floats, Ints
from ngramdb.frozen.layout import WORD_MASK, mark_contexts
from ngramdb.text.tokenizers.base import Tokenizer
from ngramdb.text.tokenizers.sentences import BOS

LOWEST_LOG = -100.0
# Opens an ARPA file of scores. ARPA has no way to say that, but readers skip a comment.
NOT_NORMALISED = b"# These are stupid-backoff scores, not probabilities."
_STEP = 1 << 20


@dataclass(frozen=True)
class Header:
    """All about a frozen model but its numbers."""

    tokenizer: Tokenizer
    smoothing: str
    normalised: bool
    origin: dict[str, Any]  # What it is a snapshot of.


class Layer(NamedTuple):
    keys: Ints
    logs: Floats  # log10 probabilities
    backoffs: Floats  # log10 weights; 0 for an n-gram that nothing follows

    @property
    def parents(self) -> Ints:
        return self.keys >> 32


def key_of(parents: Ints, words: Ints) -> Ints:
    return parents.astype(np.int64) << 32 | words


def log10(values: Floats) -> Floats:
    return np.log10(np.maximum(values, 10**LOWEST_LOG)).astype(np.float32)


def linear(logs: Floats) -> Floats:
    return np.exp(logs.astype(np.float64) * math.log(10))


def slices(size: int, step: int = _STEP) -> Iterator[slice]:
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


@dataclass
class Trie:
    header: Header
    words: list[str]
    layers: list[Layer]
    # For each order but the top, the share of the training text's contexts that each row is.
    frequencies: list[Floats] | None = None

    @property
    def sizes(self) -> list[int]:
        """N-grams by order."""
        return [len(layer.keys) for layer in self.layers]

    def mark_contexts(self) -> None:
        for below, layer in pairwise(self.layers):
            below.backoffs[below.backoffs == 0] = 0
            for part in slices(len(layer.keys)):
                mark_contexts(below.backoffs, layer.keys[part] >> 32)

    def rows_of(self, ngrams: Ints) -> Ints:
        """The row of each n-gram, which must be present. Quickest when they are sorted."""
        if not ngrams.shape[1]:
            return np.zeros(len(ngrams), np.int64)
        rows = ngrams[:, 0]
        for layer, words in zip(self.layers[1:], ngrams.T[1:], strict=False):
            rows = layer.keys.searchsorted(key_of(rows, words))
        return rows

    def ngrams(self, n: int, rows: slice) -> Ints:
        keys = self.layers[n - 1].keys[rows]
        words = np.empty((len(keys), n), np.int32)
        for place in range(n - 1, -1, -1):
            words[:, place] = keys & WORD_MASK
            if place:
                keys = self.layers[place - 1].keys[keys >> 32]
        return words

    def suffixes_of(self, n: int, keys: Ints, suffixes_below: Ints) -> Ints:
        """For keys of order n > 1, the row of each one's last n - 1 words."""
        wanted = key_of(suffixes_below[keys >> 32], keys & WORD_MASK)
        if n == 2:
            return wanted.astype(np.int32)
        # Searching in sorted order stays in the cache, which more than pays for the sort.
        order, rows = wanted.argsort(), np.empty(len(keys), np.int32)
        rows[order] = self.layers[n - 2].keys.searchsorted(wanted[order])
        return rows

    def all_suffixes(self) -> list[Ints]:
        suffixes: list[Ints] = [np.zeros(len(self.words), np.int32)]
        for n, layer in enumerate(self.layers[1:], 2):
            rows = np.empty(len(layer.keys), np.int32)
            for part in slices(len(rows)):
                rows[part] = self.suffixes_of(n, layer.keys[part], suffixes[-1])
            suffixes.append(rows)
        return suffixes

    def keep(self, masks: list[Bools]) -> None:
        """Drop the other rows. A surviving n-gram's prefix and suffix must survive too."""
        new_words = rows = masks[0].cumsum() - 1
        self.words = [
            word for word, survives in zip(self.words, masks[0].tolist(), strict=True) if survives
        ]
        for at, mask in enumerate(masks):
            layer = self.layers[at]
            keys, logs, backoffs = layer.keys[mask], layer.logs[mask], layer.backoffs[mask]
            parents = rows[keys >> 32] if at else keys >> 32
            self.layers[at] = Layer(key_of(parents, new_words[keys & WORD_MASK]), logs, backoffs)
            rows = mask.cumsum() - 1
        if self.frequencies:
            self.frequencies = [
                own[mask] for own, mask in zip(self.frequencies, masks, strict=True)
            ]

    def unseen_mass(self, n: int, suffixes: Ints) -> tuple[Floats, Floats]:
        """For each context of order n's rows: what its followers leave, here and one order down."""
        layer, below = self.layers[n - 1], self.layers[n - 2]
        masses = np.ones((2, len(below.keys)))
        for part in slices(len(layer.keys)):
            parents = layer.keys[part] >> 32
            for mass, logs in zip(
                masses, (layer.logs[part], below.logs[suffixes[part]]), strict=True
            ):
                mass[parents[0] : parents[-1] + 1] -= np.bincount(
                    parents - parents[0], linear(logs)
                )
        # Rounding can leave less than nothing.
        return np.maximum(masses[0], 1e-9), np.maximum(masses[1], 1e-9)

    def normalise_unigrams(self) -> None:
        predicted = self.layers[0].logs[BOS + 1 :]
        predicted -= np.log10(linear(predicted).sum())

    def renormalise(self) -> None:
        """Set each back-off weight so that its context sums to 1."""
        for n, suffixes in enumerate(self.all_suffixes()[1:], 2):
            left, left_below = self.unseen_mass(n, suffixes)
            self.layers[n - 2].backoffs[:] = log10(left / left_below)
