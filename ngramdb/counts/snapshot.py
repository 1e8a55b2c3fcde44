"""Reading one committed state: words, counts and context sums, a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import NOT_FOUND, Ints, is_sorted, row_order
from ngramdb.common.errors import StoreError
from ngramdb.counts import statements
from ngramdb.counts.statistics import (
    KINDS,
    RAW,
    ContextSums,
    OrderStatistics,
    Statistics,
    from_columns,
    no_statistics,
)
from ngramdb.database import migrate, schema
from ngramdb.database.connection import Connection
from ngramdb.database.database import Database, Transaction
from ngramdb.text.tokenizers.base import BREAK, beyond

_PAGE = 1 << 15
_LOWEST_KEY = -(1 << 63)
_STATE = sa.select(schema.state)
_STATE_IN_FORMAT_1 = sa.select(*list(schema.state.c)[:-1], statements.constant(0))
_TOTALS = sa.select(schema.totals)
_ALL = (1 << 31) - 1
_WORDS = (
    sa.select(schema.words)
    .where(schema.words.c.id >= sa.bindparam("first"))
    .order_by(schema.words.c.id)
    .limit(sa.bindparam("most"))
)
_LAST_WORD = sa.select(sa.func.max(schema.words.c.id))
_ALLOWED = sa.select(schema.allowed_words.c.word)
_TUNED = sa.select(schema.tuned)


@contextmanager
def read_snapshot(database: Database, lasting: bool = False) -> Iterator["Snapshot"]:
    """One committed state. It is `lasting` if the caller's own code runs within it."""
    with database.read(lasting) as transaction:
        yield Snapshot(transaction)


