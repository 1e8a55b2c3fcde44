"""The `prose` tokenizer: sentences found in running text, then words and punctuation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from ngramdb.text.tokenizers.base import BREAK, MARKER_PATTERN, Tokenizer, pieces

# Hard wrapping is judged on this many lines at most, which bounds memory.
_PARAGRAPH_LINES = 400
_WRAP_WIDTHS = range(40, 121)
_SEGMENT_WINDOW = 1 << 13

_CYRILLIC = re.compile("[а-яё]{3}")
_GERMAN = re.compile(r"ß|\b(?:und|der|das|ist|nicht|ein|eine|für|auf|ich|sich|zu|im|wir|wurde)\b")
_QUOTATION = re.compile(r"[\"“„«「][^\"“”„«»「」]{8,}|(?<!\w)['‘](?:[^'‘’]|['’](?=\w)){8,}")
_GLUED_TITLE = re.compile(r"[-—_“‘„«]([A-ZА-Я]\w{1,4}\.\s+)$")
_INNER_APOSTROPHE = re.compile(r"’(?<=\w’)(?=\w)")
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_CLOSING = frozenset(",.;:!?)]}%…”’»")
_OPENING = frozenset("([{“‘„«¿¡$£€")
_WIDE = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uff65]")


@cache
def _token_pattern() -> Any:
    import regex

    letter = rf"[[\p{{L}}\p{{N}}\p{{M}}\u00ad\u200c\u200d]--[{UNSPACED_SCRIPTS}]]"
    # Apostrophes, hyphens and underscores join letters; points, commas and colons join digits.
    joint = r"(?:['\-_]|(?<=\d)[.,:](?=\d))"
    word = rf"{letter}+(?:{joint}{letter}+)*"
    return regex.compile(rf"(?V1){word}|{MARKER_PATTERN}|\x00|\.{{2,}}|-{{2,}}|(?=\S)\X")


def _rejoin(lines: list[str]) -> str:
    """A paragraph's lines, joined wherever the next word would not have fitted on the line."""
    width = max(map(len, lines), default=0)
    full = [len(line) + len(after.split()[0]) >= 0.75 * width for line, after in pairwise(lines)]
    if width not in _WRAP_WIDTHS or sum(full) < 0.6 * len(full):
        full = [False] * len(full)
    joints = [" " if joined else "\n" for joined in full] + ["\n"]
    return "".join(line + joint for line, joint in zip(lines, joints, strict=False))


def _boundaries(text: str, language: str) -> list[int]:
    """Where each sentence but the first begins."""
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


def _sentences(line: str) -> Iterator[str]:
    begun = start = 0
    while start < len(line):
        window = line[start : start + _SEGMENT_WINDOW]
        # Abbreviations and ordinals differ by language: "г. Москва", "am 3. Mai".
        language = "ru" if _CYRILLIC.search(window) else "de" if _GERMAN.search(window) else "en"
        cuts = set(_boundaries(window, language))
        # The segmenter keeps a quotation whole, but a speech is many sentences.
        for speech in _QUOTATION.finditer(window):
            cuts.update(speech.start() + 1 + cut for cut in _boundaries(speech[0][1:], language))
        for cut in sorted(cuts):
            # It also misses a title that is glued to a dash or a quote; alone, it knows it.
            title = _GLUED_TITLE.search(window, max(cut - 10, 0), cut)
            if title and len(title[1]) not in _boundaries(
                title[1] + window[cut : cut + 20], language
            ):
                continue
            yield line[begun : start + cut]
            begun = start + cut
        more = start + _SEGMENT_WINDOW < len(line)
        start = begun if more and begun > start else start + _SEGMENT_WINDOW
    yield line[begun:]


class Prose(Tokenizer):
    name = "prose"
    one_a_line = False

    def normalize(self, text: str) -> str:
        return _INNER_APOSTROPHE.sub("'", super().normalize(text))

    def prefix(self, typed: str) -> str:
        return self.ready(typed + "x")[:-1]  # More is to come, so a last ’ is inside the word.

    def unwrap(self, blocks: Iterable[str]) -> Iterator[str]:
        paragraph: list[str] = []
        for block in blocks:
            finished = []
            for line in block.removesuffix("\n").split("\n"):
                line = line.rstrip()
                if not line or len(paragraph) >= _PARAGRAPH_LINES or len(line) > _SEGMENT_WINDOW:
                    finished.append(_rejoin(paragraph))
                    paragraph = []
                if line:
                    paragraph.append(line)
            yield "".join(finished)
        yield _rejoin(paragraph)

    def sentence_lines(self, block: str) -> str:
        return "\n".join(sentence for line in block.split("\n") for sentence in _sentences(line))

    def split_lines(self, block: str) -> Iterator[list[str]]:
        find = _token_pattern().findall
        for piece in pieces(block):
            tokens: list[str] = []
            for chunk in self.normalize(piece).replace("\n", f" {BREAK} ").split():
                if chunk.isascii() and chunk.isalnum():
                    tokens.append(chunk)
                else:
                    tokens += find(chunk)
            yield tokens

    def join(self, tokens: Sequence[str]) -> str:
        parts: list[str] = []
        glued, quoting = True, False
        for token in tokens:
            closes = token[0] in _CLOSING or (token == '"' and quoting)
            wide = bool(_WIDE.match(token))
            parts.append(token if glued or closes or wide else " " + token)
            glued = wide or token in _OPENING or (token == '"' and not quoting)
            quoting ^= token == '"'
        return "".join(parts)
