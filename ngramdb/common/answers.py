"""Remembered answers, for paths where even `functools.lru_cache` takes too long."""

from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MOST = 1 << 17
_LONGEST_KEY = 200


def remember(memory: dict[K, V], key: K, value: V, most: int = _MOST) -> V:
    """A full memory forgets everything first, and a long text is not kept."""
    if len(memory) >= most:
        memory.clear()
    if not isinstance(key, str) or len(key) <= _LONGEST_KEY:
        memory[key] = value
    return value


class Answers(dict[K, V]):
    """`answers[key]` is `work(key)`."""

    def __init__(self, work: Callable[[K], V], most: int = _MOST) -> None:
        self._work = work
        self._most = most

    def __missing__(self, key: K) -> V:
        return remember(self, key, self._work(key), self._most)
