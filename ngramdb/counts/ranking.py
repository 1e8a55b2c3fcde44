"""The statements that find frequent n-grams: a context's best followers, and patterns."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import Ints
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statements import constant
from ngramdb.counts.statistics import RAW
from ngramdb.database import schema
from ngramdb.database.direct import Row, Select
from ngramdb.database.schema import FREQUENT, Column, LookupJoin, parameters, starts_with
from ngramdb.text.tokenizers.base import BEGIN, beyond
from ngramdb.text.tokenizers.sentences import BOS, EOS

# Up to this many followers, reading them all is as quick as using the index.
_FEW_ENOUGH_TO_SCAN = 200


def _has_prefix(word: Column) -> Column:
    return (word >= sa.bindparam("prefix")) & (word < sa.bindparam("beyond"))


def _prefix_arguments(prefix: str) -> dict[str, str]:
    return {"prefix": prefix, "beyond": beyond(prefix)}


_word = schema.words.c.word
_ALPHABETICAL = (
    sa.select(_word).where(_has_prefix(_word)).order_by(_word).limit(sa.bindparam("most"))
)
_HOW_MANY = sa.select(sa.func.count()).select_from(
    sa.select(constant(1)).where(_has_prefix(_word)).limit(sa.bindparam("most")).subquery()
)


def words_starting(snapshot: Snapshot, prefix: str, most: int) -> list[str]:
    rows = snapshot.connection.direct.rows(_ALPHABETICAL, most=most, **_prefix_arguments(prefix))
    return [word for (word,) in rows]


class Leaders(NamedTuple):
    words: list[str]
    ceiling: int  # No follower that is left out has a higher count.


@cache
def _best(grams: sa.TableClause, n: int, kind: str, route: str, prefixed: bool) -> Select:
    count, words = grams.c[kind], schema.words
    follower = grams.c[f"w{n}"]
    where = [starts_with(grams, parameters(n - 1))]
    if route == "index":
        where.append(count >= constant(FREQUENT))
    if not prefixed:  # Rank first, and spell only the winners.
        top = sa.select(follower, count).where(*where).order_by(count.desc())
        best = top.limit(sa.bindparam("most")).subquery()
        spelled = LookupJoin(best, words, words.c.id == best.c[0])
        return sa.select(_word, best.c[1]).select_from(spelled)
    left, right = (words, grams) if route == "words" else (grams, words)
    both = sa.select(_word, count).select_from(LookupJoin(left, right, words.c.id == follower))
    return both.where(*where, _has_prefix(_word)).order_by(count.desc()).limit(sa.bindparam("most"))


def best_followers(
    snapshot: Snapshot,
    context: Sequence[int],
    followers: int,
    kind: str,
    prefix: str,
    most: int,
    thorough: bool,
) -> Leaders:
    """Up to `most` of the most frequent. Unless `thorough`, rare ones may be passed over."""
    n = len(context) + 1
    values = {"most": most, **schema.arguments(context), **_prefix_arguments(prefix)}

    def run(route: str) -> list[Row]:
        query = _best(schema.grams(n, snapshot.order), n, kind, route, bool(prefix))
        return snapshot.connection.direct.rows(query, **values)

    def leaders(rows: list[Row], otherwise: int) -> Leaders:
        ceiling = min(count for _, count in rows) if len(rows) == most else otherwise
        return Leaders([word for word, _ in rows], ceiling)

    def has_fewer_words(limit: int) -> bool:
        rows = snapshot.connection.direct.rows
        return bool(prefix) and rows(_HOW_MANY, **(values | {"most": limit}))[0][0] < limit

    if followers <= _FEW_ENOUGH_TO_SCAN:
        return leaders(run("scan"), 0)
    # The index is read until `most` words have the prefix, which takes long if few words have it.
    if has_fewer_words(min(math.isqrt(most * snapshot.distinct(1) // 3), followers // 8)):
        return leaders(run("words"), 0)
    if n <= schema.RANKED_ORDERS:
        rows = run("index")
        if len(rows) == most or not thorough:
            return leaders(rows, FREQUENT - 1)
    return leaders(run("words" if has_fewer_words(followers) else "scan"), 0)


def matching_ngrams(
    snapshot: Snapshot,
    pattern: Sequence[Sequence[str]],
    limit: int | None,
    min_count: int,
    markers: bool,
) -> list[Row]:
    """Rows of words and count, most frequent first. Each word of the pattern is a list of
    literals with a wildcard between each two."""
    n, connection = len(pattern), snapshot.connection
    grams = schema.grams(n, snapshot.order)
    count, where, seeking = grams.c["count"], [], True
    for column, literals in zip(grams.c, pattern, strict=False):
        if len(literals) == 1:
            where.append(column == snapshot.word_ids(literals)[0])
            continue
        if any(literals):
            words = schema.words.alias()
            fitting = sa.select(words.c.id).where(connection.matches(words.c.word, literals))
            if literals[0]:
                start = literals[0]
                fitting = fitting.where(words.c.word >= start, words.c.word < beyond(start))
            # Seeking on two lists of words would try every pair; "+ 0" makes one a filter.
            where.append((column if seeking else column + constant(0)).in_(fitting))
        if not markers:
            where.append(column + constant(0) > constant(EOS))
        seeking = False

    # Spelling a row costs more than reading it, so first find the count that makes the list.
    if limit is not None:
        for floor in dict.fromkeys((max(min_count, FREQUENT), min_count)):
            if floor == min_count or n <= schema.RANKED_ORDERS:
                counts = sa.select(count).where(*where, count >= constant(floor))
                if last := connection.execute(
                    counts.order_by(count.desc()).limit(1).offset(limit - 1)
                ).scalar():
                    min_count = last
                    break
    if min_count >= FREQUENT:  # SQLite uses a partial index only on seeing its very condition.
        where.append(count >= constant(FREQUENT))
    found = sa.select(grams).where(*where, count >= constant(min_count)).subquery()
    spelled: sa.FromClause = found
    texts = []
    for word_id in list(found.c)[:n]:
        words = schema.words.alias()
        spelled = LookupJoin(spelled, words, words.c.id == word_id)
        texts.append(words.c.word)
    query = sa.select(*texts, found.c["count"]).select_from(spelled)
    ranked = query.order_by(found.c["count"].desc(), *texts).limit(limit)
    return list(map(tuple, connection.execute(ranked).all()))


def counts_of_counts(snapshot: Snapshot, n: int) -> tuple[Ints, Ints]:
    """The counts of n-grams without a sentence marker, highest first, and how many have each."""
    grams, statistics = schema.grams(n, snapshot.order), snapshot.statistics[n, RAW]
    count, first, last = grams.c["count"], grams.c.w1, grams.c[f"w{n}"]
    # Most n-grams are rare, and their numbers are kept. They include those with a marker.
    has_marker = (first == constant(BOS)) | (last == constant(EOS))
    signed = sa.case((has_marker, -count), else_=count)
    is_frequent = count > constant(schema.COUNTS_OF_COUNTS)
    found = snapshot.connection.direct.matrix(sa.select(signed).where(is_frequent != has_marker))
    tally = Counter(dict(enumerate(statistics.counts_of_counts.tolist(), 1)))
    for value, times in zip(*np.unique(found, return_counts=True), strict=True):
        tally[abs(int(value))] += int(times * np.sign(value))
    if n == 1 and (sentences := snapshot.count([BEGIN])) <= schema.COUNTS_OF_COUNTS:
        tally[sentences] += bool(sentences)  # The statistics never had `<s>`.
    counts, times = np.array(sorted((+tally).items(), reverse=True), np.int64).reshape(-1, 2).T
    return counts, times
