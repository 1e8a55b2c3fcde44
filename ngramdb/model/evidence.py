"""Everything that scoring a passage needs from the store, and the arithmetic on it.

The lookups go order by order. Each distinct context and n-gram is asked for once, in key order,
and only if its shorter parts were found.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Bools, Floats, Ints
from ngramdb.counts.snapshot import Snapshot
from ngramdb.smoothing.base import Contexts, Smoother, Weights
from ngramdb.text.tokenizers.sentences import BOS, GAP


class Level(NamedTuple):
    """One order's evidence, for the positions whose context of that length was seen."""

    contexts: Contexts
    suffixes: Ints  # Each context's place among the level below's.
    positions: Ints
    context: Ints  # For each position, its place among `contexts`.
    counts: Ints
    whole: Bools  # Whether the sentence has no longer context to offer there.

    def where_whole(self) -> "Level":
        at = self.whole
        return Level(*self[:2], self.positions[at], self.context[at], self.counts[at], at[at])


class Step(NamedTuple):
    level: Level
    weights: Weights
    lower: Floats
    probabilities: Floats


def contexts_from(snapshot: Snapshot, keys: Ints, sums: Ints) -> Contexts:
    """`sums` has a row of followers, total, once and twice for each key."""
    followers, total, once, twice = sums.T
    missing: Ints | int = 0
    if snapshot.cut_off and keys.shape[1]:
        missing = np.maximum(snapshot.counts(keys)[:, 0] - total, 0)
        total = total + missing

    read: list[Ints] = []  # Comparing models weighs the same contexts again.

    def read_followers() -> Ints:
        if not read:
            read.append(snapshot.followers_and_suffixes(keys).T)
        return read[0]

    return Contexts(keys.shape[1] + 1, followers, total, once, twice, missing, read_followers)


def empty_context(snapshot: Snapshot, kind: str) -> Contexts:
    sums = snapshot.totals[:1, int(kind == "adjusted"), :4]
    return contexts_from(snapshot, np.empty((1, 0), int), sums)


def kinds_of(smoother: Smoother) -> tuple[str, ...]:
    """The count that each order reads. A model's top order always reads the raw one."""
    lower = "adjusted" if smoother.adjusted else "count"
    return (*[lower] * (smoother.corpus.order - 1), "count")


def gather(snapshot: Snapshot, ids: Ints, kinds: tuple[str, ...]) -> list[Level]:
    """`ids` are the store's, for a passage."""
    positions = (ids > BOS).nonzero()[0]
    levels: list[Level] = []
    # The distinct n-grams of the order below, and which of them ends at each position.
    keys, ending = np.empty((1, 0), np.int64), np.zeros(len(ids), np.int64)
    context_at = np.zeros(len(ids), np.int64)
    for n, kind in enumerate(kinds, 1):
        positions = positions[ending[positions - 1] != NOT_FOUND]
        if not len(positions):
            break
        used, context = _distinct(ending[positions - 1], len(keys))
        suffixes = np.empty(len(used), np.int64)
        suffixes[context] = context_at[positions]
        context_at[positions] = context
        if n == 1:
            contexts, asked = empty_context(snapshot, kind), (ids != GAP).nonzero()[0]
        else:
            sums = snapshot.context_sums(keys[used], (kind,))
            contexts = contexts_from(snapshot, keys[used], sums)
            asked = positions[ending[positions] != NOT_FOUND]

        pairs, pair = np.unique(ending[asked - 1] << 32 | ids[asked], return_inverse=True)
        keys = np.column_stack([keys[pairs >> 32], pairs & 0xFFFFFFFF])
        counts = np.zeros(len(ids), np.int64)
        counts[asked] = snapshot.counts(keys, (kind,))[pair, 0]
        ending = np.full(len(ids), NOT_FOUND)
        ending[asked] = np.where(counts[asked] > 0, pair, NOT_FOUND)

        whole = (ids[positions - n + 1] == BOS) | (ids[positions - n] == GAP)
        levels.append(Level(contexts, suffixes, positions, context, counts[positions], whole))
    return levels


def _distinct(places: Ints, size: int) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, without sorting."""
    present = np.zeros(size, bool)
    present[places] = True
    return present.nonzero()[0], (present.cumsum() - 1)[places]


def steps(smoother: Smoother, levels: list[Level], probabilities: Floats) -> Iterator[Step]:
    """Take `probabilities` from the floor up through the orders, yielding each one's work."""
    weights = None
    for level in levels[: smoother.corpus.order]:
        order = level.contexts.order
        weights = smoother.weigh(level.contexts, weights and weights.at(level.suffixes))
        if not smoother.recursive and order < smoother.corpus.order:
            level = level.where_whole()
        lower, own = probabilities[level.positions], weights.at(level.context)
        probabilities[level.positions] = blended = smoother.blend(order, level.counts, own, lower)
        yield Step(level, own, lower, blended)


def probabilities_from(smoother: Smoother, levels: list[Level], ids: Ints) -> Floats:
    """For each position; 1 where nothing is predicted."""
    probabilities = np.where(ids > BOS, smoother.floor, 1.0)
    for _ in steps(smoother, levels, probabilities):
        pass
    return probabilities


def logs_of(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
