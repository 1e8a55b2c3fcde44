"""Text from a query on any database, of which only the new rows are counted each time.

The source remembers how far it has read, in the transaction that counts the rows. With a key that
is the last key. Without one it is the number of rows and a digest, as for a file that may grow.
"""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.feedback import log, progress
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.database import Database, NewStore
from ngramdb.database.location import Location, is_url
from ngramdb.database.schema import Column
from ngramdb.sources.adding import check_source_name
from ngramdb.sources.catalogue import ADDED, Source, source_named
from ngramdb.sources.report import OnChange, Outcome, Report
from ngramdb.sources.staging import Staging
from ngramdb.sources.tokenizer_fit import may_misfit, require_fit
from ngramdb.sources.writer import writing_sources
from ngramdb.text.blocks import item_blocks

Query = str | sa.SelectBase

_ROWS_A_FETCH = 2000
_SAMPLED_ROWS = 300
# How each type of key is read back from its text.
_KEY_TYPES: dict[str, Any] = {
    **{kind.__name__: kind for kind in (int, float, str, Decimal, UUID)},
    **{kind.__name__: kind.fromisoformat for kind in (date, datetime)},
}


@dataclass
class _Bookmark:
    key: str | None
    rows: int = 0
    last_key: tuple[str, str] | None = None  # Its type and its text.
    # A digest of each row with the last key, as more may come with the same one.
    at_last_key: list[int] = field(default_factory=list)
    digest: int = 0  # Without a key: the sum of the rows' digests, which no order changes.


class _Changed(Exception):
    """The rows that were counted are no longer the first of the result."""


def _digest(text: str) -> int:
    data = text.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def _url_of(location: Location) -> sa.URL:
    if isinstance(location, sa.Engine):
        return location.url
    if not is_url(location):
        return sa.URL.create("sqlite", database=os.fspath(location or ""))  # type: ignore[arg-type]
    try:
        url = sa.make_url(location)  # type: ignore[arg-type]
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError("cannot read the URL; write postgresql://user@host:port/name") from None
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def _default_name(url: sa.URL, query: Query) -> str:
    """No user and no options, as a password may be in either, and of the query only a digest."""
    database = url.database or ""
    if url.get_backend_name() == "sqlite" and database:
        database = os.path.realpath(database)
    host = url.host or url.query.get("host", "")
    place = f"{url.get_backend_name()}://{host}{f':{url.port}' if url.port else ''}/{database}"
    values = "" if isinstance(query, str) else repr(query.compile().params)
    return f"{place} query {_digest(' '.join(str(query).split()).rstrip('; ') + values):016x}"[:-8]


@contextmanager
def _connected(location: Location) -> Iterator[sa.Connection]:
    url = _url_of(location)
    shown = sa.URL.create(url.drivername, host=url.host, database=url.database)
    is_file = url.get_backend_name() == "sqlite" and not (
        url.query or isinstance(location, sa.Engine)
    )
    if is_file and not os.path.isfile(url.database or ""):  # Connecting would create it.
        raise InputError(f"there is no database at {url.database}; check the name")
    try:
        engine = (
            location
            if isinstance(location, sa.Engine)
            else sa.create_engine(url, poolclass=sa.NullPool)
        )
        with engine.connect() as connection:
            yield connection.execution_options(yield_per=_ROWS_A_FETCH)
    except ImportError as error:
        raise UsageError(f"{shown} needs a driver ({error}); install it with pip") from None
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
        raise InputError(f"the query on {shown} failed: {cause}") from None


