"""The list of a store's sources."""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from ngramdb.common.errors import StoreError
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import migrate, schema

# What a source is made of: a file's text, text given to `add` or piped in, or a table of counts.
FILE, ADDED, COUNTS = KINDS = ("file", "added", "counts")

_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
_sources = schema.sources
_ALL = sa.select(_sources).order_by(_sources.c.id)
# A store that could not be upgraded has the columns up to `reading`, and its names are its paths.
_ALL_IN_FORMAT_1 = sa.select(
    *list(_sources.c)[: _sources.c.keys().index("uid")], sa.null(), _sources.c.name.label("path")
).order_by(_sources.c.id)
_NAMED = sa.select(_sources).where(_sources.c.name == sa.bindparam("name"))
_NUMBERED = sa.select(_sources).where(_sources.c.id == sa.bindparam("id"))


class Sighting(NamedTuple):
    """What the file system said of a file, and when. Times are in nanoseconds."""

    inode: int | None = None
    modified: int | None = None
    changed: int | None = None  # Renaming a file changes this, and not `modified`.
    seen: int | None = None


@dataclass
class Source:
    """A row of `schema.sources`."""

    id: int
    name: str
    kind: str
    added_at: str
    has_content: int  # Whether its tokens or counts are kept, as chunks.
    sentences: int = 0
    tokens: int = 0
    cut_off: int = 0  # Whether it is a table whose orders do not add up.
    size: int = 0  # Of its file's content, unpacked.
    digest: str | None = None
    packed_digest: str | None = None
    reading: str | None = None  # Its `ReadOptions`, as JSON.
    uid: str | None = None  # The same in every copy of the store.
    path: str | None = None  # Where its file is. None once that is known to be gone.
    head: str | None = None  # The digest of its first kibibyte.
    inode: int | None = None
    modified: int | None = None
    changed: int | None = None
    seen: int | None = None
    # The Spark job that counted this file. The job holds the counts, and this row is not listed.
    part_of: int | None = None

    @property
    def has_text(self) -> bool:
        return bool(self.has_content) and self.kind != COUNTS

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.inode, self.modified, self.changed, self.seen)

    @sighting.setter
    def sighting(self, sighting: Sighting) -> None:
        self.inode, self.modified, self.changed, self.seen = sighting


def source_name(path: str) -> str:
    """A path as text that a database takes, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def path_named(name: str) -> str:
    """The path that `source_name` gave this name."""
    if "\\x" not in name or os.path.lexists(name):
        return name
    return _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), name)


def sources_and_parts(snapshot: Snapshot) -> list[Source]:
    query = _ALL_IN_FORMAT_1 if snapshot.transaction.format == migrate.FIRST else _ALL
    return [Source(*row) for row in snapshot.connection.execute(query).all()]


def all_sources(snapshot: Snapshot) -> list[Source]:
    return [source for source in sources_and_parts(snapshot) if source.part_of is None]


def source_named(snapshot: Snapshot, name: str) -> Source | None:
    rows = snapshot.connection.direct.rows(_NAMED, name=name)
    return Source(*rows[0]) if rows else None


def source_numbered(snapshot: Snapshot, number: int) -> Source:
    return Source(*snapshot.connection.execute(_NUMBERED, {"id": number}).one())


def require_content(sources: list[Source], action: str) -> None:
    for source in sources:
        if not source.has_content:
            raise StoreError(
                f"cannot {action}: this store was made with --counts-only and did not keep "
                f"{source.name}; ingest the text into a new store without that option"
            )
