"""Back from hash tables to a trie: one frozen model as it is, or several mixed into one.

The mix lists every n-gram of any model with its exact mixed probability. Other n-grams back off,
with weights that make each context sum to 1.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ngramdb.common.arrays import Floats, Ints, row_order, run_lengths, run_starts
from ngramdb.common.errors import InputError
from ngramdb.frozen.backoff_model import BackoffModel
from ngramdb.frozen.state import FrozenState
from ngramdb.frozen.trie import Header, Layer, Trie, key_of, log10
from ngramdb.text.tokenizers.sentences import BOS, UNK


def _distinct(ngrams: Ints) -> Ints:
    ngrams = ngrams.take(row_order(ngrams), 0)
    return ngrams.take(run_starts(ngrams), 0)


def _usable(ngrams: Ints) -> Ints:
    """The rows without <s> inside. Some tools list others, which nothing can ever look up."""
    usable = np.ones(len(ngrams), bool)
    for words in ngrams.T[1:]:
        usable &= words != BOS
    return usable.nonzero()[0]


def _union(header: Header, models: Sequence[BackoffModel]) -> Trie:
    """A trie of zeros with every model's n-grams, and their prefixes and suffixes."""
    words = list(dict.fromkeys(word for model in models for word in model.words))
    place = {word: at for at, word in enumerate(words)}
    listed: list[list[Ints]] = [[] for _ in range(max(len(model.sizes) for model in models))]
    for model in models:
        renumbered = np.array([place[word] for word in model.words], np.int32)
        for group, (ngrams, _) in zip(listed, model.listed(), strict=False):
            group.append(renumbered.take(ngrams.take(_usable(ngrams), 0)))
    orders: list[Ints] = []
    complete = all(model.suffixes_listed for model in models)
    while listed:
        parts = [orders[0][:, 1:], orders[0][:, :-1]] if orders and not complete else []
        orders.insert(0, _distinct(np.concatenate([*listed.pop(), *parts])))
    trie = Trie(header, words, [])
    while orders:
        ngrams = orders.pop(0)
        keys = key_of(trie.rows_of(ngrams[:, :-1]), ngrams[:, -1])
        trie.layers.append(Layer(keys, *np.zeros((2, len(keys)), np.float32)))
    return trie


def _fill_probabilities(
    trie: Trie, models: Sequence[BackoffModel], weights: Sequence[float]
) -> None:
    own_ids = [model.ids_of(trie.words) for model in models]
    for n, layer in enumerate(trie.layers, 1):
        ngrams = trie.ngrams(n, slice(None))
        base = own_ids[0].take(ngrams)
        # As in `CombinedState`.
        is_its_own = (base[:, -1] != UNK) | (ngrams[:, -1] == UNK)
        of_base = np.exp(models[0].last_word_logs(base)) * is_its_own
        mixed: Floats = weights[0] * of_base
        for model, ids, weight in zip(models[1:], own_ids[1:], weights[1:], strict=True):
            own = ids.take(ngrams)
            known = (own[:, -1] != UNK).nonzero()[0]
            mixed[known] += weight * np.exp(model.last_word_logs(own[known]))
            starts = run_starts(own[:, :-1])  # Asked once for each context.
            contexts = np.pad(own[starts, :-1], ((0, 0), (0, 1)), constant_values=UNK)
            spare = np.exp(model.last_word_logs(contexts)).repeat(run_lengths(starts, len(own)))
            mixed += weight * spare * of_base
        layer.logs[:] = np.minimum(log10(mixed), 0)


@contextmanager
def _naming_damage() -> Iterator[None]:
    """Such as a faulty writer leaves, with a checksum that is right."""
    try:
        yield
    except (IndexError, ValueError) as error:
        raise InputError("the compiled model's n-grams are damaged; compile it again") from error


@_naming_damage()
def trie_of(model: BackoffModel) -> Trie:
    trie = _union(model.header, [model])
    _fill_probabilities(trie, [model], [1])
    state = FrozenState(model)  # Nothing predicts <s>, but KenLM's interface shows its value.
    trie.layers[0].logs[BOS] = state.listed_log(state.empty, BOS)[0]
    for layer, (ngrams, backoffs) in zip(trie.layers[:-1], model.listed(), strict=False):
        usable = _usable(ngrams)
        layer.backoffs[trie.rows_of(ngrams[usable])] = backoffs[usable]
    return trie


@_naming_damage()
def mixed_trie(header: Header, models: Sequence[BackoffModel], weights: Sequence[float]) -> Trie:
    """The base comes first."""
    trie = _union(header, models)
    _fill_probabilities(trie, models, weights)
    trie.normalise_unigrams()  # Files from other tools often set some mass aside for <s>.
    trie.renormalise()
    return trie
