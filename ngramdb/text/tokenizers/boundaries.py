"""Where sentences end within a line. sentencex proposes the places, and a few are then vetoed."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

_WINDOW = 1 << 13
_LONGEST_ADDRESS = 300
_SAMPLE = 1 << 11
# A guess from less text than this can only veto what the rules for English propose.
_ENOUGH_TO_TELL = 300
_CLOSE_IN_NATS = 6
_QUOTATION = re.compile(r"[\"“„«「][^\"“”„«»「」]{8,}|(?<!\w)['‘](?:[^'‘’]|['’](?=\w)){8,}")
_GLUED_TITLE = re.compile(r"[-—_“‘„«]([A-ZА-Я]\w{1,4}\.\s+)$")
_CITATION_OR_INITIALS = re.compile(r"\.(?:\s*\[[\d,;\s–-]+\]|\s*\(\d{4}\w?\)|\w\.)\s*$")


@cache
def _may_hold_two() -> Any:
    """Finds a stop that has a word after it, and takes the rest of its line."""
    import regex

    return regex.compile(r"[\p{Sentence_Terminal}…\u037e][^\w\n]*+\w[^\n]*")


def likely_languages(text: str) -> list[str]:
    """The best guess, and any that come close."""
    import py3langid  # It takes half a second to load its model.

    if len(text) > _SAMPLE:  # From all over, as a book may open with a notice in English.
        step = len(text) // 8
        text = " ".join(text[at : at + _SAMPLE // 8] for at in range(step // 2, len(text), step))
    ranked = py3langid.rank(text)[:3]
    return [language for language, score in ranked if score >= ranked[0][1] - _CLOSE_IN_NATS]


def sentence_starts(text: str, language: str | None, token_pattern: Any) -> Iterator[int]:
    """Those that follow another sentence on their line."""
    is_short = language is None and len(text) < _ENOUGH_TO_TELL
    for stop in _may_hold_two().finditer(text):
        begins = text.rfind("\n", 0, stop.start()) + 1
        line = text[begins : stop.end()]
        if is_short:
            cuts = _cuts(line, "en")
            guesses = likely_languages(text) if "." in line[: max(cuts, default=0)] else ["en"]
            for guess in [] if "en" in guesses else guesses:
                cuts = sorted(set(cuts) & set(_cuts(line, guess)))
        else:
            language = language or likely_languages(text)[0]
            cuts = _cuts(line, language)
        yield from (begins + cut for cut in cuts if not _is_in_token(line, cut, token_pattern))


def _proposed(text: str, language: str) -> list[int]:
    import sentencex

    found, position = [], 0
    for sentence in sentencex.segment(language, text):
        position = text.find(stripped := sentence.strip(), position)
        if position < 0:
            break
        if stripped:
            found.append(position)
        position += len(stripped)
    return found[1:]


def _cuts(line: str, language: str) -> list[int]:
    """A long line is taken a window at a time, each starting at the last sentence found."""
    found, start = [0], 0
    while start < len(line):
        window = line[start : start + _WINDOW]
        cuts = set(_proposed(window, language))
        # The segmenter keeps a quotation whole, but a speech is many sentences.
        for speech in _QUOTATION.finditer(window):
            if _may_hold_two().search(speech[0]):
                cuts.update(speech.start() + 1 + cut for cut in _proposed(speech[0][1:], language))
        found += (start + cut for cut in sorted(cuts) if not _is_false(window, cut, language))
        more = start + _WINDOW < len(line)
        start = found[-1] if more and found[-1] > start else start + _WINDOW
    return found[1:]


def _is_false(text: str, cut: int, language: str) -> bool:
    if text[cut].islower() and _CITATION_OR_INITIALS.search(text, max(cut - 30, 0), cut):
        return True  # As in "Brook et al. [1999] measured it".
    # The segmenter misses a title that is glued to a dash or a quote; alone, it knows it.
    title = _GLUED_TITLE.search(text, max(cut - 10, 0), cut)
    return title is not None and len(title[1]) not in _proposed(
        title[1] + text[cut : cut + 20], language
    )


def _is_in_token(line: str, cut: int, token_pattern: Any) -> bool:
    """As the `?` of an address is."""
    if line[cut - 1] not in ".?!":
        return False
    start = max(line.rfind(" ", max(cut - _LONGEST_ADDRESS, 0), cut) + 1, cut - _LONGEST_ADDRESS)
    tokens = token_pattern.finditer(line, start, cut + _LONGEST_ADDRESS)
    return any(token.start() < cut < token.end() for token in tokens)
