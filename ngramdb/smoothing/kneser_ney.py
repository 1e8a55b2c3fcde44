"""Interpolated modified Kneser-Ney, as KenLM's `lmplz` computes it.

    P(w | h) = (a − D(a)) / S + γ·p′        γ = (sum of D(a) after h) / S

a is the adjusted count of h w, and S the sum of a after h.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb.common.arrays import Floats, Ints
from ngramdb.smoothing.base import Contexts, Smoother, Weights, checked

FALLBACK = (0.5, 1.0, 1.5)


def estimate_discounts(t: Sequence[int]) -> list[float] | None:
    """D_k = k − (k + 1)·Y·t_(k+1) / t_k, or None where the counts are too few for that."""
    if 0 in t[:3]:
        return None
    y = t[0] / (t[0] + 2 * t[1])
    discounts = [k - (k + 1) * y * t[k] / t[k - 1] for k in (1, 2, 3)]
    return discounts if all(0 < d <= k for k, d in enumerate(discounts, 1)) else None


@dataclass
class KneserNey(Smoother):
    discounts: Sequence[float] | Sequence[Sequence[float]] | None = None

    name = "kneser-ney"
    adjusted = True
    needs_all_counts = True

    def __post_init__(self) -> None:
        self._estimates = [estimate_discounts(t) for t in self.corpus.counts_of_counts.tolist()]
        estimated = [discounts or FALLBACK for discounts in self._estimates]
        # Column a holds D(a), and the last serves every a from 3 up.
        self.table = np.zeros((self.corpus.order, 4))
        self.table[:, 1:] = checked(
            "discounts",
            estimated if self.discounts is None else self.discounts,
            (self.corpus.order, 3),
            lambda d: (d > 0) & (d <= (1, 2, 3)),
            "above 0, and up to 1, 2 and 3",
        )

    def after_discount(self, order: int, counts: Ints) -> Floats:
        discounts: Floats = self.table[order - 1].take(counts, mode="clip")
        return counts - discounts

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        _, d1, d2, d3 = self.table[contexts.order - 1].tolist()
        more = contexts.followers - contexts.once - contexts.twice
        freed = d1 * contexts.once + d2 * contexts.twice + d3 * more
        return Weights(contexts.total, freed / contexts.total)

    def notes(self) -> list[str]:
        orders = [str(n) for n, estimate in enumerate(self._estimates, 1) if estimate is None]
        if self.discounts is not None or not orders:
            return []
        return [f"fallback discounts 0.5, 1 and 1.5 at order {', '.join(orders)}: too few counts"]
