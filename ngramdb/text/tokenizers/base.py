"""The tokenizers that take one sentence a line, and what every tokenizer shares.

Text goes through four steps, of which most tokenizers need only the last:

    unwrap          marks the line breaks that end no sentence
    find_sentences  marks the ends of sentences within lines; stores keep the text in this form
    sentence_lines  puts each sentence on a line of its own
    split_lines     gives the tokens
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar

from ngramdb.common.errors import InputError
from ngramdb.text.tokenizers.rules import LATEST, Rules

BEGIN, END, UNKNOWN = "<s>", "</s>", "<unk>"
MARKERS = (BEGIN, END, UNKNOWN)
CAPITAL_UNKNOWN = "<UNK>"
# Stands between sentences in a list of tokens. Text that holds a NUL is refused.
BREAK = "\0"

_PIECE = 1 << 18
_ASCII_SPACE = re.compile("[ \t\n]")
_OTHER_SPACES = "\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_CAPITAL_UNKNOWN = re.compile(rf"(?<![^\s\0]){CAPITAL_UNKNOWN}(?![^\s\0])")
_SENTENCE_MARKER = re.compile("</?s>")
# Sphinx's transcripts name each utterance after its sentence.
_UTTERANCE_NAME = re.compile(r"</s>[ \t]*\([^\s()]+\)[ \t]*$", re.MULTILINE)


def check_text(text: str) -> str:
    """Refuse the two things that a Python string may hold and no text file does."""
    if "\0" in text:
        raise InputError("the text holds a NUL character; remove it")
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        raise InputError("the text holds half of a surrogate pair; repair its encoding") from error
    return text


def beyond(prefix: str) -> str:
    """Sorts after every word that starts so, and before all later ones."""
    return prefix + "\U0010ffff" * 4


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def pieces(text: str) -> Iterator[str]:
    """Cut before white space, so that even a huge line is never held as tokens all at once."""
    start = 0
    while space := _ASCII_SPACE.search(text, start + _PIECE):
        yield text[start : space.start()]
        start = space.start()
    yield text[start:]


@cache
def _any_of(characters: str) -> re.Pattern[str]:
    return re.compile(f"[{characters}]")


@dataclass(frozen=True)
class Tokenizer:
    """Splits text into tokens, with BREAK wherever a sentence ends.

    Two are equal if their models can be used together, which small changes of rules do not prevent.
    """

    lowercase: bool = False
    definition: str | None = field(default=None, repr=False)
    rules: Rules = field(default=LATEST, repr=False, compare=False)
    language: str | None = field(default=None, compare=False)

    name: ClassVar[str]
    # True if there is exactly one BREAK for each line break.
    one_a_line: ClassVar[bool] = True
    whole_words: ClassVar[bool] = True
    # True if each run between spaces is split the same wherever it stands.
    splits_at_spaces: ClassVar[bool] = True

    def __str__(self) -> str:
        return self.name + (", lowercased" if self.lowercase else "")

    @property
    def loses_text(self) -> bool:
        """Whether the tokens tell less than the text did, white space apart."""
        return self.lowercase

    @property
    def separators(self) -> bytes:
        """Where there are any, the tokens are what lies between these bytes in `spaced` text."""
        return b""

    def splits_like(self, other: "Tokenizer") -> bool:
        """Whether the same ordinary words are the same tokens, so that counts can be added up."""
        dotless = {self.lowered("I"), other.lowered("I")}
        return (
            self == other
            and len(dotless) == 1
            and (self.one_a_line or self.rules.pattern == other.rules.pattern)
        )

    def lowered(self, text: str) -> str:
        if not self.lowercase:
            is_aliased = CAPITAL_UNKNOWN in text and self.rules.takes_capital_unknown
            return _CAPITAL_UNKNOWN.sub(UNKNOWN, text) if is_aliased and self.whole_words else text
        for capital, small in self.rules.capitals:
            text = text.replace(capital, small)
        return text.lower()

    def normalize(self, text: str) -> str:
        if text.isascii():
            return self.lowered(text) if self.lowercase or CAPITAL_UNKNOWN in text else text
        invisible = self.rules.invisible if self.whole_words else "\ufeff"
        text = unicodedata.normalize("NFC", _any_of(invisible).sub("", text))
        text = self.lowered(text)
        return unicodedata.normalize("NFC", text) if self.lowercase else text

    def ready(self, token: str) -> str:
        """Normalise a token that was split elsewhere."""
        return self.normalize(token)

    def prefix(self, typed: str) -> str:
        """How a token begins when its beginning has been typed."""
        return self.ready(typed)

    def spaced(self, text: str) -> str:
        """Normalised text in which every space between tokens is one that ASCII has."""
        text = self.normalize(text)
        # Every space but the ASCII one counts as unprintable, and the test is quick.
        if text.isascii() or text.isprintable():
            return text
        return _any_of(_OTHER_SPACES + self.rules.spaces).sub(" ", text)

    def unwrap(self, blocks: Iterable[str], wrapped: bool | None = None) -> Iterable[str]:
        """Regroup one document's blocks of whole lines, so that no sentence runs over a "\\n"."""
        return (_UTTERANCE_NAME.sub(END, block) if END in block else block for block in blocks)

    def find_sentences(self, block: str) -> str:
        """An unwrapped block with BREAK wherever a sentence ends within a line."""
        return block

    def sentence_lines(self, marked: str) -> str:
        return marked

    def split_lines(self, lines: str) -> Iterator[list[str]]:
        """The tokens of lines that are a sentence each, a bounded list at a time."""
        raise NotImplementedError

    def tokens(self, text: str) -> list[str]:
        """The tokens of a short text, such as a context or a phrase."""
        return self.block_tokens(unix_lines(text))

    def block_tokens(self, block: str) -> list[str]:
        lines = self.sentence_lines(self.find_sentences(block))
        return [token for piece in self.split_lines(lines) for token in piece]

    def word(self, text: str) -> list[str]:
        """The tokens of a text that should be one."""
        return self.tokens(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Whitespace(Tokenizer):
    name = "whitespace"

    @property
    def separators(self) -> bytes:
        return b" \t\v\f\x1c\x1d\x1e\x1f"

    def spaced(self, text: str) -> str:
        text = super().spaced(text)
        if "s>" in text and self.rules.detaches_markers:
            return _SENTENCE_MARKER.sub(r" \g<0> ", text)
        return text

    def block_tokens(self, block: str) -> list[str]:
        return self.spaced(block).replace("\n", f" {BREAK} ").split()

    def split_lines(self, lines: str) -> Iterator[list[str]]:
        return map(self.block_tokens, pieces(lines))


class Verbatim(Tokenizer):
    name = "verbatim"

    @property
    def separators(self) -> bytes:
        return self.rules.separators.encode()

    def normalize(self, text: str) -> str:
        return self.lowered(text)

    def spaced(self, text: str) -> str:
        return self.lowered(text)

    def split_lines(self, lines: str) -> Iterator[list[str]]:
        for piece in pieces(lines):
            text = self.lowered(piece).replace("\n", f" {BREAK} ")
            for separator in self.rules.separators:
                text = text.replace(separator, " ")
            yield list(filter(None, text.split(" ")))


class Chars(Tokenizer):
    name = "chars"
    whole_words = splits_at_spaces = False

    SPACE = "▁"
    _spaces = re.compile(r"[^\S\n]")
    _blank_lines = re.compile(r"^[^\S\n]+$", re.MULTILINE)
    # A marker is one token, and spaces around a sentence marker only set it off.
    _markers = re.compile(f"(</?s>){SPACE}*|(<unk>)")

    def ready(self, token: str) -> str:
        return self._spaces.sub(self.SPACE, self.normalize(token))

    def unwrap(self, blocks: Iterable[str], wrapped: bool | None = None) -> Iterable[str]:
        return (self._blank_lines.sub("", block) for block in super().unwrap(blocks))

    def split_lines(self, lines: str) -> Iterator[list[str]]:
        parts = self._markers.split(self.ready(lines).replace("\n", BREAK))
        for text, boundary, unknown in zip(
            parts[::3], [*parts[1::3], None], [*parts[2::3], None], strict=True
        ):
            text = text.rstrip(self.SPACE) if boundary else text
            for start in range(0, len(text), _PIECE):
                yield list(text[start : start + _PIECE])
            if marker := boundary or unknown:
                yield [marker]

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens).replace(self.SPACE, " ")
