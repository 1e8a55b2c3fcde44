"""What callers pass as a text, a context, a word or a phrase, and their likely slips."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from ngramdb.common.errors import UsageError
from ngramdb.text.formats.decoding import lines_of
from ngramdb.text.formats.documents import (
    FORMAT_BY_SUFFIX,
    Document,
    ReadOptions,
    documents_of,
    sample_of,
)
from ngramdb.text.formats.files import content_suffix
from ngramdb.text.formats.folders import find_files
from ngramdb.text.tables import texts_of_table, without_rows
from ngramdb.text.tokenizers.base import BEGIN, BREAK, Tokenizer, check_text, unix_lines

Tokens = str | Sequence[str]

_TEXT_SUFFIXES = (".txt", *FORMAT_BY_SUFFIX)
_TOKENS_TO_SUSPECT = 1000


class Files:
    """Files and folders as a text, with options for reading them."""

    def __init__(
        self,
        *paths: str | os.PathLike[str],
        encoding: str | None = None,
        field: str | None = None,
        input_format: str | None = None,
        wrapped: bool | None = None,
    ) -> None:
        self.options = ReadOptions(encoding, field, input_format, wrapped)
        self.found = find_files(paths)
        self.is_prompt = False  # If set before reading, a pipe's lines are taken as they come.
        self._peeked: Iterator[Document] | None = None

    def documents(self) -> Iterator[Document]:
        """Each call reads the files anew; standard input can be read only once."""
        peeked, self._peeked = self._peeked, None
        return peeked or documents_of(self.found, self.options, self.is_prompt)

    def _first(self) -> Document | None:
        documents = self.documents()
        first = list(islice(documents, 1))
        self._peeked = chain(first, documents)
        return first[0] if first else None

    def first_format(self) -> str | None:
        return first.format if (first := self._first()) else None

    def sample(self) -> str:
        stream = self._first() if self.found and self.found[0].is_stream else None
        return sample_of(self.found, self.options, stream)


class Unwrapped(str):
    """An item whose every line break ends a sentence."""


Text = str | os.PathLike[str] | Files | Iterable[Tokens] | Iterable[os.PathLike[str]]


def resolved(text: Text) -> Files | Iterable[Tokens]:
    """A text is either files or items."""
    if isinstance(text, Files):
        return text
    if isinstance(text, os.PathLike):
        return Files(text)
    if isinstance(text, str):
        return [text]
    if not isinstance(text, list | tuple) and (cells := texts_of_table(text)) is not None:
        return cells
    if isinstance(text, bytes | Mapping) or not isinstance(text, Iterable):
        raise UsageError(f"a text is a string, a Path or a list, not {type(text).__name__}")
    remaining: Iterator[Any] = iter(text)
    first = list(islice(remaining, 1))
    if first and isinstance(first[0], os.PathLike):
        return Files(*first, *remaining)
    items = chain(first, remaining)
    return items if first and isinstance(first[0], str | list) else without_rows(items)


def unwrapped_item(item: str, tokenizer: Tokenizer, wrapped: bool | None = None) -> str:
    wrapped = False if isinstance(item, Unwrapped) or "\n" not in unix_lines(item) else wrapped
    return "".join(tokenizer.unwrap([unix_lines(check_text(item))], wrapped))


def _items(document: Document, tokenizer: Tokenizer) -> Iterator[Tokens]:
    """The units that are scored: records, or lines once hard wrapping is undone."""
    if document.format != "text":
        return (as_item(own, tokenizer, document.options.wrapped) for own in document.records())
    blocks = tokenizer.unwrap(document.line_blocks(), document.options.wrapped)
    return lines_of(map(tokenizer.sentence_lines, blocks))


def as_item(record: Tokens, tokenizer: Tokenizer, wrapped: bool | None) -> Tokens:
    """A file's record as it is scored."""
    if not isinstance(record, str):
        return record if tokenizer.whole_words else " ".join(record)
    if wrapped is None:
        return record
    return Unwrapped(tokenizer.sentence_lines(unwrapped_item(record, tokenizer, wrapped)))


