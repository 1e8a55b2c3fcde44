"""The half of `Store` that only reads."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa

from ngramdb.analysis import association, plots
from ngramdb.analysis.concordance import Line, SourceCount, concordance, count_by_source
from ngramdb.analysis.search import Match, require_countable, search
from ngramdb.api.results import Info, QueryRows, SourceInfo, describe
from ngramdb.common.errors import EmptyModelError, UsageError, require_whole_number
from ngramdb.common.outputs import PathLike, whole_stream
from ngramdb.common.rows import Rows
from ngramdb.counts import exports
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.connection import Parameters, Query
from ngramdb.database.database import Database
from ngramdb.database.views import public_views
from ngramdb.model import tuning
from ngramdb.sources.catalogue import all_sources
from ngramdb.sources.check import Checkup, check
from ngramdb.text.arguments import Text, Tokens, as_phrase, as_word
from ngramdb.text.formats.files import content_suffix
from ngramdb.text.formats.line_writing import require_unspaced

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LARGEST = 1 << 62


def _check_listing(limit: int | None, min_count: int = 1) -> None:
    require_whole_number("min_count", min_count, 0, _LARGEST)
    if limit is not None:
        require_whole_number("the limit", limit, 1, _LARGEST)


class Inspection:
    database: Database

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self.database.settings.order

    def tokenize(self, text: str) -> list[str]:
        """The tokens that this store makes of a text."""
        return as_phrase(text, self.database.settings.tokenizer) if text.strip() else []

    def info(self) -> Info:
        """Settings, sizes and the default model's discounts."""
        with read_snapshot(self.database) as snapshot:
            return describe(snapshot)

    def sources(self) -> Rows[SourceInfo]:
        """What the store was made from, oldest first."""
        with read_snapshot(self.database) as snapshot:
            sources = all_sources(snapshot)
        return Rows(
            SourceInfo, (SourceInfo(s.name, s.sentences, s.tokens, s.added_at) for s in sources)
        )

    def count(self, phrase: Tokens) -> int:
        """How often an n-gram occurs."""
        tokens = as_phrase(phrase, self.database.settings.tokenizer)
        with read_snapshot(self.database) as snapshot:
            require_countable(len(tokens), snapshot)
            return snapshot.count(tokens)

    def count_by_source(self, phrase: Tokens) -> Rows[SourceCount]:
        """How often a phrase of any length occurs in each source."""
        tokens = as_phrase(phrase, self.database.settings.tokenizer)
        with read_snapshot(self.database) as snapshot:
            return count_by_source(snapshot, tokens)

    def search(
        self, pattern: Tokens, limit: int | None = 20, *, min_count: int = 1, markers: bool = False
    ) -> Rows[Match]:
        r"""The most frequent n-grams that fit. `*` is a word or part of one; `\*` is a star."""
        _check_listing(limit, min_count)
        with read_snapshot(self.database) as snapshot:
            return search(snapshot, pattern, limit, min_count, markers)

    @cached_property
    def views(self) -> Mapping[str, sa.Table]:
        """An SQLAlchemy `Table` for each view, by name."""
        order = self.database.require_store().order
        return public_views(order, self.database.backend.schema)

    def sql(self, query: Query, parameters: Parameters = ()) -> QueryRows:
        """Stream the rows of a `select()`, or of read-only SQL with `:name` or `?` parameters."""
        if not isinstance(query, str | sa.Executable):
            raise UsageError(f"a query is SQL or a select(), not {type(query).__name__}")
        return QueryRows(self.database.query(query, parameters))

    def collocations(
        self,
        word: Tokens | None = None,
        *,
        measure: str = "log-likelihood",
        min_count: int = 5,
        limit: int | None = 20,
    ) -> Rows[association.Collocation]:
        """The pairs of words that attract each other most, overall or with `word` in them."""
        _check_listing(limit, min_count)
        tokenizer, remedy = self.database.settings.tokenizer, "for a phrase, use `search`"
        token = None if word is None else as_word(word, tokenizer, remedy)
        with read_snapshot(self.database) as snapshot:
            return association.collocations(snapshot, token, measure, min_count, limit)

    def keywords(
        self,
        against: "Inspection | PathLike",
        n: int = 1,
        *,
        min_count: int = 5,
        limit: int | None = 20,
    ) -> Rows[association.Keyword]:
        """The n-grams most typical of this store when set against another."""
        _check_listing(limit, min_count)
        require_whole_number("n", n, 1)
        with ExitStack() as stack:
            other = opened(against, stack)
            with read_snapshot(self.database) as own, read_snapshot(other) as theirs:
                return association.keywords(own, theirs, n, min_count, limit)

    def concordance(self, phrase: Tokens, *, width: int = 6, limit: int | None = 20) -> Rows[Line]:
        """A phrase with up to `width` tokens of its sentence on each side."""
        _check_listing(limit)
        require_whole_number("the width", width, 0)
        tokens = as_phrase(phrase, self.database.settings.tokenizer)
        with read_snapshot(self.database) as snapshot:
            return concordance(snapshot, tokens, width, limit)

    def compare(
        self,
        text: Text,
        smoothings: Sequence[str] | None = None,
        orders: Sequence[int] | None = None,
    ) -> Rows[tuning.Comparison]:
        """Held-out perplexity for each smoother, tuned ones too, at each order."""
        names = [smoothings] if isinstance(smoothings, str) else smoothings
        return tuning.compare(self.database, text, names, orders)

    def check(self) -> Checkup:
        """Count everything again, and list what differs."""
        return check(self.database)

    def export_counts(self, path: PathLike) -> None:
        """Write `w1 w2<TAB>count` lines for all orders, or CSV if the name ends in .csv."""
        with (
            whole_stream(path, source_paths(self.database)) as stream,
            read_snapshot(self.database) as snapshot,
        ):
            header = ["ngram", "count"] if content_suffix(path) == ".csv" else None
            exports.write_pages(exports.count_pages(snapshot), stream, header)

    def export_vocabulary(self, path: PathLike) -> None:
        """Write `word<TAB>count` lines, most frequent first, or CSV if the name ends in .csv."""
        with (
            whole_stream(path, source_paths(self.database)) as stream,
            read_snapshot(self.database) as snapshot,
        ):
            ranked, header = exports.ranked_words(snapshot), None
            if content_suffix(path) == ".csv":
                header = ["word", "count"]
            else:
                require_unspaced([word for word, _ in ranked], "a word list")
            exports.write_pages([ranked], stream, header)

    def plot_ranks(self, path: PathLike | None = None) -> "Figure":
        """Rank against frequency for each order; saved as PNG or SVG if a path is given."""
        with read_snapshot(self.database) as snapshot:
            if not snapshot.distinct(1):
                raise EmptyModelError(f"{snapshot.name} is empty; ingest or add some text")
            return plots.ranks(snapshot, path)

    def plot_perplexity(
        self, text: Text, path: PathLike | None = None, *, smoothings: Sequence[str] | None = None
    ) -> "Figure":
        """The table of `compare`, as lines."""
        return plots.perplexities(self.compare(text, smoothings), path)


def source_paths(database: Database) -> list[str]:
    """The files that an export must never overwrite."""
    if not database.stored_settings():
        return []
    with read_snapshot(database) as snapshot:
        return [source.name for source in all_sources(snapshot) if os.path.isabs(source.name)]


def opened(store: Inspection | PathLike, stack: ExitStack) -> Database:
    """A store's database; one that is opened for the occasion is closed with the stack."""
    if isinstance(store, Inspection):
        return store.database
    database = Database(store)
    stack.callback(database.close)
    return database
