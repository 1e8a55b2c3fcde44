"""The one way that counts change: a signed batch, with all that is derived from it.

In: distinct n-grams of one order, sorted, with the change to each count. Context sums, counts of
counts and the vocabulary follow by deltas, so the work is in proportion to the batch.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import NOT_FOUND, Bools, Ints, run_lengths, run_starts
from ngramdb.common.errors import StoreError
from ngramdb.common.feedback import progress
from ngramdb.counting.ngram_counts import NgramCounts, summed
from ngramdb.counting.running_text import count_ngrams
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statistics import ADJUSTED, KINDS, RAW, ContextSums, as_columns
from ngramdb.counts.write_behind import WriteBehind
from ngramdb.database import schema
from ngramdb.database.connection import Connection
from ngramdb.database.database import Database, NewStore, Transaction
from ngramdb.text.tokenizers.sentences import BOS, FIRST_WORD, UNK, check_vocabulary_size

_TABLE_BATCH = 1 << 18
_SAVE_STATE = sa.update(schema.state)


@contextmanager
def updating_counts(database: Database, new: NewStore | None = None) -> Iterator["CountUpdate"]:
    """All of the block's changes or none."""
    with database.write(new) as transaction:
        update = CountUpdate(transaction)
        try:
            yield update
            update.finish()
        finally:
            update.stop()


