"""Output files that appear whole or not at all, and never in place of a store or an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ngramdb.common.errors import UsageError

PathLike = str | os.PathLike[str]

# Closing any descriptor of a file drops all of a process's POSIX locks on it, so the files that
# SQLite has open here must never be opened by other means. Values count the open stores.
open_databases: dict[str, int] = {}

SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


def is_sqlite_file(path: PathLike) -> bool:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return False
    if open_databases.get(os.path.realpath(path)):
        return True
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def check_target(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Where a file may be written, checked before the work that fills it."""
    if os.fspath(path) == "-":
        raise UsageError("this is written to a file, not to standard output; name one")
    target = Path(os.path.realpath(path))
    database = str(target).rpartition("-")[0] if target.name.endswith(SQLITE_SIDE_FILES) else target
    if is_sqlite_file(database):
        raise UsageError(f"{path} belongs to a database and is never overwritten; use another name")
    if target.exists() and not target.is_file():
        raise UsageError(f"{path} is not a regular file; name a file to write")
    if target.exists() and any(
        os.path.exists(given) and target.samefile(given) for given in inputs
    ):
        raise UsageError(f"{path} is also an input and is never overwritten; use another name")
    if not target.parent.is_dir():
        raise UsageError(f"cannot write {path}: its folder does not exist; create it first")
    return target


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft's path; the draft takes the place of `path` if the block succeeds."""
    target = check_target(path, inputs)
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name[-100:]}")
    try:
        yield draft
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        if check_target(path).exists():  # Again, as a store may have been created meanwhile.
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        for suffix in ("", *SQLITE_SIDE_FILES):
            if os.path.exists(leftover := f"{draft}{suffix}"):
                os.unlink(leftover)


@contextmanager
def whole_stream(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """As `whole_file`, opened for bytes and compressed as its suffix says."""
    from xopen import xopen

    with whole_file(path, inputs) as draft, xopen(draft, "wb", threads=0) as stream:
        yield stream
