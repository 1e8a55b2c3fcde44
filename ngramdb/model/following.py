"""Steps for other tools, whose states may outlive the revision that they were made in."""

import math
import threading
from contextlib import ExitStack

from ngramdb.model.base import LanguageModel
from ngramdb.model.state import FOREIGN_CONTEXT, Context, ModelState, Step

# The last few tokens, and what some revision of the model made of them, or None.
History = tuple[tuple[str, ...], Context]
NO_HISTORY: History = (), None


def _stepped(state: ModelState, history: History, token: str) -> Step:
    """With a log10 in place of the probability."""
    tokens, context = history
    try:
        step = state.follow(context, token) if context else None
    except FOREIGN_CONTEXT:
        step = None
    probability, context, length, known = step or state.follow(state.context_of(tokens), token)
    return math.log10(probability) if probability else -math.inf, context, length, known


class Follower(threading.local):
    """Each step reads the latest state, unless this thread holds one."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.held: ModelState | None = None
        self._holding = ExitStack()
        self._steps: dict[tuple[Context, str], Step] = {}  # Many of a beam end alike.
        self._longest = model.order - 1

    def hold(self) -> None:
        """The latest state, until `release`."""
        self.release()
        self.held = self._holding.enter_context(self.model.state(lasting=True))

    def release(self) -> None:
        self.held, self._steps = None, {}
        self._holding.close()

    def step(self, history: History, token: str) -> tuple[float, History, int, bool]:
        """A log10, the history after it, its n-gram's length, and whether the token is known."""
        tokens, context = history
        if not (step := self._steps.get((context, token))):
            if self.held:
                step = _stepped(self.held, history, token)
                if context:
                    self._steps[context, token] = step
            else:
                with self.model.state() as state:
                    step = _stepped(state, history, token)
        log, context, length, known = step
        return log, ((*tokens, token)[len(tokens) >= self._longest :], context), length, known

    def has_prefix(self, prefix: str) -> bool:
        if self.held:
            return self.held.has_prefix(prefix)
        with self.model.state() as state:
            return state.has_prefix(prefix)
