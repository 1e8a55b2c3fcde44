"""A weighted mix of models.

A model gives 0 to a word that only the others know, and keeps its `<unk>` for words that none of
them knows. So the mix sums to 1 over the union of the vocabularies, without ever reading them.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self

import numpy as np

from ngramdb.common.arrays import Bools, Floats, Ints
from ngramdb.common.errors import EmptyModelError, UsageError
from ngramdb.model.base import LanguageModel
from ngramdb.model.evidence import logs_of
from ngramdb.model.state import Context, ModelState, Scores, Shortlist, Step
from ngramdb.model.tuning import held_out_passages
from ngramdb.text.arguments import Files, Text
from ngramdb.text.passages import Passage
from ngramdb.text.tokenizers.base import Tokenizer
from ngramdb.text.tokenizers.sentences import BOS

_EM_ROUNDS = 1000
_LEAST_WEIGHT = 1e-9


def own_shares(probabilities: Floats, unknown: Bools) -> tuple[Floats, Bools]:
    """Given a row for each model, what each may claim of each word, and what none knows."""
    to_all: Bools = np.logical_and.reduce(unknown)
    return np.where(unknown & ~to_all, 0.0, probabilities), to_all


class WeightedModels(LanguageModel):
    def __init__(
        self, models: Sequence[LanguageModel], weights: Sequence[float] | None = None
    ) -> None:
        self.models = list(models) if isinstance(models, Sequence) else []
        if not self.models or not all(isinstance(model, LanguageModel) for model in self.models):
            raise UsageError(
                "a mixture takes a list of models, as in Mixture([a.model(), b.model()])"
            )
        for model in self.models:
            model.require_normalised()
        self.weights = _checked_weights(weights, len(self.models))
        self._union = Union()
        self._shared_tokenizer()

    def __repr__(self) -> str:
        return f"Mixture({self.models}, {self.weights})"

    @property
    def order(self) -> int:
        return max(model.order for model in self.models)

    @property
    def tokenizer(self) -> Tokenizer:
        return self._shared_tokenizer()

    def _shared_tokenizer(self) -> Tokenizer:
        """Checked on each use, as a store that is not yet created may still choose another."""
        first, *others = (model.tokenizer for model in self.models)
        for other in others:
            if other != first:
                raise UsageError(
                    f"cannot mix models with different tokenizers ({first}; {other}); build them "
                    "with the same one, or name it when loading an ARPA file"
                )
        return first

    @property
    def smoothing(self) -> str:
        return "mixture"

    @property
    def normalised(self) -> bool:
        return True

    def warn_if_trained_on(self, files: Files) -> None:
        for model in self.models:
            model.warn_if_trained_on(files)

    @contextmanager
    def state(self, lasting: bool = False) -> Iterator["MixtureState"]:
        """A model with no text yet, such as a new user's, sits out."""
        with ExitStack() as stack:
            states, weights, empty = [], [], None
            for model, weight in zip(self.models, self.weights, strict=True):
                try:
                    if weight:
                        states.append(stack.enter_context(model.state(lasting)))
                        weights.append(weight)
                except EmptyModelError as error:
                    empty = error
            if empty and not states:
                raise empty
            yield MixtureState(states, np.array(weights) / sum(weights), self._union)

    def fit(self, text: Text) -> Self:
        """Set the weights that suit held-out text best, by expectation maximisation."""
        passages = held_out_passages(self, text, "fit")
        weights = np.full(len(self.models), 1 / len(self.models))
        with ExitStack() as stack:
            states = [stack.enter_context(model.state()) for model in self.models]
            mix = MixtureState(states, weights, self._union)
            shares = np.hstack([mix.shares(p, words)[0][:, p.targets] for p, words in passages])
        shares = shares[:, shares.any(0)]  # No weights help a token that every model rules out.
        for _ in range(_EM_ROUNDS if shares.size else 0):
            previous = weights
            weights = weights * (shares @ (1 / (weights @ shares))) / shares.shape[1]
            if np.abs(weights - previous).max() < 1e-7:
                break
        self.weights = _checked_weights(np.maximum(weights, _LEAST_WEIGHT).tolist(), len(weights))
        return self


def _checked_weights(weights: Sequence[float] | None, models: int) -> list[float]:
    try:
        values = np.ones(models) if weights is None else np.array(weights, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (models,) or not (values >= 0).all() or not 0 < values.sum() < np.inf:
        raise UsageError(
            f"give {models} weights, one for each model, none negative and not all 0; "
            f"not {weights!r}"
        )
    return [float(value) for value in values / values.sum()]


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


class MixtureState(ModelState):
    def __init__(self, states: list[ModelState], weights: Floats, union: Union) -> None:
        self.states = states
        self.weights = weights
        self._union = union
        self.empty = tuple(state.empty for state in states)
        self.steps_are_quick = all(state.steps_are_quick for state in states)

    def context_of(self, tokens: Sequence[str]) -> Context:
        return tuple(state.context_of(tokens) for state in self.states)

    def follow(self, context: Context, token: str) -> Step:
        steps = [state.follow(own, token) for state, own in zip(self.states, context, strict=True)]
        _, following, lengths, known = zip(*steps, strict=True)
        shares = zip(self.weights.tolist(), steps, strict=True)
        mixed = sum(weight * step[0] for weight, step in shares if step[3] or not any(known))
        return mixed, following, max(lengths), any(known)

    def has_prefix(self, prefix: str) -> bool:
        return any(state.has_prefix(prefix) for state in self.states)

    def _mixed(self, shares: Floats) -> Floats:
        # Summed in a fixed order, so that equal shares give exactly equal results.
        mixed: Floats = (self.weights[:, None] * shares).sum(0)
        return mixed

    def shares(self, passage: Passage, words: Sequence[str]) -> tuple[Floats, Bools]:
        scores = [state.score(passage, words) for state in self.states]
        unknown = np.array([own.unknown for own in scores])
        return own_shares(np.exp([own.logs for own in scores]), unknown)

    def score(self, passage: Passage, words: Sequence[str]) -> Scores:
        shares, unknown = self.shares(passage, words)
        return Scores(np.where(passage.ids > BOS, logs_of(self._mixed(shares)), 0), unknown)

    def after(self, context: Context, words: Sequence[str]) -> tuple[Floats, Bools]:
        answers = (state.after(own, words) for state, own in zip(self.states, context, strict=True))
        shares, unknown = own_shares(*map(np.array, zip(*answers, strict=True)))
        return self._mixed(shares), unknown

    def shortlist(self, context: Context, prefix: str, size: int, thorough: bool) -> Shortlist:
        lists = [
            state.shortlist(own, prefix, size, thorough)
            for state, own in zip(self.states, context, strict=True)
        ]
        ceiling = self._mixed(np.array([[own.ceiling] for own in lists]))[0]
        return Shortlist([word for own in lists for word in own.words], float(ceiling))

    def frequencies(self, words: Sequence[str]) -> Ints:
        counts: Ints = np.sum([state.frequencies(words) for state in self.states], 0)
        return counts

    def vocabulary(self) -> list[str]:
        return self._union.of([state.vocabulary() for state in self.states])[0]

    def distribution(self, context: Context) -> Floats:
        words, places = self._union.of([state.vocabulary() for state in self.states])
        mixed = np.zeros(len(words))
        for state, weight, own, at in zip(self.states, self.weights, context, places, strict=True):
            mixed[at] += weight * state.distribution(own)
        return mixed
