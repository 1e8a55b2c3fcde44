"""A file read for its text, in whichever format it has.

To add a format, write a function from an `OpenFile` to its records in a module beside this one,
and list it in `FORMATS`.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import NamedTuple

from ngramdb.common.errors import InputError, NotTextError, UsageError
from ngramdb.common.feedback import log
from ngramdb.text.formats import foreign, openings
from ngramdb.text.formats.decoding import check_encoding
from ngramdb.text.formats.files import File, content_suffix
from ngramdb.text.formats.folders import InputPath
from ngramdb.text.formats.open_file import OpenFile, Peekable

Record = str | list[str]  # A text, or one sentence's tokens.


class Format(NamedTuple):
    reader: str  # Its module and function. It is imported on use, so that commands start quickly.
    suffixes: tuple[str, ...] = ()
    opening: str | None = None
    has_fields: bool = False

    def read(self, file: OpenFile) -> Iterator[Record]:
        records: Iterator[Record] = resolve_name(f"{__package__}.{self.reader}")(file)
        return records


FORMATS = {
    "text": Format("open_file:OpenFile.lines"),
    "jsonl": Format(
        "json_records:json_lines_texts",
        (".jsonl", ".ndjson", ".json"),
        openings.JSON,
        has_fields=True,
    ),
    "json": Format("json_records:json_texts", has_fields=True),
    "csv": Format("delimited:csv_texts", (".csv", ".tsv"), has_fields=True),
    "parquet": Format("parquet:parquet_texts", (".parquet",), has_fields=True),
    "conllu": Format("treebanks:conllu_sentences", (".conllu",), openings.CONLLU, has_fields=True),
    "html": Format("markup:html_texts", (".html", ".htm", ".xhtml"), openings.HTML),
    "xml": Format("markup:xml_texts", (".xml", ".tei"), openings.XML, has_fields=True),
    "docx": Format("markup:docx_texts", (".docx",)),
    "srt": Format("subtitles:srt_texts", (".srt",), openings.SRT),
    "vtt": Format("subtitles:vtt_texts", (".vtt",), openings.VTT),
}
FORMAT_BY_SUFFIX = {end: name for name, own in FORMATS.items() for end in own.suffixes}
_MAY_QUOTE_TAGS = (".md", ".log")
_SAMPLE = 1 << 16
_SAMPLED_FILES = 8


@dataclass(frozen=True)
class ReadOptions:
    """How to read files. What is left out follows from each file."""

    encoding: str | None = None
    field: str | None = None
    input_format: str | None = None
    wrapped: bool | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            check_encoding(self.encoding)
        if self.input_format not in (None, *FORMATS):
            raise UsageError(
                f"unknown input format {self.input_format!r}; use one of {', '.join(FORMATS)}"
            )


class Document(OpenFile):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options.encoding, options.field)
        self.options = options

    @cached_property
    def format(self) -> str:
        """Raises `NotTextError` for a file that is in none."""
        if self.options.input_format:
            return self.options.input_format
        suffix, start = content_suffix(self.file.path), self.first_bytes
        name = FORMAT_BY_SUFFIX.get(suffix)
        if foreign.looks_binary(start):
            if start.startswith(b"PAR1"):
                return "parquet"
            if start.startswith(b"PK") and "docx" in (name, foreign.kind_of_binary(start)):
                return "docx"
        if not self.opening:
            return "text"
        if name in (None, "csv") and not self.field:
            foreign.require_running_text(self.opening, self.label)
        if name is None or (name == "xml" and re.search(r"<html\b", self.opening[:1000])):
            fitting = (
                key
                for key, own in FORMATS.items()
                if own.opening and re.match(own.opening, self.opening)
            )
            name = next(fitting, name)
            if name in ("html", "xml") and suffix in _MAY_QUOTE_TAGS:
                return "text"
        if name == "jsonl" and re.match(openings.JSON_OVER_LINES, self.opening):
            return "json"
        if name is None and self.field:
            # A folder may hold plain text beside the tables that a field was named for.
            foreign.require_running_text(self.opening, self.label)
            return "text" if suffix == ".txt" else "csv"
        return name or "text"

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the file's name into an error about its text."""
        try:
            yield
        except InputError as error:
            if self.label in str(error):
                raise
            raise InputError(f"{self.label}: {error}") from error

    @cached_property
    def _records(self) -> Peekable[Record]:
        return Peekable(FORMATS[self.format].read(self))

    def records(self) -> Iterator[Record]:
        """Each line, row, object, paragraph of markup or sentence of a treebank."""
        return iter(self._records)

    def sample(self) -> str:
        """Text from the start, without using it up."""
        if self.format == "text":
            return self.opening[:_SAMPLE]
        records, size = self._records, 0
        while size < _SAMPLE and records.advance():
            size += len(records.seen[-1]) + 1
        return "\n".join(own if isinstance(own, str) else " ".join(own) for own in records.seen)[
            :_SAMPLE
        ]


def documents_of(
    files: Iterable[InputPath], options: ReadOptions, prompt: bool = False
) -> Iterator[Document]:
    """Files that are no text are passed over, if they were met in a folder."""
    for found in files:
        document = Document(File(found.path), options)
        document.file.is_prompt = prompt
        try:
            document.format  # noqa: B018
        except NotTextError as error:
            if found.named:
                raise
            log.warning("skipped %s", error)
        else:
            yield document


def sample_of(files: list[InputPath], options: ReadOptions, stream: Document | None = None) -> str:
    """Some text from the start of several files, each weighing about as much as it is long.

    Only a run's first stream can be looked at: the next may not be fed until that one is read.
    """
    largest = sorted((own for own in files if not own.is_stream), key=lambda found: -found.size)
    documents = (
        Document(File(found.path), options)
        for found in largest[:: len(files) // _SAMPLED_FILES + 1]
    )
    samples = []
    for document in (*documents, *filter(None, [stream])):
        with suppress(InputError):  # Reading it for real will say what is wrong.
            samples.append(document.sample())
    return "\n".join(samples)