class _Reader:
    def __init__(self, connection: sa.Connection, query: Query, field: str | None, key: str | None):
        self._connection = connection
        self.open_results = ExitStack()  # One that is left open keeps its database locked.
        # As a subquery it can only read. The line break ends any comment.
        if isinstance(query, str):
            query = sa.text(query.rstrip("; \t\r\n").replace(":", r"\:") + "\n").columns()
        self._rows = query.subquery("given")
        nothing = sa.select(sa.text("*")).select_from(self._rows).where(sa.false())
        with connection.execute(nothing) as result:
            names = list(result.keys())
        others = [name for name in names if name != key]
        field = field or (others[0] if len(others) == 1 else "text")
        for name, option in ((field, "--field"), (key, "--key")):
            if name and name not in names:
                raise UsageError(
                    f"the query has no column {name!r}; give one of {names} as {option}"
                )
        self._text: Column = sa.column(field)
        self._key = key

    def new_texts(self, bookmark: _Bookmark) -> Iterator[str]:
        """Moves the bookmark as it goes."""
        return self._after_key(bookmark) if self._key else self._after_rows(bookmark)

    def _run(self, query: sa.Executable) -> sa.Result[*tuple[Any, ...]]:
        return self.open_results.enter_context(self._connection.execute(query))

    def _checked(self, text: object) -> str:
        if text is not None and not isinstance(text, str):
            raise InputError(
                f"the column {self._text.name!r} holds {type(text).__name__}, not text; "
                "choose another with --field, or cast it"
            )
        return text or ""

    def _after_rows(self, bookmark: _Bookmark) -> Iterator[str]:
        result = self._run(sa.select(self._text).select_from(self._rows))
        texts = map(self._checked, result.scalars())
        if sum(map(_digest, islice(texts, bookmark.rows))) != bookmark.digest:
            raise _Changed
        for text in texts:
            bookmark.rows, bookmark.digest = bookmark.rows + 1, bookmark.digest + _digest(text)
            yield text

    def _after_key(self, bookmark: _Bookmark) -> Iterator[str]:
        column: Column = sa.column(str(self._key))
        query, last = sa.select(column, self._text).select_from(self._rows).order_by(column), None
        if bookmark.last_key:
            last = _KEY_TYPES[bookmark.last_key[0]](bookmark.last_key[1])
            query = query.where((column >= sa.literal(last)) | column.is_(None))
        counted, last_before = Counter(bookmark.at_last_key), last
        for key, cell in self._run(query):
            if type(key).__name__ not in _KEY_TYPES:
                raise InputError(
                    f"a row's {self._key} is {'null' if key is None else type(key).__name__}; "
                    "a key is a number, a text or a time, and never null"
                )
            digest = _digest(text := self._checked(cell))
            if key == last_before and counted[digest]:
                counted[digest] -= 1
                continue
            if key != last:
                last, bookmark.at_last_key = key, []
                bookmark.last_key = type(key).__name__, str(key)
            bookmark.at_last_key.append(digest)
            bookmark.rows += 1
            yield text


def ingest_query(
    database: Database,
    location: Location,
    query: Query,
    field: str | None,
    key: str | None,
    name: str | None,
    on_change: OnChange,
) -> Report:
    if not isinstance(query, str | sa.SelectBase):
        raise UsageError("a query is SQL or a select(), as in 'select id, text from posts'")
    check_source_name(name := _default_name(_url_of(location), query) if name is None else name)
    with _connected(location) as connection, ExitStack() as stack:
        reader, afresh = _Reader(connection, query, field, key), on_change.replace
        stack.enter_context(reader.open_results)
        while True:
            try:
                if outcome := _count_new_rows(database, reader, key, name, afresh, on_change):
                    return Report([outcome])
            except _Changed:
                if not on_change.keep_both:
                    raise InputError(
                        f"the rows of {name} have changed since they were stored; use --replace to "
                        "count only these or --keep-both to count both, and --key from then on"
                    ) from None
                afresh = True


def _stored_source(database: Database, name: str) -> Source | None:
    if not database.stored_settings():
        return None
    with read_snapshot(database) as snapshot:
        return source_named(snapshot, name)


def _count_new_rows(
    database: Database,
    reader: _Reader,
    key: str | None,
    name: str,
    afresh: bool,
    on_change: OnChange,
) -> Outcome | None:
    """None if another writer got there first."""
    old, bookmark = _stored_source(database, name), _Bookmark(key)
    if old and old.kind == ADDED and old.reading and not afresh:
        bookmark = _Bookmark(**json.loads(old.reading))
        if bookmark.key != key:
            then = f"by the key {bookmark.key}" if bookmark.key else "with no key"
            raise UsageError(f"{name} was read {then}; do so again, or start afresh with --replace")
    rows_before, texts = bookmark.rows, reader.new_texts(bookmark)
    head = list(islice(texts, _SAMPLED_ROWS))
    sample, stored = "\n".join(text[:2000] for text in head), database.stored_settings()
    settings = stored or database.requested.for_new_store(sample)
    if may_misfit(database, settings):
        require_fit(sample, name)
    with closing(Staging(settings)) as staging, progress("Reading", None, " tokens") as advance:
        parts = []
        for block in item_blocks(chain(head, texts), settings.tokenizer):
            size = staging.size
            parts += staging.write(staging.tokenised([block], ADDED))
            advance(staging.size - size)
        if old and old.reading and bookmark.rows == rows_before and not afresh:
            return Outcome(name, "unchanged")
        with writing_sources(database, NewStore(settings)) as writer:
            source = source_named(writer.update, name)
            if (source and source.reading) != (old and old.reading):
                return None
            source = writer.added_source(name)
            if old and on_change.replace:
                on_change.check(source)
                writer.remove_content(source)
            source.reading = json.dumps(asdict(bookmark))
            writer.save(source)
            gained = staging.store(parts, source, writer)
    if not stored:
        log.info("new store of order %d; tokenizer: %s", settings.order, settings.tokenizer)
    return Outcome(
        name, "replaced" if old and on_change.replace else "grown" if old else "added", *gained
    )
