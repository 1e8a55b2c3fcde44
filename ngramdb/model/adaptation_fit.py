"""Fitting an adapted model to a text that it learns as it goes.

Nothing is added to the store. Each position's counts are the stored ones plus those of the
sentences before its own, which one sort for each order gives.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Floats, Ints, row_order, run_lengths, run_starts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statistics import RAW
from ngramdb.model.evidence import gather
from ngramdb.model.live import store_ids
from ngramdb.model.state import ModelState
from ngramdb.model.tuning import peak
from ngramdb.text.passages import Passage
from ngramdb.text.tokenizers.sentences import BOS, GAP, UNK

_SWEEPS = 12
_LARGEST_WEIGHT = 0.99
_LOG_PRIORS = (-3.0, 14.0)


class _Evidence(NamedTuple):
    """c and N: a row for each order, and a column for each predicted token."""

    counts: Floats
    totals: Floats


def _in_earlier_sentences(keys: Ints, sentences: Ints) -> Ints:
    """For each row, how many equal ones there are in the sentences before its own."""
    rows = np.column_stack([keys, sentences])
    rows = rows[order := row_order(rows)]
    of_key, of_both = run_starts(rows[:, :-1]), run_starts(rows)
    earlier = np.empty(len(rows), np.int64)
    earlier[order] = of_both.repeat(run_lengths(of_both, len(rows))) - of_key.repeat(
        run_lengths(of_key, len(rows))
    )
    return earlier


def _learned_on_the_way(passages: list[tuple[Passage, list[str]]], order: int) -> _Evidence:
    numbers: dict[str, int] = {}
    parts = [
        np.array([*(numbers.setdefault(word, len(numbers)) for word in words), GAP])[passage.ids]
        for passage, words in passages
    ]
    ids = np.concatenate(parts)
    targets, sentences = (ids > BOS).nonzero()[0], (ids == BOS).cumsum()
    evidence = _Evidence(*np.zeros((2, order, len(targets))))
    for n in range(1, order + 1):
        fits = (targets >= n - 1) & (
            sentences[targets] == sentences[np.maximum(targets - n + 1, 0)]
        )
        ngrams, own = ids[targets[fits, None] + np.arange(1 - n, 1)], sentences[targets[fits]]
        evidence.counts[n - 1, fits] = _in_earlier_sentences(ngrams, own) * (ngrams[:, -1] != UNK)
        evidence.totals[n - 1, fits] = _in_earlier_sentences(ngrams[:, :-1], own)
    return evidence


def _stored(snapshot: Snapshot, passage: Passage, words: list[str]) -> Floats:
    ids = store_ids(snapshot, passage, words)
    counts, totals = both = np.zeros((2, snapshot.order, len(ids)))
    for row, level in enumerate(gather(snapshot, ids, (RAW,) * snapshot.order)):
        counts[row, level.positions] = level.counts * (ids[level.positions] != UNK)
        totals[row, level.positions] = level.contexts.total[level.context]
    return both[:, :, passage.targets]


def fitted_parameters(
    base: ModelState,
    snapshot: Snapshot | None,
    passages: list[tuple[Passage, list[str]]],
    start: Floats,
) -> Floats:
    """A row of weights and a row of priors, improved from `start` one at a time."""
    evidence = _learned_on_the_way(passages, start.shape[1])
    if snapshot:
        stored = np.concatenate([_stored(snapshot, *own) for own in passages], 2)
        evidence = _Evidence(*(np.array(evidence) + stored))
    scores = [(base.score(*own), own[0].targets) for own in passages]
    lowest = np.concatenate([np.exp(own.logs[at]) for own, at in scores])
    unknown = np.concatenate([own.unknown[at] for own, at in scores])
    lowest[unknown & (evidence.counts[0] > 0)] = 0  # Only the store knows these.

    def adapted(p: Floats, n: int, weight: float, prior: float) -> Floats:
        counts, totals = evidence.counts[n], evidence.totals[n]
        raised: Floats = p + weight * (counts - totals * p) / (totals + prior)
        return raised

    def through(orders: range, p: Floats) -> Floats:
        for n in orders:
            p = adapted(p, n, *values[:, n])
        return p

    def log_likelihood(
        n: int, below: Floats, gain: Floats, slope: Floats, a: float, b: float
    ) -> float:
        final = gain + slope * adapted(below, n, a, b)
        return float(np.log(final + 1e-300).mean())  # The base may rule a token out.

    values, order, previous = start.copy(), start.shape[1], -math.inf
    for _ in range(_SWEEPS):
        for n in range(order):
            # The orders above are a straight line in what this one gives them.
            above = range(n + 1, order)
            gain = through(above, np.zeros(len(lowest)))
            slope = through(above, np.ones(len(lowest))) - gain
            score = partial(log_likelihood, n, through(range(n), lowest), gain, slope)
            if evidence.totals[n].any():
                weight = values[0, n] = peak(partial(score, b=values[1, n]), 0, _LARGEST_WEIGHT)
                values[1, n] = math.exp(peak(lambda x: score(weight, math.exp(x)), *_LOG_PRIORS))  # noqa: B023
        if (latest := score(*values[:, -1])) - previous < 1e-5:
            break
        previous = latest
    return values
