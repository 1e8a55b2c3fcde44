"""From a store's counts to a trie, through the same smoother that the live model uses.

In: the count tables, each read once in key order, a page of whole contexts at a time.
Out: a layer of the trie for each order, lowest first, as each needs the probabilities below it.

A page of bigrams, and the arrays that place it:

    words     a b   a c   b c
    owners    0     0     1       which of the page's contexts each n-gram has
    starts    0           2       where each context's n-grams begin
    parents   row of `a`  of `b`  each context's row in the layer below
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Floats, Ints, run_lengths, run_starts
from ngramdb.common.errors import UsageError
from ngramdb.common.feedback import Advance, progress, utc_now
from ngramdb.common.threads import read_ahead
from ngramdb.counts.statistics import RAW, ContextSums
from ngramdb.frozen.trie import Header, Layer, Trie, key_of, linear, log10
from ngramdb.model.evidence import empty_context
from ngramdb.model.live import LiveModel, LiveState
from ngramdb.smoothing.base import Contexts, Weights
from ngramdb.sources.catalogue import all_sources
from ngramdb.text.tokenizers.sentences import BOS, FIRST_WORD, UNK


class _Below(NamedTuple):
    """What the next order needs to know about this one."""

    suffixes: Ints
    counts: Ints
    weights: Weights  # By the row of the context.
    survives: Bools

    @classmethod
    def blank(cls, size: int, contexts: int) -> "_Below":
        weights = Weights(np.zeros(contexts), np.zeros(contexts), np.zeros(contexts, bool))
        return cls(
            np.zeros(size, np.int32), np.zeros(size, np.int64), weights, np.zeros(size, bool)
        )

    def record(self, page: "_Page", estimates: "_Estimates") -> None:
        self.suffixes[page.rows], self.counts[page.rows] = estimates.suffixes, page.counts
        for column, values in zip(self.weights, estimates.weights, strict=True):
            if column is not None and values is not None:
                column[page.parents] = values


class _Page(NamedTuple):
    """Some whole contexts of one order."""

    rows: slice  # In the layer.
    keys: Ints
    counts: Ints  # Those that the smoother reads.
    raw_counts: Ints
    owners: Ints
    starts: Ints
    parents: Ints


class _Estimates(NamedTuple):
    """For each n-gram of a page, but for `weights`, which are its contexts'."""

    probabilities: Floats
    survives: Bools
    suffixes: Ints
    weights: Weights


