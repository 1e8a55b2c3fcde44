"""The private tables, as statements name them. Only `migrations/` creates or changes them."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

MAX_ORDER = 10
# A context with this many followers has its sums in a row; the others are summed on demand.
MANY_FOLLOWERS = 16
# N-grams up to this order, with a count of at least FREQUENT, are indexed by count.
RANKED_ORDERS = 3
FREQUENT = 16
COUNTS_OF_COUNTS = 8

Column = sa.ColumnElement[Any]


def _table(name: str, columns: Iterable[str]) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


def _ids(n: int) -> list[str]:
    return [f"w{place}" for place in range(1, n + 1)]


version = _table("_ngramdb_version", ["version_num"])
settings = _table(
    "_settings",
    [
        "max_order",
        "counts_only",
        "closed",
        "tokenizer",
        "lowercase",
        "definition",
        "rules",
        "language",
        "guessed",
    ],
)
state = _table("_state", ["revision", "cut_off", "unscrubbed", "listed_words"])
tuned = _table("_tuned", ["name", "recipe"])
totals = _table(
    "_totals",
    ["n", "adjusted", "ngrams", "total", *(f"seen_{k + 1}" for k in range(COUNTS_OF_COUNTS))],
)
words = _table("_words", ["id", "word"])
allowed_words = _table("_allowed_words", ["id", "word"])
sources = sa.Table(
    "_sources",
    sa.MetaData(),
    *map(sa.Column, ("id", "name", "kind", "added_at")),
    sa.Column("kept", key="has_content"),
    *map(sa.Column, ("sentences", "tokens", "cut_off", "size", "digest", "packed_digest")),
    *map(sa.Column, ("reading", "uid", "path", "head")),
    *map(sa.Column, ("inode", "modified", "changed", "seen", "part_of")),
)
chunks = _table("_chunks", ["id", "source", "n", "data", "text"])
sentences = _table("_sentences", ["hash", "chunk"])


def count_columns(n: int, order: int) -> tuple[str, ...]:
    """The top order's adjusted count is its raw count, so it has no column."""
    return ("count", "adjusted") if n < order else ("count",)


@cache
def grams(n: int, order: int) -> sa.TableClause:
    return _table(f"_grams_{n}", [*_ids(n), *count_columns(n, order)])


def sum_columns(kinds: Sequence[str]) -> list[str]:
    return ["followers", *(f"{kind}_{sum}" for kind in kinds for sum in ("total", "once", "twice"))]


@cache
def contexts(n: int, order: int) -> sa.TableClause:
    """Contexts of n words, with sums over their followers in `grams(n + 1)`."""
    return _table(f"_contexts_{n}", [*_ids(n), *sum_columns(count_columns(n + 1, order))])


def key_width(table: sa.TableClause) -> int:
    """How many word ids a row begins with."""
    return sum(name in ID_NAMES for name in table.c.keys())  # noqa: SIM118


def count_tables(order: int) -> list[sa.TableClause]:
    ngrams = [grams(n, order) for n in range(1, order + 1)]
    return [*ngrams, *(contexts(n, order) for n in range(1, order))]


def all_tables(order: int) -> list[sa.TableClause]:
    fixed = [version, settings, state, tuned, totals, words, allowed_words, sources, chunks]
    return [*fixed, sentences, *count_tables(order)]


@cache
def batch(width: int) -> sa.TableClause:
    """The rows that a statement is fed. Each dialect has its own way to pass them."""
    return _table("batch", (f"c{at}" for at in range(width)))


def starts_with(table: sa.FromClause, key: Sequence[Column]) -> Column:
    return sa.and_(sa.true(), *(own == given for own, given in zip(table.c, key, strict=False)))


def parameters(n: int) -> list[Column]:
    return [sa.bindparam(name) for name in _ids(n)]


def arguments(ids: Sequence[int]) -> dict[str, int]:
    """Values for `parameters`."""
    return dict(zip(ID_NAMES, ids, strict=False))


ID_NAMES = _ids(MAX_ORDER)


class LookupJoin(sa.Join):
    """A join that walks its left side and looks each row up on the right."""

    inherit_cache = True
