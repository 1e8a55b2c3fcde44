"""The statements that read counts. Each is built once for its order and columns."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from ngramdb.database import schema
from ngramdb.database.direct import Select
from ngramdb.database.schema import Column, LookupJoin, batch, parameters, starts_with
from ngramdb.text.tokenizers.sentences import BOS, UNK

# A context with few followers has its four sums packed into one integer, lowest first:
# followers seen twice, followers seen once, followers, and the total.
SUM_BITS = (schema.MANY_FOLLOWERS - 1).bit_length()
_ONE_SEEN_ONCE, _ONE_FOLLOWER, _ONE_IN_TOTAL = (1 << place * SUM_BITS for place in (1, 2, 3))
FEW_WORDS = 32


def unpacked(packed: Any) -> tuple[Any, Any, Any, Any]:
    """Followers, total, once and twice, from an integer or an array of them."""
    mask = (1 << SUM_BITS) - 1
    followers, total = packed >> 2 * SUM_BITS & mask, packed >> 3 * SUM_BITS
    return followers, total, packed >> SUM_BITS & mask, packed & mask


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
    count = grams.c[kind]
    tally = sa.case(
        (count == constant(1), constant(_ONE_FOLLOWER + _ONE_SEEN_ONCE)),
        (count == constant(2), constant(_ONE_FOLLOWER + 1)),
        else_=constant(_ONE_FOLLOWER),
    )
    total = sa.func.sum(count * constant(_ONE_IN_TOTAL) + tally)
    packed = sa.cast(sa.func.coalesce(total, constant(0)), sa.BigInteger)
    return sa.select(packed).where(starts_with(grams, context)).scalar_subquery()


@cache
def few_followers(grams: sa.TableClause, width: int, kinds: tuple[str, ...]) -> Select:
    number, *context = batch(width + 1).c
    return sa.select(number, *(_packed_sums(grams, kind, context) for kind in kinds))


@cache
def id_of_word() -> Select:
    return sa.select(schema.words.c.id).where(schema.words.c.word == parameters(1)[0])


@cache
def few_words() -> Select:
    """From one word up to another, `<s>` and `<unk>` apart."""
    words, (first, beyond) = schema.words.c, parameters(2)
    is_no_marker = words.id.not_in([constant(BOS), constant(UNK)])
    between = sa.select(words.word).where(words.word >= first, words.word < beyond, is_no_marker)
    return between.suffix_with(f"LIMIT {FEW_WORDS}")  # `limit` would bind more parameters.


@cache
def endings(n: int, order: int, kinds: tuple[str, ...], with_sums: bool) -> Select:
    """For an n-gram's last 2, 3, … words, or for one word alone: its count, and its packed sums.

    Those are 0 for a frequent one. Both are null if it is absent, and then there may be no row.
    """
    key, columns = parameters(n), []
    shorter = joined = schema.grams(min(n, 2), order).alias()
    where = starts_with(shorter, key[-2:])
    for length in range(min(n, 2), n + 1):
        grams, sums = shorter, constant(0)
        if length > 2:
            grams = schema.grams(length, order).alias()
            matches = starts_with(grams, [key[-length], *list(shorter.c)[: length - 1]])
            shorter, joined = grams, joined.outerjoin(grams, matches)  # type: ignore[assignment]
        if with_sums and length < len(kinds):
            followers, count = schema.grams(length + 1, order), grams.c["count"]
            summed = _packed_sums(followers, kinds[length], list(grams.c)[:length])
            sums = sa.case(
                (count == constant(1), constant(_ONE_FOLLOWER + _ONE_SEEN_ONCE + _ONE_IN_TOTAL)),
                (count < constant(schema.MANY_FOLLOWERS), summed),
                else_=sums,
            )
        columns += [grams.c[kinds[length - 1]], sums.label(None)]
    return sa.select(*columns).select_from(joined).where(where)


@cache
def sums_of_one(width: int, order: int, kind: str) -> Select:
    """A context's four sums if they are stored, and otherwise nulls and then the packed ones."""
    stored, key = schema.contexts(width, order), parameters(width)
    sums = [stored.c[name] for name in schema.sum_columns([kind])]
    packed = _packed_sums(schema.grams(width + 1, order), kind, key)
    one_row = sa.select(constant(1).label("one")).subquery()
    return sa.select(*sums, sa.case((sums[0].is_(None), packed))).select_from(
        one_row.outerjoin(stored, starts_with(stored, key))
    )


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
