"""Scoring and filtering Parquet, which comes back as Parquet with all its columns."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice, tee
from typing import IO, Any

from ngramdb.api.cleaning import FilterCounts, check_bounds, verdict_on
from ngramdb.common.errors import InputError, UsageError, import_extra
from ngramdb.common.outputs import PathLike, whole_file
from ngramdb.model.base import LanguageModel
from ngramdb.text.arguments import Files
from ngramdb.text.formats.parquet import parquet_batches

Target = PathLike | IO[bytes]

_BYTES_A_GROUP = 1 << 26


def _batches(files: Files, score_field: str | None) -> Iterator[tuple[Any, list[str]]]:
    schema = None
    for document in files.documents():
        if document.format != "parquet":
            raise UsageError(f"{document.label} is not Parquet; give it in a run of its own")
        for batch, texts in parquet_batches(document, all_columns=True):
            if score_field in batch.schema.names:
                raise UsageError(
                    f"{document.label}: the column {score_field!r} is there already and is never "
                    "overwritten; name another with --score-field"
                )
            if not batch.schema.equals(schema := batch.schema if schema is None else schema):
                raise InputError(
                    f"{document.label} has other columns than the first file; give it alone"
                )
            yield batch, texts


def _scored(
    model: LanguageModel, files: Files, score_field: str | None, **markers: Any
) -> Iterator[tuple[Any, list[float | None]]]:
    model.require_normalised()
    pyarrow = import_extra("pyarrow", "parquet")
    batches, ahead = tee(_batches(files, score_field))
    results = model.evaluations(chain.from_iterable(texts for _, texts in ahead), **markers)
    for batch, texts in batches:
        perplexities = [result.perplexity for result in islice(results, len(texts))]
        if score_field:
            batch = batch.append_column(score_field, pyarrow.array(perplexities, pyarrow.float64()))
        yield batch, perplexities
    next(results, None)  # Ends the model's read.


class _Output:
    """Gathers small batches into row groups of a useful size."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._writer: Any = None
        self._waiting: list[Any] = []
        self._bytes = 0

    def write(self, batch: Any) -> None:
        self._waiting.append(batch)
        self._bytes += batch.nbytes
        if self._bytes > _BYTES_A_GROUP:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            table = import_extra("pyarrow", "parquet").Table.from_batches(self._waiting)
            parquet = import_extra("pyarrow.parquet", "parquet")
            self._writer = self._writer or parquet.ParquetWriter(self._target, table.schema)
            self._writer.write_table(table)
            self._waiting, self._bytes = [], 0

    def close(self) -> None:
        self._flush()
        if self._writer:
            self._writer.close()


def _opened(target: Target, files: Files, stack: ExitStack) -> _Output:
    if not hasattr(target, "write"):
        target = stack.enter_context(whole_file(target, [found.path for found in files.found]))
    return stack.enter_context(closing(_Output(target)))


def score_parquet(
    model: LanguageModel,
    files: Files,
    out: Target,
    score_field: str = "perplexity",
    *,
    bos: bool = True,
    eos: bool = True,
) -> None:
    """Write the rows of Parquet files to a path or a binary stream, with one more column."""
    with ExitStack() as stack:
        output = _opened(out, files, stack)
        for batch, _ in _scored(model, files, score_field, bos=bos, eos=eos):
            output.write(batch)


def filter_parquet(
    model: LanguageModel,
    files: Files,
    keep: Target,
    rest: Target | None = None,
    *,
    lowest: float = 0,
    highest: float = math.inf,
    score_field: str | None = None,
) -> FilterCounts:
    """As `filter_lines`, from Parquet files to Parquet at paths or binary streams."""
    check_bounds(lowest, highest)
    counts: Counter[str] = Counter()
    pyarrow = import_extra("pyarrow", "parquet")
    with ExitStack() as stack:
        outputs = {True: keep} | ({} if rest is None else {False: rest})
        opened = {is_kept: _opened(target, files, stack) for is_kept, target in outputs.items()}
        for batch, perplexities in _scored(model, files, score_field):
            verdicts = [verdict_on(own, None, lowest, highest) for own in perplexities]
            counts.update(verdicts)
            for is_kept, output in opened.items():
                mask = [(verdict == "kept") == is_kept for verdict in verdicts]
                output.write(batch.filter(pyarrow.array(mask, pyarrow.bool_())))
    return FilterCounts(*(counts[verdict] for verdict in FilterCounts._fields))
