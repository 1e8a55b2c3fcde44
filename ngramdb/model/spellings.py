"""Finding words by what a person types: in any case, without accents, and with one slip."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ngramdb.common.answers import Answers
from ngramdb.common.arrays import Floats
from ngramdb.counts.snapshot import Snapshot
from ngramdb.text.tokenizers.base import BREAK, MARKERS, beyond

SHORTEST_WITH_A_SLIP, LONGEST_WITH_A_SLIP = 3, 24
_LIKELIEST, _FEW_WORDS, _A_PREFIX = 10, 24, 4  # Numbers of words.
_REMEMBERED_PREFIXES = 1 << 14
# Accents, and the optional vowel marks of Hebrew and Arabic. Other scripts' marks are letters.
_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")
_LOOK_ALIKES = {"’": "'", "ı": "i", "ł": "l", "ø": "o", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe"}


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = _MARKS.sub("", unicodedata.normalize("NFKD", text.casefold())).lower()
    for letter, plain in _LOOK_ALIKES.items():
        text = text.replace(letter, plain)
    return text


def _starting(keys: list[str], start: str) -> slice:
    return slice(bisect_left(keys, start), bisect_left(keys, beyond(start)))


class Written(NamedTuple):
    """The ways in which words begin with a prefix, as `l`, `L` and `Ł`."""

    common_ways: list[str]
    likeliest: list[str]  # The words, or the most frequent if they are many.
    is_all: bool


class Near(NamedTuple):
    """What is one slip away from a prefix."""

    prefixes: list[str]
    likeliest: list[str]  # The most frequent of the words that start so.


class _Prefixes(NamedTuple):
    """Those of one length."""

    forwards: list[str]  # Sorted.
    backwards: list[str]  # Spelled so, and sorted.
    likeliest: dict[str, list[int]]  # The ranks of each one's most frequent words.


class Spellings:
    """Some words, in the order of their folded forms. All prefixes here are folded."""

    def __init__(self, words: Sequence[str], frequencies: Floats) -> None:
        by_frequency = (words[at] for at in (-frequencies).argsort(kind="stable").tolist())
        self._words = [word for word in by_frequency if word not in MARKERS]  # By rank.
        self._keys_by_rank = folded(BREAK.join([*self._words, ""])).split(BREAK)[:-1]
        ranks = sorted(range(len(self._words)), key=self._keys_by_rank.__getitem__)
        self._keys, self._ranks = [self._keys_by_rank[own] for own in ranks], np.array(ranks, int)
        self._of_length = Answers(self._prefixes_of_length)
        self.as_written = Answers(self._as_written, _REMEMBERED_PREFIXES)
        self.near = Answers(self._near, _REMEMBERED_PREFIXES)

    def commoner_forms(self, key: str) -> list[str]:
        """The whole words that fold to it, and are more frequent than it is as it stands."""
        ranks = self._ranks[bisect_left(self._keys, key) : bisect_right(self._keys, key)]
        return list(takewhile(key.__ne__, map(self._words.__getitem__, ranks.tolist())))

    def _as_written(self, prefix: str) -> Written:
        ranks = self._ranks[_starting(self._keys, prefix)]
        words = [self._words[rank] for rank in np.sort(ranks)[: 4 * _FEW_WORDS].tolist()]
        if len(words) <= _FEW_WORDS:
            return Written([], words, True)
        ways = Counter([word[: len(prefix)] for word in words])
        return Written([way for way, size in ways.items() if size > 2], words[:_LIKELIEST], False)

    def _prefixes_of_length(self, length: int) -> _Prefixes:
        likeliest: dict[str, list[int]] = {}
        for rank, key in enumerate(self._keys_by_rank):
            if (
                len(key) >= length
                and len(own := likeliest.setdefault(key[:length], [])) < _A_PREFIX
            ):
                own.append(rank)
        return _Prefixes(sorted(likeliest), sorted([own[::-1] for own in likeliest]), likeliest)

    def _near(self, typed: str) -> Near:
        """A slip leaves half of the letters as they were, unless it swaps the middle two."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        def close(text: str, choices: list[str], intact: int) -> list[str]:
            some = choices[_starting(choices, text[:intact])]
            found = process.extract(text, some, scorer=OSA.distance, score_cutoff=1, limit=None)
            return [prefix for prefix, _, _ in found]

        prefixes, ranks, half = [], set(), len(typed) // 2
        swapped = typed[: half - 1] + typed[half] + typed[half - 1] + typed[half + 1 :]
        for length in range(len(typed) - 1, len(typed) + 2):
            forwards, backwards, likeliest = self._of_length[length]
            found = {*close(typed, forwards, half), *likeliest.keys() & {swapped}}
            found.update(own[::-1] for own in close(typed[::-1], backwards, len(typed) - half))
            for own in found:
                if not own.startswith(typed):
                    prefixes.append(own)
                    ranks.update(likeliest[own])
        return Near(prefixes, [self._words[rank] for rank in sorted(ranks)[: 2 * _LIKELIEST]])


class StoreSpellings:
    """Those of a store that changes. New words get new ids, so only the newest are read again.

    Words that have gone may linger. That does no harm, as the model gives them no probability.
    """

    _NEWEST, _MOST_NEWEST = 100, 400

    def __init__(self) -> None:
        # The last id among the older words, its word, and their spellings.
        self._older: tuple[int, str, Spellings] | None = None

    def __reduce__(self) -> tuple[type["StoreSpellings"], tuple[()]]:
        return StoreSpellings, ()

    def of(self, snapshot: Snapshot) -> list[Spellings]:
        if older := self._older:
            last, word, spellings = older
            ids, words = snapshot.vocabulary(last, self._MOST_NEWEST)
            # Once that word is gone, its id and those below it may be given again.
            if len(ids) < self._MOST_NEWEST and (ids[:1].tolist(), words[:1]) == ([last], [word]):
                return [spellings, Spellings(words[1:], np.ones(len(words) - 1))]
        ids, words = snapshot.vocabulary()
        size = max(len(words) - self._NEWEST, 1)
        counts = snapshot.counts(ids[:size, None])[:, 0].astype(float)
        self._older = int(ids[size - 1]), words[size - 1], Spellings(words[:size], counts)
        return self.of(snapshot)
