"""Which files a list of paths stands for, in a fixed order."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from typing import NamedTuple

from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.outputs import PathLike
from ngramdb.common.sqlite_files import belongs_to_database
from ngramdb.text.formats.files import STANDARD_INPUT

_SHELL_LEAVES_PATTERNS = os.name == "nt"


class InputPath(NamedTuple):
    path: str  # Absolute, with links resolved, so that one file has one name.
    size: int
    named: bool  # Given by name, not met in a folder.
    is_stream: bool = False


def find_files(
    paths: Iterable[PathLike], include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[InputPath]:
    """Patterns apply inside folders, to a name or to its path below the folder."""
    found: list[InputPath] = []
    for given in paths:
        if not isinstance(given, str | os.PathLike):
            raise UsageError(f"expected a path, not {type(given).__name__}; unpack a list with *")
        path = os.fspath(given)
        if path == STANDARD_INPUT:
            found.append(InputPath(path, 0, named=True, is_stream=True))
        elif os.path.isdir(path):
            found += _walk(os.path.realpath(path), "", include, exclude, ())
        # A here-string is a file too, but one that has been deleted.
        elif os.path.isfile(path) and os.path.exists(os.path.realpath(path)):
            found.append(InputPath(os.path.realpath(path), os.path.getsize(path), named=True))
        elif os.path.exists(path):
            found.append(InputPath(path, 0, named=True, is_stream=True))
        elif _SHELL_LEAVES_PATTERNS and (matches := sorted(glob(path))):
            found += find_files(matches, include, exclude)
        else:
            raise InputError(f"{path[:200]}: no such file or folder; check the path")
    return found


def folders_among(paths: Iterable[PathLike]) -> list[str]:
    return [os.path.realpath(path) for path in paths if os.path.isdir(path)]


def _matches(relative: str, patterns: Sequence[str]) -> bool:
    names = (relative, relative.rpartition("/")[2])
    return any(fnmatchcase(name, pattern.rstrip("/")) for pattern in patterns for name in names)


def _walk(
    folder: str, prefix: str, include: Sequence[str], exclude: Sequence[str], above: tuple[str, ...]
) -> Iterator[InputPath]:
    if folder in above:  # A link back up the tree.
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}; --exclude it") from error
    for entry in entries:
        relative = prefix + entry.name
        if entry.name.startswith(".") or (exclude and _matches(relative, exclude)):
            continue
        path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        if entry.is_symlink() and not os.path.exists(path):  # Broken, or a loop.
            continue
        if entry.is_dir():
            yield from _walk(path, relative + "/", include, exclude, (*above, folder))
        elif entry.is_file() and (not include or _matches(relative, include)):
            with suppress(FileNotFoundError):  # A spool or a log folder changes as it is listed.
                if not belongs_to_database(path):
                    yield InputPath(path, entry.stat().st_size, named=False)
