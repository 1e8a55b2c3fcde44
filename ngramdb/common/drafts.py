"""Hidden folders for unfinished files, which may hold private text and so never outlive their job.

A job holds its folder's lock for as long as it lives. So a folder whose lock is free was left by
a job that was killed, and anyone may remove it.
"""

import errno
import os
import secrets
import signal
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ngramdb.common.feedback import announcing_wait

_SUFFIX = ".ngramdb-draft"
_LOCK = ".lock"


@contextmanager
def draft_folder(target: Path) -> Iterator[Path]:
    """An empty, private folder beside `target`. Jobs with the same target take turns."""
    remove_abandoned_drafts(target.parent)
    checksum = zlib.crc32(os.fsencode(target))
    folder = target.with_name(f".{target.name[:40]}.{checksum:08x}{_SUFFIX}")
    if (lock := _claim(folder)) is None:
        with announcing_wait(str(target)):
            while (lock := _claim(folder)) is None:
                time.sleep(0.02)
    try:
        with _removed_on_termination(folder):
            _empty(folder)
            _register(folder)
            yield folder
    finally:
        _remove(folder, lock)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with draft_folder(Path(tempfile.gettempdir(), secrets.token_hex(8))) as folder:
        yield folder


def remove_abandoned_drafts(*parents: Path) -> None:
    """Those in these folders, and those that this user's jobs have registered anywhere."""
    drafts = [draft for parent in parents for draft in parent.glob(f".*{_SUFFIX}")]
    for link in _register_folder().glob(f".*{_SUFFIX}"):
        with suppress(OSError):
            drafts.append(link.readlink())
            if not link.exists():
                link.unlink()
    for draft in drafts:
        with suppress(OSError):
            if draft.name.endswith(_SUFFIX) and draft.is_dir() and (lock := _claim(draft)):
                _remove(draft, lock)


def _user() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0  # Windows gives every file the owner 0.


def _register_folder() -> Path:
    return Path(tempfile.gettempdir(), f"ngramdb-drafts-{_user()}")


def _make_private(folder: Path) -> None:
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    if folder.is_symlink() or _user() not in (0, folder.stat().st_uid):
        raise PermissionError(errno.EACCES, f"{folder} belongs to another user")


def _register(folder: Path) -> None:
    """Leave a link where a job in any other folder will look."""
    with suppress(OSError):
        _make_private(_register_folder())
        (_register_folder() / folder.name).symlink_to(folder)


def _claim(folder: Path) -> int | None:
    """The descriptor that holds the folder's lock, or None while another job has it."""
    try:
        _make_private(folder)
        lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    except FileNotFoundError:
        if not folder.parent.is_dir():
            raise
        return None  # Its last job has just removed it.
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(lock)
        return None
    except OSError:  # Some network file systems have no locks, and must still take files.
        pass
    if not os.fstat(lock).st_nlink:
        os.close(lock)
        return None
    return lock


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.name != _LOCK:
            path.unlink(missing_ok=True)


def _remove(folder: Path, lock: int | None = None) -> None:
    """The lock goes last but for the folder, so that the next job's files are never touched."""
    with suppress(OSError):
        (_register_folder() / folder.name).unlink()
    with suppress(OSError):
        _empty(folder)
    if lock is not None and sys.platform == "win32":  # There an open file cannot be deleted.
        os.close(lock)
    with suppress(OSError):
        (folder / _LOCK).unlink()
        folder.rmdir()
    if lock is not None and sys.platform != "win32":
        os.close(lock)


_open_drafts: dict[Path, int] = {}  # With the process of each, as a forked child inherits this.


@contextmanager
def _removed_on_termination(folder: Path) -> Iterator[None]:
    """SIGTERM skips `finally`, unless the program has a handler of its own."""
    take_over = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    _open_drafts[folder] = os.getpid()
    if take_over:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        del _open_drafts[folder]
        if take_over and signal.getsignal(signal.SIGTERM) is _terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminate(number: int, frame: object) -> None:
    for folder, process in list(_open_drafts.items()):
        if process == os.getpid():
            _remove(folder)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
