"""Remembered answers, for paths where even `functools.lru_cache` takes too long."""

from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_LONGEST_KEY = 200


class Answers(dict[K, V]):
    """`answers[key]` is `work(key)`. When it is full, it forgets them all."""

    def __init__(self, work: Callable[[K], V], most: int = 1 << 17) -> None:
        self._work = work
        self._most = most

    def __missing__(self, key: K) -> V:
        value = self._work(key)
        if len(self) >= self._most:
            self.clear()
        if not isinstance(key, str | bytes) or len(key) <= _LONGEST_KEY:
            self[key] = value
        return value
