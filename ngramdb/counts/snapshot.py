"""Reading one committed state: words, counts and context sums, a batch at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import NOT_FOUND, Ints, is_sorted, row_order
from ngramdb.counts import statements
from ngramdb.counts.statements import SUM_BITS
from ngramdb.database import schema
from ngramdb.database.connection import Connection
from ngramdb.database.settings import Settings
from ngramdb.text.tokenizers.sentences import BOS

_PAGE = 1 << 17
_STATE = sa.select(schema.state)
_TOTALS = sa.select(schema.totals)
_WORDS = sa.select(schema.words).order_by(schema.words.c.id)
_LAST_WORD = sa.select(sa.func.max(schema.words.c.id))
_ALLOWED = sa.select(schema.allowed_words.c.word)
_TUNED = sa.select(schema.tuned)


def _unpacked(packed: Any) -> tuple[Any, Any, Any, Any]:
    """Followers, total, once and twice, from an integer or an array of them."""
    mask = (1 << SUM_BITS) - 1
    followers, total = packed >> 2 * SUM_BITS & mask, packed >> 3 * SUM_BITS
    return followers, total, packed >> SUM_BITS & mask, packed & mask


class Snapshot:
    def __init__(self, connection: Connection, settings: Settings, name: str) -> None:
        self._link = connection
        self.settings = settings
        self.order = settings.order
        self.name = name
        # The revision is new after every write, so what is derived from it can be cached.
        self.revision, self.cut_off, self.unscrubbed = connection.rows(_STATE)[0]

    @property
    def connection(self) -> Connection:
        return self._link

    @cached_property
    def totals(self) -> Ints:
        """By order - 1 and by raw or adjusted: n-grams, their total, then counts of counts."""
        totals = np.zeros((self.order, 2, 2 + schema.COUNTS_OF_COUNTS), np.int64)
        for n, adjusted, *values in self.connection.rows(_TOTALS):
            totals[n - 1, adjusted] = values
        return totals

    def word_ids(self, words: Sequence[str], table: sa.TableClause = schema.words) -> list[int]:
        """NOT_FOUND for a word that the store does not hold."""
        batch = np.array(words, object).reshape(-1, 1)
        found: dict[str, int] = dict(self.connection.feed(statements.ids_of_words(table), batch))
        return [found.get(word, NOT_FOUND) for word in words]

    def words_of(self, ids: Ints) -> list[str]:
        found: dict[int, str] = dict(
            self.connection.feed(statements.words_of_ids(), np.unique(ids)[:, None])
        )
        return [found[number] for number in ids.tolist()]

    def vocabulary(self) -> tuple[Ints, list[str]]:
        """Every id, in order, and its word. The markers are always there."""
        rows = self.connection.rows(_WORDS)
        return np.array([row[0] for row in rows]), [row[1] for row in rows]

    def last_word_id(self) -> int:
        return int(self.connection.rows(_LAST_WORD)[0][0])

    def allowed_words(self) -> list[str]:
        return sorted(word for (word,) in self.connection.rows(_ALLOWED))

    def tuned_specs(self) -> dict[str, str]:
        return dict(self.connection.rows(_TUNED))

    def _rows_at(self, table: sa.TableClause, keys: Ints, columns: Sequence[str]) -> Ints:
        values = np.zeros((len(keys), len(columns)), np.int64)
        if len(keys):
            found = self.connection.lookup(
                statements.matching(table, keys.shape[1], tuple(columns)), keys
            )
            values[found[:, 0]] = found[:, 1:]
        return values

    def counts(self, keys: Ints, kinds: Sequence[str] = ("count",)) -> Ints:
        """A column for each kind of count. Sorted keys are found fastest."""
        return self._rows_at(schema.grams(keys.shape[1], self.order), keys, kinds)

    def count(self, tokens: Sequence[str]) -> int:
        ids = self.word_ids(tokens)
        query = statements.matching_one(schema.grams(len(ids), self.order), len(ids), ("count",))
        return sum(count for (count,) in self.connection.rows(query, **schema.arguments(ids)))

    def context_sums(self, contexts: Ints, kinds: tuple[str, ...]) -> Ints:
        """For each context: its followers, then total, once and twice for each kind of count."""
        width = contexts.shape[1]
        sums = self._rows_at(
            schema.contexts(width, self.order), contexts, schema.sum_columns(kinds)
        )
        few = (sums[:, 0] == 0).nonzero()[0]
        if len(few):
            query = statements.few_followers(schema.grams(width + 1, self.order), width, kinds)
            found = self.connection.lookup(query, contexts[few])
            followers, *parts = _unpacked(found[:, 1:])
            rows = few[found[:, 0]]
            sums[rows, 0] = followers[:, 0]
            for at, part in enumerate(parts, 1):
                sums[rows, at::3] = part
        return sums

    def sums_of_one(self, context: Sequence[int], kind: str) -> tuple[int, ...]:
        """As `context_sums`, without the cost of arrays."""
        width, values = len(context), schema.arguments(context)
        columns = ("followers", f"{kind}_total", f"{kind}_once", f"{kind}_twice")
        stored = statements.matching_one(schema.contexts(width, self.order), width, columns)
        if rows := self.connection.rows(stored, **values):
            return rows[0]
        summed = statements.few_followers_of_one(schema.grams(width + 1, self.order), width, kind)
        return _unpacked(self.connection.rows(summed, **values)[0][0])

    def counts_after(
        self, context: Sequence[int], words: Sequence[int], kinds: tuple[str, ...]
    ) -> Ints:
        """Row n - 1 has each word's count after the context's last n - 1 words."""
        if len(words) == 1:  # The commonest case, without the cost of a batch.
            query = statements.counts_of_one(self.order, kinds)
            return np.array(self.connection.rows(query, **schema.arguments([*context, *words]))).T
        batch = np.array([(number, *context, word) for number, word in enumerate(words)])
        rows = self.connection.feed(statements.counts_at_each_order(self.order, kinds), batch)
        return np.array(sorted(rows)).T[1:]

    def followers(self, context: Sequence[int], kind: str) -> Ints:
        """Rows of word and count."""
        n = len(context) + 1
        query = statements.matching_one(schema.grams(n, self.order), n - 1, (f"w{n}", kind))
        return self.connection.matrix(query, **schema.arguments(context))

    def followers_and_suffixes(self, contexts: Ints) -> Ints:
        """Rows of context number, follower's count, and its count one order down."""
        query = statements.followers_and_suffixes(contexts.shape[1] + 1, self.order)
        return self.connection.lookup(query, contexts)

    def pages(self, table: sa.TableClause, width: int, columns: Sequence[str]) -> Iterator[Ints]:
        """A whole table in key order: rows of `width` ids and then the columns."""
        query, last = statements.page(table, width, tuple(columns), _PAGE), [BOS - 1] * width
        while len(rows := self.connection.matrix(query, **schema.arguments(last))):
            if not is_sorted(rows[:, :width]):  # Neither database promises an aggregate's order.
                rows = rows[row_order(rows[:, :width])]
            last = rows[-1, :width].tolist()
            yield rows

    def ngram_pages(self, n: int, kinds: Sequence[str] = ("count",)) -> Iterator[Ints]:
        return self.pages(schema.grams(n, self.order), n, kinds)
