"""A choice of smoother, order and parameters, and fitting it to a store's present counts."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ngramdb.common.errors import EmptyModelError, UsageError, require_whole_number
from ngramdb.counts.snapshot import Snapshot, read_snapshot
from ngramdb.counts.statistics import ADJUSTED, RAW
from ngramdb.database.database import Database
from ngramdb.database.schema import COUNTS_OF_COUNTS
from ngramdb.smoothing import SMOOTHERS
from ngramdb.smoothing.base import Corpus, Smoother
from ngramdb.text.tokenizers.sentences import EOS, UNK


def default_smoothing(cut_off: bool) -> str:
    return "witten-bell" if cut_off else "kneser-ney"


def count_kinds(adjusted: bool, order: int) -> tuple[str, ...]:
    """The count that each order reads. A model's top order always reads the raw one."""
    return (*[ADJUSTED if adjusted else RAW] * (order - 1), RAW)


def vocabulary_size(snapshot: Snapshot) -> int:
    """The stored or listed words, `</s>` and `<unk>`."""
    if snapshot.listed_words:
        return int(snapshot.listed_words) + 2
    uncounted = snapshot.counts(np.array([[EOS], [UNK]])) == 0
    return snapshot.distinct(1) + int(uncounted.sum())


@dataclass(frozen=True)
class ModelSpec:
    """None leaves a choice to the store, which may not exist yet."""

    smoothing: str | None = None
    order: int | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def checked(self, database: Database) -> "ModelSpec":
        """With a tuned model's name replaced by what it stands for."""
        settings = database.present_or_coming_settings()
        if self.order is not None:
            require_whole_number("the order", self.order, 1)
            if self.order > settings.order:
                raise UsageError(
                    f"{database.name} has order {settings.order} and cannot answer at order "
                    f"{self.order}; `rebuild` makes a store of a higher order"
                )
        spec = self if self.smoothing in (None, *SMOOTHERS) else self._tuned(database)
        blank = np.zeros((spec.order or settings.order, COUNTS_OF_COUNTS), np.int64)
        spec.build(spec.kind(cut_off=False), Corpus(2, blank))
        return spec

    def _tuned(self, database: Database) -> "ModelSpec":
        saved: dict[str, str] = {}
        if database.stored_settings():
            with read_snapshot(database) as snapshot:
                saved = snapshot.tuned_specs()
        if self.smoothing not in saved:
            names = ", ".join([*SMOOTHERS, *sorted(saved)])
            raise UsageError(f"unknown smoothing {self.smoothing!r}; choose one of {names}")
        spec = ModelSpec(**json.loads(saved[self.smoothing]))
        if self.parameters or self.order not in (None, spec.order):
            raise UsageError(
                f"{self.smoothing!r} was tuned at order {spec.order} and has its parameters; "
                "leave them out, or tune again"
            )
        return spec

    def kind(self, cut_off: bool) -> type[Smoother]:
        return SMOOTHERS[self.smoothing or default_smoothing(cut_off)]

    def build(self, kind: type[Smoother], corpus: Corpus) -> Smoother:
        accepted = [parameter.name for parameter in fields(kind)[1:]]
        for name in self.parameters.keys() - set(accepted):
            takes = f"it takes {', '.join(accepted)}" if accepted else "it takes none"
            raise UsageError(f"{kind.name} has no parameter {name!r}; {takes}")
        return kind(corpus, **self.parameters)

    def fit(self, snapshot: Snapshot) -> Smoother:
        if not snapshot.distinct(1):
            raise EmptyModelError(
                f"the model is empty: {snapshot.name} has no text; ingest or add some"
            )
        kind = self.kind(snapshot.cut_off)
        if snapshot.cut_off and kind.needs_all_counts:
            raise UsageError(
                f"{kind.name} needs complete counts, and {snapshot.name} holds an imported table "
                "whose orders do not add up; use witten-bell, or remove that import"
            )
        kinds = enumerate(count_kinds(kind.adjusted, self.order or snapshot.order), 1)
        counts_of_counts = np.array([snapshot.statistics[key].counts_of_counts for key in kinds])
        return self.build(kind, Corpus(vocabulary_size(snapshot), counts_of_counts))
