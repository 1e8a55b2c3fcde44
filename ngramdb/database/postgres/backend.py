"""A store as one schema of a PostgreSQL database: its URL, its engine and its errors."""

import os

import psycopg
import sqlalchemy as sa

from ngramdb.common.errors import ReadOnlyError, StoreError, UsageError
from ngramdb.database.backend import POOL_OPTIONS, Backend
from ngramdb.database.postgres.connection import PostgresConnection

_REFUSED_WRITES = (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction)


class PostgresSchema(Backend):
    schema: str

    def __init__(self, url: sa.URL, engine: sa.Engine | None = None) -> None:
        # An unescaped @ in a password leaves the rest of it in the host.
        if "@" in (url.host or ""):
            raise UsageError("the URL has two @ signs; write the one in the password as %40")
        secret_keys = [key for key in url.query if "password" in key]
        self._secrets = [url.password, *(url.normalized_query[key][0] for key in secret_keys)]
        self.name = url.difference_update_query(secret_keys).render_as_string(hide_password=True)
        super().__init__(engine or _engine_for(url), callers_engine=bool(engine))
        options = "".join(url.normalized_query.get("options", [os.environ.get("PGOPTIONS", "")]))
        if engine or ("search_path" in options and "schema" not in url.query):
            url = url.update_query_dict({"schema": self._default_schema()})
        self.address = url.render_as_string(hide_password=False)
        self.schema = url.normalized_query.get("schema", ("public",))[-1]
        if not 0 < len(self.schema.encode()) < 64:
            raise UsageError("a schema's name has 1 to 63 bytes; choose a shorter one")

    def _default_schema(self) -> str:
        """Where the connection's own tables would go."""
        translations = self.engine.get_execution_options().get("schema_translate_map") or {}
        if schema := translations.get(None):
            return str(schema)
        with self.borrow() as connection:
            # A path whose schemas do not exist yet has no current schema.
            query = "SELECT current_schema(), current_setting('search_path')"
            ((current, path),) = connection.direct.run(query)
        return str(current or path.split(",")[-1].strip(' "'))

    def may_exist(self) -> bool:
        return True

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self)

    def explain(self, error: BaseException) -> BaseException | None:
        error = getattr(error, "orig", error)
        if not isinstance(error, psycopg.Error):
            return None
        cause = str(error).partition("\n")[0]
        for secret in filter(None, self._secrets):
            cause = cause.replace(secret, "***")
        if isinstance(error, psycopg.errors.DuplicateTable):
            remedy = "give the store a schema of its own with ?schema=NAME"
        elif isinstance(error, psycopg.OperationalError):
            remedy = "check the server and the URL, then run this again; no source is half stored"
        else:
            remedy = "check this role's rights on the schema"
        kind = ReadOnlyError if isinstance(error, _REFUSED_WRITES) else StoreError
        return kind(f"{self.name}: {cause}; {remedy}")


def _engine_for(url: sa.URL) -> sa.Engine:
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg").difference_update_query(["schema"]),
        connect_args={
            "client_encoding": "utf8",
            "connect_timeout": url.query.get("connect_timeout", 10),
            "prepare_threshold": None,
        },
        use_native_hstore=False,
        **POOL_OPTIONS,
    )
