"""Notices and progress bars, which go to standard error and never among the results."""

import logging
import sys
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


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def utc_now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
