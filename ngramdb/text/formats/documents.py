"""A file read for its text, whether it is plain or made of records.

To add a format, write its `read` function in a module beside this one, and list it below.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ngramdb.common.errors import BinaryFileError, InputError, UsageError
from ngramdb.common.feedback import log
from ngramdb.text.formats.delimited import csv_texts
from ngramdb.text.formats.files import File, check_encoding, content_suffix, lines_of
from ngramdb.text.formats.folders import InputPath
from ngramdb.text.formats.json_lines import json_texts, opens_like_json
from ngramdb.text.tokenizers.base import Tokenizer, unix_lines


class RecordFormat(NamedTuple):
    """A format whose syntax must not be counted as words."""

    suffixes: tuple[str, ...]
    # From a file's lines, the field's name and the file's label to the text of each record.
    read: Callable[[Iterable[str], str, str], Iterator[str]]


RECORD_FORMATS = {
    "jsonl": RecordFormat((".jsonl", ".ndjson", ".json"), json_texts),
    "csv": RecordFormat((".csv", ".tsv"), csv_texts),
}
FORMATS = ("text", *RECORD_FORMATS)
_FORMAT_BY_SUFFIX = {end: name for name, own in RECORD_FORMATS.items() for end in own.suffixes}
_BLOCK = 1 << 17
_SAMPLED_FILES = 8


@dataclass(frozen=True)
class ReadOptions:
    """How to read files. What is left out follows from each file."""

    encoding: str | None = None
    field: str | None = None
    input_format: str | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            check_encoding(self.encoding)
        if self.input_format not in (None, *FORMATS):
            raise UsageError(f"unknown input format {self.input_format!r}; use one of {FORMATS}")


class Document:
    """One pass over a file's text."""

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file = file
        self.field = options.field or "text"
        self._options = options
        self._remaining = file.text_blocks(options.encoding)
        self._failure: InputError | None = None

    @cached_property
    def opening(self) -> str:
        """The first block of lines, as the file has them."""
        if self._failure:  # A stream that failed once must not look empty the next time.
            raise self._failure
        try:
            return next(self._remaining, "")
        except InputError as error:
            self._failure = error
            raise

    @cached_property
    def format(self) -> str:
        named = self._options.input_format or _FORMAT_BY_SUFFIX.get(content_suffix(self.file.path))
        if named:
            return named
        if opens_like_json(self.opening):
            return "jsonl"
        # A folder may hold plain text beside the tables that a field was named for.
        return "csv" if self._options.field and content_suffix(self.file.path) != ".txt" else "text"

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the file's name into an error about its text."""
        try:
            yield
        except InputError as error:
            if self.file.label in str(error):
                raise
            raise InputError(f"{self.file.label}: {error}") from error

    def raw_blocks(self) -> Iterator[str]:
        """Blocks of whole lines, as the file has them."""
        return chain([self.opening], self._remaining)

    def lines(self) -> Iterator[str]:
        return lines_of(self.raw_blocks())

    def records(self) -> Iterator[str]:
        """The text of each line, JSON object or CSV row."""
        if self.format == "text":
            return self.lines()
        return RECORD_FORMATS[self.format].read(self.lines(), self.field, self.file.label)

    def blocks(self) -> Iterator[str]:
        """All of the text, in blocks of whole lines."""
        if self.format == "text":
            return self.raw_blocks()
        return _as_paragraphs(self.records())

    def sample(self) -> str:
        """Text from the opening, without using up a stream."""
        opening = Document(self.file, self._options)
        opening._remaining = iter([self.opening])
        texts: list[str] = []
        with suppress(InputError):  # The opening may end inside a CSV row.
            texts.extend(opening.records())
        return "\n".join(texts)[: _BLOCK // 2]

    def items(self, tokenizer: Tokenizer) -> Iterator[str]:
        """The units that are scored: records, or lines once hard wrapping is undone."""
        return (
            lines_of(tokenizer.unwrap(self.blocks())) if self.format == "text" else self.records()
        )


def documents_of(files: Iterable[InputPath], options: ReadOptions) -> Iterator[Document]:
    """Binary files met in a folder are passed over."""
    for found in files:
        document = Document(File(found.path), options)
        try:
            document.opening  # noqa: B018
        except BinaryFileError as error:
            if found.named:
                raise
            log.warning("skipped %s", error)
        else:
            yield document


def sample_of(
    files: list[InputPath], options: ReadOptions, streams: Iterable[Document] = ()
) -> str:
    """Some text from the start of several files, each weighing about as much as it is long."""
    largest = sorted(files, key=lambda found: -found.size)
    chosen = largest[:: len(files) // _SAMPLED_FILES + 1]
    samples = []
    for document in (*(Document(File(found.path), options) for found in chosen), *streams):
        with suppress(InputError):  # Reading it for real will say what is wrong.
            samples.append(document.sample())
    return "\n".join(samples)


def _as_paragraphs(texts: Iterable[str]) -> Iterator[str]:
    block, length = [], 0
    for text in texts:
        block.append(unix_lines(text) + "\n\n")
        if (length := length + len(text) + 2) >= _BLOCK:
            yield "".join(block)
            block, length = [], 0
    yield "".join(block)
