"""A model behind flashlight-text's `LM` interface, with the log10 scores of its `KenLM`."""

from collections import deque
from typing import Any

from flashlight.lib.text.decoder import LM, LMState

from ngramdb.api import LanguageModel
from ngramdb.common.answers import Answers
from ngramdb.common.errors import UsageError
from ngramdb.model.following import NO_HISTORY, Follower, History
from ngramdb.text.tokenizers.base import BEGIN, END, UNKNOWN

_FINISH = -1  # In place of a word's index.
_UTTERANCES_AT_ONCE = 4  # In one thread.


class _Utterances(Follower):
    def __init__(self, model: LanguageModel) -> None:
        super().__init__(model)
        # The latest first. The decoder's states cannot carry anything, and go by identity.
        self.histories: deque[dict[LMState, History]] = deque(maxlen=_UTTERANCES_AT_ONCE)

    def history_of(self, state: LMState) -> History:
        for histories in self.histories:
            if history := histories.get(state):
                return history
        raise UsageError(
            f"this state is from before the last {_UTTERANCES_AT_ONCE} utterances, or from another "
            "model or thread; call for_flashlight once for each decoder"
        )


class FlashlightModel(LM):  # type: ignore[misc]
    def __init__(self, model: LanguageModel, dictionary: Any) -> None:
        super().__init__()
        self._follower, ready = _Utterances(model), model.tokenizer.ready
        # Looked up when first met, so the dictionary may grow.
        self._tokens = Answers[int, str](
            lambda index: ready(dictionary.get_entry(index)) or UNKNOWN
        )
        self._answers: dict[tuple[LMState, int], tuple[LMState, float]] = {}
        self._root: LMState = None

    def start(self, start_with_nothing: bool) -> LMState:
        self._follower.release()
        self._answers, self._root = {}, (root := LMState())
        self._follower.histories.appendleft(
            {root: NO_HISTORY if start_with_nothing else ((BEGIN,), None)}
        )
        return root

    def score(self, state: LMState, index: int) -> tuple[LMState, float]:
        if answer := self._answers.get((state, index)):  # It asks again in every frame.
            return answer
        # Filling a lexicon's trie scores first words only, and has no `finish` to let go in.
        if not (self._follower.held or state is self._root):
            self._follower.hold()
        return self._followed(state, index, self._tokens[index])

    def finish(self, state: LMState) -> tuple[LMState, float]:
        self._follower.release()
        return self._answers.get((state, _FINISH)) or self._followed(state, _FINISH, END)

    def _followed(self, state: LMState, index: int, token: str) -> tuple[LMState, float]:
        follower, child = self._follower, LMState()
        log, follower.histories[0][child], _, _ = follower.step(follower.history_of(state), token)
        answer = self._answers[state, index] = child, log
        return answer
