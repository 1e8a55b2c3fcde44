"""A model behind pyctcdecode's interface, with the scores that its own class makes of KenLM's."""

from typing import Any

from pyctcdecode import Alphabet, BeamSearchDecoderCTC, constants
from pyctcdecode.language_model import AbstractLanguageModel

from ngramdb.api import LanguageModel
from ngramdb.model.following import NO_HISTORY, Follower, History
from ngramdb.text.tokenizers.base import BEGIN, END, UNKNOWN


class _Fused(AbstractLanguageModel):  # type: ignore[misc]
    def __init__(self, model: LanguageModel) -> None:
        self.alpha: float = constants.DEFAULT_ALPHA
        self.beta: float = constants.DEFAULT_BETA
        self.unk_score_offset: float = constants.DEFAULT_UNK_LOGP_OFFSET
        self.score_boundary: bool = constants.DEFAULT_SCORE_LM_BOUNDARY
        self.follower, self._order, self._ready = (
            Follower(model),
            model.order,
            model.tokenizer.ready,
        )

    def reset_params(self, **params: Any) -> None:
        for name, value in params.items():
            setattr(self, name, value)

    @property
    def order(self) -> int:
        return self._order

    def get_start_state(self) -> History:
        return self.follower.step(NO_HISTORY, BEGIN)[1] if self.score_boundary else NO_HISTORY

    def score_partial_token(self, partial_token: str) -> float:
        """The model is asked, as a list of its words would go out of date."""
        if self.follower.has_prefix(self._ready(partial_token)):
            return 0.0
        return self.unk_score_offset * max(len(partial_token) / int(constants.AVG_TOKEN_LEN), 1)

    def score(
        self, prev_state: History, word: str, is_last_word: bool = False
    ) -> tuple[float, History]:
        log, history, _, known = self.follower.step(prev_state, self._ready(word) or UNKNOWN)
        if not known:
            log += self.unk_score_offset
        if is_last_word and self.score_boundary:
            log += self.follower.step(history, END)[0]
        return self.alpha * log * constants.LOG_BASE_CHANGE_FACTOR + self.beta, history


class Decoder(BeamSearchDecoderCTC):  # type: ignore[misc]
    def __init__(self, model: LanguageModel, labels: list[str]) -> None:
        super().__init__(Alphabet.build_alphabet(labels), _Fused(model))

    def decode_beams(self, *arguments: Any, **options: Any) -> Any:
        """Every way to decode comes here, once for each utterance."""
        follower = self._language_model.follower
        try:
            follower.hold()
            return super().decode_beams(*arguments, **options)
        finally:
            follower.release()
