"""Recognising an SQLite database without opening it by hand.

Closing any descriptor of a file drops all of a process's POSIX locks on it, those of the program's
own `sqlite3` connections included. Only SQLite knows when closing is safe.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path, PurePath
from urllib.parse import quote

SIDE_FILES = ("-wal", "-shm", "-journal")
SMALLEST_PAGE = 512


def error_code(error: BaseException) -> int:
    """SQLite's primary result code, also through SQLAlchemy's wrapper; 0 for other errors."""
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF


def file_uri(path: PurePath) -> str:
    """SQLite refuses a URI that names a host, so a Windows share's host stays in the path."""
    absolute = os.fsencode(path.as_posix())
    return "file://" + quote(absolute if absolute.startswith(b"/") else b"/" + absolute, safe="/:")


def is_database(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path) or os.path.getsize(path) < SMALLEST_PAGE:
        return False
    uri = f"{file_uri(Path(path).absolute())}?mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error_code(error) == sqlite3.SQLITE_CORRUPT
    return True


def belongs_to_database(path: str) -> bool:
    """Whether it is a database or one of its side files. Quick for most files that are not."""
    database = path.rpartition("-")[0] if path.endswith(SIDE_FILES) else path
    try:
        return os.path.getsize(database) % SMALLEST_PAGE == 0 and is_database(database)
    except OSError:
        return False
