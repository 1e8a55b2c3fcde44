"""Cutting a stream where its source pauses, so that what has come is dealt with at once."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
EndsRun = Callable[[], bool] | None  # Asked after each item.


def runs(items: Iterable[T], ends_run: EndsRun, most: int | None = None) -> Iterator[Iterator[T]]:
    """Each must be used up before the next is taken."""
    remaining = iter(items)
    for first in remaining:
        run = islice(chain([first], remaining), most)
        yield _until(run, ends_run) if ends_run else run


def _until(items: Iterator[T], ends_run: Callable[[], bool]) -> Iterator[T]:
    for item in items:
        yield item
        if ends_run():
            return
