"""From what a caller gives as a store's place to the database that it means."""

import os
import re
from urllib.parse import unquote

import sqlalchemy as sa

from ngramdb.common.errors import UsageError, import_extra
from ngramdb.common.outputs import PathLike
from ngramdb.database.backend import Backend
from ngramdb.database.sqlite.backend import SQLiteFile, SQLiteMemory, backend_of_engine

Location = PathLike | sa.URL | sa.Engine | None

_URL = re.compile(r"[A-Za-z][\w+]+://")
_UNUSUAL_HOSTS = re.compile(
    r"(?P<start>postgres[\w+]*://(?:[^:/@]*(?::[^@]*)?@)?)"
    r"(?P<hosts>[^/?@]*[,%][^/?@]*)(?P<rest>[/?].*|)"
)


def is_url(location: Location) -> bool:
    """Whether it names a database rather than a file."""
    return isinstance(location, sa.URL | sa.Engine) or (
        isinstance(location, str) and bool(_URL.match(location))
    )


def backend_at(location: Location) -> Backend:
    if isinstance(location, sa.Engine):
        return _backend_at_url(location.url, location)
    if isinstance(location, sa.URL):
        return _backend_at_url(location)
    if location is None or location == ":memory:":
        return SQLiteMemory()
    if not isinstance(location, str | os.PathLike):
        raise UsageError(f"a store is at a path, a URL or an Engine, not {type(location).__name__}")
    if not (path := os.fspath(location)):
        raise UsageError("the store's path is empty; name a file, such as corpus.db")
    if not is_url(location):
        if re.match(r"postgres(ql)?(\+\w+)?:/", path):
            raise UsageError("a database URL became a path; pass it as a string, with its ://")
        return SQLiteFile(path)
    try:
        url = _parsed(path)
    except (sa.exc.ArgumentError, ValueError):
        # The cause is left out, as it may quote the password.
        raise UsageError("cannot read the URL; write postgresql://user@host:port/name") from None
    return _backend_at_url(url)


def _parsed(text: str) -> sa.URL:
    """As libpq, which takes several hosts or a socket's folder where SQLAlchemy takes one name."""
    if not (found := _UNUSUAL_HOSTS.fullmatch(text)):
        return sa.make_url(text)
    places = [re.fullmatch(r"\[?(.*?)\]?(?::(\d+))?", own) for own in found["hosts"].split(",")]
    hosts, ports = zip(*((unquote(own[1]), own[2] or "") for own in places if own), strict=True)
    options = {"host": ",".join(hosts)} | ({"port": ",".join(ports)} if any(ports) else {})
    return sa.make_url(found["start"] + found["rest"]).update_query_dict(options)


def _backend_at_url(url: sa.URL, engine: sa.Engine | None = None) -> Backend:
    kind = url.get_backend_name()
    if kind not in ("sqlite", "postgresql", "postgres"):
        raise UsageError(f"a store cannot live in {kind}; give a path or a postgresql:// URL")
    driver = "pysqlite" if kind == "sqlite" else "psycopg"
    if engine and (engine.driver != driver or engine.dialect.is_async):
        raise UsageError(f"this engine's driver will not do; make one with {kind}+{driver}://")
    if kind != "sqlite":
        import_extra("psycopg", "postgres")
        from ngramdb.database.postgres.backend import PostgresSchema

        return PostgresSchema(url, engine)
    if engine:
        return backend_of_engine(engine)
    if url.query:
        raise UsageError("an SQLite URL takes no options here; give the file's path")
    return SQLiteMemory() if url.database in (None, "", ":memory:") else SQLiteFile(url.database)
