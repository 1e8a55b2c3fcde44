"""Running Alembic, which is imported only when there is something to create or upgrade."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from ngramdb.common.errors import StoreError
from ngramdb.database import schema
from ngramdb.database.connection import Connection

if TYPE_CHECKING:
    from alembic.config import Config

FIRST, HEAD = "0001", "0002"

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the migrations inside the package; a checkout has them beside it.
FOLDER = next(filter(Path.is_dir, (_PACKAGE / "_migrations", _PACKAGE.parent / "migrations")))

_alembic_in_use = threading.Lock()  # Alembic keeps the running migration in module globals.


def _configuration() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    return config


def format_of(connection: Connection, store: str) -> str:
    """A store's revision, which must be one that this version knows."""
    revisions: list[str] = list(connection.execute(sa.select(schema.version)).scalars())
    if len(revisions) != 1:
        raise StoreError(f"{store} is damaged: its format is not recorded; restore a backup")
    if revisions[0] != HEAD:
        _require_known(revisions[0], store)
    return revisions[0]


def _require_known(revision: str, store: str) -> None:
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory.from_config(_configuration()).walk_revisions()
    if revision not in (script.revision for script in scripts):
        raise StoreError(
            f"{store} has format {revision}, from a newer ngramdb than this one "
            f"(format {HEAD}); upgrade ngramdb to open it"
        )


def upgrade(connection: sa.Connection, order: int | None = None) -> None:
    """Bring a store to HEAD, within the caller's transaction. A new one needs its order."""
    from alembic import command

    config = _configuration()
    config.attributes.update(connection=connection, order=order)
    if not connection.in_transaction():  # This tells Alembic that it is not the one to commit.
        connection.begin()
    with _alembic_in_use:
        command.upgrade(config, "head")
