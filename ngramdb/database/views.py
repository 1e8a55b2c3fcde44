"""The public views as SQLAlchemy tables, for users' own `select()`. `migrations/` defines them."""

from typing import Any

import sqlalchemy as sa

_TEXT, _WHOLE, _REAL = sa.Text, sa.BigInteger, sa.Double


def public_views(order: int, schema: str | None) -> dict[str, sa.Table]:
    metadata = sa.MetaData(schema=schema)
    views = {}

    def view(title: str, words: int = 0, /, **columns: Any) -> None:
        columns = {f"word{place}": _TEXT for place in range(1, words + 1)} | columns
        views[title] = sa.Table(title, metadata, *map(sa.Column, columns, columns.values()))

    for n in range(1, order + 1):
        view(
            f"ngrams_{n}",
            n,
            count=_WHOLE,
            context_count=_WHOLE,
            probability=_REAL,
            adjusted_count=_WHOLE,
        )
    for n in range(1, order):
        view(f"contexts_{n}", n, count=_WHOLE, followers=_WHOLE)
        view(f"kneser_ney_{n}", n, probability=_REAL, backoff=_REAL)
    view(f"kneser_ney_{order}", order, probability=_REAL)
    view("discounts", n=_WHOLE, d1=_REAL, d2=_REAL, d3=_REAL)
    view("ngrams", n=_WHOLE, ngram=_TEXT, count=_WHOLE)
    view("sources", name=_TEXT, sentences=_WHOLE, tokens=_WHOLE, added_at=_TEXT)
    return views
