"""The one way that counts change: a signed batch, with all that is derived from it.

In: distinct n-grams of one order, sorted, with the change to each count. Context sums, counts of
counts and the vocabulary follow by deltas, so the work is in proportion to the batch.
"""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import NOT_FOUND, Bools, Ints, run_lengths, run_starts
from ngramdb.common.errors import StoreError
from ngramdb.common.feedback import progress
from ngramdb.counting.ngram_counts import NgramCounts, summed
from ngramdb.counting.running_text import count_ngrams
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import schema
from ngramdb.database.connection import Connection
from ngramdb.database.settings import Settings
from ngramdb.text.tokenizers.sentences import BOS, FIRST_WORD, UNK, check_vocabulary_size

_WORTH_A_THREAD = 1 << 13
_QUEUED_ROWS = 1 << 19
_TABLE_BATCH = 1 << 18
_SAVE_STATE = sa.update(schema.state).values(
    {c: sa.bindparam(f"new_{c.name}") for c in schema.state.c}
)


class CountUpdate(Snapshot):
    def __init__(self, connection: Connection, settings: Settings, name: str) -> None:
        super().__init__(connection, settings, name)
        self._writer: ThreadPoolExecutor | None = None
        self._writes: deque[tuple[Future[None], int]] = deque()
        self._writing = threading.Lock()
        self._stopped = False
        self._maybe_unused: list[Ints] = []
        self._rows_written = 0
        self.totals = self.totals  # Read now, changed in memory and saved at the end.

    @property
    def connection(self) -> Connection:
        """The link, once the writes that run behind have reached it."""
        while self._writes:
            self._writes.popleft()[0].result()
        return self._link

    @property
    def was_large(self) -> bool:
        return self._rows_written > _TABLE_BATCH

    def write_behind(self, rows: int, write: Callable[[Connection], None]) -> None:
        """A large write runs in a thread of its own, while this one counts the next batch."""
        self._rows_written += rows
        if rows < _WORTH_A_THREAD and not self._writes:
            if rows:
                write(self._link)
            return
        self._writer = self._writer or ThreadPoolExecutor(1)
        self._writes.append((self._writer.submit(self._unless_stopped, write), rows))
        while len(self._writes) > 2 and sum(own for _, own in self._writes) > _QUEUED_ROWS:
            self._writes.popleft()[0].result()

    def _unless_stopped(self, write: Callable[[Connection], None]) -> None:
        # After a rollback, or a full disk, a further statement would commit by itself.
        with self._writing:
            if not self._stopped:
                try:
                    write(self._link)
                except BaseException:
                    self._stopped = True
                    raise

    def stop(self) -> None:
        """Make sure that nothing more is written, whenever and however often Ctrl-C comes."""
        self._stopped = True
        while self._writer:
            # Shutting down does not wait for a thread whose start was interrupted; the lock does.
            with suppress(KeyboardInterrupt):
                self._writer.shutdown(cancel_futures=True)
                with self._writing:
                    self._writer = None

    def finish(self) -> None:
        if self._maybe_unused:
            ids = np.unique(np.concatenate(self._maybe_unused))[:, None]
            ids = ids[ids[:, 0] >= FIRST_WORD]
            self.connection.delete(schema.words, ids[self.counts(ids)[:, 0] == 0])
        labels = np.indices((self.order, 2)).reshape(2, -1).T + np.array([1, 0])
        self.connection.upsert(
            schema.totals, 2, np.hstack([labels, self.totals.reshape(len(labels), -1)])
        )
        self.connection.rows(
            _SAVE_STATE,
            new_revision=secrets.randbits(62),
            new_cut_off=int(self.cut_off),
            new_unscrubbed=int(self.unscrubbed),
        )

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
        check_vocabulary_size(int(self.totals[0, 0, 0] + new.sum()))
        rows = np.column_stack([found[new].astype(object), texts[new]])
        self.write_behind(len(rows), lambda connection: connection.append(schema.words, rows))
        ids = np.minimum(np.arange(len(words), dtype=np.int32), UNK)
        ids[used] = found
        return ids

    def save_specs(self, specs: dict[str, str]) -> None:
        self.connection.upsert(
            schema.tuned, 1, np.array(list(specs.items()), object).reshape(-1, 2)
        )

    def drop_if_unused(self, ids: Ints) -> None:
        self._maybe_unused.append(ids)

    def apply_text(self, padded: Ints, sign: int) -> None:
        """Add or subtract framed sentences, which are followed by `order` ids of padding."""
        was_empty = not self.totals.any()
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
        sums = np.zeros((len(starts), 1 + 3 * len(kinds)), np.int64)
        new = np.array([counts, adjusted][: len(kinds)], np.int64)
        old = None
        if not was_empty:
            asked: Bools | slice = slice(None)
            if n > 1:
                sums = self.context_sums(contexts, kinds)
                asked = np.repeat(sums[:, 0] > 0, run_lengths(starts, len(keys)))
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

        had_many = sums[:, 0] >= schema.MANY_FOLLOWERS
        for values, sign in [(new, 1)] if old is None else [(new, 1), (old, -1)]:
            # <s> is never predicted, so it enters no total.
            self._tally(n, values[:, keys[:, 0] != BOS] if n == 1 else values, sign)
            sums += sign * _sums(values, starts)
        if n > 1:
            has_many = sums[:, 0] >= schema.MANY_FOLLOWERS
            self._save(schema.contexts(n - 1, self.order), contexts, sums, had_many, has_many)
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
            self.write_behind(len(rows), lambda connection: connection.append(table, rows))
            return
        gone = keys[before & ~after]
        self.write_behind(
            len(rows), lambda connection: connection.upsert(table, keys.shape[1], rows)
        )
        self.write_behind(len(gone), lambda connection: connection.delete(table, gone))

    def _tally(self, n: int, values: Ints, sign: int) -> None:
        most = schema.COUNTS_OF_COUNTS
        for kind, counts in enumerate((values[0], values[-1])):
            tally = np.bincount(np.minimum(counts, most + 1), minlength=most + 1)[: most + 1]
            self.totals[n - 1, kind, 0] += sign * (len(counts) - tally[0])
            self.totals[n - 1, kind, 1] += sign * counts.sum()
            self.totals[n - 1, kind, 2:] += sign * tally[1:]


def _sums(values: Ints, starts: Ints) -> Ints:
    """What these rows give to their contexts, in the columns of `Snapshot.context_sums`."""
    terms = np.empty((1 + 3 * len(values), values.shape[1]), np.int64)
    terms[0] = values[0] > 0
    terms[1::3], terms[2::3], terms[3::3] = values, values == 1, values == 2
    return np.add.reduceat(terms, starts, axis=1).T
