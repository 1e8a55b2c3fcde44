"""The exact top k without scoring the vocabulary.

Score a shortlist. If its k-th word beats the ceiling on all other words, that is the answer;
otherwise ask for a longer list.
"""

from typing import NamedTuple

from ngramdb.model.state import Context, ModelState
from ngramdb.text.tokenizers.base import END, MARKERS


class Prediction(NamedTuple):
    word: str
    probability: float


def best_words(
    state: ModelState,
    context: Context,
    prefix: str,
    k: int,
    min_count: int,
    include_end: bool,
) -> list[Prediction]:
    first_size = size = k + k // 2 + 4
    while True:
        shortlist = state.shortlist(context, prefix, size, thorough=size > first_size)
        words = list(set(shortlist.words).difference(MARKERS))
        if include_end and END.startswith(prefix):
            words.append(END)
        negated = (-state.after(context, words, min_count)[0]).tolist() if words else []
        ranked = sorted(zip(negated, words, strict=True))[:k]
        best = [Prediction(word, -value) for value, word in ranked if value < 0]
        if shortlist.ceiling == 0:
            return best
        if len(best) == k:
            last, ties_after = best[-1], shortlist.ties_after
            if last.probability > shortlist.ceiling or (ties_after and last.word <= ties_after):
                return best
        size *= 4
