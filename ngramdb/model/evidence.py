"""Everything that scoring a passage needs from the store, and the arithmetic on it.

In: a passage in the store's ids. Out: for each order, the counts and context sums of its positions.

The lookups go order by order. Each distinct context and n-gram is asked for once, in key order,
and only if its shorter parts were found. With a store of `a b c`:

    passage   <s>   a            c            </s>
    order 1         a: 1         c: 1         </s>: 1
    order 2         <s> a: 1     a c: 0       c </s>: 1
    order 3                      <s> a c: 0

`<s> a c` is 0 without a lookup, as `a c` is absent. For the same reason `</s>` stops at order 2.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import NOT_FOUND, Bools, Floats, Ints
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statistics import ContextSums
from ngramdb.model.spec import count_kinds
from ngramdb.smoothing.base import Contexts, Smoother, Weights
from ngramdb.text.tokenizers.sentences import BOS, GAP, UNK


class Level(NamedTuple):
    """One order's evidence, for the positions whose context of that length was seen."""

    contexts: Contexts
    suffixes: Ints  # Each context's place among the level below's.
    keys: Ints  # Each context's words.
    positions: Ints
    context: Ints  # For each position, its place among `contexts`.
    counts: Ints
    whole: Bools  # Whether the sentence has no longer context to offer there.

    def where_whole(self) -> "Level":
        at = self.whole
        return Level(*self[:3], self.positions[at], self.context[at], self.counts[at], at[at])


class Step(NamedTuple):
    level: Level
    weights: Weights
    lower: Floats
    probabilities: Floats


class _PassageNgrams(NamedTuple):
    """A passage's n-grams of one order."""

    keys: Ints  # The distinct ones that were looked up, in key order.
    ending_at: Ints  # For each position, the row of the one that ends there, if the store has it.
    counts: Ints  # For each position.


def contexts_from(snapshot: Snapshot, keys: Ints, sums: ContextSums) -> Contexts:
    followers, total, once, twice = sums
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
    """Its followers are the unigrams."""
    unigrams = snapshot.statistics[1, kind]
    once, twice = unigrams.counts_of_counts[:2]
    sums = ContextSums(*np.array([[unigrams.ngrams], [unigrams.total], [once], [twice]]))
    return contexts_from(snapshot, np.empty((1, 0), int), sums)


def kinds_of(smoother: Smoother) -> tuple[str, ...]:
    return count_kinds(smoother.adjusted, smoother.corpus.order)


def gather(snapshot: Snapshot, ids: Ints, kinds: tuple[str, ...]) -> list[Level]:
    """Look up the evidence for a passage, lowest order first, with one kind of count for each."""
    levels: list[Level] = []
    positions = (ids > BOS).nonzero()[0]  # Words and </s>, as in `Passage.targets`.
    # Below the unigrams is the one n-gram of no words, which ends everywhere.
    everywhere = np.zeros(len(ids), np.int64)
    shorter = _PassageNgrams(np.empty((1, 0), np.int64), everywhere, everywhere)
    context_below = np.zeros(len(ids), np.int64)  # Each position's context, one order down.
    for n, kind in enumerate(kinds, 1):
        # A position's context is the shorter n-gram that ends just before it.
        positions = positions[shorter.ending_at[positions - 1] != NOT_FOUND]
        if not len(positions):
            break
        context_rows, context = _distinct(shorter.ending_at[positions - 1], len(shorter.keys))
        keys = shorter.keys[context_rows]
        contexts = _look_up_contexts(snapshot, keys, kind)
        # A context's suffix is the context that its positions had one order down.
        suffixes = np.empty(len(context_rows), np.int64)
        suffixes[context] = context_below[positions]
        context_below[positions] = context

        if n == 1:  # <s> too, as it will be a context.
            possible = (ids != GAP).nonzero()[0]
        else:  # An n-gram needs its suffix as well.
            possible = positions[shorter.ending_at[positions] != NOT_FOUND]
        ngrams = _look_up_ngrams(snapshot, ids, possible, shorter, kind)

        # The context is whole if its first word is <s>, or if a fragment starts there.
        whole = (ids[positions - n + 1] == BOS) | (ids[positions - n] == GAP)
        counts = ngrams.counts[positions]
        levels.append(Level(contexts, suffixes, keys, positions, context, counts, whole))
        shorter = ngrams
    return levels


def as_if_unknown(snapshot: Snapshot, levels: list[Level], kinds: tuple[str, ...]) -> list[Level]:
    """The evidence for `<unk>` in the same contexts."""
    changed, is_counted = [], True
    for level, kind in zip(levels, kinds, strict=False):
        counts = np.zeros(len(level.keys), np.int64)
        if is_counted:  # Mostly it has no count at all.
            ngrams = np.pad(level.keys, ((0, 0), (0, 1)), constant_values=UNK)
            counts = snapshot.counts(ngrams, (kind,))[:, 0]
            is_counted = bool(counts.any())
        changed.append(level._replace(counts=counts[level.context]))
    return changed


def _look_up_contexts(snapshot: Snapshot, keys: Ints, kind: str) -> Contexts:
    if not keys.shape[1]:
        return empty_context(snapshot, kind)
    return contexts_from(snapshot, keys, snapshot.context_sums(keys, (kind,))[0])


def _look_up_ngrams(
    snapshot: Snapshot, ids: Ints, positions: Ints, shorter: _PassageNgrams, kind: str
) -> _PassageNgrams:
    """The n-grams, one word longer, that end at these positions."""
    # The context's row and the word, in one number that sorts as the whole key does.
    pairs = shorter.ending_at[positions - 1] << 32 | ids[positions]
    distinct, rows = np.unique(pairs, return_inverse=True)
    keys = np.column_stack([shorter.keys[distinct >> 32], distinct & 0xFFFFFFFF])
    counts, ending_at = np.zeros(len(ids), np.int64), np.full(len(ids), NOT_FOUND)
    counts[positions] = snapshot.counts(keys, (kind,))[rows, 0]
    ending_at[positions] = np.where(counts[positions] > 0, rows, NOT_FOUND)
    return _PassageNgrams(keys, ending_at, counts)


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
    probabilities = np.where(ids > BOS, smoother.floors(ids == UNK), 1.0)
    for _ in steps(smoother, levels, probabilities):
        pass
    return probabilities


def logs_of(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
