"""Sampling a sentence, each word from the model's whole distribution without `<unk>`."""

import numpy as np

from ngramdb.common.arrays import Floats
from ngramdb.common.errors import UsageError
from ngramdb.model.state import Context, ModelState
from ngramdb.text.tokenizers.base import END

_BLOCK = 512


def sample_sentence(
    state: ModelState,
    context: Context,
    random: np.random.Generator,
    max_words: int,
    temperature: float,
    top_k: int | None,
) -> list[str]:
    vocabulary = state.vocabulary()
    words: list[str] = []
    while len(words) < max_words:
        weights = state.distribution(context)
        if not weights.any():
            if words:
                break
            raise UsageError(
                "this model gives no word a chance after that prompt; "
                "use a smoothing that backs off, such as kneser-ney"
            )
        word = vocabulary[_draw(_shaped(weights, temperature, top_k), random)]
        if word == END:
            break
        words.append(word)
        context = state.follow(context, word)[1]
    return words


def _shaped(weights: Floats, temperature: float, top_k: int | None) -> Floats:
    if temperature == 0:
        temperature, top_k = 1, 1
    if top_k is not None and top_k < len(weights):
        least = np.partition(weights, -top_k)[-top_k]
        chosen = weights > least
        chosen[(weights == least).nonzero()[0][: top_k - chosen.sum()]] = True
        weights = weights * chosen
    return weights if temperature == 1 else (weights / weights.max()) ** (1 / temperature)


def _draw(weights: Floats, random: np.random.Generator) -> int:
    """First a block and then a word in it, which spares a running sum over the vocabulary."""
    blocks = np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK))
    start = _BLOCK * int(random.choice(len(blocks), p=blocks / blocks.sum()))
    block = weights[start : start + _BLOCK]
    return start + int(random.choice(len(block), p=block / block.sum()))
