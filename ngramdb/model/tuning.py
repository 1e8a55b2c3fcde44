"""Held-out text put to use: fitting a smoother's parameters, and comparing smoothers."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from ngramdb.common.arrays import Floats
from ngramdb.common.errors import UsageError
from ngramdb.common.rows import Rows
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.counts.update import updating_counts
from ngramdb.database.database import Database
from ngramdb.model.base import BATCH_CHARACTERS, LanguageModel
from ngramdb.model.evidence import Level, gather, kinds_of, logs_of, probabilities_from
from ngramdb.model.live import LiveModel, store_ids
from ngramdb.model.spec import ModelSpec
from ngramdb.model.state import Scores
from ngramdb.model.totals import Totals, perplexity_of
from ngramdb.smoothing import SMOOTHERS
from ngramdb.smoothing.kneser_ney import KneserNey
from ngramdb.text.arguments import Text
from ngramdb.text.passages import Passage, batches, passage_of
from ngramdb.text.tokenizers.base import check_text
from ngramdb.text.tokenizers.sentences import UNK

MAX_HELD_OUT_TOKENS = 20_000_000
_MARGIN = 1e-4  # Keeps fitted values inside their open bounds.
_SWEEPS = 8
_PARAMETER = {"add-k": "k", "interpolation": "weights", "kneser-ney": "discounts"}


class Tuning(NamedTuple):
    name: str
    smoothing: str
    order: int
    parameters: dict[str, Any]
    perplexity_before: float
    perplexity: float


class Comparison(NamedTuple):
    smoothing: str
    order: int
    perplexity: float
    perplexity_known: float | None


def held_out_passages(
    model: LanguageModel, text: Text, call: str
) -> list[tuple[Passage, list[str]]]:
    """A text that is scored many times over, so it is kept in memory."""
    passages, size = [], 0
    for batch in batches(model.held_out(text, call), BATCH_CHARACTERS):
        passages.append(passage_of(batch, model.tokenizer))
        if (size := size + len(passages[-1][0].ids)) > MAX_HELD_OUT_TOKENS:
            raise UsageError(
                f"{call} takes up to {MAX_HELD_OUT_TOKENS:,} held-out tokens; give it a sample"
            )
    if not size:
        raise UsageError("the held-out text has no sentences; give some text")
    return passages


def peak(function: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search."""
    ratio = (math.sqrt(5) - 1) / 2
    inner = low + ratio * (high - low)
    best = function(inner)
    for _ in range(24):
        probe = high - ratio * (high - low)
        if (value := function(probe)) > best:
            high, inner, best = inner, probe, value
        else:
            low, high = high, probe
    return inner


def _climb(probabilities: Callable[[Floats], Floats], values: Floats, highest: Floats) -> Floats:
    """Improve one value at a time. Probabilities are linear in each, so two points fix the line."""
    values, previous = np.clip(values, _MARGIN, highest), -math.inf
    for _ in range(_SWEEPS):
        for index in np.ndindex(values.shape):
            ends = []
            for end in (_MARGIN, highest[index]):
                values[index] = end
                ends.append(probabilities(values))
            moved = ends[0] != ends[1]
            low, slope = ends[0][moved], (ends[1] - ends[0])[moved]
            share = peak(lambda x: float(np.log(low + x * slope).sum()), 0, 1)  # noqa: B023
            values[index] = _MARGIN + share * (highest[index] - _MARGIN)
        score = float(np.log(probabilities(values)).mean())
        if score - previous < 1e-5:
            break
        previous = score
    return values


def tune(model: LiveModel, text: Text, name: str) -> Tuning:
    if not isinstance(name, str) or not 0 < len(check_text(name)) <= 100 or name in SMOOTHERS:
        raise UsageError(f"{name!r} cannot name a tuned model; choose a name such as 'tuned'")
    if (parameter := _PARAMETER.get(model.smoothing)) is None:
        raise UsageError(f"{model.smoothing} has nothing to tune; choose {', '.join(_PARAMETER)}")
    passages = held_out_passages(model, text, "tune")
    with model.state() as state:
        start = state.smoother
        ids = np.concatenate([store_ids(state.snapshot, *passage) for passage in passages])
        levels = gather(state.snapshot, ids, state.kinds)
    tokens, order = len(levels[0].positions), start.corpus.order

    def probabilities(value: Any) -> Floats:
        return probabilities_from(replace(start, **{parameter: value}), levels, ids)

    def perplexity(value: Any) -> float:
        return perplexity_of(float(np.log(probabilities(value)).sum()), tokens) or math.inf

    best: Any
    if isinstance(start, KneserNey):
        best = _climb(
            probabilities, start.table[:, 1:], np.tile([1.0, 2.0, 3.0], (order, 1))
        ).tolist()
    elif parameter == "weights":
        best = _climb(probabilities, np.full(order, 0.5), np.full(order, 1 - _MARGIN)).tolist()
    else:
        best = 10 ** peak(lambda exponent: -perplexity(10**exponent), -9, 3)
    spec = ModelSpec(start.name, order, {parameter: best})
    with updating_counts(model.database) as update:
        update.save_specs({name: json.dumps(asdict(spec))})
    before = perplexity(getattr(start, parameter))
    return Tuning(name, start.name, order, spec.parameters, before, perplexity(best))


def compare(
    database: Database, text: Text, smoothings: Sequence[str] | None, orders: Sequence[int] | None
) -> Rows[Comparison]:
    default = LiveModel(database, ModelSpec())
    with read_snapshot(database) as snapshot:
        cut_off, tuned = snapshot.cut_off, snapshot.tuned_specs()
    if smoothings is None:
        every = SMOOTHERS | {
            name: SMOOTHERS[json.loads(tuned[name])["smoothing"]] for name in sorted(tuned)
        }
        smoothings = [
            name
            for name, kind in every.items()
            if kind.normalised and not (cut_off and kind.needs_all_counts)
        ]
    models = [
        (name, LiveModel(database, ModelSpec(name, order)))
        for name in smoothings
        for order in orders or range(1, default.order + 1)
        if name not in tuned or json.loads(tuned[name])["order"] == order
    ]
    if not models:
        raise UsageError("no model has that smoothing at those orders; leave the orders out")
    for _, model in models:
        model.require_normalised()
    passages = held_out_passages(default, text, "compare")
    totals: list[list[Totals]] = [[] for _ in models]
    with read_snapshot(database) as snapshot:
        smoothers = [model.spec.fit(snapshot) for _, model in models]
        for passage, words in passages:
            ids = store_ids(snapshot, passage, words)
            evidence: dict[tuple[str, ...], list[Level]] = {}
            for smoother, parts in zip(smoothers, totals, strict=True):
                # Raw counts at the highest order serve every lower one too.
                highest = max(other.corpus.order for other in smoothers)
                kinds = kinds_of(smoother) if smoother.adjusted else ("count",) * highest
                if kinds not in evidence:
                    evidence[kinds] = gather(snapshot, ids, kinds)
                logs = logs_of(probabilities_from(smoother, evidence[kinds], ids))
                parts.append(Totals.of(passage, Scores(logs, ids == UNK)))
    rows = Rows(Comparison)
    for (name, model), parts in zip(models, totals, strict=True):
        whole = next(Totals.of_all(parts).evaluations(1, True))
        rows.append(Comparison(name, model.order, whole.perplexity or 0.0, whole.perplexity_known))
    return rows
