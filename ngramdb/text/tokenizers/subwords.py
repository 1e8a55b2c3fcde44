"""Subword tokens, from a Hugging Face `tokenizer.json` or a sentencepiece model.

The store embeds that file as the tokenizer's definition: the first as it is, the second in base64.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from ngramdb.common.errors import InputError, import_extra
from ngramdb.text.tokenizers.base import BREAK, MARKERS, UNKNOWN, Tokenizer, pieces

_SPECIAL = re.compile("(\n|</?s>|<unk>)")
# How tokens mark that they start or continue a word.
_SPELLED_AS_TOKEN = re.compile("[▁Ġ]|##")


class _HuggingFace:
    def __init__(self, definition: str) -> None:
        library = import_extra("tokenizers", "subwords")
        try:
            self._encoder = self._without_truncation(library.Tokenizer.from_str(definition))
        except Exception as error:  # The library's errors share no narrower class.
            raise InputError(
                f"not a Hugging Face tokenizer.json for tokenizers {library.__version__} ({error})"
            ) from error
        model = json.loads(definition)["model"]
        numbered = model.get("unk_id")
        self.unknown = model.get("unk_token") if numbered is None else model["vocab"][numbered][0]

    @staticmethod
    def _without_truncation(encoder: Any) -> Any:
        """Truncation and padding suit a neural model; here they would lose or invent tokens."""
        if hasattr(encoder, "compile"):  # From version 1.
            encoder.truncation = encoder.padding = None
            return encoder.compile()
        encoder.no_truncation()
        encoder.no_padding()
        return encoder

    def encode(self, texts: list[str]) -> Iterator[Iterable[str]]:
        """By id, as before version 1 an encoding spells an unknown piece as its text."""
        encoder = self._encoder
        for encoding in encoder.encode_batch(texts, add_special_tokens=False):
            if hasattr(encoder, "decode_tokens"):
                yield encoder.decode_tokens(encoding)
            else:
                yield map(encoder.id_to_token, encoding.ids)

    def has(self, token: str) -> bool:
        return self._encoder.token_to_id(token) is not None

    def decode(self, tokens: Iterable[str]) -> str:
        ids = [number for number in map(self._encoder.token_to_id, tokens) if number is not None]
        return str(self._encoder.decode(ids, skip_special_tokens=False))


class _SentencePiece:
    def __init__(self, definition: str) -> None:
        library = import_extra("sentencepiece", "subwords")
        try:
            model = library.SentencePieceProcessor(model_proto=base64.b64decode(definition))
            self._pieces = model.id_to_piece(list(range(model.get_piece_size())))
            self.unknown = self._pieces[model.unk_id()]
        except (RuntimeError, ValueError, IndexError) as error:
            raise InputError("neither a tokenizer.json nor a sentencepiece model") from error
        self._model = model

    def encode(self, texts: list[str]) -> Iterator[Iterable[str]]:
        threads = 1 if len(texts) < 100 else -1
        numbered = self._model.encode(texts, num_threads=threads)
        return (map(self._pieces.__getitem__, ids) for ids in numbered)

    def has(self, token: str) -> bool:
        return bool(self._pieces[self._model.piece_to_id(token)] == token)

    def decode(self, tokens: Iterable[str]) -> str:
        return str(self._model.decode(list(map(self._model.piece_to_id, tokens))))


@lru_cache(maxsize=8)
def load_definition(definition: str | None) -> _HuggingFace | _SentencePiece:
    text = definition or ""
    return _HuggingFace(text) if text.lstrip().startswith("{") else _SentencePiece(text)


def definition_of(file: bytes) -> str:
    """Loads it too, so that a bad file is refused at once."""
    text = file.decode("utf-8-sig", "replace")
    is_json = text.lstrip().startswith("{")
    definition = text if is_json else base64.b64encode(file).decode()
    load_definition(definition)
    return definition


class Subwords(Tokenizer):
    name = "subwords"
    whole_words = splits_at_spaces = False

    @property
    def loses_text(self) -> bool:
        return True

    def normalize(self, text: str) -> str:
        return self.lowered(text)

    def ready(self, token: str) -> str:
        """Not lowercased, which would turn a byte-level Ġ into another byte."""
        is_unknown = self.rules.knows_unknown and token == load_definition(self.definition).unknown
        return UNKNOWN if is_unknown else token

    def split_lines(self, lines: str) -> Iterator[list[str]]:
        encoder = load_definition(self.definition)
        for piece in pieces(lines):
            parts = _SPECIAL.split(self.normalize(piece))
            specials = [*parts[1::2], ""]
            texts = [
                _trimmed(text, before, after)
                for text, before, after in zip(parts[::2], ["", *specials], specials, strict=False)
            ]
            tokens: list[str] = []
            for encoded, special in zip(encoder.encode(texts), specials, strict=True):
                tokens += encoded
                if special:
                    tokens.append(BREAK if special == "\n" else special)
            yield list(map(self.ready, tokens)) if encoder.unknown in tokens else tokens

    def prefix(self, typed: str) -> str:
        if _SPELLED_AS_TOKEN.match(typed) or any(marker.startswith(typed) for marker in MARKERS):
            return typed
        return "".join(token.removeprefix("##") for token in self.tokens(typed))

    def spelled_as_tokens(self, pieces: Sequence[str]) -> bool:
        return any(_SPELLED_AS_TOKEN.match(piece) for piece in pieces)

    def word(self, text: str) -> list[str]:
        is_token = text in MARKERS or load_definition(self.definition).has(text)
        return [self.ready(text)] if is_token else self.tokens(text)

    def join(self, tokens: Sequence[str]) -> str:
        encoder = load_definition(self.definition)
        return encoder.decode((encoder.unknown or own) if own == UNKNOWN else own for own in tokens)


def _trimmed(text: str, before: str, after: str) -> str:
    """Drop blank lines, and the spaces that only set a marker off."""
    text = text.lstrip() if before in MARKERS else text
    return text.rstrip() if after in MARKERS or text.isspace() else text
