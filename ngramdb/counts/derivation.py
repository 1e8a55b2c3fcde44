"""From the change to a batch of n-grams to the rows that the tables must then hold.

In: distinct n-grams of one order, sorted, with all of each context's changes together. Out: their
new counts, the new sums of their contexts, and the order's statistics. All follow from the old
values by deltas, so the work is in proportion to the batch.

Orders come highest first, so an n-gram's prefix still has its old count. That count spares most
lookups: a new prefix has no old followers, and a rare one too few for stored sums.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import Bools, Ints, run_lengths, run_starts
from ngramdb.common.errors import StoreError
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statistics import ADJUSTED, RAW, Statistics, as_columns, sums_of_followers
from ngramdb.database import schema
from ngramdb.database.schema import MANY_FOLLOWERS
from ngramdb.text.tokenizers.sentences import BOS

# For fewer contexts than this, another statement costs more than it saves.
_WORTH_ASKING_PREFIXES = 256


class ChangedRows(NamedTuple):
    table: sa.TableClause
    keys: Ints
    values: Ints
    existed: Bools
    exists: Bools


class Derivation:
    """`before` is the store as it stood before the change, or None if it was empty."""

    def __init__(
        self,
        store: str,
        order: int,
        before: Snapshot | None,
        statistics: Statistics,
        save: Callable[[ChangedRows], None],
    ) -> None:
        self._store, self._order, self._before = store, order, before
        self._statistics, self._save = statistics, save

    def receive(self, keys: Ints, counts: Ints, adjusted: Ints) -> Bools:
        """Answers which n-grams came or went."""
        n = keys.shape[1]
        kinds = schema.count_columns(n, self._order)
        starts = run_starts(keys[:, :-1])
        contexts, sizes = keys[starts, :-1], run_lengths(starts, len(keys))
        most_followers = self._most_followers(contexts)

        # A row for each kind of count, raw first, and a column for each n-gram.
        new = np.array([counts, adjusted][: len(kinds)], np.int64)
        old = np.zeros_like(new)
        if self._before:
            asked = np.repeat(most_followers > 0, sizes).nonzero()[0]
            old[:, asked] = self._before.counts(keys.take(asked, 0), kinds).T
            new += old
        if new.min() < 0:
            raise StoreError(
                f"{self._store} holds fewer counts than its sources; "
                "run `ngramdb check`, and `ngramdb rebuild` to repair it"
            )
        self._tally(keys, new, 1)
        if self._before:
            self._tally(keys, old, -1)

        # The sums come first, as some are read from the rows that are about to change.
        if n > 1 and (busy := most_followers + sizes >= MANY_FOLLOWERS).any():
            followers = np.repeat(busy, sizes).nonzero()[0]
            old_counts, new_counts = old.take(followers, 1), new.take(followers, 1)
            self._save_sums(contexts[busy], sizes[busy], old_counts, new_counts)
        existed, exists = old[0] > 0, new[0] > 0
        self._save(ChangedRows(schema.grams(n, self._order), keys, new.T, existed, exists))
        came_or_went: Bools = existed != exists
        return came_or_went

    def _most_followers(self, contexts: Ints) -> Ints:
        """For each context, a bound on its old followers that holds up to MANY_FOLLOWERS."""
        if not self._before:
            return np.zeros(len(contexts), np.int64)
        if len(contexts) < _WORTH_ASKING_PREFIXES:
            return np.full(len(contexts), MANY_FOLLOWERS)
        counts: Ints = self._before.counts(contexts)[:, 0]
        # After a cut-off import a context may have more followers than its own count.
        return counts * MANY_FOLLOWERS if self._before.cut_off else counts

    def _tally(self, keys: Ints, values: Ints, sign: int) -> None:
        n = keys.shape[1]
        predicted = values[:, keys[:, 0] != BOS] if n == 1 else values
        self._statistics[n, RAW].tally(predicted[0], sign)
        self._statistics[n, ADJUSTED].tally(predicted[-1], sign)

    def _save_sums(self, contexts: Ints, sizes: Ints, old: Ints, new: Ints) -> None:
        """`sizes` says how many of the columns of `old` and `new` belong to each context."""
        width, starts = contexts.shape[1], sizes.cumsum() - sizes
        sums = sums_of_followers(new, starts)
        existed = np.zeros(len(contexts), bool)
        if self._before:
            stored = self._before.context_sums(
                contexts, schema.count_columns(width + 1, self._order)
            )
            existed = stored[0].followers >= MANY_FOLLOWERS
            sums += as_columns(stored) - sums_of_followers(old, starts)
        followers = sums[:, 0]
        exists = followers >= MANY_FOLLOWERS
        table = schema.contexts(width, self._order)
        self._save(ChangedRows(table, contexts, sums, existed, exists))
