"""Katz back-off: seen words keep a Good-Turing share, and unseen ones split the rest as p′ does."""

from collections.abc import Sequence

import numpy as np

from ngramdb.common.arrays import Floats, Ints, sums_by
from ngramdb.smoothing.base import Contexts, Corpus, Smoother, Weights

MOST_DISCOUNTED = 7
FALLBACK = 0.5


def good_turing_losses(t: Sequence[int]) -> list[float] | None:
    """r·(1 − d_r) for r from 1 to 7, or None where some d_r is unusable.

    d_r = (r*/r − A) / (1 − A), with r* = (r + 1)·t_(r+1) / t_r and A = 8·t_8 / t_1.
    """
    top = MOST_DISCOUNTED
    if 0 in t[:top] or (a := (top + 1) * t[top] / t[0]) == 1:
        return None
    ratios = [((r + 1) * t[r] / t[r - 1] / r - a) / (1 - a) for r in range(1, top + 1)]
    return (
        [r * (1 - d) for r, d in enumerate(ratios, 1)] if all(0 < d < 1 for d in ratios) else None
    )


class Katz(Smoother):
    name = "katz"
    interpolates = weighs_by_sums = False
    needs_all_counts = True

    def __init__(self, corpus: Corpus) -> None:
        super().__init__(corpus)
        self._estimates = [good_turing_losses(t) for t in corpus.counts_of_counts.tolist()]
        # Column r holds what a count of r loses, and the last serves every larger count.
        fallback = [FALLBACK] * (MOST_DISCOUNTED + 1)
        self._losses = np.array([[0, *([*e, 0] if e else fallback)] for e in self._estimates])

    def adds_lower(self, order: int) -> bool:
        """`<unk>` is often the only unseen unigram, and all that was freed would flatter it."""
        return order == 1

    def after_discount(self, order: int, counts: Ints) -> Floats:
        losses: Floats = self._losses[order - 1].take(counts, mode="clip")
        return counts - losses

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        order, size = contexts.order, len(contexts.total)
        losses = self._losses[order - 1]
        # A context that has seen every word has nobody to give to. One that frees nothing
        # gives up a single imagined count, so that no word is impossible.
        complete = (contexts.followers == self.corpus.vocabulary) & (order > 1)
        covered: Floats | float = 0.0
        if shorter is None:
            rare = self.corpus.counts_of_counts[0, :MOST_DISCOUNTED]
            freed = rare @ losses[1:-1] + (contexts.followers - rare.sum()) * losses[-1]
        else:
            owners, counts, shorter_counts = contexts.read_followers()
            freed = sums_by(owners, losses.take(counts, mode="clip"), size)
            lower = self.blend(order - 1, shorter_counts, shorter.at(owners), self.floor)
            covered = sums_by(owners, lower, size)
        imagined = (freed == 0) & ~complete
        divisor = contexts.total + imagined
        spare = np.where(complete, 0, freed + imagined) / divisor
        return Weights(divisor, spare / np.where(complete, 1, 1 - covered), complete)

    def notes(self) -> list[str]:
        orders = [str(n) for n, estimate in enumerate(self._estimates, 1) if estimate is None]
        return [f"fallback discount 0.5 at order {', '.join(orders)}: too few counts"] * bool(
            orders
        )
