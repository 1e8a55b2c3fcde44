"""Changing the text that a store keeps, by the places of its words.

The text is cut into runs between spaces, which are tokenised again to see how many words each
holds. Only a run that changes is spelled anew, from its tokens:

    text     She said "Hunter2," twice        blanking word 3
    words    1   1    4          1            She said "<unk>," twice
"""

import re

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.text.tokenizers.base import BEGIN, BREAK, END, UNKNOWN, Tokenizer
from ngramdb.text.tokenizers.wrapping import SOFT, SOFT_HYPHEN

# A word that goes on after a line's hyphen is one run.
_RUN = re.compile(rf"((?:[^ \t\n{SOFT}\0]+(?:(?<=[-{SOFT_HYPHEN}]){SOFT}[ \t]*)?)+)")
_LINE = re.compile(r"([^\n]+)")


def _tokens_of_each(runs: list[str], tokenizer: Tokenizer) -> list[list[str]]:
    found: list[list[str]] = [[]]
    for tokens in tokenizer.split_lines(tokenizer.sentence_lines("\n".join(runs))):
        for token in tokens:
            if token == BREAK:
                found.append([])
            else:
                found[-1].append(token)
    return found


def _respelled(tokens: list[str], tokenizer: Tokenizer) -> str:
    if not tokenizer.splits_at_spaces:
        return tokenizer.join(tokens)
    glued = "".join(tokens)
    return glued if _tokens_of_each([glued], tokenizer) == [tokens] else " ".join(tokens)


def edited(marked: str, tokenizer: Tokenizer, words: int, places: Ints, blank: bool) -> str | None:
    """With the words at these sorted places turned into `<unk>` if `blank`, and else left out.

    None if the text does not have that many words, since nothing could then be sure to be gone.
    """
    parts = (_RUN if tokenizer.splits_at_spaces else _LINE).split(marked)
    tokens = _tokens_of_each(parts[1::2], tokenizer)
    sizes = np.array([len(own) - own.count(BEGIN) - own.count(END) for own in tokens])
    if sizes.sum() != words:
        return None
    ends, chosen = sizes.cumsum(), set(places.tolist())
    for run in np.unique(ends.searchsorted(places, "right")).tolist():
        place, remaining = int(ends[run] - sizes[run]), []
        for token in tokens[run]:
            is_word = token not in (BEGIN, END)
            remaining += [UNKNOWN] * blank if is_word and place in chosen else [token]
            place += is_word
        line_breaks = f" {SOFT}" * parts[2 * run + 1].count(SOFT)
        parts[2 * run + 1] = _respelled(remaining, tokenizer) + line_breaks
    return "".join(parts)
