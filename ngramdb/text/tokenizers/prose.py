"""The `prose` tokenizer: sentences found in running text, then words and punctuation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from ngramdb.text.tokenizers.base import BREAK, Tokenizer, pieces
from ngramdb.text.tokenizers.boundaries import sentence_starts
from ngramdb.text.tokenizers.wrapping import SOFT, unwrapped, without_soft_breaks

_INNER_APOSTROPHE = re.compile(r"’(?<=\w’)(?=\w)")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
_CLOSING = frozenset(",.;:!?)]}%…”’»।॥،؛؟")
_OPENING = frozenset("([{“‘„‚«¿¡$£€")
# The marks that may close each mark that opens. Some do either, depending on the language.
_CLOSED_BY = {
    '"': '"',
    "'": "'",
    "_": "_",
    "“": "”",
    "‘": "’",
    "„": "“”",
    "‚": "‘’",
    "«": "»",
    "»": "«»",
}
_WIDE = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uff65]"


@cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern)


class Prose(Tokenizer):
    name = "prose"
    one_a_line = False

    @property
    def loses_text(self) -> bool:
        return True

    def normalize(self, text: str) -> str:
        return _INNER_APOSTROPHE.sub("'", super().normalize(text))

    def prefix(self, typed: str) -> str:
        return self.ready(typed + "x")[:-1]  # More is to come, so a last ’ is inside the word.

    def unwrap(self, blocks: Iterable[str], wrapped: bool | None = None) -> Iterator[str]:
        if self.rules.drops_colours:
            blocks = (_COLOUR_CODE.sub("", own) if "\x1b" in own else own for own in blocks)
        return unwrapped(super().unwrap(blocks), wrapped, self.rules.mends_hyphens)

    def find_sentences(self, block: str) -> str:
        pattern = _compiled(self.rules.pattern)
        starts = sentence_starts(block.replace(SOFT, " "), self.language, pattern)
        return BREAK.join(block[start:end] for start, end in pairwise([0, *starts, len(block)]))

    def sentence_lines(self, marked: str) -> str:
        return without_soft_breaks(marked).replace(BREAK, "\n")

    def split_lines(self, lines: str) -> Iterator[list[str]]:
        find = _compiled(self.rules.pattern).findall
        for piece in pieces(lines):
            tokens: list[str] = []
            for run in self.spaced(piece).replace("\n", f" {BREAK} ").split():
                if run == BREAK or (run.isascii() and run.isalnum()):
                    tokens.append(run)
                else:
                    tokens += find(run)
            yield tokens

    def join(self, tokens: Sequence[str]) -> str:
        parts: list[str] = []
        still_open: list[str] = []
        glued = True
        for at, token in enumerate(tokens):
            closes = bool(still_open) and token in _CLOSED_BY[still_open[-1]] and len(token) == 1
            opens = not closes and (
                token in _OPENING or _opens_a_pair(token, tokens[at + 1 : at + 200])
            )
            if closes:
                still_open.pop()
            elif opens and token in _CLOSED_BY:
                still_open.append(token)
            # A lone apostrophe ends a word, as in "the dogs' bone".
            clings = closes or (not opens and (token[0] in _CLOSING or token == "'"))
            wide = not token.isascii() and bool(re.match(_WIDE, token))
            parts.append(token if glued or clings or wide else " " + token)
            glued = wide or opens
        return "".join(parts)


def _opens_a_pair(token: str, following: Sequence[str]) -> bool:
    if token not in _CLOSED_BY or not following:
        return False
    if token == '"':
        return following[0][0] not in ",.;:"
    return following[0][0] not in _CLOSING and any(mark in following for mark in _CLOSED_BY[token])
