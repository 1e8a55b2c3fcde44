"""Record what identifies a source's file and how text is split, and give Kneser-Ney as views.

This only adds, so a store of format 1 that cannot be written to is still read as it is.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
JOINED_WORDS = 3  # As in the views of counts.
BEGIN, UNKNOWN = 0, 2  # The ids of <s> and <unk>.


def upgrade() -> None:
    add_source_identity()
    add_token_rules()
    add_listed_words()
    op.add_column("_chunks", sa.Column("text", sa.LargeBinary))
    order = len([name for name in table_names() if name.startswith("_grams_")])
    create_discounts()
    create_unigram_probabilities(order)
    for n in range(2, order + 1):
        create_probabilities(n, order)
    for n in range(1, order + 1):
        create_kneser_ney_view(n, order)


def table_names() -> list[str]:
    if op.get_bind().dialect.name == "sqlite":
        query = "SELECT name FROM sqlite_master WHERE type = 'table'"
    else:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    return list(op.get_bind().scalars(sa.text(query)))


def add_source_identity() -> None:
    for name in ("uid", "path", "head"):
        op.add_column("_sources", sa.Column(name, TEXT))
    for name in ("inode", "modified", "changed", "seen", "part_of"):
        op.add_column("_sources", sa.Column(name, sa.BigInteger))
    op.execute("UPDATE _sources SET path = name WHERE kind <> 'added'")
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW IF EXISTS sources")
        create = "CREATE"
    else:
        create = "CREATE OR REPLACE"  # This keeps its grants, and users' views on top of it.
    op.execute(
        f"{create} VIEW sources AS SELECT name, sentences, tokens, added_at FROM _sources "
        "WHERE part_of IS NULL"
    )


def add_token_rules() -> None:
    """A store of format 1 goes on splitting text by the rules that it was made with."""
    letter = (
        r"[[\p{L}\p{N}\p{M}\u00ad\u200c\u200d]"
        r"--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
    )
    word = rf"{letter}+(?:(?:['\-_]|(?<=\d)[.,:](?=\d)){letter}+)*"
    rules = {
        "pattern": rf"(?V1){word}|</?s>|<unk>|\x00|\.{{2,}}|-{{2,}}|(?=\S)\X",
        "mends_hyphens": False,
        "drops_colours": False,
        "invisible": "\ufeff",
        "spaces": "",
        "detaches_markers": False,
        "separators": " \t\v\f",
        "capitals": [],
        "knows_unknown": False,
        "takes_capital_unknown": False,
    }
    for name, kind in (("rules", TEXT), ("language", TEXT), ("guessed", sa.Integer)):
        op.add_column("_settings", sa.Column(name, kind))
    settings = sa.table("_settings", sa.column("rules"), sa.column("guessed"))
    op.execute(sa.update(settings).values(rules=json.dumps(rules), guessed=0))


def add_listed_words() -> None:
    """Each word of a closed vocabulary gets an id, even if the text lacks it."""
    op.add_column("_state", sa.Column("listed_words", sa.BigInteger))
    op.execute(
        "INSERT INTO _words SELECT (SELECT max(id) FROM _words) + row_number() OVER (ORDER BY id), "
        "word FROM _allowed_words a WHERE NOT EXISTS (SELECT 1 FROM _words WHERE word = a.word)"
    )
    op.execute(
        "UPDATE _state SET listed_words = (SELECT count(*) FROM _allowed_words "
        "WHERE word NOT IN ('<s>', '</s>', '<unk>'))"
    )


def real(expression: object) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def create_discounts() -> None:
    """D_k = k - (k + 1) Y t_(k+1) / t_k, where Y = t_1 / (t_1 + 2 t_2), or else the fallback.

    Kneser-Ney needs complete counts, so a store that is empty or cut off has no rows.
    """
    y = f"({real('seen_1')} / nullif(seen_1 + 2 * seen_2, 0))"
    estimates = ", ".join(
        f"{k} - {k + 1} * {y} * seen_{k + 1} / nullif(seen_{k}, 0) AS d{k}" for k in (1, 2, 3)
    )
    discounts = ", ".join(
        f"CASE WHEN d1 > 0 AND d2 > 0 AND d3 > 0 THEN d{k} ELSE {real(k / 2)} END AS d{k}"
        for k in (1, 2, 3)
    )
    # A LIMIT keeps each planner from copying these formulas to wherever a discount is used.
    op.execute(
        f"CREATE VIEW discounts AS SELECT n, {discounts} FROM ("
        f"SELECT n, {estimates} FROM _totals WHERE adjusted = 1 "
        "AND (SELECT cut_off FROM _state) = 0 "
        "AND (SELECT ngrams FROM _totals WHERE n = 1 AND adjusted = 0) > 0 "
        "ORDER BY n LIMIT 10) estimates LIMIT 10"
    )


def adjusted(n: int, order: int) -> str:
    return "adjusted" if n < order else "count"


def discount(count: str) -> str:
    return f"CASE {count} WHEN 0 THEN 0 WHEN 1 THEN d.d1 WHEN 2 THEN d.d2 ELSE d.d3 END"


def freed(followers: str, once: str, twice: str) -> str:
    """The sum of the discounts of a context's followers."""
    return f"(d.d1 * {once} + d.d2 * {twice} + d.d3 * ({followers} - {once} - {twice}))"


