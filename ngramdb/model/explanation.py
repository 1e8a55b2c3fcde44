"""A score laid out so that it can be followed by hand, from the very steps that produced it."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Floats
from ngramdb.common.errors import UsageError
from ngramdb.common.rows import Rows, cell
from ngramdb.model.adapting import AdaptedModel
from ngramdb.model.combination import CombinedState
from ngramdb.model.evidence import Level, probabilities_from, steps
from ngramdb.model.live import LiveModel, LiveState
from ngramdb.model.state import ModelState
from ngramdb.model.totals import log_of_base, perplexity_of
from ngramdb.smoothing.base import Smoother
from ngramdb.text.arguments import Tokens
from ngramdb.text.passages import Passage, passage_of
from ngramdb.text.tokenizers.sentences import BOS, GAP, UNK


class ExplainedStep(NamedTuple):
    """probability = (count − discount) / divisor + backoff · lower.

    Stupid backoff, and Katz above order 1, take the first term for a seen n-gram and the second
    otherwise.
    """

    token: str
    order: int
    context: str
    count: int  # type: ignore[assignment]
    context_count: int
    discount: float
    divisor: float
    backoff: float
    lower: float
    probability: float


class ExplainedToken(NamedTuple):
    """A token at the highest order that has seen it, or at order 0 if none has."""

    token: str
    context: str
    order: int
    count: int  # type: ignore[assignment]
    context_count: int
    discount: float
    backoff: float  # The product of the weights of the longer contexts that it fell through.
    probability: float
    bits: float
    unknown: bool


@dataclass(frozen=True, repr=False)
class Explanation:
    tokens: Rows[ExplainedToken]
    steps: Rows[ExplainedStep]  # Every order of every token, lowest order first.
    probability: float
    log_probability: float
    perplexity: float | None
    notes: list[str]

    def __iter__(self) -> Iterator[ExplainedToken]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def summary(self) -> list[str]:
        figures = {
            "probability": self.probability,
            "log probability": self.log_probability,
            "perplexity": self.perplexity,
        }
        shown = (f"{name} {cell(value)}" for name, value in figures.items() if value is not None)
        return [", ".join(shown), *self.notes]

    def __repr__(self) -> str:
        return "\n".join([str(self.tokens), *self.summary()])

    def _repr_html_(self) -> str:
        lines = (f"<p>{html.escape(line)}</p>" for line in self.summary())
        return self.tokens._repr_html_() + "".join(lines)


class _Beginning(NamedTuple):
    smoother: Smoother | None  # None for an adapted model whose store is empty.
    levels: list[Level]
    floors: Floats
    unknown: Bools
    notes: list[str]


def _beginning(state: ModelState, passage: Passage, words: list[str]) -> _Beginning:
    if isinstance(state, LiveState):
        ids, levels = state.evidence(passage, words)
        smoother = state.smoother
        return _Beginning(
            smoother, levels, smoother.floors(ids == UNK), ids == UNK, smoother.notes()
        )
    assert isinstance(state, CombinedState)
    (terms, unknown), personal = state.terms(passage, words), state.states[-1]
    notes = ["order 0 is the base, and the counts are the personal store's"]
    if len(state.states) == 1 or not isinstance(personal, LiveState):
        return _Beginning(None, [], terms[0], unknown, notes)
    # Words that the store lacks have no count, and what it counted as <unk> raises the base.
    (ids, levels), smoother = personal.evidence(passage, words), personal.smoother
    levels = [own._replace(counts=own.counts * (ids[own.positions] != UNK)) for own in levels]
    uncounted = [own._replace(counts=0 * own.counts) for own in levels]
    carried = probabilities_from(smoother, uncounted, np.full(len(ids), UNK))
    floors = terms[0] * personal.unknown_probabilities(passage, words) / carried
    return _Beginning(smoother, levels, floors, unknown, notes)


def explain(
    model: LiveModel | AdaptedModel, sentence: Tokens, base: float, bos: bool, eos: bool
) -> Explanation:
    divisor = log_of_base(base)
    passage, words = passage_of([sentence], model.tokenizer, bos, eos)
    tokens = [words[number] for number in passage.ids.tolist()]
    worked: dict[int, list[ExplainedStep]] = {at: [] for at in passage.targets.tolist()}
    with model.state() as state:
        smoother, levels, probabilities, unknown, notes = _beginning(state, passage, words)
        for at, own in worked.items() if isinstance(model, AdaptedModel) else ():
            of_base = float(probabilities[at])
            own.append(ExplainedStep(tokens[at], 0, "", 0, 0, 0.0, 1.0, 1.0, of_base, of_base))
        for level, weights, lower, blended in (
            steps(smoother, levels, probabilities) if smoother else ()
        ):
            assert smoother
            n = level.contexts.order
            discounts = level.counts - smoother.discounted(n, level.counts, weights)
            totals = level.contexts.total[level.context]
            columns = np.array([discounts, weights.divisor, weights.backoff, lower, blended], float)
            for row, at in enumerate(level.positions.tolist()):
                context = " ".join(tokens[at - n + 1 : at])
                counts = int(level.counts[row]), int(totals[row])
                worked[at].append(
                    ExplainedStep(tokens[at], n, context, *counts, *columns[:, row].tolist())
                )
    if not worked:
        raise UsageError("there is nothing to explain in a blank sentence; give some words")

    rows, ids = Rows(ExplainedToken), passage.ids
    for at, own in worked.items():
        start = at
        while start > at - model.order + 1 and ids[start] != BOS and ids[start - 1] != GAP:
            start -= 1
        context = " ".join(tokens[start:at])
        rows.append(_summed_up(tokens[at], context, own, float(probabilities[at]), unknown[at]))
    log = -math.log(2) * math.fsum(row.bits for row in rows) + 0.0
    return Explanation(
        rows,
        Rows(ExplainedStep, (step for own in worked.values() for step in own)),
        math.exp(log),
        log / divisor,
        perplexity_of(log, len(rows)) if model.normalised else None,
        notes,
    )


def _summed_up(
    token: str, context: str, own: list[ExplainedStep], probability: float, unknown: bool
) -> ExplainedToken:
    seen = [step for step in own if step.count]
    backoff = math.prod((step.backoff for step in own if not step.count), start=1.0)
    bits = 0.0 - math.log2(probability) if probability else math.inf
    if not seen:
        total = next((step.context_count for step in own if step.order), 0)
        return ExplainedToken(
            token, context, 0, 0, total, 0.0, backoff, probability, bits, bool(unknown)
        )
    used = seen[-1]
    counts = used.order, used.count, used.context_count
    return ExplainedToken(
        token, context, *counts, used.discount, backoff, probability, bits, bool(unknown)
    )
