"""What a keyboard has, taken apart: the sentence so far, and the word that is not finished."""

import re
from typing import NamedTuple

from ngramdb.model.spellings import folded
from ngramdb.model.state import Context, ModelState
from ngramdb.text.tokenizers.base import BEGIN, BREAK, END, Tokenizer, check_text, unix_lines
from ngramdb.text.tokenizers.prose import Prose

_CHARACTERS_A_TOKEN = 40  # Only that much of the text is looked at, for each token that matters.
_MORE = "X"  # Stands for what will be typed next, which may go on with a word or open a sentence.
_STOP = re.compile(r"[.!?…。！？؟।]\W*$")
_LIKELY_END = 0.25
_FAR_LIKELIER = 10


class Typed(NamedTuple):
    context: Context
    unfinished: str  # As it was typed, but normalised.
    opens_sentence: bool  # Whether no word comes before it in its sentence.


def _begins_a_word(run: str, state: ModelState) -> bool:
    """As `bob@` does, for a model that knows an address."""
    key = folded(run)
    return has_letters(run) and any(own.as_written[key].likeliest for own in state.spellings())


def _tokens_as_prose(text: str, tokenizer: Tokenizer, state: ModelState) -> list[str]:
    """In the case that they were typed in. The last is the unfinished word, and may be empty."""
    prose, run = Prose(rules=tokenizer.rules, language=tokenizer.language), _last_run(text)
    if not run.isalnum() and _begins_a_word(run, state):
        return [*prose.tokens(text.removesuffix(run) + _MORE)[:-1], prose.prefix(run)]
    *tokens, last = prose.tokens(text + _MORE)
    return [*tokens, last.removesuffix(_MORE)]


def _last_run(text: str) -> str:
    return (text + _MORE).rsplit(maxsplit=1)[-1].removesuffix(_MORE)


def _tokens_between_spaces(text: str, tokenizer: Tokenizer, state: ModelState) -> list[str]:
    """The model's text may have had its punctuation set apart, as nobody types it."""
    tokens, last, prose = [], _last_run(text), Prose(rules=tokenizer.rules)
    for run in text.removesuffix(last).split():
        token = tokenizer.ready(run)
        is_whole = run.isalnum() or not token or state.follow(state.empty, token)[3]
        tokens += [run] if is_whole else next(prose.split_lines(run))
    if last.isalnum() or not last or _begins_a_word(last, state):
        return [*tokens, last]
    *before, last = next(prose.split_lines(last + _MORE))
    return [*tokens, *before, last.removesuffix(_MORE)]


def _as_meant(history: list[str], state: ModelState) -> Context:
    """A word without its capital or accent is taken for the proper one, if that is far likelier."""
    spellings, context = state.spellings(), state.empty
    others = [{form for own in spellings for form in own.commoner_forms(word)} for word in history]
    if not any(others):
        return state.context_of(history)
    for token, forms in zip(history, others, strict=True):
        probability, following, _, is_known = state.follow(context, token)
        least = probability * is_known * _FAR_LIKELIER
        for form in sorted(forms):
            probability, after_form, _, is_known = state.follow(context, form)
            if is_known and probability > least:
                least, following = probability, after_form
        context = following
    return context


def taken_apart(typed: str, tokenizer: Tokenizer, order: int, state: ModelState) -> Typed:
    line = unix_lines(typed[-(reach := _CHARACTERS_A_TOKEN * (order + 2)) :]).rpartition("\n")[2]
    if tokenizer.one_a_line:
        *tokens, unfinished = _tokens_between_spaces(check_text(line), tokenizer, state)
    else:
        *tokens, unfinished = _tokens_as_prose(check_text(line), tokenizer, state)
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
    return Typed(_as_meant(sentence[max(len(sentence) - order + 1, 0) :], state), unfinished, opens)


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
