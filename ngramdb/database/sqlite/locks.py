"""Locks that the program around ngramdb cannot drop by accident.

SQLite's locks are POSIX locks, which a process loses as soon as it closes any descriptor of the
file, as after copying it. Another process then takes itself for the last user and deletes the log,
with commits in it. These locks belong to an open file description instead, and survive that.
Windows needs none of this, as its locks belong to a handle.
"""

import errno
import os
import struct
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ngramdb.common.feedback import announcing_wait

# The bytes on which each connection holds a shared lock: in the database, and in the log's index.
_DATABASE_IN_USE = (0x40000002, 510)
_INDEX_IN_USE = (128, 1)

FileId = tuple[int, int]

_holders: defaultdict[FileId, set["Anchor"]] = defaultdict(set)
_holders_lock = threading.RLock()
_queue_descriptors: set[int] = set()


def _lock(descriptor: int, kind: str, start: int, length: int, wait: bool = False) -> bool:
    """False if another holder is in the way. A system without such locks lets everyone through."""
    if sys.platform not in ("linux", "darwin"):
        return True
    import fcntl

    code = {"shared": fcntl.F_RDLCK, "exclusive": fcntl.F_WRLCK, "none": fcntl.F_UNLCK}[kind]
    # F_OFD_SETLK, its waiting twin one higher, and `struct flock`. Not every Python names them.
    if sys.platform == "darwin":
        command, request = 90, struct.pack("qqihh", start, length, 0, code, os.SEEK_SET)
    else:
        command, request = 37, struct.pack("hhqqi4x", code, os.SEEK_SET, start, length, 0)
    try:
        fcntl.fcntl(descriptor, command + wait, request)
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def file_id(file: str | int) -> FileId | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _open_descriptors() -> defaultdict[FileId | None, list[int]]:
    descriptors = defaultdict(list)
    with suppress(OSError):
        for number in map(int, os.listdir("/dev/fd")):
            descriptors[file_id(number)].append(number)
    descriptors.pop(None, None)  # Closed since the listing, as the listing's own is.
    return descriptors


class Anchor:
    """Tells other processes that the log is in use here, so that none deletes or resets it.

    The locks go on the descriptors that SQLite has open. One of our own would have to be closed
    some day, and that would drop the locks of the program's other connections.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self.held = False
        self._database: FileId | None = None
        self._index: FileId | None = None

    def hold(self) -> bool:
        """Call once a connection has read. False if this process is on a log that was deleted."""
        with _holders_lock:
            self._database, descriptors = file_id(self._path), _open_descriptors()
            _holders[self._database or (0, 0)].add(self)
            in_database = descriptors[self._database]
            locked = [_lock(number, "shared", *_DATABASE_IN_USE) for number in in_database]
            self._index = file_id(f"{self._path}-shm")
            in_index = descriptors[self._index]
            locked += [_lock(number, "shared", *_INDEX_IN_USE) for number in in_index]
            self.held = all(locked) and (bool(in_index) or not in_database)
            return self.held

    def release(self) -> None:
        """The last connection to close folds the log into the file, unless these locks stand."""
        with _holders_lock:
            self.held = False
            if not self._database:
                return
            _holders[self._database].discard(self)
            if not _holders[self._database]:
                del _holders[self._database]
                descriptors = _open_descriptors()
                for number in descriptors[self._database]:
                    _lock(number, "none", *_DATABASE_IN_USE)
                for number in descriptors[self._index]:
                    _lock(number, "none", *_INDEX_IN_USE)
            self._database = None

    def disown(self) -> None:
        """A forked child shares its parent's locks, and must not release them."""
        self._database = None


@contextmanager
def writers_turn(log: str, name: str) -> Iterator[None]:
    """First come, first served, where SQLite's polling can starve a writer for ever.

    Each writer locks the byte that its time of arrival names, and then waits for all the bytes
    below it. The bytes are those of the log, which SQLite itself never locks.
    """
    descriptor, ticket = os.open(log, os.O_RDWR), time.time_ns()
    _queue_descriptors.add(descriptor)
    try:
        if not _lock(descriptor, "exclusive", 0, ticket + 1):
            with announcing_wait(name):
                _lock(descriptor, "exclusive", ticket, 1, wait=True)
                _lock(descriptor, "exclusive", 0, ticket, wait=True)
        yield
    finally:
        if descriptor in _queue_descriptors:
            _queue_descriptors.remove(descriptor)
            os.close(descriptor)


def _forget_parents_locks() -> None:
    """A child's copy of a descriptor would keep its parent's turn for as long as it lived."""
    global _holders_lock
    _holders_lock = threading.RLock()
    _holders.clear()
    while _queue_descriptors:
        os.close(_queue_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_locks)
