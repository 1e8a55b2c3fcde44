"""The one way that counts change: a transaction gathers its `Change`, and applies it once.

Two threads then run side by side. This one counts and looks the old values up, on a second
connection that still sees them, while the other writes the new ones.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import NOT_FOUND, Ints
from ngramdb.counting.change import Change
from ngramdb.counts.derivation import ChangedRows, Derivation
from ngramdb.counts.rewriting import Rewrite
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statistics import KINDS, no_statistics
from ngramdb.counts.write_behind import WriteBehind
from ngramdb.database import schema
from ngramdb.database.connection import Connection
from ngramdb.database.database import Database, NewStore, Transaction
from ngramdb.text.tokenizers.base import MARKERS
from ngramdb.text.tokenizers.sentences import FIRST_WORD, UNK, check_vocabulary_size

# In n-grams.
_WORTH_A_SECOND_CONNECTION = 1 << 15
_LARGE = 1 << 18
# Of the n-grams of the top order. Here the two ways were measured to take as long.
_SHARE_WORTH_A_REWRITE = 1.3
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
        self._new_words: list[Ints] = []
        self._has_changed_counts = False
        self.statistics = self.statistics  # Read now, changed in memory and saved at the end.
        self.change = Change(self.order, transaction.scratch_folder, not self.distinct(1))

    @property
    def connection(self) -> Connection:
        """The connection, once the writes that run behind have reached it."""
        self._writes.wait()
        return self.transaction.connection

    def write_behind(self, rows: int, write: Callable[[Connection], object]) -> None:
        self._writes.submit(rows, write)

    def stop(self) -> None:
        self._writes.stop()
        self.change.close()

    def finish(self) -> None:
        self.apply_change()
        if self.settings.closed_vocabulary:
            if self.transaction.is_new:  # Last, so that the frequent words got the small ids.
                listed = [word for word in self.allowed_words() if word not in MARKERS]
                self.intern([*MARKERS, *listed], np.ones(FIRST_WORD + len(listed), int))
                self.listed_words = len(listed)
        elif self._maybe_unused:
            ids = np.unique(np.concatenate(self._maybe_unused))[:, None]
            ids = ids[ids[:, 0] >= FIRST_WORD]
            self.connection.direct.delete(schema.words, ids[self.counts(ids)[:, 0] == 0])
        rows = [[n, KINDS.index(kind), *own.as_row()] for (n, kind), own in self.statistics.items()]
        self.connection.direct.upsert(schema.totals, 2, np.array(rows))
        state = {
            "revision": secrets.randbits(62),
            "cut_off": int(self.cut_off),
            "unscrubbed": int(self.unscrubbed),
            "listed_words": self.listed_words,
        }
        self.connection.direct.rows(_SAVE_STATE, **state)
        self.transaction.is_large = self._writes.rows > _LARGE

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
        self._new_words.append(found[new])
        check_vocabulary_size(self.distinct(1) + int(new.sum()))
        rows = np.column_stack([found[new].astype(object), texts[new]])
        self.write_behind(
            len(rows), lambda connection: connection.direct.append(schema.words, rows)
        )
        ids = np.minimum(np.arange(len(words), dtype=np.int32), UNK)
        ids[used] = found
        return ids

    def unlist(self, words: list[str]) -> None:
        """Take words out of a closed vocabulary. Their counts must go in the same transaction."""
        words = [word for word in words if word not in MARKERS]
        for table in (schema.allowed_words, schema.words):
            self.connection.direct.delete(
                table, np.array(self.word_ids(words, table), int)[:, None]
            )
        self.listed_words -= len(words)

    def save_specs(self, specs: dict[str, str]) -> None:
        self.connection.direct.upsert(
            schema.tuned, 1, np.array(list(specs.items()), object).reshape(-1, 2)
        )

    def drop_if_unused(self, ids: Ints) -> None:
        self._maybe_unused.append(ids)

    def apply_change(self) -> None:
        """Until this is called, the counts do not show what `change` has gathered."""
        if not self.change.size:
            return
        change, self.change = (
            self.change,
            Change(self.order, self.transaction.scratch_folder, False),
        )
        if change.has_losses:  # A new word may have been taken back before it was ever counted.
            self._maybe_unused += self._new_words
        self._new_words = []
        with closing(change), ExitStack() as stack:
            if not self.distinct(1):
                self._fill(change)
            elif not (beside := self._second_connection(change, stack)):
                # A change reads each row before it writes it, so this connection serves as well.
                change.count(self._derivation(self).receive)
            elif change.longest_ngrams < _SHARE_WORTH_A_REWRITE * self.distinct(self.order):
                change.count(self._derivation(beside).receive)
            else:
                self._rewrite(change, beside)
        self._has_changed_counts = True

    def _derivation(self, before: Snapshot | None) -> Derivation:
        return Derivation(self.name, self.order, before, self.statistics, self._save)

    def _second_connection(self, change: Change, stack: ExitStack) -> Snapshot | None:
        if change.size < _WORTH_A_SECOND_CONNECTION or self._has_changed_counts:
            return None
        transaction = stack.enter_context(self.transaction.read_beside())
        return Snapshot(transaction) if transaction else None

    def _fill(self, change: Change) -> None:
        orders = range(2, self.order + 1) if change.size > _LARGE else []
        unkeyed = [n for n in orders if self.connection.suspend_keys(schema.grams(n, self.order))]
        change.count(self._derivation(None).receive)
        for n in unkeyed:
            self.connection.restore_keys(schema.grams(n, self.order), n)

    def _rewrite(self, change: Change, before: Snapshot) -> None:
        tables = schema.count_tables(self.order)
        self.write_behind(_LARGE, lambda connection: connection.clear(tables))
        self.statistics = no_statistics(self.order)
        rewrite = Rewrite(before, self._derivation(None).receive)
        change.count(rewrite.receive)
        rewrite.finish()

    def _save(self, changed: ChangedRows) -> None:
        table, keys, values, existed, exists = changed
        if table is schema.grams(1, self.order) and not exists.all():
            self.drop_if_unused(keys[~exists, 0])
        rows = np.concatenate([keys, values], axis=1)
        if not exists.all():
            gone = keys[existed & ~exists]
            self.write_behind(len(gone), lambda connection: connection.direct.delete(table, gone))
            rows, existed = rows[exists], existed[exists]
        self.write_behind(
            len(rows), lambda connection: connection.direct.put(table, keys.shape[1], rows, existed)
        )
