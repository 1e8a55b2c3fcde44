"""The public models that are made of others."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from ngramdb.api.exportable import Exportable, origin_of, refuse_count_pruning
from ngramdb.api.inspection import Inspection, source_paths
from ngramdb.api.models import FrozenModel, Model
from ngramdb.common.errors import EmptyModelError, MissingStoreError, UsageError
from ngramdb.common.outputs import PathLike
from ngramdb.database.database import Database
from ngramdb.frozen.backoff_model import BackoffModel
from ngramdb.frozen.estimate import estimate
from ngramdb.frozen.hashed import HashedModel
from ngramdb.frozen.mixing import mixed_trie
from ngramdb.frozen.pruning import Pruning
from ngramdb.frozen.trie import Header, Trie
from ngramdb.model.adapting import AdaptedModel
from ngramdb.model.base import LanguageModel
from ngramdb.model.mixture import WeightedModels
from ngramdb.smoothing.adaptation import PRIORS, WEIGHTS


def _frozen(model: LanguageModel) -> BackoffModel:
    if not isinstance(model, Exportable):
        raise UsageError(f"{model!r} cannot be written as a back-off model")
    return (
        model.arrays if isinstance(model, FrozenModel) else HashedModel.of(model._trie(Pruning()))
    )


def _input_paths(models: Sequence[LanguageModel]) -> list[str]:
    return [path for own in models if isinstance(own, Exportable) for path in own.input_paths()]


class Mixture(WeightedModels, Exportable):
    """`Mixture([general, domain], [0.8, 0.2])`. Weights are equal until given or fitted."""

    def _trie(self, pruning: Pruning) -> Trie:
        refuse_count_pruning(pruning)
        with ExitStack() as stack:
            places = list(self.weighted_states(stack))
        total = sum(self.weights[place] for place in places)
        return mixed_trie(
            Header(self.tokenizer, self.smoothing, True, origin_of(repr(self))),
            [_frozen(self.models[place]) for place in places],
            [self.weights[place] / total for place in places],
        )

    def input_paths(self) -> list[str]:
        return _input_paths(self.models)


class Adapted(AdaptedModel, Exportable):
    """A base model that learns from a personal store, which may be empty or not yet made.

    Each order of the store takes up to its `weights` of the probability, and half of that once it
    has seen a context `priors` times. A store that is yet to be made takes the base's tokenizer.
    """

    def __init__(
        self,
        base: LanguageModel,
        store: Inspection | Model | PathLike,
        *,
        weights: float | Sequence[float] = WEIGHTS,
        priors: float | Sequence[float] = PRIORS,
    ) -> None:
        if isinstance(store, Inspection | Model):
            database = store.database
        elif isinstance(store, LanguageModel):
            raise UsageError("only a store can be learned from; write Adapted(base, store)")
        else:
            (database := Database(store)).require_store()
        super().__init__(base, database, weights, priors)

    def _trie(self, pruning: Pruning) -> Trie:
        refuse_count_pruning(pruning)
        models, weights = [_frozen(self.base)], [1.0]
        with suppress(EmptyModelError, MissingStoreError):
            personal = estimate(self.personal, Pruning().thresholds(self.personal.order), False)
            models, weights = [*models, HashedModel.of(personal)], [0.0, 1.0]
        header = Header(self.tokenizer, self.smoothing, True, origin_of(repr(self)))
        return mixed_trie(header, models, weights)

    def input_paths(self) -> list[str]:
        return _input_paths([self.base]) + source_paths(self.database)
