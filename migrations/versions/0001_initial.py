"""Create a store: private tables for each order, and the public views over them."""

from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
# Only a key declared INTEGER becomes SQLite's rowid, and there it has 64 bits.
BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# A joined word can be searched for by index, but each join slows count(*), which browsers such as
# Datasette run on opening a view. Three words leave few rows to filter.
JOINED_WORDS = 3


def upgrade() -> None:
    order = context.config.attributes["order"]
    create_settings()
    create_words()
    create_sources()
    for n in range(1, order + 1):
        create_counts(n, order)
    for n in range(1, order + 1):
        create_ngram_view(n, order)
    for n in range(1, order):
        create_context_view(n)
    create_overviews(order)


def key(name: str, kind: Any = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def create_settings() -> None:
    op.create_table(
        "_settings",
        *required(sa.Integer, "max_order", "lowercase", "counts_only", "closed"),
        *required(TEXT, "tokenizer"),
        sa.Column("definition", TEXT),
    )
    op.create_table(
        "_state", *required(BIG, "revision"), *required(sa.Integer, "cut_off", "unscrubbed")
    )
    op.create_table("_tuned", key("name", TEXT), *required(TEXT, "recipe"))
    seen = [f"seen_{times}" for times in range(1, 9)]
    op.create_table("_totals", key("n"), key("adjusted"), *required(BIG, "ngrams", "total", *seen))


def create_words() -> None:
    for name in ("_words", "_allowed_words"):
        op.create_table(name, key("id"), *required(TEXT, "word"))
        # PostgreSQL's B-tree refuses long words; its radix tree takes any.
        unique = op.get_bind().dialect.name == "sqlite"
        op.create_index(f"{name}_by_text", name, ["word"], unique=unique, postgresql_using="spgist")


def create_sources() -> None:
    op.create_table(
        "_sources",
        key("id", BIG),
        *required(TEXT, "name", "kind", "added_at"),
        *required(BIG, "sentences", "tokens", "size"),
        *required(sa.Integer, "kept", "cut_off"),
        *(sa.Column(name, TEXT) for name in ("digest", "packed_digest", "reading")),
    )
    op.create_index("_sources_by_name", "_sources", ["name"], unique=True)
    op.create_table(
        "_chunks",
        key("id", BIG),
        *required(BIG, "source"),
        *required(sa.Integer, "n"),
        *required(sa.LargeBinary, "data"),
    )
    op.create_index("_chunks_by_source", "_chunks", ["source", "id"])
    op.create_table("_sentences", key("hash", BIG), key("chunk", BIG), sqlite_with_rowid=False)


def ids(n: int) -> list[str]:
    return [f"w{place}" for place in range(1, n + 1)]


def create_counts(n: int, order: int) -> None:
    kinds = ["count", "adjusted"] if n < order else ["count"]
    op.create_table(
        f"_grams_{n}", *map(key, ids(n)), *required(BIG, *kinds), sqlite_with_rowid=False
    )
    # Longer contexts have too few followers for ranking them to need an index.
    for kind in kinds if n <= 3 else []:
        frequent = sa.text(f"{kind} >= 16")
        op.create_index(
            f"_grams_{n}_by_{kind}",
            f"_grams_{n}",
            [*ids(n - 1), kind],
            sqlite_where=frequent,
            postgresql_where=frequent,
        )
    if n > 1:
        sums = [f"{kind}_{name}" for kind in kinds for name in ("total", "once", "twice")]
        op.create_table(
            f"_contexts_{n - 1}",
            *map(key, ids(n - 1)),
            *required(BIG, "followers", *sums),
            sqlite_with_rowid=False,
        )


def same_start(alias: str, n: int) -> str:
    return " AND ".join(f"{alias}.{column} = g.{column}" for column in ids(n))


def word(place: int) -> str:
    if place <= JOINED_WORDS:
        return f"v{place}.word"
    return f"(SELECT word FROM _words WHERE id = g.w{place})"


def words(n: int) -> str:
    return ", ".join(f"{word(place)} AS word{place}" for place in range(1, n + 1))


def grams_with_words(n: int) -> str:
    places = range(1, min(n, JOINED_WORDS) + 1)
    return f"_grams_{n} g " + " ".join(f"JOIN _words v{at} ON v{at}.id = g.w{at}" for at in places)


def over_followers(n: int, stored: str, aggregate: str) -> str:
    """A sum over the followers of g's first n words: stored if they are many, else counted."""
    return (
        f"coalesce((SELECT c.{stored} FROM _contexts_{n} c WHERE {same_start('c', n)}), "
        f"(SELECT CAST({aggregate} AS BIGINT) FROM _grams_{n + 1} f WHERE {same_start('f', n)}), 0)"
    )


def context_count(n: int, own: str) -> str:
    """A context's own count, unless a cut-off import left its followers with more."""
    larger = "max" if op.get_bind().dialect.name == "sqlite" else "greatest"
    total = over_followers(n, "count_total", "sum(f.count)")
    return f"CASE (SELECT cut_off FROM _state) WHEN 0 THEN {own} ELSE {larger}({own}, {total}) END"


def create_ngram_view(n: int, order: int) -> None:
    if n == 1:
        total = "(SELECT total FROM _totals WHERE n = 1 AND adjusted = 0)"
        predicted = "CASE g.w1 WHEN 0 THEN 0 ELSE g.count END"  # Word 0 is <s>.
    else:
        own = f"(SELECT p.count FROM _grams_{n - 1} p WHERE {same_start('p', n - 1)})"
        total, predicted = context_count(n - 1, own), "g.count"
    op.execute(
        f"CREATE VIEW ngrams_{n} AS SELECT {words(n)}, g.count AS count, {total} AS context_count, "
        f"CAST({predicted} AS DOUBLE PRECISION) / {total} AS probability, "
        f"g.{'adjusted' if n < order else 'count'} AS adjusted_count FROM {grams_with_words(n)}"
    )


def create_context_view(n: int) -> None:
    op.execute(
        f"CREATE VIEW contexts_{n} AS SELECT {words(n)}, {context_count(n, 'g.count')} AS count, "
        f"{over_followers(n, 'followers', 'count(*)')} AS followers "
        f"FROM {grams_with_words(n)} WHERE g.w{n} <> 1"  # Word 1 is </s>, which nothing follows.
    )


def create_overviews(order: int) -> None:
    selects = []
    for n in range(1, order + 1):
        joined = " || ' ' || ".join(map(word, range(1, n + 1)))
        selects.append(
            f"SELECT {n} AS n, {joined} AS ngram, g.count AS count FROM {grams_with_words(n)}"
        )
    op.execute(f"CREATE VIEW ngrams AS {' UNION ALL '.join(selects)}")
    op.execute("CREATE VIEW sources AS SELECT name, sentences, tokens, added_at FROM _sources")
