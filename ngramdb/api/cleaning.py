"""Scoring a stream of documents, which come back a line each, and filtering by perplexity."""

import json
import math
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ngramdb.api.sieve import FilterCounts, Sieve, words_of
from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.feedback import log
from ngramdb.model.base import LanguageModel
from ngramdb.model.totals import Evaluation
from ngramdb.text.arguments import Files, Tokens, as_item
from ngramdb.text.formats.documents import Document
from ngramdb.text.formats.json_records import json_record, json_values
from ngramdb.text.tokenizers.base import Tokenizer

_COLUMNS_WOULD_BE_LOST = {
    "csv": "CSV; convert it to JSON Lines or Parquet, or use --input-format text",
    "parquet": "Parquet; give it in a run of its own, or to score_parquet or filter_parquet",
}


class ScoredLine(NamedTuple):
    line: str  # As it was read, with the perplexity added if a field was named for it.
    perplexity: float | None  # None for an empty or malformed document.
    fault: str | None  # Why it is malformed.


@dataclass(frozen=True)
class AddedFields:
    """The names under which a record gains its perplexity, and its share of unknown words."""

    perplexity: str | None
    unknown: str | None = None

    def __post_init__(self) -> None:
        if self.unknown and self.unknown == self.perplexity:
            raise UsageError("--score-field and --unknown-field are the same; give two names")

    def values(self, result: Evaluation) -> dict[str, float | None]:
        values = {self.perplexity: result.perplexity} if self.perplexity else {}
        if self.unknown:
            values[self.unknown] = result.unknown / words_of(result) if result.tokens else None
        return values

    def require_new(self, names: Container[str], place: str) -> None:
        for name, option in ((self.perplexity, "score"), (self.unknown, "unknown")):
            if name and name in names:
                raise UsageError(
                    f"{place} {name!r} is there already and is never overwritten; name another "
                    f"with --{option}-field"
                )


class _Document(NamedTuple):
    line: str
    text: Tokens
    is_record: bool = False
    fault: str | None = None


def _json_documents(file: Document, fields: AddedFields) -> Iterator[_Document]:
    """The objects of an array come out as JSON Lines."""
    lines: Iterable[tuple[int, str]] = (
        enumerate(file.lines(), 1)
        if file.format == "jsonl"
        else (
            (number, json.dumps({"text": own} if isinstance(own, str) else own, ensure_ascii=False))
            for number, own in json_values(file)
        )
    )
    for number, line in lines:
        if not line.strip():
            yield _Document(line, line)
            continue
        try:
            record, text = json_record(line, file.field or "text")
        except InputError as error:
            yield _Document(line, "", fault=f"{file.label}, line {number}: {error}")
            continue
        fields.require_new(record, f"{file.label}, line {number}: the field")
        yield _Document(line, text, is_record=True)


def _documents(file: Document, tokenizer: Tokenizer, fields: AddedFields) -> Iterator[_Document]:
    if file.format in _COLUMNS_WOULD_BE_LOST:
        raise UsageError(f"{file.label} is {_COLUMNS_WOULD_BE_LOST[file.format]}")
    if file.format in ("jsonl", "json"):
        for own in _json_documents(file, fields):
            yield own._replace(text=as_item(own.text, tokenizer, file.options.wrapped))
    else:
        yield from _records(file, tokenizer, as_one_line)


def _records(
    file: Document, tokenizer: Tokenizer, shown: Callable[[Tokens], str]
) -> Iterator[_Document]:
    for record in file.records():
        yield _Document(shown(record), as_item(record, tokenizer, file.options.wrapped))


def as_one_line(record: Tokens) -> str:
    return record.replace("\n", " ") if isinstance(record, str) else " ".join(record)


