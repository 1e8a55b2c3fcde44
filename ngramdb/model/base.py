"""The methods that every model has: live from a store, compiled, read from ARPA or mixed."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from ngramdb.common.arrays import Floats
from ngramdb.common.errors import EmptyModelError, UsageError, require_whole_number
from ngramdb.common.feedback import log
from ngramdb.common.rows import Rows
from ngramdb.common.runs import EndsRun, runs
from ngramdb.model.generation import sample_sentence
from ngramdb.model.misfit import watched
from ngramdb.model.prediction import Prediction, best_words
from ngramdb.model.scorer import Scorer, is_in_vocabulary, whole_distribution, whole_vocabulary
from ngramdb.model.state import ModelState
from ngramdb.model.suggestion import Suggestions
from ngramdb.model.totals import Evaluation, Totals, log_of_base, logarithm
from ngramdb.model.typed_text import taken_apart
from ngramdb.text.arguments import (
    Files,
    Text,
    Tokens,
    as_context,
    as_phrase,
    as_word,
    items_of,
    ready_tokens,
    refuse_file_name,
    resolved,
    sentences_of,
)
from ngramdb.text.passages import batches, one_short_sentence, passage_of
from ngramdb.text.tokenizers.base import BEGIN, END, Tokenizer, check_text

# Each distinct n-gram of a batch is looked up once, so large batches are much quicker.
BATCH_CHARACTERS = 1 << 23


def _runs_code(text: Text) -> bool:
    """Whether reading it may run the caller's code, as a generator does."""
    return not isinstance(text, Sequence | os.PathLike | Files)


def _stepped(state: ModelState, history: list[str], tokens: list[str]) -> float:
    log, context, follow = 0.0, state.context_of(history), state.follow
    for token in tokens:
        probability, context, _, _ = follow(context, token)
        log += math.log(probability) if probability else -math.inf
    return log


