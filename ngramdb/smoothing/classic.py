"""The smoothers whose formulas fit on a line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb.common.arrays import Floats, Ints
from ngramdb.smoothing.base import Contexts, Smoother, Weights, checked


class MaximumLikelihood(Smoother):
    """c / N"""

    name = "mle"
    recursive = False

    @property
    def floor(self) -> float:
        return 0.0

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        return Weights(contexts.total, 0.0 * contexts.total)


@dataclass
class AddK(Smoother):
    """(c + k) / (N + k·V)"""

    k: float = 1.0

    name = "add-k"
    recursive = False

    def __post_init__(self) -> None:
        self.k = float(checked("k", self.k, (), lambda k: 0 < k <= 1e9, "above 0, up to 1e9"))

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        added = self.k * self.corpus.vocabulary
        divisor = contexts.total + added
        return Weights(divisor, (added + contexts.missing) / divisor)


@dataclass
class Interpolation(Smoother):
    """λ·c / N + (1 − λ)·p′, with one λ an order, lowest first"""

    weights: float | Sequence[float] = 0.7

    name = "interpolation"

    def __post_init__(self) -> None:
        shape, bounds = (self.corpus.order,), "at least 0 and below 1"
        self._weights = checked(
            "weights", self.weights, shape, lambda w: (w >= 0) & (w < 1), bounds
        )

    def after_discount(self, order: int, counts: Ints) -> Floats:
        return counts * float(self._weights[order - 1])

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        total = contexts.total
        return Weights(
            total, 1 - self.after_discount(contexts.order, total - contexts.missing) / total
        )


class WittenBell(Smoother):
    """(c + T·p′) / (N + T)"""

    name = "witten-bell"

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        divisor = contexts.total + contexts.followers
        return Weights(divisor, (contexts.followers + contexts.missing) / divisor)


@dataclass
class Absolute(Smoother):
    """max(c − D, 0) / N + (D·T / N)·p′"""

    discount: float | Sequence[float] | None = None

    name = "absolute"

    def __post_init__(self) -> None:
        counts = self.corpus.counts_of_counts[:, :2].tolist()
        estimates = [t1 / (t1 + 2 * t2) if t1 and t2 else 0.5 for t1, t2 in counts]
        given = estimates if self.discount is None else self.discount
        shape, bounds = (self.corpus.order,), "above 0, up to 1"
        self._discounts = checked("discount", given, shape, lambda d: (d > 0) & (d <= 1), bounds)

    def after_discount(self, order: int, counts: Ints) -> Floats:
        return (counts - float(self._discounts[order - 1])).clip(0)

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        freed = self._discounts[contexts.order - 1] * contexts.followers + contexts.missing
        return Weights(contexts.total, freed / contexts.total)


@dataclass
class StupidBackoff(Smoother):
    """c / N if the n-gram was seen, else 0.4·p′. A score, not a probability."""

    alpha: float = 0.4

    name = "stupid-backoff"
    interpolates = False
    normalised = False

    def __post_init__(self) -> None:
        self.alpha = float(
            checked("alpha", self.alpha, (), lambda a: 0 < a <= 1, "above 0, up to 1")
        )

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        return Weights(contexts.total, np.where(contexts.followers > 0, self.alpha, 1.0))