class Scoring:
    """Files that are scored in order. What a pipe has given is answered before it gives more."""

    def __init__(
        self,
        model: LanguageModel,
        files: Files,
        base: float = math.e,
        bos: bool = True,
        eos: bool = True,
    ) -> None:
        files.is_prompt = True
        self._model, self._files, self._options = model, files, (base, bos, eos)
        self._unanswered: deque[_Document] = deque()
        self._file: Document | None = None
        self.words = self.unknown = 0  # So far.

    def _is_waiting(self) -> bool:
        return self._file is not None and self._file.is_waiting

    def has_caught_up(self) -> bool:
        """Whether the next result must wait for more input."""
        return not self._unanswered and self._is_waiting()

    def _evaluated(
        self, read: Callable[[Document], Iterator[_Document]]
    ) -> Iterator[tuple[_Document, Evaluation]]:
        def texts() -> Iterator[Tokens]:
            for file in self._files.documents():
                self._file = file
                for document in read(file):
                    self._unanswered.append(document)
                    yield document.text

        may_pause = any(found.is_stream for found in self._files.found)
        ends_run = self._is_waiting if may_pause else None
        for result in self._model.evaluations_by_runs(texts(), ends_run, *self._options):
            self.words += words_of(result)
            self.unknown += result.unknown
            yield self._unanswered.popleft(), result

    def records(self) -> Iterator[tuple[str, Evaluation]]:
        """The text of each record, in any format."""

        def shown(record: Tokens) -> str:
            return record if isinstance(record, str) else " ".join(record)

        evaluated = self._evaluated(lambda file: _records(file, self._model.tokenizer, shown))
        return ((document.line, result) for document, result in evaluated)

    def lines(self, fields: AddedFields) -> Iterator[tuple[ScoredLine, Evaluation]]:
        self._model.require_normalised()
        read = partial(_documents, tokenizer=self._model.tokenizer, fields=fields)
        for document, result in self._evaluated(read):
            line = document.line
            if document.is_record and (values := fields.values(result)):
                # Spliced in, so that the other fields keep their very spelling.
                finite = {name: None if own == math.inf else own for name, own in values.items()}
                line = f"{line.rstrip()[:-1].rstrip()}, {json.dumps(finite)[1:]}"
            yield ScoredLine(line, result.perplexity, document.fault), result


def score_lines(
    model: LanguageModel,
    files: Files,
    score_field: str | None = "perplexity",
    *,
    unknown_field: str | None = None,
    bos: bool = True,
    eos: bool = True,
) -> Iterator[ScoredLine]:
    """Each line with its perplexity, in order. A JSON object gains `score_field` and no more,
    unless `unknown_field` names one for its share of unknown words.
    """
    scored = Scoring(model, files, bos=bos, eos=eos).lines(AddedFields(score_field, unknown_field))
    return (line for line, _ in scored)


def filter_lines(
    model: LanguageModel,
    files: Files,
    keep: Callable[[str], object],
    rest: Callable[[str], object] | None = None,
    *,
    lowest: float = 0,
    highest: float = math.inf,
    percentiles: Sequence[float] | None = None,
    max_unknown: float | None = None,
    score_field: str | None = None,
    unknown_field: str | None = None,
) -> FilterCounts:
    """Pass each line whose perplexity is within the bounds to `keep`, and every other to `rest`.

    `percentiles`, as in `(0, 30)`, bound it by rank. A line with more than the share `max_unknown`
    of unknown words is dropped: by default half, unless `lowest` is the only bound. The result
    also has `words`, `unknown` and `mostly_unknown`.
    """
    sieve, is_first = Sieve(lowest, highest, percentiles, max_unknown), True
    scored = Scoring(model, files).lines(AddedFields(score_field, unknown_field))
    groups = ((line, [None if line.fault else result]) for line, result in scored)
    for line, (is_kept,) in sieve.sifted(groups):
        if line.fault and is_first:
            log.warning("the first malformed line: %s", line.fault)
            is_first = False
        if receive := keep if is_kept else rest:
            receive(line.line)
    return sieve.counts()