class LanguageModel(ABC):
    """What every model has, whether live, frozen or mixed."""

    @property
    @abstractmethod
    def order(self) -> int: ...

    @property
    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @property
    @abstractmethod
    def smoothing(self) -> str:
        """The name of the method behind the numbers."""

    @property
    @abstractmethod
    def normalised(self) -> bool:
        """False if the numbers are scores that do not sum to 1."""

    @abstractmethod
    def state(self, lasting: bool = False) -> AbstractContextManager[ModelState]:
        """Hold the model still. That is `lasting` if the caller's own code runs meanwhile."""

    def warn_if_trained_on(self, files: Files) -> None:  # noqa: B027
        """Say so if a file is not held out."""

    def scorer(self, *, base: float = math.e) -> Scorer:
        """For one word at a time: `log_p, state = scorer.step(state, word)`. Use it in `with`."""
        return Scorer(self.state(lasting=True), self.tokenizer, base)

    def __contains__(self, word: object) -> bool:
        if not (isinstance(word, str) and self.tokenizer.ready(word)):
            return False
        (token,) = ready_tokens([word], self.tokenizer)
        with suppress(EmptyModelError), self.state() as state:
            return is_in_vocabulary(state, token)
        return False

    def vocabulary(self) -> list[str]:
        """The words and `</s>` in order of code point, and then `<unk>`. `in` tests for them."""
        with self.state() as state:
            return whole_vocabulary(state)

    def distribution(self, context: Tokens | None = None) -> Floats:
        """The probability of each word of `vocabulary` after a context."""
        history = as_context(context, self.tokenizer, self.order)
        with self.state() as state:
            return whole_distribution(state, state.context_of(history))

    def probability(self, word: Tokens, context: Tokens | None = None) -> float:
        """P(word | context). The context starts a sentence only if it begins with `<s>`."""
        tokenizer = self.tokenizer
        token, history = as_word(word, tokenizer), as_context(context, tokenizer, self.order)
        with self.state() as state:
            return 0.0 if token == BEGIN else state.follow(state.context_of(history), token)[0]

    def log_probability(
        self, word: Tokens, context: Tokens | None = None, *, base: float = math.e
    ) -> float:
        """The logarithm of `probability`; minus infinity for an impossible word."""
        return logarithm(self.probability(word, context), base)

    def sentence_log_probability(
        self, sentence: Tokens, *, base: float = math.e, bos: bool = True, eos: bool = True
    ) -> float:
        """Of a string or a list of tokens. Turn `bos` or `eos` off to score a fragment."""
        divisor, tokens = log_of_base(base), one_short_sentence(sentence, self.tokenizer)
        with self.state() as state:
            if tokens and state.steps_are_quick:
                return _stepped(state, [BEGIN] * bos, tokens + [END] * eos) / divisor
            passage, words = passage_of([sentence], self.tokenizer, bos, eos, blanks=True)
            return float(state.score(passage, words).logs.sum()) / divisor

    def sentence_probability(
        self, sentence: Tokens, *, bos: bool = True, eos: bool = True
    ) -> float:
        """Underflows to 0 for long texts, where `sentence_log_probability` does not."""
        return math.exp(self.sentence_log_probability(sentence, bos=bos, eos=eos))

    def log_probabilities(
        self, text: Text, *, base: float = math.e, bos: bool = True, eos: bool = True
    ) -> Floats:
        """One value for each item, in order, summed over the item's sentences.

        An empty item scores `</s>` after `<s>`. A blank line of a file is no sentence, and gets 0.
        """
        divisor, source = log_of_base(base), resolved(text)
        items = items_of(source, self.tokenizer) if isinstance(source, Files) else source
        batched = self._totals(items, bos, eos, _runs_code(text), not isinstance(source, Files))
        parts = [totals.logs for totals in batched]
        return np.concatenate([np.empty(0), *parts]) / divisor

    def evaluations(
        self, text: Text, *, base: float = math.e, bos: bool = True, eos: bool = True
    ) -> Iterator[Evaluation]:
        """Stream an `Evaluation` for each item, in order."""
        return self.evaluations_by_runs(items_of(text, self.tokenizer), None, base, bos, eos)

    def evaluations_by_runs(
        self, items: Iterable[Tokens], ends_run: EndsRun, base: float, bos: bool, eos: bool
    ) -> Iterator[Evaluation]:
        """Each run is answered, from the model as it is then, before the next is asked for."""
        divisor, normalised = log_of_base(base), self.normalised
        return (
            each
            for number, run in enumerate(runs(items, ends_run))
            for totals in self._totals(
                run if number else self._watched(run), bos, eos, lasting=True
            )
            for each in totals.evaluations(divisor, normalised)
        )

    def evaluate(
        self, text: Text, *, base: float = math.e, bos: bool = True, eos: bool = True
    ) -> Evaluation:
        """The size, log probability and perplexity of a whole text."""
        divisor = log_of_base(base)
        self.require_normalised()
        items = self.held_out(text, "perplexity")
        if isinstance(text, os.PathLike | Files):  # The look would triple the time of one string.
            items = self._watched(items)
        batched = self._totals(items, bos, eos, _runs_code(text))
        result = next(Totals.of_all(batched).evaluations(divisor, True))
        if result.unknown > 50 + result.tokens / 2:
            log.warning("most tokens are unknown; is %s the right tokenizer?", self.tokenizer)
        return result

    def perplexity(self, text: Text, *, bos: bool = True, eos: bool = True) -> float:
        """exp(−log probability / tokens), with unknown words and `</s>` among the tokens."""
        perplexity = self.evaluate(text, bos=bos, eos=eos).perplexity
        if perplexity is None:
            raise UsageError("the text has no sentences, so it has no perplexity; give some text")
        return perplexity

    def predict(
        self,
        context: Tokens | None = None,
        prefix: str = "",
        k: int = 5,
        *,
        min_count: int = 1,
        include_end: bool = False,
    ) -> Rows[Prediction]:
        """The k most probable next words that start with `prefix`; ties in alphabetical order."""
        require_whole_number("k", k, 1)
        self.check_min_count(min_count)
        if not isinstance(prefix, str):
            raise UsageError(f"the prefix is a string, not {prefix!r}; write predict(context, k=5)")
        history = as_context(context, self.tokenizer, self.order)
        start = self.tokenizer.prefix(check_text(prefix))
        with self.state() as state:
            best = best_words(state, state.context_of(history), start, k, min_count, include_end)
        return Rows(Prediction, best)

    def suggest(self, typed: str, k: int = 3, *, min_count: int = 1) -> Rows[Prediction]:
        """The last word of a raw text completed, or after a space the next, as written there.

        Case, accents and one slip are forgiven, each at a cost to the word's probability.
        """
        require_whole_number("k", k, 1)
        self.check_min_count(min_count)
        if not isinstance(typed, str):
            raise UsageError(
                f"suggest takes the text so far as a string, not {type(typed).__name__}"
            )
        if not (tokenizer := self.tokenizer).whole_words:
            raise UsageError(f"suggest needs a model of words, not of {tokenizer}; use predict")
        with self.state() as state:
            parts = taken_apart(typed, tokenizer, self.order, state)
            return Rows(Prediction, Suggestions(state, tokenizer, parts, min_count).best(k))

    def check_min_count(self, min_count: int) -> None:
        require_whole_number("min_count", min_count, 0)

    def generate(
        self,
        prompt: Tokens = "",
        *,
        seed: int | np.random.Generator | None = None,
        max_words: int = 50,
        temperature: float = 1.0,
        top_k: int | None = None,
    ) -> str:
        """Sample one sentence that starts with `prompt` and goes on for up to `max_words`."""
        require_whole_number("max_words", max_words, 0)
        if top_k is not None:
            require_whole_number("top_k", top_k, 1)
        if seed is not None and not isinstance(seed, np.random.Generator):
            require_whole_number("the seed", seed, 0)
        if not (isinstance(temperature, int | float) and 0 <= temperature < math.inf):
            raise UsageError(f"the temperature must be 0 or more, not {temperature!r}")
        tokenizer, random = self.tokenizer, np.random.default_rng(seed)
        blank = not (prompt.strip() if isinstance(prompt, str) else len(prompt))
        tokens = [] if blank else as_phrase(prompt, tokenizer)
        history = as_context(prompt or (), tokenizer, self.order)
        if len(history) < self.order - 1 and history[:1] != [BEGIN]:
            history.insert(0, BEGIN)
        with self.state() as state:
            tokens += sample_sentence(
                state, state.context_of(history), random, max_words, temperature, top_k
            )
        return tokenizer.join([token for token in tokens if token not in (BEGIN, END)])

    def require_normalised(self) -> None:
        if not self.normalised:
            raise UsageError(
                "stupid-backoff gives scores that do not sum to 1, so it has no perplexity; "
                "choose another smoothing, such as kneser-ney"
            )

    def held_out(self, text: Text, call: str) -> Iterable[Tokens]:
        """The items of a text that is to be judged, checked for the usual slips."""
        refuse_file_name(text, call)
        source = resolved(text)
        if isinstance(source, Files):
            self.warn_if_trained_on(source)
        return sentences_of(source, self.tokenizer, call)

    def _watched(self, items: Iterable[Tokens]) -> Iterable[Tokens]:
        def known(tokens: list[str]) -> int:
            totals = Totals.of_all(self._totals([tokens], False, False, lasting=False))
            return len(tokens) - next(totals.evaluations(1, False)).unknown

        return watched(items, known) if self.tokenizer.separators else items

    def _totals(
        self, items: Iterable[Tokens], bos: bool, eos: bool, lasting: bool, blanks: bool = False
    ) -> Iterator[Totals]:
        with self.state(lasting) as state:
            for batch in batches(items, BATCH_CHARACTERS):
                passage, words = passage_of(batch, self.tokenizer, bos, eos, blanks)
                yield Totals.of(passage, state.score(passage, words))
