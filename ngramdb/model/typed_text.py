"""What a keyboard has, taken apart: the sentence so far, and the word that is not finished."""

import re
from typing import NamedTuple

from ngramdb.model.spellings import folded
from ngramdb.model.state import ModelState
from ngramdb.text.tokenizers.base import BEGIN, BREAK, END, Tokenizer, check_text, unix_lines
from ngramdb.text.tokenizers.prose import Prose

_CHARACTERS_A_TOKEN = 40  # Only that much of the text is looked at, for each token that matters.
_MORE = "X"  # Stands for what will be typed next, which may go on with a word or open a sentence.
_STOP = re.compile(r"[.!?…。！？؟।]\W*$")
_LIKELY_END = 0.25


class Typed(NamedTuple):
    history: list[str]  # Begins with `<s>` if the sentence's start is near.
    unfinished: str  # As it was typed, but normalised.
    opens_sentence: bool  # Whether no word comes before it in its sentence.


def _tokens_as_prose(text: str, tokenizer: Tokenizer) -> list[str]:
    """In the case that they were typed in. The last is the unfinished word, and may be empty."""
    prose = Prose(rules=tokenizer.rules, language=tokenizer.language)
    *tokens, last = prose.tokens(text + _MORE)
    return [*tokens, last.removesuffix(_MORE)]


def _tokens_between_spaces(text: str, tokenizer: Tokenizer, state: ModelState) -> list[str]:
    """The model's text may have had its punctuation set apart, as nobody types it."""
    *runs, last = (text + _MORE).split()
    tokens, last, prose = [], last.removesuffix(_MORE), Prose(rules=tokenizer.rules)
    for run in runs:
        token = tokenizer.ready(run)
        is_whole = run.isalnum() or not token or state.follow(state.empty, token)[3]
        tokens += [run] if is_whole else next(prose.split_lines(run))
    key = folded(last)
    if (
        last.isalnum()
        or not last
        or any(own.as_written[key].likeliest for own in state.spellings())
    ):
        return [*tokens, last]
    *before, last = next(prose.split_lines(last + _MORE))
    return [*tokens, *before, last.removesuffix(_MORE)]


def taken_apart(typed: str, tokenizer: Tokenizer, order: int, state: ModelState) -> Typed:
    line = unix_lines(typed[-(reach := _CHARACTERS_A_TOKEN * (order + 2)) :]).rpartition("\n")[2]
    if tokenizer.one_a_line:
        *tokens, unfinished = _tokens_between_spaces(check_text(line), tokenizer, state)
    else:
        *tokens, unfinished = _tokens_as_prose(check_text(line), tokenizer)
    sentence = [] if len(line) >= reach else [BEGIN]
    for at, token in enumerate(tokens):
        if token in (BREAK, BEGIN, END):
            sentence = [BEGIN]
        elif ready := tokenizer.ready(token):
            sentence.append(ready)
            is_near = tokenizer.one_a_line and len(tokens) - at < max(order, 2)
            if is_near and _ends_here(sentence, tokens[at + 1 :], order, state):
                sentence = [BEGIN]
    opens = sentence[:1] == [BEGIN] and not any(map(has_letters, sentence[1:]))
    return Typed(sentence[max(len(sentence) - order + 1, 0) :], unfinished, opens)


def has_letters(token: str) -> bool:
    return any(map(str.isalnum, token))


def _ends_here(sentence: list[str], following: list[str], order: int, state: ModelState) -> bool:
    """A model of lines knows no rules for this, so it is asked whether its lines end so."""
    if not _STOP.search(" ".join(sentence[1:][-3:])):
        return False
    context = state.context_of(sentence[max(len(sentence) - order + 1, 0) :])
    if following and not has_letters(following[0]):  # A closing quote, or the next one's opening.
        return False
    return state.follow(context, END)[0] > _LIKELY_END
