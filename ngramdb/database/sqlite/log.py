"""Keeping SQLite's write-ahead log small. Only the writer whose turn it is comes here.

Before SQLite 3.51.3, a commit that overlaps a checkpoint can lose data. So automatic checkpoints
are off, and pages are copied only while the write lock is held.
"""

import os
import sqlite3
import time
from contextlib import closing

from ngramdb.common.feedback import log
from ngramdb.database.sqlite.direct import SQLiteCursor

LOG_LIMIT = 4 << 20
_SIZE_TO_ANNOUNCE = 16 << 20
_LONGEST_WAIT = 2.0


def log_size(path: str) -> int:
    try:
        return os.path.getsize(f"{path}-wal")
    except FileNotFoundError:
        return 0


def bound_log(cursor: SQLiteCursor, path: str, name: str, size_before: int, patient: bool) -> None:
    """Start the log afresh if the last write took it past another multiple of the limit.

    Short readers that overlap never leave a gap for that, so the writer waits for them. A reader
    that stays would make every writer wait, so the long waits come only when the log has doubled.
    """
    size = log_size(path)
    before, now = (max(own - 1, 0) // LOG_LIMIT for own in (size_before, size))
    if now <= before:
        return
    doubled = now.bit_length() > before.bit_length()
    wait = min(now / 8, _LONGEST_WAIT) if doubled else 0.02
    if checkpoint(cursor, path, "RESTART", wait * patient):
        # It is the next write that starts at the top and cuts the file to the limit.
        cursor.run_if_free("PRAGMA user_version = 0")
    elif doubled and size > _SIZE_TO_ANNOUNCE and size_before > LOG_LIMIT:
        log.warning(
            "a long read of %s keeps its log at %d MB; it shrinks once that reader has finished",
            *(name, size >> 20),
        )


def checkpoint(cursor: SQLiteCursor, path: str, mode: str, seconds: float) -> bool:
    """Copy the log into the file and see its readers off; false if they outlast the wait."""
    deadline = time.monotonic() + seconds
    ((usual_wait,),) = cursor.run("PRAGMA busy_timeout")
    cursor.run("PRAGMA busy_timeout = 0")
    try:
        # The second has nothing left to copy. Alone it would copy without the write lock,
        # if another program had that.
        while not (_copy_pages(cursor, path) and _completes(cursor, mode)):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        return True
    finally:
        cursor.run(f"PRAGMA busy_timeout = {usual_wait}")


def _copy_pages(cursor: SQLiteCursor, path: str) -> bool:
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as guard:
        has_write_lock = SQLiteCursor(guard, path).run_if_free("BEGIN IMMEDIATE") is not None
        return has_write_lock and _completes(cursor, "PASSIVE")


def _completes(cursor: SQLiteCursor, mode: str) -> bool:
    rows = cursor.run_if_free(f"PRAGMA wal_checkpoint({mode})")
    return any(not busy and logged == copied for busy, logged, copied in rows or [])
