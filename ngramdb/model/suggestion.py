"""Completing what a person is typing.

A word's score is its probability, times a factor for how far the typed letters are from its own.
Words that start just as typed are ranked exactly. The others are taken from the most frequent of
their kind, and from the likeliest words of the context.
"""

import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache

from ngramdb.model.prediction import Prediction
from ngramdb.model.spellings import LONGEST_WITH_A_SLIP, SHORTEST_WITH_A_SLIP, folded
from ngramdb.model.state import ModelState, Shortlist
from ngramdb.model.typed_text import Typed
from ngramdb.text.tokenizers.base import BEGIN, BREAK, MARKERS, Tokenizer
from ngramdb.text.tokenizers.prose import Prose

LEFT_OFF = 0.5  # The word has a capital or an accent that was not typed.
PUT_ON = 0.1  # One was typed that the word lacks.
LIKELY_SLIP = 0.02  # A letter was missed, or two were swapped.
OTHER_SLIP = 0.001  # A letter is wrong or extra, and it could have been any of the others.
_LIKELIEST_IN_CONTEXT = 10


def _is_punctuation(word: str) -> bool:
    return not word[0].isalnum() and all(
        unicodedata.category(own).startswith(("P", "Sk", "Sm")) for own in word
    )


@lru_cache(maxsize=1 << 12)
def _without_punctuation(word: str) -> str:
    """It clings to the words of a model that splits at spaces. An abbreviation keeps its stop."""
    word = word.lstrip('"“„«(¿¡').rstrip(',;:!?"”»)…')
    is_stopped = word.endswith(".") and BREAK in Prose(language="en").tokens(f"{word} Xy")
    return word.rstrip('.)"”»') if is_stopped and "." not in word.rstrip(".") else word


class Suggestions:
    def __init__(
        self, state: ModelState, tokenizer: Tokenizer, typed: Typed, min_count: int
    ) -> None:
        self._state, self._typed, self._min_count = state, typed, min_count
        self._context = typed.context
        self._prefix = tokenizer.prefix(typed.unfinished)
        self._bare = _without_punctuation if tokenizer.one_a_line else str
        self._key = folded(self._prefix)
        self._spellings = state.spellings() if self._key else []
        self._near: tuple[str, ...] = ()  # The prefixes that are a slip away.
        self._likely: tuple[str, ...] = ()  # Those of them that are a likely one away.
        self._scores: dict[str, float] = {}

    def best(self, k: int) -> list[Prediction]:
        state, context, first_size = self._state, self._context, k + k // 2 + 4
        written = [own.as_written[self._key] for own in self._spellings]
        words = [word for own in written for word in own.likeliest]
        for way in {way for own in written for way in own.common_ways} - {self._prefix}:
            words += state.shortlist(context, way, first_size, False).words
        if SHORTEST_WITH_A_SLIP <= len(self._key) <= LONGEST_WITH_A_SLIP:
            words += self._a_slip_away()
        size, is_all = first_size, bool(written) and all(own.is_all for own in written)
        while True:
            exact = Shortlist([], 0)
            if not is_all:
                exact = state.shortlist(context, self._prefix, size, size > first_size)
            self._score([*words, *exact.words])
            best = self._ranked()[:k]
            if not exact.ceiling or (len(best) == k and best[-1][1] >= exact.ceiling):
                return [Prediction(self._as_written(word), score) for word, score in best]
            size, words = 4 * size, []

    def _a_slip_away(self) -> list[str]:
        typed, near = self._key, [own.near[self._key] for own in self._spellings]
        self._near = tuple([prefix for own in near for prefix in own.prefixes])
        if not self._near:
            return []
        letters = sorted(typed)
        self._likely = tuple(
            [own for own in self._near if len(own) > len(typed) or sorted(own) == letters]
        )
        in_context = self._state.shortlist(self._context, "", _LIKELIEST_IN_CONTEXT, False).words
        words = [word for word in in_context if folded(word).startswith(self._near)]
        return [*words, *(word for own in near for word in own.likeliest)]

    def _factor_of_spelling(self, start: str) -> float:
        """For a word that starts with the typed letters in some form."""
        typed = self._prefix
        if self._typed.opens_sentence:  # There a capital says nothing.
            typed, start = typed[:1].lower() + typed[1:], start[:1].lower() + start[1:]
        if start.startswith(typed):
            return 1.0
        return LEFT_OFF if typed == self._key else PUT_ON

    def _score(self, words: Iterable[str]) -> None:
        new = [word for word in set(words) - self._scores.keys() if word not in MARKERS]
        if not (new := [word for word in new if not _is_punctuation(word)]):
            return
        probabilities, unknown = self._state.after(self._context, new, self._min_count)
        for word, probability in zip(new, (probabilities * ~unknown).tolist(), strict=True):
            if word.startswith(self._prefix):
                factor = 1.0
            elif (key := folded(word)).startswith(self._key):
                factor = self._factor_of_spelling(word)
            elif key.startswith(self._likely):
                factor = LIKELY_SLIP
            else:
                factor = OTHER_SLIP * key.startswith(self._near)
            if factor:
                self._scores[word] = probability * factor

    def _ranked(self) -> list[tuple[str, float]]:
        """Of words that differ only in case or the shape of an apostrophe, the best."""
        best: dict[str, tuple[str, float]] = {}
        for negated, word in sorted([(-score, word) for word, score in self._scores.items()]):
            if negated and (word := word if word.isalnum() else self._bare(word)):
                best.setdefault(word.lower().replace("’", "'"), (word, -negated))
        return list(best.values())

    def _as_written(self, word: str) -> str:
        typed = self._typed.unfinished
        if sum(map(str.isalpha, typed)) > 1 and typed.isupper() and not word.startswith(typed):
            return word.upper()
        if word.islower() and (typed[:1].isupper() or self._needs_a_capital):
            return word[0].title() + word[1:]
        return word

    @cached_property
    def _needs_a_capital(self) -> bool:
        """At the start of a sentence, if this model's sentences start with one."""
        if not self._typed.opens_sentence:
            return False
        state, start = self._state, self._state.context_of([BEGIN])
        words = [own for own in state.shortlist(start, "", 8, False).words if own not in MARKERS]
        probabilities = state.after(start, words)[0].tolist() if words else []
        pairs = zip(words, probabilities, strict=True)
        return sum(p * (word[0].isupper() - word[0].islower()) for word, p in pairs) > 0
