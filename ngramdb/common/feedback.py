"""Notices and progress bars, which go to standard error and never among the results."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

log = logging.getLogger("ngramdb")

Advance = Callable[[int], object]


def ignore(amount: int) -> None:
    """The progress callback for work that nobody watches."""


@contextmanager
def progress(label: str, total: int | None, unit: str) -> Iterator[Advance]:
    """Yield a callback that moves a bar, shown in a terminal once the work proves slow."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield ignore
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, delay=0.2, leave=False) as bar:
        yield bar.update


@contextmanager
def announcing_wait(name: str) -> Iterator[None]:
    """Say so if the block, which waits for a lock, takes over a second."""
    timer = threading.Timer(1, log.warning, ["waiting for another writer to finish with %s", name])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def utc_now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
