"""The tokenizers that take one sentence a line, and what every tokenizer shares."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ngramdb.common.errors import InputError

BEGIN, END, UNKNOWN = "<s>", "</s>", "<unk>"
MARKERS = (BEGIN, END, UNKNOWN)
# Stands between sentences in a list of tokens. Text that holds a NUL is refused.
BREAK = "\0"
MARKER_PATTERN = "</?s>|<unk>"

_PIECE = 1 << 18
_ASCII_SPACE = re.compile("[ \t\n]")
_OTHER_SPACE = re.compile("[\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")


def check_text(text: str) -> str:
    """Refuse the two things that a Python string may hold and no text file does."""
    if "\0" in text:
        raise InputError("the text holds a NUL character; remove it")
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        raise InputError("the text holds half of a surrogate pair; repair its encoding") from error
    return text


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def pieces(text: str) -> Iterator[str]:
    """Cut before white space, so that even a huge line is never held as tokens all at once."""
    start = 0
    while space := _ASCII_SPACE.search(text, start + _PIECE):
        yield text[start : space.start()]
        start = space.start()
    yield text[start:]


@dataclass(frozen=True)
class Tokenizer:
    """Splits text into tokens, with BREAK wherever a sentence ends."""

    lowercase: bool = False
    definition: str | None = field(default=None, repr=False)

    name: ClassVar[str]
    # True if there is exactly one BREAK for each line break.
    one_a_line: ClassVar[bool] = True
    whole_words: ClassVar[bool] = True
    # True if each run between spaces is split the same wherever it stands.
    splits_at_spaces: ClassVar[bool] = True
    # Where set, the tokens are what lies between these bytes in `spaced` text.
    separators: ClassVar[bytes] = b""

    def __str__(self) -> str:
        return self.name + (", lowercased" if self.lowercase else "")

    def normalize(self, text: str) -> str:
        if self.lowercase:
            text = text.lower()
        # Byte order marks end up inside a text when files are joined with cat.
        return unicodedata.normalize("NFC", text.replace("\ufeff", ""))

    def ready(self, token: str) -> str:
        """Normalise a token that was split elsewhere."""
        return self.normalize(token)

    def prefix(self, typed: str) -> str:
        """How a token begins when its beginning has been typed."""
        return self.ready(typed)

    def spaced(self, text: str) -> str:
        """Normalised text whose tokens can be found from `separators` alone."""
        return self.normalize(text)

    def unwrap(self, blocks: Iterable[str]) -> Iterable[str]:
        """Regroup blocks of whole lines, so that no sentence runs over a line break."""
        return blocks

    def sentence_lines(self, block: str) -> str:
        """An unwrapped block with each sentence on a line of its own."""
        return block

    def split_lines(self, block: str) -> Iterator[list[str]]:
        """The tokens of lines that are a sentence each, a bounded list at a time."""
        raise NotImplementedError

    def split(self, block: str) -> Iterator[list[str]]:
        return self.split_lines(self.sentence_lines(block))

    def tokens(self, text: str) -> list[str]:
        """The tokens of a short text, such as a context or a phrase."""
        return [token for piece in self.split(unix_lines(text)) for token in piece]

    def word(self, text: str) -> list[str]:
        """The tokens of a text that should be one."""
        return self.tokens(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Whitespace(Tokenizer):
    name = "whitespace"
    separators = b" \t\v\f\x1c\x1d\x1e\x1f"

    def tokens(self, text: str) -> list[str]:
        return self.normalize(unix_lines(text)).replace("\n", f" {BREAK} ").split()

    def spaced(self, text: str) -> str:
        text = self.normalize(text)
        # Every space but the ASCII one counts as unprintable, and the test is quick.
        return text if text.isprintable() else _OTHER_SPACE.sub(" ", text)

    def split_lines(self, block: str) -> Iterator[list[str]]:
        return map(self.tokens, pieces(block))


class Verbatim(Tokenizer):
    name = "verbatim"
    separators = b" \t\v\f"

    def normalize(self, text: str) -> str:
        return text.lower() if self.lowercase else text

    def split_lines(self, block: str) -> Iterator[list[str]]:
        for piece in pieces(block):
            text = self.normalize(piece).replace("\n", f" {BREAK} ")
            for separator in self.separators.decode():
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

    def unwrap(self, blocks: Iterable[str]) -> Iterable[str]:
        return (self._blank_lines.sub("", block) for block in blocks)

    def split_lines(self, block: str) -> Iterator[list[str]]:
        parts = self._markers.split(self.ready(block).replace("\n", BREAK))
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
