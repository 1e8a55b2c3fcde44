"""KenLM's Python interface over any ngramdb model: `import ngramdb.kenlm as kenlm`.

As in KenLM, logarithms have base 10, and a sentence is split at ASCII white space and its words
looked up as they are, whatever tokenizer the model has.
"""

import math
import os
from collections.abc import Iterator
from enum import IntEnum
from functools import total_ordering
from typing import Any, NamedTuple

from ngramdb import api
from ngramdb.common.errors import NgramDBError, UsageError
from ngramdb.common.outputs import PathLike
from ngramdb.database.location import is_url
from ngramdb.frozen.backoff_model import address_of
from ngramdb.frozen.plain_text import byte_kinds, item_scorer
from ngramdb.frozen.state import FrozenState, ScorerStep
from ngramdb.model.following import Follower
from ngramdb.model.state import FOREIGN_CONTEXT, Context
from ngramdb.text.tokenizers.base import BEGIN, END, UNKNOWN
from ngramdb.text.tokenizers.sentences import UNK

__all__ = ["Config", "FullScoreReturn", "LanguageModel", "Model", "State"]

_KINDS_OF_BYTES = byte_kinds(b" \t\n\r\v\f")
_KINDS_ADDRESS = address_of(_KINDS_OF_BYTES)
_LOG_10 = math.log(10)

LoadMethod = IntEnum(
    "LoadMethod", "LAZY POPULATE_OR_LAZY POPULATE_OR_READ READ PARALLEL_READ", start=0
)
ARPALoadComplain = IntEnum("ARPALoadComplain", "ALL EXPENSIVE NONE", start=0)


class Config:
    """KenLM's options for loading. They can be set, and change nothing."""

    load_method = LoadMethod.POPULATE_OR_READ
    show_progress = True
    arpa_complain = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


class _CannotRead(NgramDBError, OSError):
    """Scripts for KenLM catch `OSError`."""


@total_ordering
class State:
    """A context, which calls write to. A new one is empty."""

    __slots__ = ("_context", "_tokens")

    def __init__(self) -> None:
        self._context: Context = None
        self._tokens: tuple[str, ...] = ()  # From these a changed store works the context out anew.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._context == other._context

    def __lt__(self, other: "State") -> bool:
        return repr(self._context) < repr(other._context)

    def __hash__(self) -> int:
        return hash(self._context)


def _as_bytes(text: str | bytes) -> bytes:
    if not isinstance(text, str | bytes):
        raise TypeError(f"expected a string or bytes, not {type(text).__name__}")
    return text.encode() if isinstance(text, str) else text


def _as_token(word: bytes) -> str:
    try:
        return UNKNOWN if b"\0" in word else word.decode()
    except UnicodeDecodeError:
        return UNKNOWN


class Model:
    """`path` is whatever `ngramdb.load` takes, or a model. Each call sees the latest commit."""

    def __init__(self, path: PathLike | bytes | api.LanguageModel, config: Config | None = None):
        if isinstance(path, api.LanguageModel):
            self._model, name = path, getattr(path, "path", "")
        else:
            name = os.fsdecode(path)
            try:
                self._model = api.load(name)
            except NgramDBError as error:
                raise _CannotRead(f"Cannot read model '{name}' ({error})") from error
        self.path = os.fsencode(os.path.abspath(name) if name and not is_url(name) else name)
        self.order = self._model.order
        self._follower = Follower(self._model)
        self._frozen: FrozenState | None = None
        self._step: ScorerStep | None = None
        if isinstance(self._model, api.FrozenModel):
            self._use_kernels(self._model)

    def _use_kernels(self, model: api.FrozenModel) -> None:
        model.arrays.prepare_states()
        frozen = FrozenState(model.arrays)
        self._frozen, self._score = frozen, item_scorer()
        self._step = frozen.quick_step(
            1.0, lambda context, word: _frozen_step(frozen, context, _as_bytes(word))[:2]
        )

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,), {"path": self.path}

    def __contains__(self, word: str | bytes) -> bool:
        return not self._full_score(State(), _as_bytes(word), State())[2]

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a sentence, or of a fragment without `bos` or `eos`."""
        if self._frozen:
            text = sentence.encode() if type(sentence) is str else _as_bytes(sentence)
            log: float = self._score(self._frozen.arrays.address, text, _KINDS_ADDRESS, bos, eos)
            if log == log:
                return log / _LOG_10
        return math.fsum(own[0] for own in self.full_scores(sentence, bos, eos))

    def perplexity(self, sentence: str | bytes) -> float:
        """Of one whole sentence, with `</s>` among its tokens."""
        return math.pow(10, -self.score(sentence) / (len(_as_bytes(sentence).split()) + 1))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each token: its log10 probability, its n-gram's length, and whether it is unknown."""
        words, state = _as_bytes(sentence).split() + [END.encode()] * bool(eos), State()
        try:
            if not self._frozen:
                self._follower.hold()
            if bos:
                self.BeginSentenceWrite(state)
            scores = [self._full_score(state, word, state) for word in words]
        finally:
            self._follower.release()
        yield from scores

    def BeginSentenceWrite(self, state: State) -> None:
        """Make `state` the one after `<s>`."""
        self._full_score(State(), BEGIN.encode(), state)

    def NullContextWrite(self, state: State) -> None:
        """Make `state` the one with no context."""
        with self._model.state() as held:
            state._context, state._tokens = held.empty, ()

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """The word's log10 probability after `in_state`. The state after it goes to `out_state`."""
        if not self._step:
            return self._full_score(in_state, _as_bytes(word), out_state)[0]
        log, out_state._context = self._step(in_state._context, word)
        return log

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        """As `BaseScore`, with the n-gram's length and whether the word is unknown."""
        return FullScoreReturn(*self._full_score(in_state, _as_bytes(word), out_state))

    def _full_score(self, before: State, word: bytes, after: State) -> tuple[float, int, bool]:
        if self._frozen:
            log, after._context, length, known = _frozen_step(self._frozen, before._context, word)
        elif isinstance(before._context, int):
            raise _foreign_state()
        else:
            history = before._tokens, before._context
            log, history, length, known = self._follower.step(history, _as_token(word))
            after._tokens, after._context = history
        return log, max(length, 1), not known


class LanguageModel(Model):
    """KenLM's older name for `Model`."""


def _foreign_state() -> UsageError:
    return UsageError("that State is from another model; write it anew with BeginSentenceWrite")


def _frozen_step(
    frozen: FrozenState, context: Context, word: bytes
) -> tuple[float, Context, int, bool]:
    number = frozen.id_of_bytes(word)
    try:
        return *frozen.listed_log(context or frozen.empty, number), number != UNK
    except FOREIGN_CONTEXT:
        raise _foreign_state() from None
