"""Scoring a word at a time, as decoders and keyboards do."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NoReturn, Self
from weakref import WeakSet

import numpy as np

from ngramdb.common.answers import Answers
from ngramdb.common.arrays import Floats
from ngramdb.common.errors import NgramDBError, UsageError
from ngramdb.model.state import FOREIGN_CONTEXT, Context, ModelState
from ngramdb.model.totals import log_of_base
from ngramdb.text.arguments import ready_tokens
from ngramdb.text.tokenizers.base import BEGIN, UNKNOWN, Tokenizer


def is_in_vocabulary(state: ModelState, token: str) -> bool:
    return token == UNKNOWN or (token != BEGIN and state.follow(state.empty, token)[3])


def whole_vocabulary(state: ModelState) -> list[str]:
    return [*state.vocabulary(), UNKNOWN]


def whole_distribution(state: ModelState, context: Context) -> Floats:
    unknown = state.follow(context, UNKNOWN)[0]
    return np.append(state.distribution(context), unknown)


def _refusing(cause: str) -> Answers[str, str]:
    def refuse(word: object) -> NoReturn:
        raise UsageError(f"this scorer {cause}; ask the model for another")

    return Answers(refuse)


def _disown_scorers() -> None:
    """A child must neither use nor end its parent's read."""
    for scorer in list(_reading):
        _parents_reads.append(scorer._held.pop_all())
        scorer._tokens, scorer._lock = _refusing("is the parent process's"), threading.Lock()


_reading: "WeakSet[Scorer]" = WeakSet()
_parents_reads: list[ExitStack] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_scorers)


class Scorer:
    """One committed state of a model, for as long as it is open. Get it from `model.scorer()`.

    `start` is the state after `<s>`, and `empty` has no context. States are small, immutable and
    hashable, and equal when every future score is equal.
    """

    survives_a_fork = False

    def __init__(
        self, held: AbstractContextManager[ModelState], tokenizer: Tokenizer, base: float
    ) -> None:
        self._scale = 1 / log_of_base(base)
        self._tokens = Answers[str, str](lambda word: ready_tokens([word], tokenizer)[0])
        with ExitStack() as stack:
            self._state = stack.enter_context(held)
            self.empty: Context = self._state.empty
            self.start: Context = self._state.context_of([BEGIN])
            self._held = stack.pop_all()
        self._lock = threading.Lock()  # Threads that share it share a connection.
        if not self.survives_a_fork:
            _reading.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise UsageError("a scorer holds one state open and cannot be pickled; pickle its model")

    def close(self) -> None:
        """Let go of the store, whose log cannot shrink while a scorer is open."""
        with self._lock:
            self._tokens = _refusing("is closed")
            self._held.close()

    def step(self, state: Context, word: str, /) -> tuple[float, Context]:
        """One token's log probability, and the state after it."""
        try:
            with self._lock:
                token = self._tokens[word]
                log, following = self._scored(state, token)
        except FOREIGN_CONTEXT as error:
            raise self._explained(error, word) from None
        return -math.inf if token == BEGIN else log, following

    def _scored(self, state: Context, token: str) -> tuple[float, Context]:
        probability, following, _, _ = self._state.follow(state, token)
        return math.log(probability) * self._scale if probability else -math.inf, following

    def _explained(self, error: Exception, word: object) -> Exception:
        if isinstance(error, NgramDBError):
            return error
        if not isinstance(word, str):
            return UsageError(f"the word is one string, not {word!r}; write step(state, word)")
        return UsageError(
            "that state is from another model, or from this one before it changed; begin again "
            "with this scorer's `start` or `empty`"
        )

    @contextmanager
    def _open_state(self) -> Iterator[ModelState]:
        with self._lock:
            self._tokens[UNKNOWN]  # Refused once it is closed.
            yield self._state

    def __contains__(self, word: object) -> bool:
        with self._open_state() as state:
            return (
                bool(word) and isinstance(word, str) and is_in_vocabulary(state, self._tokens[word])
            )

    def has_prefix(self, prefix: str) -> bool:
        """Whether some word of the vocabulary starts so."""
        with self._open_state() as state:
            return state.has_prefix(prefix and self._tokens[prefix])

    def vocabulary(self) -> list[str]:
        """As the model's, for this committed state."""
        with self._open_state() as state:
            return whole_vocabulary(state)

    def distribution(self, state: Context) -> Floats:
        """The probability, not its logarithm, of each word of `vocabulary` after a state."""
        try:
            with self._open_state() as held:
                return whole_distribution(held, state)
        except FOREIGN_CONTEXT as error:
            raise self._explained(error, "") from None
