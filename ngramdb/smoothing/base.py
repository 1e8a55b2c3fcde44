"""The shape that every smoother has. With p′ the probability after one word less of context:

    P(w | h) = after_discount(count of h w) / divisor(h) + backoff(h) · p′

A smoother supplies `after_discount` and `weigh`. Scoring, prediction and export go through `blend`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Floats, Ints
from ngramdb.common.errors import UsageError


class Corpus(NamedTuple):
    """What a smoother may know about the text as a whole."""

    vocabulary: int
    # Row n - 1 holds t1, t2, …: how many n-grams have count 1, 2, …
    counts_of_counts: Ints

    @property
    def order(self) -> int:
        return len(self.counts_of_counts)


class Contexts(NamedTuple):
    """Sums over the followers of seen contexts, one entry a context, or numbers for one."""

    order: int  # Of the n-grams that they begin.
    followers: Ints  # T
    total: Ints  # N
    once: Ints
    twice: Ints
    # The part of N that belongs to followers which an imported table cut off.
    missing: Ints | int
    # Reads three arrays: each follower's context, its count, and its count one order down.
    read_followers: Callable[[], Ints]


class Weights(NamedTuple):
    divisor: Floats | Ints
    backoff: Floats
    undiscounted: Bools | None = None  # Contexts whose counts skip `after_discount`.

    def at(self, index: Ints) -> "Weights":
        exempt = None if self.undiscounted is None else self.undiscounted[index]
        return Weights(self.divisor[index], self.backoff[index], exempt)


@dataclass
class Smoother:
    """Fields after `corpus` are the parameters that users may set."""

    corpus: Corpus

    name: ClassVar[str]
    recursive: ClassVar[bool] = True  # Otherwise only the whole context counts, and p′ is `floor`.
    interpolates: ClassVar[bool] = True  # Otherwise p′ serves unseen words only.
    normalised: ClassVar[bool] = True  # Otherwise it gives scores, and has no perplexity.
    adjusted: ClassVar[bool] = False  # Whether lower orders count left neighbours.
    weighs_by_sums: ClassVar[bool] = True  # Otherwise `weigh` reads followers or `shorter`.
    needs_all_counts: ClassVar[bool] = False  # If so, it refuses a store with cut-off imports.

    @property
    def floor(self) -> float:
        """The p′ of the lowest order."""
        return 1 / self.corpus.vocabulary

    @property
    def unknown_floor(self) -> float:
        return self.floor

    def floors(self, is_unknown: Bools) -> Floats:
        return np.where(is_unknown, self.unknown_floor, self.floor)

    def adds_lower(self, order: int) -> bool:
        """Whether seen words get their part of p′ at this order."""
        return self.interpolates

    def after_discount(self, order: int, counts: Ints) -> Floats | Ints:
        """What is left of each count after discounting."""
        return counts

    def weigh(self, contexts: Contexts, shorter: Weights | None) -> Weights:
        """`shorter` has the weights of the same contexts without their first word."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """Where the corpus was too small for the usual estimates."""
        return []

    def discounted(self, order: int, counts: Ints, weights: Weights) -> Floats | Ints:
        left = self.after_discount(order, counts)
        exempt = weights.undiscounted
        return left if exempt is None else np.where(exempt, counts, left)

    def share(self, order: int, counts: Ints, weights: Weights) -> Floats:
        return self.discounted(order, counts, weights) / weights.divisor

    def blend(self, order: int, counts: Ints, weights: Weights, lower: Floats | float) -> Floats:
        own, inherited = self.share(order, counts, weights), weights.backoff * lower
        return own + inherited if self.adds_lower(order) else np.where(counts > 0, own, inherited)


def checked(
    name: str, value: object, shape: tuple[int, ...], allowed: Callable[[Any], Any], bounds: str
) -> Floats:
    """A parameter, repeated for each order if it was given once."""
    try:
        values = np.broadcast_to(np.asarray(value, float), shape)
    except (TypeError, ValueError):
        one = "three numbers" if len(shape) == 2 else "a number"
        each = f", or {one} for each of the {shape[0]} orders" if shape else ""
        raise UsageError(f"{name} must be {one}{each}, not {value!r}") from None
    if not np.all(allowed(values)):
        raise UsageError(f"{name} must be {bounds}, not {value!r}")
    return values
