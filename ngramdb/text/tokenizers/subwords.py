"""Subword tokens from a Hugging Face `tokenizer.json`, whose text is the definition."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from ngramdb.common.errors import InputError, import_extra
from ngramdb.text.tokenizers.base import BREAK, MARKERS, Tokenizer, pieces

_SPECIAL = re.compile("(\n|</?s>|<unk>)")
# How tokens mark that they start or continue a word.
_SPELLED_AS_TOKEN = re.compile("[▁Ġ]|##")


@lru_cache(maxsize=8)
def load_definition(definition: str | None) -> Any:
    library = import_extra("tokenizers", "subwords")
    try:
        tokenizer = library.Tokenizer.from_str(definition)
        # Truncation and padding suit a neural model's input; here they would lose or invent tokens.
        if hasattr(tokenizer, "compile"):  # From version 1.
            tokenizer.truncation = tokenizer.padding = None
            return tokenizer.compile()
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
    except Exception as error:  # The library's errors share no narrower class.
        raise InputError(
            f"not a Hugging Face tokenizer.json for tokenizers {library.__version__} ({error})"
        ) from error


def _spelled(encoder: Any, encoding: Any) -> Iterable[str]:
    """By id, as before version 1 an encoding spells an unknown piece as its text."""
    if hasattr(encoder, "decode_tokens"):
        return list(encoder.decode_tokens(encoding))
    return map(encoder.id_to_token, encoding.ids)


class Subwords(Tokenizer):
    name = "subwords"
    whole_words = splits_at_spaces = False

    def normalize(self, text: str) -> str:
        return text.lower() if self.lowercase else text

    def ready(self, token: str) -> str:
        return token  # Lowercasing would turn a byte-level Ġ into another byte.

    def split_lines(self, block: str) -> Iterator[list[str]]:
        encoder = load_definition(self.definition)
        for piece in pieces(block):
            parts = _SPECIAL.split(self.normalize(piece))
            specials = [*parts[1::2], ""]
            texts = [
                _trimmed(text, before, after)
                for text, before, after in zip(parts[::2], ["", *specials], specials, strict=False)
            ]
            tokens: list[str] = []
            encodings = encoder.encode_batch(texts, add_special_tokens=False)
            for encoding, special in zip(encodings, specials, strict=True):
                tokens += _spelled(encoder, encoding)
                if special:
                    tokens.append(BREAK if special == "\n" else special)
            yield tokens

    def prefix(self, typed: str) -> str:
        if _SPELLED_AS_TOKEN.match(typed) or any(marker.startswith(typed) for marker in MARKERS):
            return typed
        return "".join(token.removeprefix("##") for token in self.tokens(typed))

    def spelled_as_tokens(self, pieces: Sequence[str]) -> bool:
        return any(_SPELLED_AS_TOKEN.match(piece) for piece in pieces)

    def word(self, text: str) -> list[str]:
        is_token = text in MARKERS or load_definition(self.definition).token_to_id(text) is not None
        return [text] if is_token else self.tokens(text)

    def join(self, tokens: Sequence[str]) -> str:
        encoder = load_definition(self.definition)
        ids = [number for number in map(encoder.token_to_id, tokens) if number is not None]
        return str(encoder.decode(ids, skip_special_tokens=False))


def _trimmed(text: str, before: str, after: str) -> str:
    """Drop blank lines, and the spaces that only set a marker off."""
    text = text.lstrip() if before in MARKERS else text
    return text.rstrip() if after in MARKERS or text.isspace() else text
