"""Any model in a speech decoder. Each utterance reads a store as it is then, with no rebuild."""

from collections.abc import Sequence
from typing import Any

from ngramdb.api import LanguageModel, Store, load
from ngramdb.common.errors import UsageError, import_extra
from ngramdb.common.outputs import PathLike

__all__ = ["for_flashlight", "for_pyctcdecode"]


def _as_model(model: LanguageModel | Store | PathLike) -> LanguageModel:
    if isinstance(model, Store):
        return model.model()
    return model if isinstance(model, LanguageModel) else load(model)


def for_pyctcdecode(
    model: LanguageModel | Store | PathLike,
    labels: Sequence[str],
    *,
    alpha: float | None = None,
    beta: float | None = None,
    unk_score_offset: float | None = None,
    lm_score_boundary: bool | None = None,
) -> Any:
    """A ready `BeamSearchDecoderCTC`. The options, and their defaults, are `build_ctcdecoder`'s."""
    if not (model := _as_model(model)).tokenizer.whole_words:
        raise UsageError(
            f"pyctcdecode scores whole words, and this model's tokens are {model.tokenizer}; "
            "`rebuild --tokenizer whitespace` makes one of words"
        )
    import_extra("pyctcdecode", "pyctcdecode")
    from ngramdb.decoders.ctc import Decoder

    decoder = Decoder(model, list(labels))
    decoder.reset_params(alpha, beta, unk_score_offset, lm_score_boundary)
    return decoder


def for_flashlight(model: LanguageModel | Store | PathLike, dictionary: Any) -> Any:
    """An `LM` for flashlight-text, in place of `KenLM(path, dictionary)`."""
    import_extra("flashlight.lib.text.decoder", "flashlight")
    from ngramdb.decoders.flashlight import FlashlightModel

    return FlashlightModel(_as_model(model), dictionary)
