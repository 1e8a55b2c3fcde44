"""Several models' states as one: the arithmetic of a mixture, and of an adapted model.

One model is the base. Each of the others gives its own probabilities to the words that it knows,
and passes what it has for `<unk>` to the base, which spreads it by its own distribution:

    P(w | h) = Σ λ·P_other(w | h) + (λ_base + Σ λ·P_other(<unk> | h)) · P_base(w | h)

The base gives 0 to a word that only the others know, and its `<unk>` serves those that none knows.
So the sum over all words is 1, and no vocabulary is read.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ngramdb.common.arrays import Bools, Floats, Ints
from ngramdb.model.evidence import logs_of
from ngramdb.model.spellings import Spellings
from ngramdb.model.state import Context, ModelState, Scores, Shortlist, Step
from ngramdb.text.passages import Passage
from ngramdb.text.tokenizers.base import UNKNOWN
from ngramdb.text.tokenizers.sentences import BOS


class Union:
    """The union of several vocabularies, worked out again only when one of them changes."""

    def __init__(self) -> None:
        self._latest: tuple[list[list[str]], list[str], list[Ints]] = [], [], []

    def __reduce__(self) -> tuple[type["Union"], tuple[()]]:
        return Union, ()

    def of(self, vocabularies: list[list[str]]) -> tuple[list[str], list[Ints]]:
        """The sorted union, and where each vocabulary's words are in it."""
        known, words, places = self._latest
        if list(map(id, known)) != list(map(id, vocabularies)):
            words = list(dict.fromkeys(sorted(word for own in vocabularies for word in own)))
            place = {word: at for at, word in enumerate(words)}
            places = [np.array([place[word] for word in own]) for own in vocabularies]
            self._latest = vocabularies, words, places
        return words, places


class CombinedState(ModelState):
    """The base comes first. A context is a tuple of each model's own."""

    def __init__(self, states: list[ModelState], weights: Sequence[float], union: Union) -> None:
        self.states, self.weights, self._union = states, weights, union
        self.empty = tuple(state.empty for state in states)
        self.steps_are_quick = all(state.steps_are_quick for state in states)
        self.vocabulary_size = max(state.vocabulary_size for state in states)

    def _each(self, context: Context) -> Iterator[tuple[ModelState, Context]]:
        return zip(self.states, context, strict=True)

    def _weighted(self, base: Any, others: Sequence[Any]) -> Any:
        """Summed in a fixed order, so that equal terms give exactly equal results."""
        for weight, own in zip(self.weights[1:], others, strict=True):
            base = base + weight * own
        return base

    def _share_of_base(self, context: Context) -> float:
        spares = [state.follow(own, UNKNOWN)[0] for state, own in list(self._each(context))[1:]]
        return float(self._weighted(self.weights[0], spares))

    def context_of(self, tokens: Sequence[str]) -> Context:
        return tuple(state.context_of(tokens) for state in self.states)

    def follow(self, context: Context, token: str) -> Step:
        steps = [state.follow(own, token) for state, own in self._each(context)]
        (base, *others), following, lengths, known = zip(*steps, strict=True)
        base *= self._share_of_base(context) * (known[0] or not any(known))
        shares = [own * is_known for own, is_known in zip(others, known[1:], strict=True)]
        return self._weighted(base, shares), following, max(lengths), any(known)

    def terms(self, passage: Passage, words: Sequence[str]) -> tuple[Floats, Bools]:
        """A row for each model, whose weighted sum is each position's probability."""
        scores = [state.score(passage, words) for state in self.states]
        unknown = np.array([own.unknown for own in scores])
        to_all: Bools = np.logical_and.reduce(unknown)
        terms = np.exp([own.logs for own in scores]) * ~unknown
        terms[0] = np.exp(scores[0].logs) * (to_all | ~unknown[0])
        for row, state in enumerate(self.states[1:], 1):
            terms[row] += state.unknown_probabilities(passage, words) * terms[0]
        return terms, to_all

    def score(self, passage: Passage, words: Sequence[str]) -> Scores:
        terms, unknown = self.terms(passage, words)
        mixed = self._weighted(self.weights[0] * terms[0], list(terms[1:]))
        return Scores(np.where(passage.ids > BOS, logs_of(mixed), 0), unknown)

    def unknown_probabilities(self, passage: Passage, words: Sequence[str]) -> Floats:
        base, *others = (state.unknown_probabilities(passage, words) for state in self.states)
        probabilities: Floats = base * self._weighted(self.weights[0], others)
        return probabilities

    def after(
        self, context: Context, words: Sequence[str], min_count: int = 1
    ) -> tuple[Floats, Bools]:
        (base, unknown), *others = (
            state.after(own, words, min_count) for state, own in self._each(context)
        )
        to_all: Bools = np.logical_and.reduce([unknown, *(own for _, own in others)])
        base = base * (self._share_of_base(context) * (to_all | ~unknown))
        return self._weighted(base, [own * ~lacks for own, lacks in others]), to_all

    def shortlist(self, context: Context, prefix: str, size: int, thorough: bool) -> Shortlist:
        lists = [state.shortlist(own, prefix, size, thorough) for state, own in self._each(context)]
        base, *others = (own.ceiling for own in lists)
        ceiling = self._weighted(base * self._share_of_base(context), others)
        return Shortlist([word for own in lists for word in own.words], ceiling)

    def has_prefix(self, prefix: str) -> bool:
        return any(state.has_prefix(prefix) for state in self.states)

    def spellings(self) -> list[Spellings]:
        return [own for state in self.states for own in state.spellings()]

    def vocabulary(self) -> list[str]:
        return self._union.of([state.vocabulary() for state in self.states])[0]

    def distribution(self, context: Context) -> Floats:
        words, places = self._union.of([state.vocabulary() for state in self.states])
        mixed, weights = np.zeros(len(words)), [self._share_of_base(context), *self.weights[1:]]
        for (state, own), weight, at in zip(self._each(context), weights, places, strict=True):
            mixed[at] += weight * state.distribution(own)
        return mixed
