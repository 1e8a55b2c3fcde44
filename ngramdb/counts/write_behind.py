"""Large writes run in a thread of their own, while the caller counts the next batch."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from ngramdb.database.connection import Connection

Write = Callable[[Connection], object]

_WORTH_A_THREAD = 1 << 13
_QUEUED_ROWS = 1 << 19


class WriteBehind:
    def __init__(self, connection: Connection, any_thread: bool) -> None:
        self.rows = 0  # Of all the writes so far.
        self._connection = connection
        self._any_thread = any_thread
        self._thread: ThreadPoolExecutor | None = None
        self._queue: deque[tuple[Future[None], int]] = deque()
        self._writing = threading.Lock()
        self._stopped = False

    def submit(self, rows: int, write: Write) -> None:
        if not rows:
            return
        self.rows += rows
        if not self._any_thread or (rows < _WORTH_A_THREAD and not self._queue):
            write(self._connection)
            return
        self._thread = self._thread or ThreadPoolExecutor(1)
        self._queue.append((self._thread.submit(self._unless_stopped, write), rows))
        while len(self._queue) > 2 and sum(own for _, own in self._queue) > _QUEUED_ROWS:
            self._queue.popleft()[0].result()

    def wait(self) -> None:
        while self._queue:
            self._queue.popleft()[0].result()

    def _unless_stopped(self, write: Write) -> None:
        # After a rollback, or a full disk, a further statement would commit by itself.
        with self._writing:
            if not self._stopped:
                try:
                    write(self._connection)
                except BaseException:
                    self._stopped = True
                    raise

    def stop(self) -> None:
        """Make sure that nothing more is written, whenever and however often Ctrl-C comes."""
        self._stopped = True
        while self._thread:
            # Shutting down does not wait for a thread whose start was interrupted; the lock does.
            with suppress(KeyboardInterrupt):
                self._thread.shutdown(cancel_futures=True)
                with self._writing:
                    self._thread = None
