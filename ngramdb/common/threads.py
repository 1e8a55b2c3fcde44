"""Overlapping work in threads. NumPy, SQLite and the compiled kernels all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


def threaded_map(work: Callable[[T], R], jobs: Iterable[T], threads: int) -> Iterator[R]:
    """Like `map`, in order, with only a few jobs in memory at once."""
    remaining = iter(jobs)
    first = list(islice(remaining, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for job in chain(first, remaining):
            running.append(pool.submit(work, job))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """Fetch the next item in a thread while the caller works on this one."""
    remaining = ([item] for item in items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while boxed := coming.result():
            coming = pool.submit(next, remaining, None)
            yield boxed[0]
