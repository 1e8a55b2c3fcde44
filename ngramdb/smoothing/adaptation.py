"""A personal store's part in an adapted model. With p the base's probability, at each order:

    p ← p + a·(c − N·p) / (N + b)   =   a·c / (N + b) + (1 − a·N / (N + b))·p

That is a smoother whose lowest p′ is the base. Here that share is all given to `<unk>`, and
`model/combination.py` passes it on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb.common.arrays import Floats, Ints
from ngramdb.smoothing.base import Contexts, Smoother, Weights, checked

WEIGHTS = (0.05, 0.15, 0.3)  # a: the most that each order can take.
PRIORS = (500.0, 10.0, 3.0)  # b: how often a context is seen before its order takes half of that.


def by_order(name: str, given: float | Sequence[float], order: int) -> Floats:
    """Higher orders repeat the last value."""
    values = np.atleast_1d(np.asarray(given, object)).tolist()
    values = (values + values[-1:] * order)[:order]
    if name == "weights":
        return checked(
            name, values, (order,), lambda a: (a >= 0) & (a < 1), "at least 0 and below 1"
        )
    return checked(name, values, (order,), lambda b: (b > 0) & (b < np.inf), "above 0")


@dataclass
class Adaptation(Smoother):
    weights: float | Sequence[float] = WEIGHTS
    priors: float | Sequence[float] = PRIORS

    name = "adapted"

    def __post_init__(self) -> None:
        self._weights = by_order("weights", self.weights, self.corpus.order).tolist()
        self._priors = by_order("priors", self.priors, self.corpus.order).tolist()

    @property
    def floor(self) -> float:
        return 0.0

    @property
    def unknown_floor(self) -> float:
        return 1.0

    def after_discount(self, order: int, counts: Ints) -> Floats:
        return counts * float(self._weights[order - 1])

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        order, divisor = contexts.order, contexts.total + self._priors[contexts.order - 1]
        taken = self.after_discount(order, contexts.total - contexts.missing)
        return Weights(divisor, 1 - taken / divisor)