def items_of(text: Text, tokenizer: Tokenizer) -> Iterable[Tokens]:
    source = resolved(text)
    if isinstance(source, Files):
        return chain.from_iterable(_items(document, tokenizer) for document in source.documents())
    return source


def sentences_of(text: Text, tokenizer: Tokenizer, call: str) -> Iterable[Tokens]:
    """As `items_of`, for calls where a list of tokens would pass for one-word sentences."""
    items = iter(items_of(text, tokenizer))
    if isinstance(text, str | os.PathLike | Files):
        return items
    head = list(islice(items, _TOKENS_TO_SUSPECT))
    if len(head) > 1 and all(
        isinstance(item, str) and "\n" not in item and len(tokenizer.word(item)) == 1
        for item in head
    ):
        raise UsageError(
            f"this list holds single tokens, each of which would be a sentence; for one sentence "
            f"use {call}([tokens]), and for one-word sentences {call}([[word] for word in words])"
        )
    return chain(head, items)


def refuse_file_name(text: object, call: str) -> None:
    name = text[0] if isinstance(text, list | tuple) and text else text
    if not isinstance(name, str) or len(name) > 4096 or "\n" in name:
        return
    looks_like_one = " " not in name and content_suffix(name) in _TEXT_SUFFIXES
    if looks_like_one or (
        ("." in name.strip(".") or "/" in name.strip("/")) and os.path.exists(name)
    ):
        raise UsageError(
            f"{name!r} looks like a file's name; to read the file use {call}(Path({name!r})), "
            f"and to score it as a word {call}([[{name!r}]])"
        )


def ready_tokens(tokens: Iterable[str], tokenizer: Tokenizer) -> list[str]:
    if isinstance(tokens, bytes | Mapping) or not isinstance(tokens, Iterable):
        remedy = "; leave out the nulls" if tokens is None or isinstance(tokens, float) else ""
        raise UsageError(
            f"expected a string or a list of tokens, not {type(tokens).__name__}{remedy}"
        )
    ready = []
    for token in tokens:
        if not isinstance(token, str) or not (normal := tokenizer.ready(token)):
            raise UsageError(
                f"a token is a non-empty string, not {token!r}; if these are a table's rows, give "
                "only the text of each, as in [row[-1] for row in rows]"
            )
        ready.append(normal)
    check_text("".join(ready))
    return ready


def _tokens(text: Tokens, tokenizer: Tokenizer) -> list[str]:
    if isinstance(text, str):
        return tokenizer.tokens(check_text(text))
    return ready_tokens(text, tokenizer)


def as_phrase(phrase: Tokens, tokenizer: Tokenizer) -> list[str]:
    whole = isinstance(phrase, str) and not tokenizer.whole_words
    tokens = tokenizer.word(check_text(str(phrase))) if whole else _tokens(phrase, tokenizer)
    tokens = [token for token in tokens if token != BREAK]
    while tokens[:2] == [BEGIN, BEGIN]:
        del tokens[0]
    if not tokens:
        raise UsageError("the phrase is empty; give at least one word")
    return tokens


def as_word(word: Tokens, tokenizer: Tokenizer, remedy: str | None = None) -> str:
    tokens = as_phrase(word, tokenizer)
    if len(tokens) > 1:
        remedy = remedy or (
            "give the word first and its context second, as in "
            f"probability({tokens[-1]!r}, {tokens[:-1]!r}), or score a sentence"
        )
        raise UsageError(f"{word!r} is {len(tokens)} tokens, not one; {remedy}")
    return tokens[0]


def as_context(context: Tokens | None, tokenizer: Tokenizer, order: int) -> list[str]:
    """The tokens that can matter: the last order - 1, and none before the sentence's start."""
    tokens = _tokens(() if context is None else context, tokenizer)
    tokens = tokens[max(len(tokens) - order + 1, 0) :]
    for at in range(len(tokens) - 1, -1, -1):
        if tokens[at] in (BEGIN, BREAK):
            return [BEGIN, *tokens[at + 1 :]]
    return tokens
