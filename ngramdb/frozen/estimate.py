"""From a store's counts to a trie, through the same smoother that the live model uses.

Each order is read once in key order, a page of whole contexts at a time.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Floats, Ints, run_lengths, run_starts
from ngramdb.common.errors import UsageError
from ngramdb.common.feedback import Advance, progress, utc_now
from ngramdb.common.threads import read_ahead
from ngramdb.frozen.trie import Header, Layer, Trie, key_of, linear, log10
from ngramdb.model.evidence import empty_context
from ngramdb.model.live import LiveModel, LiveState
from ngramdb.smoothing.base import Contexts, Weights
from ngramdb.sources.catalogue import all_sources
from ngramdb.text.tokenizers.sentences import BOS, FIRST_WORD


class _Below(NamedTuple):
    """What the next order needs to know about this one."""

    suffixes: Ints
    counts: Ints
    weights: Weights  # By the row of the context.
    survives: Bools


def estimate(model: LiveModel, thresholds: Sequence[int], with_frequencies: bool) -> Trie:
    """An n-gram whose raw count is at or below its order's threshold is left out."""
    with model.state() as state:
        if not state.smoother.recursive:
            raise UsageError(
                f"{state.smoother.name} does not back off to shorter contexts, so ARPA and compiled "
                "files cannot express it; choose a smoothing such as kneser-ney or witten-bell"
            )
        return _Estimation(state, thresholds, with_frequencies).run()


def _whole_contexts(pages: Iterable[Ints], n: int) -> Iterator[Ints]:
    """Hold back each page's last context, which may go on in the next."""
    held = None
    for page in pages:
        rows = page if held is None else np.concatenate([held, page])
        last = run_starts(rows[:, : n - 1])[-1]
        if last:
            yield rows[:last]
        held = rows[last:]
    if held is not None:
        yield held


