"""From the scores of tokens to the figures for an item or a whole text."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Floats, sums_by
from ngramdb.common.errors import UsageError
from ngramdb.model.state import Scores
from ngramdb.text.passages import Passage
from ngramdb.text.tokenizers.sentences import BOS


class Evaluation(NamedTuple):
    sentences: int
    tokens: int  # Words, and one </s> for each sentence.
    unknown: int
    log_probability: float
    perplexity: float | None  # None where there are no tokens.
    perplexity_known: float | None


def log_of_base(base: float) -> float:
    if not (isinstance(base, int | float) and 1 < base < math.inf):
        raise UsageError(f"the base of a logarithm must be above 1, not {base!r}; try 2 or 10")
    return math.log(base)


def logarithm(probability: float, base: float) -> float:
    divisor = log_of_base(base)
    return math.log(probability) / divisor if probability else -math.inf


def perplexity_of(log_probability: float, tokens: int) -> float | None:
    if not tokens:
        return None
    return math.exp(-log_probability / tokens) if log_probability > -700 * tokens else math.inf


class Totals(NamedTuple):
    """One entry for each item."""

    sentences: Floats
    tokens: Floats
    unknown: Floats
    known_logs: Floats
    unknown_logs: Floats  # Kept apart, as taking -inf from -inf would give NaN.

    @property
    def logs(self) -> Floats:
        return self.known_logs + self.unknown_logs

    @classmethod
    def of(cls, passage: Passage, scores: Scores) -> "Totals":
        starts, owners, items = passage.starts, passage.owners, passage.items
        if not len(starts):
            return cls(*np.zeros((5, items)))
        ends = np.append(starts[1:], len(passage.ids))
        tokens = ends - starts - 2 + (passage.ids[ends - 1] > BOS)
        unknown = scores.unknown.nonzero()[0]
        unknown_owners = owners[starts.searchsorted(unknown, "right") - 1]
        unknown_logs = scores.logs[unknown]
        scores.logs[unknown] = 0
        return cls(
            sums_by(owners, None, items),
            sums_by(owners, tokens, items),
            sums_by(unknown_owners, None, items),
            sums_by(owners, np.add.reduceat(scores.logs, starts), items),
            sums_by(unknown_owners, unknown_logs, items),
        )

    @classmethod
    def of_all(cls, parts: Iterable["Totals"]) -> "Totals":
        """As if all the items were one."""
        return cls(*sum((np.sum(part, 1, keepdims=True) for part in parts), np.zeros((5, 1))))

    def evaluations(self, divisor: float, normalised: bool) -> Iterator[Evaluation]:
        for sentences, tokens, unknown, known_log, unknown_log in np.array(self).T.tolist():
            log = known_log + unknown_log
            yield Evaluation(
                int(sentences),
                int(tokens),
                int(unknown),
                log / divisor,
                perplexity_of(log, tokens) if normalised else None,
                perplexity_of(known_log, tokens - unknown) if normalised else None,
            )