def key_is(alias: str, places: range) -> str:
    """The row of `alias` for the words of g at these places."""
    return " AND ".join(f"{alias}.w{own} = g.w{place}" for own, place in enumerate(places, 1))


def over_followers(size: int, stored: str, aggregated: str) -> str:
    """A value of g's first `size` words: from their stored sums, or else from their followers."""
    places = range(1, size + 1)
    return (
        f"coalesce((SELECT {stored} FROM _contexts_{size} c WHERE {key_is('c', places)}), "
        f"(SELECT {aggregated} FROM _grams_{size + 1} f WHERE {key_is('f', places)}))"
    )


def context_total(size: int, order: int) -> str:
    kind = adjusted(size + 1, order)
    return over_followers(size, f"c.{kind}_total", f"CAST(sum(f.{kind}) AS BIGINT)")


def backoff(size: int, order: int) -> str:
    """γ for g's first `size` words, with d as the discounts of the next order."""
    kind = adjusted(size + 1, order)
    stored = freed("c.followers", f"c.{kind}_once", f"c.{kind}_twice")
    counted = f"sum({discount(f'f.{kind}')}) / {real(f'sum(f.{kind})')}"
    return over_followers(size, f"{stored} / c.{kind}_total", counted)


def create_unigram_probabilities(order: int) -> None:
    """From the words, as `<unk>` has a probability even while it has no count."""
    count = f"coalesce(g.{adjusted(1, order)}, 0)"
    stored = f"t.ngrams + 1 - (SELECT count(*) FROM _grams_1 WHERE w1 = {UNKNOWN})"
    vocabulary = f"coalesce((SELECT nullif(listed_words, 0) + 2 FROM _state), {stored})"
    shared = f"{freed('t.ngrams', 't.seen_1', 't.seen_2')} / {vocabulary}"
    op.execute(
        f"CREATE VIEW _kneser_ney_1 AS SELECT v.id AS w1, (SELECT CASE v.id WHEN {BEGIN} THEN 0.0 "
        f"ELSE ({count} - {discount(count)} + {shared}) / t.total END "
        "FROM discounts d, _totals t WHERE d.n = 1 AND t.n = 1 AND t.adjusted = 1) AS probability "
        "FROM _words v LEFT JOIN _grams_1 g ON g.w1 = v.id"
    )


def create_probabilities(n: int, order: int) -> None:
    """(a - D(a)) / S + γ p', where p' is the row of the n-gram's suffix, one view down."""
    count = f"g.{adjusted(n, order)}"
    lower = (
        f"(SELECT s.probability FROM _kneser_ney_{n - 1} s WHERE {key_is('s', range(2, n + 1))})"
    )
    op.execute(
        f"CREATE VIEW _kneser_ney_{n} AS SELECT {', '.join(f'g.w{at}' for at in range(1, n + 1))}, "
        f"(SELECT ({count} - {discount(count)}) / {context_total(n - 1, order)} "
        f"+ {backoff(n - 1, order)} * {lower} FROM discounts d WHERE d.n = {n}) AS probability "
        f"FROM _grams_{n} g"
    )


def create_kneser_ney_view(n: int, order: int) -> None:
    columns, joins = [], []
    for place in range(1, n + 1):
        if place <= JOINED_WORDS:
            columns.append(f"v{place}.word AS word{place}")
            joins.append(f"JOIN _words v{place} ON v{place}.id = g.w{place}")
        else:
            columns.append(f"(SELECT word FROM _words WHERE id = g.w{place}) AS word{place}")
    columns.append("g.probability AS probability")
    if n < order:
        weight = f"coalesce({backoff(n, order)}, 1.0)"  # 1 where nothing follows.
        columns.append(f"(SELECT {weight} FROM discounts d WHERE d.n = {n + 1}) AS backoff")
    op.execute(
        f"CREATE VIEW kneser_ney_{n} AS SELECT {', '.join(columns)} "
        f"FROM _kneser_ney_{n} g {' '.join(joins)} WHERE EXISTS (SELECT 1 FROM discounts)"
    )
