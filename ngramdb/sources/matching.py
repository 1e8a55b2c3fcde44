"""Where a secret stands: inside one token, or spread over a run of them.

A secret is found in any letter case. It must stand apart: `hunter2` is in `pw=Hunter2,` and not in
`hunter22`. Where it is there but does not stand apart, it is found too, so that it can be listed.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Ints
from ngramdb.text.tokenizers.base import BREAK, Tokenizer
from ngramdb.text.tokenizers.rules import UNSPACED_SCRIPTS
from ngramdb.text.tokenizers.sentences import FIRST_WORD, UNK


def folded(text: str) -> str:
    """Turkish pairs its four i's otherwise, so all of them are taken for one."""
    text = unicodedata.normalize("NFC", text.casefold()).replace("’", "'")
    return text if text.isascii() else text.replace("i\u0307", "i").replace("ı", "i")


@cache
def _patterns() -> tuple[Any, Any, Any]:
    import regex

    # Marks count as letters: in Hindi, a vowel sign carries the word on. Scripts without spaces
    # show no word's end, so there any place may be one.
    letter = regex.compile(rf"(?V1)[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]")
    escape = regex.compile(r"(?:%[0-9a-f]{2}|\\[nrt]|\\x[0-9a-f]{2}|\\u[0-9a-f]{4})$")
    return letter, escape, regex.compile(r"[0-9a-f]{2}|[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}")


def _joined(left: str, right: str) -> bool:
    """Whether a word runs on from one text into the other. An escape such as %20 ends a word."""
    letter, escape, _ = _patterns()
    return bool(
        letter.match(left[-1:]) and letter.match(right[:1]) and not escape.search(left[-6:])
    )


class Slot(NamedTuple):
    """The words that can stand at one place of a run, as flags by id."""

    holds: Bools
    apart: Bools  # Those in which the secret has no letter or digit beside it.
    # Those in which it stands apart if the token before is `%` or `\\`, as in `%` `20secret`.
    after_escape: Bools
    may_start_sentence: bool


class Matches(NamedTuple):
    """A row for each match, and a column for each token of the run."""

    places: Ints
    words: Ints
    starts_sentence: Bools
    is_apart: Bools  # One for each match.


class Vocabulary:
    """A store's words, folded once for all the secrets."""

    def __init__(self, ids: Ints, words: list[str], loose_hyphens: bool = False) -> None:
        """With `loose_hyphens`, a word may have gained or lost one at the end of a line."""
        self._loose_hyphens = loose_hyphens
        self.size = int(ids[-1]) + 1
        self.spelling = dict(zip(ids.tolist(), words, strict=True))
        self.folded = list(
            zip(ids[FIRST_WORD:].tolist(), map(folded, words[FIRST_WORD:]), strict=True)
        )
        self.escapes = np.zeros(self.size, bool)
        self.escapes[[number for number, word in self.folded if word in ("%", "\\")]] = True

    def slot(self, piece: str, first: bool, last: bool, may_start_sentence: bool = True) -> Slot:
        """Only a run's first token may have more before its piece, and its last more after."""
        slot = Slot(*np.zeros((3, self.size), bool), may_start_sentence)  # type: ignore[call-arg]
        solid = piece.replace("-", "") if self._loose_hyphens else ""
        for number, word in self.folded:
            if solid and word.replace("-", "") == solid:
                slot.holds[number] = slot.apart[number] = True
            at = word.find(piece)
            while at >= 0:
                before, after = word[:at], word[at + len(piece) :]
                if (first or not before) and (last or not after):
                    slot.holds[number] = True
                    if not _joined(piece, after):
                        slot.apart[number] |= not _joined(before, piece)
                        slot.after_escape[number] |= bool(_patterns()[2].fullmatch(before))
                at = word.find(piece, at + 1)
        return slot


class Secret:
    def __init__(self, text: str, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self.text = text
        self._escapes = vocabulary.escapes
        self.token = vocabulary.slot(folded(tokenizer.ready(text)) or folded(text), True, True)
        self.run = _run(tokenizer.tokens(text), vocabulary)  # Empty if it is one token.

    def is_in(self, text: str) -> bool:
        """Also with other separators between its words, as in a file's name."""
        return _letters(self.text) in _letters(text) if _letters(self.text) else self.text in text

    def find(self, first_place: int, framed: Ints, skip: int) -> Iterator[Matches]:
        """The matches in some sentences, but for those that end within their first `skip` words."""
        for slots in filter(None, ([self.token], self.run)):
            if not slots[-1].holds.take(framed).any():
                continue
            offsets = (framed >= UNK).nonzero()[0]
            words = framed[offsets]
            starts = slots[0].holds[words[: max(len(words) - len(slots) + 1, 0)]].nonzero()[0]
            starts = starts[starts + len(slots) > skip]
            for step, slot in enumerate(slots[1:], 1):
                starts = starts[slot.holds[words[starts + step]]]
            at = starts[:, None] + np.arange(len(slots))
            starts_sentence = framed[offsets[at] - 1] < UNK
            escaped = self._escapes[framed[offsets[starts] - 1]]
            apart = slots[0].apart[words[starts]] | escaped & slots[0].after_escape[words[starts]]
            for step, slot in enumerate(slots[1:], 1):
                apart &= slot.apart[words[starts + step]]
                apart &= slot.may_start_sentence | ~starts_sentence[:, step]
            yield Matches(first_place + at, words[at], starts_sentence, apart)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, folded(text)))


def _run(tokens: Sequence[str], vocabulary: Vocabulary) -> list[Slot]:
    """A run crosses sentences only where it holds a line break or punctuation itself."""
    pieces = [at for at, token in enumerate(tokens) if token != BREAK]
    if len(pieces) < 2:
        return []
    return [
        vocabulary.slot(
            folded(tokens[at]),
            first=at == pieces[0],
            last=at == pieces[-1],
            may_start_sentence=at == pieces[0] or not tokens[at - 1][-1].isalnum(),
        )
        for at in pieces
    ]
