"""The statements that read counts. Each is built once for its order and columns."""

from collections.abc import Sequence
from functools import cache

import sqlalchemy as sa

from ngramdb.database import schema
from ngramdb.database.direct import Select
from ngramdb.database.schema import Column, LookupJoin, batch, parameters, starts_with

# A context with few followers has its four sums packed into one integer, lowest first:
# followers seen twice, followers seen once, followers, and the total.
SUM_BITS = (schema.MANY_FOLLOWERS - 1).bit_length()


def constant(number: int) -> Column:
    return sa.literal_column(str(number))


@cache
def ids_of_words(words: sa.TableClause) -> Select:
    given = batch(1)
    return sa.select(words.c.word, words.c.id).select_from(
        LookupJoin(given, words, words.c.word == given.c.c0)
    )


@cache
def words_of_ids() -> Select:
    given, words = batch(1), schema.words
    return sa.select(words).select_from(LookupJoin(given, words, words.c.id == given.c.c0))


@cache
def matching(table: sa.TableClause, width: int, columns: tuple[str, ...]) -> Select:
    """Columns of the rows that start with a key of the batch."""
    number, *key = batch(width + 1).c
    wanted = (table.c[name] for name in columns)
    return sa.select(number, *wanted).select_from(
        LookupJoin(batch(width + 1), table, starts_with(table, key))
    )


@cache
def matching_one(table: sa.TableClause, width: int, columns: tuple[str, ...]) -> Select:
    wanted = (table.c[name] for name in columns)
    return sa.select(*wanted).where(starts_with(table, parameters(width)))


def _packed_sums(grams: sa.TableClause, kind: str, context: Sequence[Column]) -> Column:
    count, follower = grams.c[kind], 1 << 2 * SUM_BITS
    tally = sa.case(
        (count == constant(1), constant(follower + (1 << SUM_BITS))),
        (count == constant(2), constant(follower + 1)),
        else_=constant(follower),
    )
    total = sa.func.sum(count * constant(1 << 3 * SUM_BITS) + tally)
    packed = sa.cast(sa.func.coalesce(total, constant(0)), sa.BigInteger)
    return sa.select(packed).where(starts_with(grams, context)).scalar_subquery()


@cache
def few_followers(grams: sa.TableClause, width: int, kinds: tuple[str, ...]) -> Select:
    number, *context = batch(width + 1).c
    return sa.select(number, *(_packed_sums(grams, kind, context) for kind in kinds))


@cache
def few_followers_of_one(grams: sa.TableClause, width: int, kind: str) -> Select:
    return sa.select(_packed_sums(grams, kind, parameters(width)))


def _counts_of_endings(order: int, kinds: tuple[str, ...], ngram: Sequence[Column]) -> list[Column]:
    """The counts of an n-gram's last 1, 2, … words."""
    counts: list[Column] = []
    for n, kind in enumerate(kinds, 1):
        grams = schema.grams(n, order)
        count = sa.select(grams.c[kind]).where(starts_with(grams, ngram[-n:])).scalar_subquery()
        counts.append(sa.func.coalesce(count, constant(0)))
    return counts


@cache
def counts_at_each_order(order: int, kinds: tuple[str, ...]) -> Select:
    number, *ngram = batch(len(kinds) + 1).c
    return sa.select(number, *_counts_of_endings(order, kinds, ngram))


@cache
def counts_of_one(order: int, kinds: tuple[str, ...]) -> Select:
    return sa.select(*_counts_of_endings(order, kinds, parameters(len(kinds))))


@cache
def followers_and_suffixes(n: int, order: int) -> Select:
    """Each follower's count, and its count after the context without its first word."""
    number, *context = batch(n).c
    grams, shorter = schema.grams(n, order), schema.grams(n - 1, order)
    followers = LookupJoin(batch(n), grams, starts_with(grams, context))
    both = LookupJoin(followers, shorter, starts_with(shorter, list(grams.c)[1:n]))
    return sa.select(number, grams.c["count"], shorter.c["count"].label("shorter")).select_from(
        both
    )


@cache
def page(table: sa.TableClause, width: int, columns: tuple[str, ...], size: int) -> Select:
    """The next rows in key order."""
    key = list(table.c)[:width]
    after = sa.tuple_(*key) > sa.tuple_(*parameters(width))
    return sa.select(*key, *(table.c[c] for c in columns)).where(after).order_by(*key).limit(size)