def estimate(model: LiveModel, thresholds: Sequence[int], with_frequencies: bool) -> Trie:
    """An n-gram whose raw count is at or below its order's threshold is left out."""
    with model.state() as state:
        if not state.smoother.recursive:
            raise UsageError(
                f"{state.smoother.name} does not back off to shorter contexts, so ARPA and "
                "compiled files cannot express it; choose a smoothing such as kneser-ney"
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
        total = sum(map(self.snapshot.distinct, range(1, order + 1)))
        with progress("Estimating", total, " n-grams") as bar:
            for n in range(1, order + 1):
                below = self._add_layer(n, below, bar)
                masks.append(below.survives)
        if any(self.thresholds):
            self.trie.keep(masks)
            if self.smoother.normalised and not self.smoother.interpolates:
                self.trie.renormalise()
        self.trie.layers[0].logs[BOS] = 0  # It is never predicted; this is what lmplz writes.
        return self.trie

    def _rows(self, n: int) -> Iterable[Ints]:
        """Rows of n words, the count that the smoother reads, and last the raw count."""
        kinds = [self.state.kinds[n - 1]]
        if kinds != [RAW] and (any(self.thresholds) or self.trie.frequencies is not None):
            kinds.append(RAW)
        if n == 1:
            return [np.column_stack([self.ids, self.snapshot.counts(self.ids[:, None], kinds)])]
        pages = _whole_contexts(self.snapshot.ngram_pages(n, kinds), n)
        return read_ahead(pages) if self.snapshot.transaction.any_thread else pages

    def _pages(self, n: int) -> Iterator[_Page]:
        end = 0
        for rows in self._rows(n):
            words, counts, raw_counts = self.dense[rows[:, :n]], rows[:, n], rows[:, -1]
            starts = run_starts(words[:, :-1])
            parents = self.trie.rows_of(words[starts, :-1])
            owners = np.repeat(np.arange(len(starts)), run_lengths(starts, len(rows)))
            keys = key_of(parents[owners], words[:, -1])
            in_layer = slice(end, end := end + len(rows))
            yield _Page(in_layer, keys, counts, raw_counts, owners, starts, parents)

    def _add_layer(self, n: int, below: _Below | None, advance: Advance) -> _Below:
        trie, is_top = self.trie, n == len(self.state.kinds)
        size = len(trie.words) if below is None else self.snapshot.distinct(n)
        # Pages of zeros that are never written to take no memory.
        layer = Layer(np.empty(size, np.int64), *np.zeros((2, size), np.float32))
        here = _Below.blank(size, contexts=1 if below is None else len(below.counts))
        frequencies = np.zeros(size, np.float32)
        for page in self._pages(n):
            estimates = self._unigrams(page) if below is None else self._ngrams(n, page, below)
            layer.keys[page.rows], layer.logs[page.rows] = page.keys, log10(estimates.probabilities)
            here.survives[page.rows] = estimates.survives
            if below is not None:
                trie.layers[-1].backoffs[page.parents] = log10(estimates.weights.backoff)
            if not is_top:
                here.record(page, estimates)
                if trie.frequencies is not None:
                    frequencies[page.rows] = page.raw_counts / self.snapshot.total(1)
            advance(len(page.keys))
        trie.layers.append(layer)
        if trie.frequencies is not None:
            trie.frequencies.append(frequencies)
        return here

    def _unigrams(self, page: _Page) -> _Estimates:
        smoother, survives = self.smoother, page.raw_counts > self.thresholds[0]
        survives |= not self.thresholds[0]  # A closed vocabulary may list words that were not seen.
        survives[:FIRST_WORD] = True
        counts = np.where(page.keys == BOS, 0, page.counts)
        weights = smoother.weigh(empty_context(self.snapshot, self.state.kinds[0]), None)
        weights = self._freed(1, counts, page.owners, survives, weights)
        floors = smoother.floors(page.keys == UNK)
        floors /= floors[survives].sum() - floors[BOS]  # Pruned words leave the vocabulary.
        probabilities = smoother.blend(1, counts, weights, floors)
        if smoother.normalised and not smoother.interpolates and not survives.all():
            probabilities /= probabilities[survives].sum() - probabilities[BOS]
        return _Estimates(probabilities, survives, np.zeros(len(counts), np.int32), weights)

    def _ngrams(self, n: int, page: _Page, below: _Below) -> _Estimates:
        suffixes = self.trie.suffixes_of(n, page.keys, below.suffixes)
        survives = page.raw_counts > self.thresholds[n - 1]
        survives &= below.survives[page.parents[page.owners]] & below.survives[suffixes]
        weights = self._weigh(n, page, suffixes, below)
        weights = self._freed(n, page.counts, page.owners, survives, weights)
        lower = linear(self.trie.layers[-1].logs[suffixes])
        probabilities = self.smoother.blend(n, page.counts, weights.at(page.owners), lower)
        return _Estimates(probabilities, survives, suffixes, weights)

    def _weigh(self, n: int, page: _Page, suffixes: Ints, below: _Below) -> Weights:
        followers, total, once, twice = ContextSums.of(page.counts, page.starts)
        missing: Ints | int = 0
        if self.snapshot.cut_off:
            missing = np.maximum(below.counts[page.parents] - total, 0)

        def read_followers() -> Ints:
            return np.array([page.owners, page.counts, below.counts[suffixes]])

        contexts = Contexts(n, followers, total + missing, once, twice, missing, read_followers)
        return self.smoother.weigh(contexts, below.weights.at(below.suffixes[page.parents]))

    def _freed(
        self, n: int, counts: Ints, owners: Ints, survives: Bools, weights: Weights
    ) -> Weights:
        """A pruned n-gram gives its share to its context's back-off weight."""
        if not self.smoother.interpolates or survives.all():
            return weights
        shares = self.smoother.share(n, counts, weights.at(owners))
        return weights._replace(backoff=weights.backoff + np.bincount(owners, shares * ~survives))
