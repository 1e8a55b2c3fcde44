"""Output files that appear whole or not at all, and never in place of a store or an input."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ngramdb.common.drafts import draft_folder
from ngramdb.common.errors import UsageError
from ngramdb.common.sqlite_files import belongs_to_database, is_database

PathLike = str | os.PathLike[str]


def check_target(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Where a file may be written, checked before the work that fills it."""
    if os.fspath(path) == "-":
        raise UsageError("this is written to a file, not to standard output; name one")
    target = Path(os.path.realpath(path))
    if is_database(target) or belongs_to_database(str(target)):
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


def sync_file(path: Path, flags: int = os.O_RDWR) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There fsync stops at the drive's cache.
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def move_into_place(draft: Path, target: Path) -> None:
    """Give a finished draft its name, and see that name onto the disk."""
    os.replace(draft, target)
    with suppress(OSError):  # Not every system lets a folder be opened.
        sync_file(target.parent, os.O_RDONLY)


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft's path; the draft takes the place of `path` if the block succeeds."""
    target = check_target(path, inputs)
    try:
        with draft_folder(target) as folder:
            draft = folder / f"draft{target.suffix}"
            yield draft
            sync_file(draft)
            if check_target(path).exists():  # Again, as a store may have been created meanwhile.
                draft.chmod(target.stat().st_mode)
            move_into_place(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def whole_stream(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """As `whole_file`, opened for bytes and compressed as its suffix says."""
    from xopen import xopen

    with whole_file(path, inputs) as draft, xopen(draft, "wb", threads=0) as stream:
        yield stream
