"""Scoring a stream of documents, one a line, as text or JSON Lines, and filtering by perplexity."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import tee
from typing import NamedTuple

from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.feedback import log
from ngramdb.model.base import LanguageModel
from ngramdb.text.arguments import Files
from ngramdb.text.formats.json_lines import json_record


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
    text: str
    is_record: bool = False
    fault: str | None = None


def _documents(files: Files, score_field: str | None) -> Iterator[_Document]:
    for document in files.documents():
        label = document.file.label
        if document.format == "csv":
            raise UsageError(
                f"{label} is CSV; convert it to JSON Lines, or use --input-format text"
            )
        for number, line in enumerate(document.lines(), 1):
            if document.format == "text" or not line.strip():
                yield _Document(line, line)
                continue
            try:
                record, text = json_record(line, document.field)
            except InputError as error:
                yield _Document(line, "", fault=f"{label}, line {number}: {error}")
                continue
            if score_field in record:
                raise UsageError(
                    f"{label}, line {number}: the field {score_field!r} is there already and is "
                    "never overwritten; name another with --score-field"
                )
            yield _Document(line, text, is_record=True)


def score_lines(
    model: LanguageModel,
    files: Files,
    score_field: str | None = "perplexity",
    *,
    bos: bool = True,
    eos: bool = True,
) -> Iterator[ScoredLine]:
    """Each line with its perplexity, in order. A JSON object gains `score_field` and no more."""
    model.require_normalised()
    documents, ahead = tee(_documents(files, score_field))
    results = model.evaluations((document.text for document in ahead), bos=bos, eos=eos)
    for document, result in zip(documents, results, strict=True):
        line, perplexity = document.line, result.perplexity
        if score_field and document.is_record:
            # Spliced in, so that the other fields keep their very spelling.
            value = json.dumps(None if perplexity == math.inf else perplexity)
            line = f"{line.rstrip()[:-1].rstrip()}, {json.dumps(score_field)}: {value}}}"
        yield ScoredLine(line, perplexity, document.fault)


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
    if not lowest <= highest:
        raise UsageError(f"no perplexity is from {lowest} to {highest}; put the lower bound first")
    counts: Counter[str] = Counter()
    for line, perplexity, fault in score_lines(model, files, score_field):
        if perplexity is None:
            verdict = "malformed" if fault else "empty"
        else:
            verdict = "kept" if lowest <= perplexity <= highest else "dropped"
        counts[verdict] += 1
        if fault and counts[verdict] == 1:
            log.warning("the first malformed line: %s", fault)
        if receive := keep if verdict == "kept" else rest:
            receive(line)
    return FilterCounts(*(counts[verdict] for verdict in FilterCounts._fields))
