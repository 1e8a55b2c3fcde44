"""Scoring with a frozen model: a word or a sentence in one kernel call, a batch on all cores."""

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial

from ngramdb.common.answers import Answers
from ngramdb.common.errors import UsageError
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.frozen.backoff_model import BackoffModel
from ngramdb.frozen.plain_text import PlainText
from ngramdb.frozen.state import LARGEST_LOG, FrozenState, ScorerStep
from ngramdb.model.base import LanguageModel
from ngramdb.model.scorer import Scorer
from ngramdb.model.state import Context, ModelState
from ngramdb.model.totals import Totals, log_of_base
from ngramdb.text.arguments import Tokens, as_context, as_word
from ngramdb.text.passages import batches, passage_of
from ngramdb.text.tokenizers.base import Tokenizer

_BATCH_CHARACTERS = 1 << 18  # Small enough for a batch to stay in the cache.
_LOG_10 = math.log(10)
_LARGEST_POWER = LARGEST_LOG * _LOG_10


class _PlainScorer(Scorer):
    survives_a_fork = True

    def __init__(self, state: FrozenState, base: float) -> None:
        super().__init__(nullcontext(state), state.arrays.header.tokenizer, base)
        self._frozen, self._scale = state, _LOG_10 / log_of_base(base)

    def _scored(self, state: Context, token: str) -> tuple[float, Context]:
        log, following, _ = self._frozen.listed_log(state, self._frozen.id_of(token))
        return log * self._scale, following


class FrozenScorer(_PlainScorer):
    """Its `step` runs no Python code for an ordinary word."""

    def __init__(self, state: FrozenState, base: float) -> None:
        super().__init__(state, base)
        if state.arrays.has_normal_words:
            vars(self)["step"] = state.quick_step(self._scale, _PlainScorer(state, base).step)

    def close(self) -> None:
        super().close()
        vars(self).pop("step", None)


class FrozenLanguageModel(LanguageModel):
    def __init__(self, arrays: BackoffModel, threads: int | None = None) -> None:
        self.arrays = arrays
        self.threads = threads or usable_cores()
        self._state = FrozenState(arrays)
        self._tokens = Answers[Tokens, str](partial(as_word, tokenizer=self.tokenizer))

    @property
    def order(self) -> int:
        return len(self.arrays.sizes)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.arrays.header.tokenizer

    @property
    def smoothing(self) -> str:
        return self.arrays.header.smoothing

    @property
    def normalised(self) -> bool:
        return self.arrays.header.normalised

    def state(self, lasting: bool = False) -> AbstractContextManager[ModelState]:
        return nullcontext(self._state)

    def scorer(self, *, base: float = math.e) -> Scorer:
        self.arrays.prepare_states()
        return FrozenScorer(self._state, base)

    def check_min_count(self, min_count: int) -> None:
        super().check_min_count(min_count)
        if min_count > 1:
            raise UsageError("min_count needs counts, which a frozen model lacks; use the store")

    @cached_property
    def _plain(self) -> PlainText:
        return PlainText(self.arrays)

    @cached_property
    def _step(self) -> ScorerStep:
        return FrozenScorer(self._state, math.e).step

    def probability(self, word: Tokens, context: Tokens | None = None) -> float:
        if not isinstance(word, str):
            return super().probability(word, context)
        step, state, last = self._step, self._state.empty, self._tokens[word]
        for token in context if isinstance(context, (list, tuple)) else self._history(context):
            _, state = step(state, token)
        return math.exp(min(step(state, last)[0], _LARGEST_POWER))

    def _history(self, context: Tokens | None) -> list[str]:
        header = self.arrays.header
        return as_context(context, header.tokenizer, len(self.arrays.sizes))

    def sentence_log_probability(
        self, sentence: Tokens, *, base: float = math.e, bos: bool = True, eos: bool = True
    ) -> float:
        log = self._plain.score(sentence, bos, eos)
        if log != log:
            return super().sentence_log_probability(sentence, base=base, bos=bos, eos=eos)
        return log if base is math.e else log / (_LOG_10 if base == 10 else log_of_base(base))

    def _totals(
        self, items: Iterable[Tokens], bos: bool, eos: bool, lasting: bool, blanks: bool = False
    ) -> Iterator[Totals]:
        def score(batch: list[Tokens]) -> Totals:
            totals, doubtful = plain.totals(batch, bos, eos)
            if len(doubtful):
                others = [batch[at] for at in doubtful.tolist()]
                passage, words = passage_of(others, self.tokenizer, bos, eos, blanks)
                scored = Totals.of(passage, self._state.score(passage, words))
                for column, values in zip(totals, scored, strict=True):
                    column[doubtful] = values
            return totals

        plain = self._plain
        return threaded_map(score, batches(items, _BATCH_CHARACTERS), self.threads)
