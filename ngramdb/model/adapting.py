"""A base model that learns from a personal store, which earns its weight with evidence."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ngramdb.common.errors import EmptyModelError, MissingStoreError, UsageError
from ngramdb.database.database import Database
from ngramdb.database.schema import MAX_ORDER
from ngramdb.model.adaptation_fit import fitted_parameters
from ngramdb.model.base import LanguageModel
from ngramdb.model.combination import CombinedState, Union
from ngramdb.model.live import LiveModel, LiveState
from ngramdb.model.mixture import require_one_tokenizer
from ngramdb.model.spec import ModelSpec
from ngramdb.model.tuning import held_out_passages
from ngramdb.smoothing.adaptation import PRIORS, WEIGHTS, Adaptation, by_order
from ngramdb.smoothing.base import Smoother
from ngramdb.text.arguments import Files, Text
from ngramdb.text.tokenizers.base import Tokenizer


@dataclass(frozen=True)
class _AdaptationSpec(ModelSpec):
    def kind(self, cut_off: bool) -> type[Smoother]:
        return Adaptation


class AdaptedModel(LanguageModel):
    def __init__(
        self,
        base: LanguageModel,
        database: Database,
        weights: float | Sequence[float] = WEIGHTS,
        priors: float | Sequence[float] = PRIORS,
    ) -> None:
        if not isinstance(base, LanguageModel):
            raise UsageError("the base is a model, as in Adapted(load('base.lm'), Store('my.db'))")
        base.require_normalised()
        self.base, self.database, self._union = base, database, Union()
        requested = database.requested
        if not (database.stored_settings() or requested.tokenizer or requested.lowercase):
            database.requested = replace(requested, tokenizer=base.tokenizer)
        self._use(weights, priors)
        self.tokenizer  # noqa: B018

    def _use(self, weights: float | Sequence[float], priors: float | Sequence[float]) -> None:
        parameters = {"weights": weights, "priors": priors}
        for name, values in parameters.items():  # Also those for orders that the store lacks.
            by_order(name, values, MAX_ORDER)
        self.personal = LiveModel(self.database, _AdaptationSpec(parameters=parameters))

    def __repr__(self) -> str:
        return f"Adapted({self.base}, {self.database.name})"

    @property
    def weights(self) -> list[float]:
        """a, for each order of the store."""
        return self._by_order("weights")

    @property
    def priors(self) -> list[float]:
        """b, for each order of the store."""
        return self._by_order("priors")

    def _by_order(self, name: str) -> list[float]:
        order = self.personal.order
        return [float(own) for own in by_order(name, self.personal.spec.parameters[name], order)]

    @property
    def order(self) -> int:
        return max(self.base.order, self.personal.order)

    @property
    def tokenizer(self) -> Tokenizer:
        return require_one_tokenizer([self.base.tokenizer, self.personal.tokenizer])

    @property
    def smoothing(self) -> str:
        return f"adapted {self.base.smoothing}"

    @property
    def normalised(self) -> bool:
        return True

    def warn_if_trained_on(self, files: Files) -> None:
        self.base.warn_if_trained_on(files)
        with suppress(MissingStoreError):
            self.personal.warn_if_trained_on(files)

    @contextmanager
    def state(self, lasting: bool = False) -> Iterator[CombinedState]:
        """Where the store has no text yet, the base answers alone."""
        with ExitStack() as stack:
            states, weights = [stack.enter_context(self.base.state(lasting))], [1.0]
            with suppress(EmptyModelError, MissingStoreError):
                states.append(stack.enter_context(self.personal.state(lasting)))
                weights = [0.0, 1.0]
            yield CombinedState(states, weights, self._union)

    def fit(self, text: Text) -> Self:
        """Set the `weights` and `priors` that suit a text best, if each of its sentences is scored
        and then learned. The store is not changed.
        """
        passages = held_out_passages(self, text, "fit")
        with self.state() as state:
            base, *personal = state.states
            snapshot = next((own.snapshot for own in personal if isinstance(own, LiveState)), None)
            start = np.array([self.weights, self.priors])
            weights, priors = fitted_parameters(base, snapshot, passages, start).tolist()
        self._use(weights, priors)
        return self