class CountUpdate(Snapshot):
    def __init__(self, transaction: Transaction) -> None:
        super().__init__(transaction)
        self._writes = WriteBehind(transaction.connection, transaction.any_thread)
        self._maybe_unused: list[Ints] = []
        self.statistics = self.statistics  # Read now, changed in memory and saved at the end.

    @property
    def connection(self) -> Connection:
        """The connection, once the writes that run behind have reached it."""
        self._writes.wait()
        return self.transaction.connection

    def write_behind(self, rows: int, write: Callable[[Connection], object]) -> None:
        self._writes.submit(rows, write)

    def stop(self) -> None:
        self._writes.stop()

    def finish(self) -> None:
        if self._maybe_unused:
            ids = np.unique(np.concatenate(self._maybe_unused))[:, None]
            ids = ids[ids[:, 0] >= FIRST_WORD]
            self.connection.direct.delete(schema.words, ids[self.counts(ids)[:, 0] == 0])
        rows = [[n, KINDS.index(kind), *own.as_row()] for (n, kind), own in self.statistics.items()]
        self.connection.direct.upsert(schema.totals, 2, np.array(rows))
        state = {
            "revision": secrets.randbits(62),
            "cut_off": int(self.cut_off),
            "unscrubbed": int(self.unscrubbed),
        }
        self.connection.execute(_SAVE_STATE, state)
        self.transaction.is_large = self._writes.rows > _TABLE_BATCH

    def intern(self, words: Sequence[str], frequencies: Ints) -> Ints:
        """The store's id for each word that occurs, adding the new ones.

        Frequent words get small ids, which SQLite stores in fewer bytes.
        """
        used = frequencies[FIRST_WORD:].nonzero()[0] + FIRST_WORD
        used = used[np.argsort(-frequencies[used], kind="stable")]
        texts = np.array(words, object)[used]
        last = self.last_word_id()
        found = np.full(len(used), NOT_FOUND)
        if last >= FIRST_WORD:
            found[:] = self.word_ids(texts.tolist())
        if self.settings.closed_vocabulary:
            found[
                np.array(self.word_ids(texts.tolist(), schema.allowed_words), int) == NOT_FOUND
            ] = UNK
        new = found == NOT_FOUND
        found[new] = np.arange(last + 1, last + 1 + new.sum())
        check_vocabulary_size(self.distinct(1) + int(new.sum()))
        rows = np.column_stack([found[new].astype(object), texts[new]])
        self.write_behind(
            len(rows), lambda connection: connection.direct.append(schema.words, rows)
        )
        ids = np.minimum(np.arange(len(words), dtype=np.int32), UNK)
        ids[used] = found
        return ids

    def save_specs(self, specs: dict[str, str]) -> None:
        self.connection.direct.upsert(
            schema.tuned, 1, np.array(list(specs.items()), object).reshape(-1, 2)
        )

    def drop_if_unused(self, ids: Ints) -> None:
        self._maybe_unused.append(ids)

    def apply_text(self, padded: Ints, sign: int) -> None:
        """Add or subtract framed sentences, which are followed by `order` ids of padding."""
        was_empty = not self.distinct(1)
        orders = range(2, self.order + 1) if was_empty and len(padded) > _TABLE_BATCH else []
        unkeyed = [n for n in orders if self.connection.suspend_keys(schema.grams(n, self.order))]

        def receive(keys: Ints, counts: Ints, adjusted: Ints) -> Bools:
            return self._apply(keys, sign * counts, sign * adjusted, was_empty)

        with progress("Counting", (len(padded) - self.order) * self.order, " n-grams") as advance:
            count_ngrams(padded, self.order, receive, advance)
        for n in unkeyed:
            self.connection.restore_keys(schema.grams(n, self.order), n)

    def apply_table(self, table: NgramCounts) -> None:
        """Apply counts of one sign: gains from the lowest order up, losses from the top down."""
        table = summed(table)
        for start in range(0, len(table.keys), _TABLE_BATCH):
            keys, counts = table.select(slice(start, start + _TABLE_BATCH))
            changed = self._apply(keys, counts, np.where(keys[:, 0] == BOS, counts, 0))
            if table.order > 1 and changed.any():
                suffixes, neighbours = summed(
                    NgramCounts(keys[changed, 1:], np.sign(counts[changed]))
                )
                self._apply(suffixes, np.zeros_like(neighbours), neighbours)

    def _apply(self, keys: Ints, counts: Ints, adjusted: Ints, was_empty: bool = False) -> Bools:
        """Answers which n-grams appeared or vanished."""
        n = keys.shape[1]
        kinds = schema.count_columns(n, self.order)
        starts = run_starts(keys[:, :-1])
        contexts = keys[starts, :-1]
        # A row for each kind of count.
        new = np.array([counts, adjusted][: len(kinds)], np.int64)
        old = None
        sums = [ContextSums(*np.zeros((4, len(starts)), np.int64))] * len(kinds)
        if not was_empty:
            asked: Bools | slice = slice(None)
            if n > 1:
                sums = self.context_sums(contexts, kinds)
                asked = np.repeat(sums[0].followers > 0, run_lengths(starts, len(keys)))
            old = np.zeros_like(new)
            old[:, asked] = self.counts(keys[asked], kinds).T
            new += old
        if new.min() < 0:
            raise StoreError(
                f"{self.name} holds fewer counts than its sources; "
                "run `ngramdb check`, and `ngramdb rebuild` to repair it"
            )
        present = new[0] > 0
        was_present = np.zeros(len(keys), bool) if old is None else old[0] > 0
        self._save(schema.grams(n, self.order), keys, new.T, was_present, present)

        had_many = sums[0].followers >= schema.MANY_FOLLOWERS
        for values, sign in [(new, 1)] if old is None else [(new, 1), (old, -1)]:
            predicted = values[:, keys[:, 0] != BOS] if n == 1 else values
            self.statistics[n, RAW].tally(predicted[0], sign)
            self.statistics[n, ADJUSTED].tally(predicted[-1], sign)
            sums = [
                own.plus(ContextSums.of(row, starts), sign)
                for own, row in zip(sums, values, strict=True)
            ]
        if n > 1:
            has_many = sums[0].followers >= schema.MANY_FOLLOWERS
            table = schema.contexts(n - 1, self.order)
            self._save(table, contexts, as_columns(sums), had_many, has_many)
        elif not present.all():
            self.drop_if_unused(keys[~present, 0])
        changed: Bools = present != was_present
        return changed

    def _save(
        self, table: sa.TableClause, keys: Ints, values: Ints, before: Bools, after: Bools
    ) -> None:
        """Write the rows that exist after the change, and delete those that only did before."""
        rows = np.hstack([keys, values] if after.all() else [keys[after], values[after]])
        if not before.any():
            self.write_behind(len(rows), lambda connection: connection.direct.append(table, rows))
            return
        gone = keys[before & ~after]
        self.write_behind(
            len(rows), lambda connection: connection.direct.upsert(table, keys.shape[1], rows)
        )
        self.write_behind(len(gone), lambda connection: connection.direct.delete(table, gone))
