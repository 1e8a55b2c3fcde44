"""Words that go together, and n-grams that set one corpus apart from another."""

from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Floats, Ints
from ngramdb.common.errors import EmptyModelError, UsageError
from ngramdb.common.rows import Rows
from ngramdb.counts.snapshot import Snapshot
from ngramdb.text.tokenizers.sentences import EOS, UNK

MEASURES = ("log-likelihood", "pmi", "t-score", "log-dice")


class Collocation(NamedTuple):
    word1: str
    word2: str
    count: int  # type: ignore[assignment]
    log_likelihood: float
    pmi: float
    t_score: float
    log_dice: float


class Keyword(NamedTuple):
    ngram: str
    count: int  # type: ignore[assignment]
    other_count: int
    log_likelihood: float
    log_ratio: float  # log2 of the ratio of relative frequencies; a count of 0 is taken as 0.5.


def log_likelihood(both: Floats, row: Floats, column: Floats | float, total: float) -> Floats:
    """Dunning's G² for two-by-two tables, given one cell and the margins."""
    observed = np.array([both, row - both, column - both, total - row - column + both])
    expected = np.array(
        [r * c / total for r in (row, total - row) for c in (column, total - column)]
    )
    ratios = np.divide(observed, expected, out=np.ones_like(observed), where=observed > 0)
    statistic: Floats = np.maximum(2 * (observed * np.log(ratios)).sum(0), 0)
    return statistic


def _leading(scores: Floats, limit: int | None) -> Ints:
    """The best rows, with all that tie for the last place: their words will decide."""
    if limit is None or limit >= len(scores):
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])


def collocations(
    snapshot: Snapshot, word: str | None, measure: str, min_count: int, limit: int | None
) -> Rows[Collocation]:
    if measure not in MEASURES:
        raise UsageError(f"unknown measure {measure!r}; choose one of {', '.join(MEASURES)}")
    if snapshot.order < 2:
        raise UsageError(f"{snapshot.name} has no bigrams; `rebuild` it with --order 2")
    chosen = None if word is None else snapshot.word_ids([word])[0]
    margins = np.zeros((2, snapshot.last_word_id() + 1))
    candidates = [np.empty((0, 3), np.int64)]
    for rows in snapshot.ngram_pages(2):
        first, second, counts = rows.T
        for margin, words in zip(margins, (first, second), strict=True):
            np.add.at(margin, words, counts.astype(float))
        wanted = (counts >= min_count) & (first > UNK) & (second > UNK)
        candidates.append(
            rows[wanted if chosen is None else wanted & ((first == chosen) | (second == chosen))]
        )
    pairs = np.concatenate(candidates)
    both, left, right = pairs[:, 2].astype(float), margins[0, pairs[:, 0]], margins[1, pairs[:, 1]]
    total = max(float(margins[0].sum()), 1)
    expected = left * right / total
    scores = np.array(
        [
            log_likelihood(both, left, right, total),
            np.log2(both / expected),
            (both - expected) / np.sqrt(both),
            14 + np.log2(2 * both / (left + right)),
        ]
    )
    ranking = scores[MEASURES.index(measure)]
    if measure == "log-likelihood":  # It is as large for words that avoid each other.
        ranking = ranking * np.sign(both - expected)
    best = _leading(ranking, limit)
    firsts, seconds = (snapshot.words_of(column) for column in pairs[best, :2].T)
    found = map(Collocation, firsts, seconds, pairs[best, 2].tolist(), *scores[:, best].tolist())
    ranked = sorted(zip((-ranking[best]).tolist(), found, strict=True))
    return Rows(Collocation, (row for _, row in ranked[:limit]))


def keywords(
    own: Snapshot, other: Snapshot, n: int, min_count: int, limit: int | None
) -> Rows[Keyword]:
    if own.settings.tokenizer != other.settings.tokenizer:
        raise UsageError(
            f"{own.name} and {other.name} have different tokenizers, so their counts do not "
            "compare; ingest both with the same one"
        )
    for snapshot in (own, other):
        if n > snapshot.order:
            raise UsageError(f"{snapshot.name} has order {snapshot.order}; ask for shorter n-grams")
        if not snapshot.total(n):
            raise EmptyModelError(f"{snapshot.name} has no {n}-grams; ingest some text")
    size, other_size = (float(snapshot.total(n)) for snapshot in (own, other))
    pages = (
        rows[(rows[:, n] >= min_count) & (rows[:, :n] > EOS).all(1)] for rows in own.ngram_pages(n)
    )
    rows = np.concatenate(list(pages))
    distinct, places = np.unique(rows[:, :n], return_inverse=True)
    words = own.words_of(distinct)
    places = places.reshape(-1, n)
    counts = rows[:, n].astype(float)
    others = other.counts(np.array([*other.word_ids(words), NOT_FOUND])[places])[:, 0]
    typical = (counts / size > others / other_size).nonzero()[0]
    counts, others, places = counts[typical], others[typical], places[typical]
    scores = log_likelihood(counts, counts + others, size, size + other_size)
    ratios = np.log2(counts / size / (np.maximum(others, 0.5) / other_size))
    found = (
        Keyword(
            " ".join(words[place] for place in places[at]),
            *(int(counts[at]), int(others[at]), float(scores[at]), float(ratios[at])),
        )
        for at in _leading(scores, limit)
    )
    return Rows(Keyword, sorted(found, key=lambda row: (-row.log_likelihood, row.ngram))[:limit])
