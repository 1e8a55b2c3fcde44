"""A weighted mix of models. The one with the largest vocabulary is its base."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import numpy as np

from ngramdb.common.errors import EmptyModelError, MissingStoreError, UsageError
from ngramdb.model.base import LanguageModel
from ngramdb.model.combination import CombinedState, Union
from ngramdb.model.state import ModelState
from ngramdb.model.tuning import held_out_passages
from ngramdb.text.arguments import Files, Text
from ngramdb.text.tokenizers.base import Tokenizer

_EM_ROUNDS = 1000
_LEAST_WEIGHT = 1e-9


def require_one_tokenizer(tokenizers: Sequence[Tokenizer]) -> Tokenizer:
    """Checked on each use, as a store that is not yet created may still choose another."""
    first, *others = tokenizers
    for other in others:
        if other != first:
            raise UsageError(
                f"cannot combine models with different tokenizers ({first}; {other}); give a new "
                "store or an ARPA file the other's with --tokenizer, or `rebuild --tokenizer`"
            )
    return first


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
        self.tokenizer  # noqa: B018

    def __repr__(self) -> str:
        return f"Mixture({self.models}, {self.weights})"

    @property
    def order(self) -> int:
        return max(model.order for model in self.models)

    @property
    def tokenizer(self) -> Tokenizer:
        return require_one_tokenizer([model.tokenizer for model in self.models])

    @property
    def smoothing(self) -> str:
        return "mixture"

    @property
    def normalised(self) -> bool:
        return True

    def warn_if_trained_on(self, files: Files) -> None:
        for model in self.models:
            with suppress(MissingStoreError):
                model.warn_if_trained_on(files)

    def weighted_states(self, stack: ExitStack, lasting: bool = False) -> dict[int, ModelState]:
        return self._states(stack, np.flatnonzero(self.weights).tolist(), lasting)

    def _states(self, stack: ExitStack, places: list[int], lasting: bool) -> dict[int, ModelState]:
        """By the model's place, the base first. One with no text yet sits out."""
        states: dict[int, ModelState] = {}
        for place in places:
            try:
                states[place] = stack.enter_context(self.models[place].state(lasting))
            except (EmptyModelError, MissingStoreError):
                if place == places[-1] and not states:
                    raise
        return dict(sorted(states.items(), key=lambda own: -own[1].vocabulary_size))

    @contextmanager
    def state(self, lasting: bool = False) -> Iterator[CombinedState]:
        with ExitStack() as stack:
            states = self.weighted_states(stack, lasting)
            total = sum(self.weights[place] for place in states)
            weights = [self.weights[place] / total for place in states]
            yield CombinedState(list(states.values()), weights, self._union)

    def fit(self, text: Text) -> Self:
        """Set the weights that suit held-out text best, by expectation maximisation.

        A model with no text yet keeps its weight.
        """
        passages = held_out_passages(self, text, "fit")
        with ExitStack() as stack:
            states = self._states(stack, list(range(len(self.models))), lasting=False)
            weights = np.full(len(states), 1 / len(states))
            mix = CombinedState(list(states.values()), weights.tolist(), self._union)
            shares = np.hstack([mix.terms(p, words)[0][:, p.targets] for p, words in passages])
        shares = shares[:, shares.any(0)]  # No weights help a token that every model rules out.
        for _ in range(_EM_ROUNDS if shares.size else 0):
            previous = weights
            weights = weights * (shares @ (1 / (weights @ shares))) / shares.shape[1]
            if np.abs(weights - previous).max() < 1e-7:
                break
        every, places = np.array(self.weights), list(states)
        every[places] = np.maximum(weights * every[places].sum(), _LEAST_WEIGHT)
        self.weights = _checked_weights(every.tolist(), len(every))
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