class Snapshot:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction
        self.settings = transaction.settings
        self.order = transaction.settings.order
        self.name = transaction.name
        state = transaction.connection.direct.rows(
            _STATE_IN_FORMAT_1 if transaction.format == migrate.FIRST else _STATE
        )
        if len(state) != 1:
            raise StoreError(f"{self.name} is damaged: its state is lost; restore a backup")
        # The revision is new after every write, so what is derived from it can be cached.
        # A closed vocabulary's `listed_words` all have ids, whether or not they have counts.
        self.revision, self.cut_off, self.unscrubbed, self.listed_words = state[0]

    @property
    def connection(self) -> Connection:
        return self.transaction.connection

    @cached_property
    def statistics(self) -> Statistics:
        return no_statistics(self.order) | {
            (n, KINDS[adjusted]): OrderStatistics(ngrams, total, np.array(counts_of_counts))
            for n, adjusted, ngrams, total, *counts_of_counts in self.connection.direct.rows(
                _TOTALS
            )
        }

    def distinct(self, n: int) -> int:
        """The number of n-grams of an order, `<s>` apart."""
        return self.statistics[n, RAW].ngrams

    def total(self, n: int) -> int:
        """The sum of an order's counts, `<s>` apart."""
        return self.statistics[n, RAW].total

    def word_ids(self, words: Sequence[str], table: sa.TableClause = schema.words) -> list[int]:
        """NOT_FOUND for a word that the store does not hold."""
        batch = np.array(words, object).reshape(-1, 1)
        found: dict[str, int] = dict(
            self.connection.direct.feed(statements.ids_of_words(table), batch)
        )
        return [found.get(word, NOT_FOUND) for word in words]

    def few_words_starting(self, prefix: str) -> str:
        """All of them, each after a NUL, and one more NUL. Empty if they are many."""
        rows = self.connection.direct.point(statements.few_words(), (prefix, beyond(prefix)))
        is_few = len(rows) < statements.FEW_WORDS
        return BREAK.join(["", *(word for (word,) in rows), ""]) if is_few else ""

    def words_of(self, ids: Ints) -> list[str]:
        found: dict[int, str] = dict(
            self.connection.direct.feed(statements.words_of_ids(), np.unique(ids)[:, None])
        )
        return [found[number] for number in ids.tolist()]

    def vocabulary(self, first: int = 0, most: int = _ALL) -> tuple[Ints, list[str]]:
        """The ids from `first` on, in order, and their words. The markers are always stored."""
        rows = self.connection.direct.rows(_WORDS, first=first, most=most)
        return np.array([row[0] for row in rows]), [row[1] for row in rows]

    def last_word_id(self) -> int:
        return int(self.connection.direct.rows(_LAST_WORD)[0][0])

    def allowed_words(self) -> list[str]:
        return sorted(word for (word,) in self.connection.execute(_ALLOWED))

    def tuned_specs(self) -> dict[str, str]:
        return {row.name: row.recipe for row in self.connection.execute(_TUNED)}

    def _rows_at(self, table: sa.TableClause, keys: Ints, columns: Sequence[str]) -> Ints:
        values = np.zeros((len(keys), len(columns)), np.int64)
        if len(keys):
            found = self.connection.direct.lookup(
                statements.matching(table, keys.shape[1], tuple(columns)), keys
            )
            values[found[:, 0]] = found[:, 1:]
        return values

    def counts(self, keys: Ints, kinds: Sequence[str] = (RAW,)) -> Ints:
        """A column for each kind of count. Sorted keys are found fastest."""
        return self._rows_at(schema.grams(keys.shape[1], self.order), keys, kinds)

    def count(self, tokens: Sequence[str]) -> int:
        ids = self.word_ids(tokens)
        query = statements.matching_one(schema.grams(len(ids), self.order), len(ids), (RAW,))
        return sum(count for (count,) in self.connection.direct.point(query, tuple(ids)))

    def context_sums(self, contexts: Ints, kinds: tuple[str, ...]) -> list[ContextSums]:
        """For each kind of count. They are stored if the followers are many, and else summed."""
        width = contexts.shape[1]
        table, columns = schema.contexts(width, self.order), schema.sum_columns(kinds)
        by_kind = from_columns(self._rows_at(table, contexts, columns))
        few = (by_kind[0].followers == 0).nonzero()[0]
        if len(few):
            query = statements.few_followers(schema.grams(width + 1, self.order), width, kinds)
            asked, *packed = self.connection.direct.lookup(query, contexts[few]).T
            for sums, own in zip(by_kind, packed, strict=True):
                for column, values in zip(sums, statements.unpacked(own), strict=True):
                    column[few[asked]] = values
        return by_kind

    def sums_of_one(self, context: tuple[int, ...], kind: str) -> tuple[int, ...]:
        """As `context_sums`, without the cost of a batch."""
        query = statements.sums_of_one(len(context), self.order, kind)
        (row,) = self.transaction.connection.direct.point(query, context)
        return row[:-1] if row[-1] is None else statements.unpacked(row[-1])

    def counts_after(
        self, context: Sequence[int], words: Sequence[int], kinds: tuple[str, ...]
    ) -> Ints:
        """Row n - 1 has each word's count after the context's last n - 1 words."""
        batch = np.array([(number, *context, word) for number, word in enumerate(words)])
        rows = self.connection.direct.feed(
            statements.counts_at_each_order(self.order, kinds), batch
        )
        return np.array(sorted(rows)).T[1:]

    def followers(self, context: Sequence[int], kind: str) -> Ints:
        """Rows of word and count."""
        n = len(context) + 1
        query = statements.matching_one(schema.grams(n, self.order), n - 1, (f"w{n}", kind))
        return self.connection.direct.matrix(query, **schema.arguments(context))

    def followers_and_suffixes(self, contexts: Ints) -> Ints:
        """Rows of context number, follower's count, and its count one order down."""
        query = statements.followers_and_suffixes(contexts.shape[1] + 1, self.order)
        return self.connection.direct.lookup(query, contexts)

    def pages(self, table: sa.TableClause, width: int, columns: Sequence[str]) -> Iterator[Ints]:
        """A whole table in key order: rows of `width` ids and then the columns."""
        query, last = statements.page(table, width, tuple(columns), _PAGE), [_LOWEST_KEY] * width
        while len(rows := self.connection.direct.matrix(query, **schema.arguments(last))):
            if not is_sorted(rows[:, :width]):  # Neither database promises an aggregate's order.
                rows = rows[row_order(rows[:, :width])]
            last = rows[-1, :width].tolist()
            yield rows

    def ngram_pages(self, n: int, kinds: Sequence[str] = (RAW,)) -> Iterator[Ints]:
        return self.pages(schema.grams(n, self.order), n, kinds)
