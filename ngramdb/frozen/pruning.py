"""How much to prune, and pruning to a word list or by relative entropy (Stolcke, 1998)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ngramdb.common.arrays import Floats, Ints
from ngramdb.common.errors import UsageError, require_whole_number
from ngramdb.common.feedback import log
from ngramdb.frozen.layout import WORD_MASK
from ngramdb.frozen.trie import Trie, linear, slices
from ngramdb.text.tokenizers.sentences import BOS, EOS, FIRST_WORD


@dataclass(frozen=True)
class Pruning:
    counts: Sequence[int] | None = None
    entropy: float | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if self.entropy is not None and self.size is not None:
            raise UsageError("prune to an entropy threshold or to a number of n-grams, not both")
        if self.entropy is not None and not 0 <= self.entropy < math.inf:
            raise UsageError(
                f"the entropy threshold must be 0 or more, not {self.entropy}; try 1e-8"
            )
        if self.size is not None:
            require_whole_number("the number of n-grams", self.size, 1)

    @property
    def by_entropy(self) -> bool:
        return self.entropy is not None or self.size is not None

    def thresholds(self, order: int) -> list[int]:
        """One for each order. As in lmplz, the last one given serves the higher orders."""
        given = [self.counts] if isinstance(self.counts, int) else list(self.counts or [0])
        for threshold in given:
            require_whole_number("a count threshold", threshold, 0)
        if len(given) > order or any(lower > higher for lower, higher in pairwise(given)):
            raise UsageError(
                f"give up to {order} count thresholds, lowest order first and never falling, "
                f"as in 0,0,1; not {given}"
            )
        return given + given[-1:] * (order - len(given))


def restrict(trie: Trie, words: Sequence[str]) -> None:
    """Drop the n-grams that hold any other word. Unigrams and back-off weights take up the mass."""
    allowed = set(words)
    masks = [np.array([word in allowed for word in trie.words])]
    if not masks[0][FIRST_WORD:].any():
        raise UsageError("the model has none of the listed words; check their case and spelling")
    if lacking := len(allowed.difference(trie.words)):
        log.warning("the model lacks %s of the listed words, so they stay unknown", f"{lacking:,}")
    masks[0][:FIRST_WORD] = True
    for layer in trie.layers[1:]:
        masks.append(masks[-1][layer.parents] & masks[0][layer.keys & WORD_MASK])
    trie.keep(masks)
    if trie.header.normalised:
        trie.normalise_unigrams()
        trie.renormalise()


def prune_by_entropy(trie: Trie, pruning: Pruning) -> None:
    """Drop the n-grams that the model misses least. Unigrams stay."""
    if not trie.header.normalised:
        raise UsageError(f"{trie.header.smoothing} has no entropy to prune by; prune it by counts")
    if pruning.size is not None and pruning.size < len(trie.words):
        raise UsageError(
            f"the {len(trie.words):,} unigrams alone are more than {pruning.size:,} n-grams; "
            "ask for more, or rebuild the store with a smaller vocabulary"
        )
    suffixes = trie.all_suffixes()
    frequencies = trie.frequencies or _modelled_frequencies(trie)
    harms: list[Floats] = [np.full(len(trie.words), np.inf, np.float32)]
    for n in range(2, len(trie.layers) + 1):
        harms.append(_harm(trie, n, suffixes[n - 1], frequencies[n - 2]))
    # An n-gram is worth at least as much as any longer one that needs it.
    for at in range(len(harms) - 1, 1, -1):
        np.maximum.at(harms[at - 1], trie.layers[at].parents, harms[at])
        np.maximum.at(harms[at - 1], suffixes[at], harms[at])
    del suffixes
    every = np.concatenate(harms)
    if pruning.size is None:
        survives = every >= math.log1p(pruning.entropy or 0)
    else:
        least = np.partition(every, max(len(every) - pruning.size, 0))[-pruning.size :].min()
        survives = every > least
        survives[(every == least).nonzero()[0][: pruning.size - survives.sum()]] = True
    trie.keep(np.split(survives, np.cumsum([len(harm) for harm in harms[:-1]])))
    trie.renormalise()


def _modelled_frequencies(trie: Trie) -> list[Floats]:
    """Without counts, a context's probability comes from the chain rule."""
    frequencies = [linear(trie.layers[0].logs)]
    frequencies[0][BOS] = frequencies[0][EOS]
    for layer in trie.layers[1:-1]:
        frequencies.append(frequencies[-1][layer.parents] * linear(layer.logs))
    return frequencies


def _harm(trie: Trie, n: int, suffixes: Ints, frequencies: Floats) -> Floats:
    """The relative entropy, in nats, between the model and the model without each n-gram."""
    layer, below = trie.layers[n - 1], trie.layers[n - 2]
    left, left_below = trie.unseen_mass(n, suffixes)
    harm = np.empty(len(layer.keys), np.float32)
    for part in slices(len(harm)):
        context = layer.keys[part] >> 32
        own, lower = linear(layer.logs[part]), linear(below.logs[suffixes[part]])
        old_backoff = left[context] / left_below[context]
        new_backoff = (left[context] + own) / (left_below[context] + lower)
        for_the_word = own * np.log(own / (new_backoff * lower))
        for_unseen_words = left[context] * np.log(old_backoff / new_backoff)
        harm[part] = np.maximum(frequencies[context] * (for_the_word + for_unseen_words), 0)
    return harm