class _Estimation:
    def __init__(self, state: LiveState, thresholds: Sequence[int], with_frequencies: bool) -> None:
        self.state, self.snapshot, self.smoother = state, state.snapshot, state.smoother
        self.thresholds = thresholds
        self.ids, words = self.snapshot.vocabulary()
        # Removals leave holes among the store's ids. Closing them keeps the order of the keys.
        self.dense = np.zeros(self.ids[-1] + 1, np.int64)
        self.dense[self.ids] = np.arange(len(words))
        sources = all_sources(self.snapshot)
        origin = {
            "snapshot_of": self.snapshot.name,
            "made_at": utc_now(),
            "sentences": sum(source.sentences for source in sources),
            "tokens": sum(source.tokens for source in sources),
        }
        tokenizer = self.snapshot.settings.tokenizer
        header = Header(tokenizer, self.smoother.name, self.smoother.normalised, origin)
        self.trie = Trie(header, words, [], [] if with_frequencies else None)

    def run(self) -> Trie:
        order, below, masks = len(self.state.kinds), None, []
        with progress(
            "Estimating", int(self.snapshot.totals[:order, 0, 0].sum()), " n-grams"
        ) as bar:
            for n in range(1, order + 1):
                below = self._add_layer(n, below, bar)
                masks.append(below.survives)
        if any(self.thresholds):
            self.trie.keep(masks)
            if self.smoother.normalised and not self.smoother.interpolates:
                self.trie.renormalise()
        self.trie.layers[0].logs[BOS] = 0  # It is never predicted; this is what lmplz writes.
        return self.trie

    def _pages(self, n: int) -> Iterable[Ints]:
        """Rows of n words, the count that the smoother reads, and last the raw count."""
        kinds = [self.state.kinds[n - 1]]
        if kinds != ["count"] and (any(self.thresholds) or self.trie.frequencies is not None):
            kinds.append("count")
        if n > 1:
            return read_ahead(_whole_contexts(self.snapshot.ngram_pages(n, kinds), n))
        return [np.column_stack([self.ids, self.snapshot.counts(self.ids[:, None], kinds)])]

    def _add_layer(self, n: int, below: _Below | None, advance: Advance) -> _Below:
        trie, top = self.trie, n == len(self.state.kinds)
        size = len(trie.words) if below is None else int(self.snapshot.totals[n - 1, 0, 0])
        # Pages of zeros that are never written to take no memory.
        layer = Layer(np.empty(size, np.int64), *np.zeros((2, size), np.float32))
        contexts = 1 if below is None else len(below.counts)
        weights = Weights(np.zeros(contexts), np.zeros(contexts), np.zeros(contexts, bool))
        here = _Below(
            np.zeros(size, np.int32), np.zeros(size, np.int64), weights, np.zeros(size, bool)
        )
        frequencies = np.zeros(size, np.float32)
        start = 0
        for rows in self._pages(n):
            part = slice(start, start := start + len(rows))
            words, counts, raw = self.dense[rows[:, :n]], rows[:, n], rows[:, -1]
            starts = run_starts(words[:, :-1])
            parents = trie.rows_of(words[starts, :-1])
            owners = np.repeat(np.arange(len(starts)), run_lengths(starts, len(rows)))
            layer.keys[part] = key_of(parents[owners], words[:, -1])
            survives = raw > self.thresholds[n - 1]
            if below is None:
                survives[:FIRST_WORD] = True
                predicted = np.where(words[:, 0] == BOS, 0, counts)
                probabilities, own = self._unigrams(predicted, survives)
            else:
                suffixes = trie.suffixes_of(n, layer.keys[part], below.suffixes)
                survives &= below.survives[parents[owners]] & below.survives[suffixes]
                own = self._weigh(n, counts, starts, owners, parents, suffixes, below)
                own = self._freed(n, counts, owners, survives, own)
                lower = linear(trie.layers[-1].logs[suffixes])
                probabilities = self.smoother.blend(n, counts, own.at(owners), lower)
                trie.layers[-1].backoffs[parents] = log10(own.backoff)
                if not top:
                    here.suffixes[part] = suffixes
            layer.logs[part], here.survives[part] = log10(probabilities), survives
            if not top:
                here.counts[part] = counts
                for column, values in zip(weights, own, strict=True):
                    if column is not None and values is not None:
                        column[parents] = values
                if trie.frequencies is not None:
                    frequencies[part] = raw / self.snapshot.totals[0, 0, 1]
            advance(len(rows))
        trie.layers.append(layer)
        if trie.frequencies is not None:
            trie.frequencies.append(frequencies)
        return here

    def _unigrams(self, counts: Ints, survives: Bools) -> tuple[Floats, Weights]:
        smoother = self.smoother
        weights = smoother.weigh(empty_context(self.snapshot, self.state.kinds[0]), None)
        weights = self._freed(1, counts, np.zeros(len(counts), np.int64), survives, weights)
        floor = 1 / (int(survives.sum()) - 1)  # Pruned words leave the vocabulary.
        probabilities = smoother.blend(1, counts, weights, floor)
        if smoother.normalised and not smoother.interpolates and not survives.all():
            probabilities /= probabilities[survives].sum() - probabilities[BOS]
        return probabilities, weights

    def _weigh(
        self,
        n: int,
        counts: Ints,
        starts: Ints,
        owners: Ints,
        parents: Ints,
        suffixes: Ints,
        below: _Below,
    ) -> Weights:
        total, once, twice = (
            np.add.reduceat(terms, starts, dtype=np.int64)
            for terms in (counts, counts == 1, counts == 2)
        )
        missing: Ints | int = (
            np.maximum(below.counts[parents] - total, 0) if self.snapshot.cut_off else 0
        )
        followers = run_lengths(starts, len(counts))

        def read_followers() -> Ints:
            return np.array([owners, counts, below.counts[suffixes]])

        total += missing
        contexts = Contexts(n, followers, total, once, twice, missing, read_followers)
        return self.smoother.weigh(contexts, below.weights.at(below.suffixes[parents]))

    def _freed(
        self, n: int, counts: Ints, owners: Ints, survives: Bools, weights: Weights
    ) -> Weights:
        """A pruned n-gram gives its share to its context's back-off weight."""
        if not self.smoother.interpolates or survives.all():
            return weights
        shares = self.smoother.share(n, counts, weights.at(owners))
        return weights._replace(backoff=weights.backoff + np.bincount(owners, shares * ~survives))
