"""Scoring a stream of documents, which come back a line each, and filtering by perplexity."""

import json
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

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


class FilterCounts(NamedTuple):
    kept: int
    dropped: int
    empty: int
    malformed: int


class _Document(NamedTuple):
    line: str
    text: Tokens
    is_record: bool = False
    fault: str | None = None


def _json_documents(file: Document, score_field: str | None) -> Iterator[_Document]:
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
        if score_field in record:
            raise UsageError(
                f"{file.label}, line {number}: the field {score_field!r} is there already and is "
                "never overwritten; name another with --score-field"
            )
        yield _Document(line, text, is_record=True)


def _documents(
    file: Document, tokenizer: Tokenizer, score_field: str | None
) -> Iterator[_Document]:
    if file.format in _COLUMNS_WOULD_BE_LOST:
        raise UsageError(f"{file.label} is {_COLUMNS_WOULD_BE_LOST[file.format]}")
    if file.format in ("jsonl", "json"):
        for own in _json_documents(file, score_field):
            yield own._replace(text=as_item(own.text, tokenizer, file.options.wrapped))
    else:
        yield from _records(file, tokenizer, as_one_line)


def _records(
    file: Document, tokenizer: Tokenizer, shown: Callable[[Tokens], str]
) -> Iterator[_Document]:
    for record in file.records():
        yield _Document(shown(record), as_item(record, tokenizer, file.options.wrapped))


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
            yield self._unanswered.popleft(), result

    def records(self) -> Iterator[tuple[str, Evaluation]]:
        """The text of each record, in any format."""

        def shown(record: Tokens) -> str:
            return record if isinstance(record, str) else " ".join(record)

        evaluated = self._evaluated(lambda file: _records(file, self._model.tokenizer, shown))
        return ((document.line, result) for document, result in evaluated)

    def lines(self, score_field: str | None) -> Iterator[ScoredLine]:
        self._model.require_normalised()
        tokenizer = self._model.tokenizer
        for document, result in self._evaluated(
            lambda file: _documents(file, tokenizer, score_field)
        ):
            line, perplexity = document.line, result.perplexity
            if score_field and document.is_record:
                # Spliced in, so that the other fields keep their very spelling.
                value = json.dumps(None if perplexity == math.inf else perplexity)
                line = f"{line.rstrip()[:-1].rstrip()}, {json.dumps(score_field)}: {value}}}"
            yield ScoredLine(line, perplexity, document.fault)


def as_one_line(record: Tokens) -> str:
    return record.replace("\n", " ") if isinstance(record, str) else " ".join(record)


def score_lines(
    model: LanguageModel,
    files: Files,
    score_field: str | None = "perplexity",
    *,
    bos: bool = True,
    eos: bool = True,
) -> Iterator[ScoredLine]:
    """Each line with its perplexity, in order. A JSON object gains `score_field` and no more."""
    return Scoring(model, files, bos=bos, eos=eos).lines(score_field)


def check_bounds(lowest: float, highest: float) -> None:
    if not lowest <= highest:
        raise UsageError(f"no perplexity is from {lowest} to {highest}; put the lower bound first")


def verdict_on(perplexity: float | None, fault: str | None, lowest: float, highest: float) -> str:
    """One of the fields of `FilterCounts`."""
    if perplexity is None:
        return "malformed" if fault else "empty"
    return "kept" if lowest <= perplexity <= highest else "dropped"


def filter_lines(
    model: LanguageModel,
    files: Files,
    keep: Callable[[str], object],
    rest: Callable[[str], object] | None = None,
    *,
    lowest: float = 0,
    highest: float = math.inf,
    score_field: str | None = None,
) -> FilterCounts:
    """Pass each line whose perplexity is within the bounds to `keep`, and every other to `rest`."""
    check_bounds(lowest, highest)
    counts: Counter[str] = Counter()
    for line, perplexity, fault in score_lines(model, files, score_field):
        verdict = verdict_on(perplexity, fault, lowest, highest)
        counts[verdict] += 1
        if fault and counts[verdict] == 1:
            log.warning("the first malformed line: %s", fault)
        if receive := keep if verdict == "kept" else rest:
            receive(line)
    return FilterCounts(*(counts[verdict] for verdict in FilterCounts._fields))
