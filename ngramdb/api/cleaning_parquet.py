"""Scoring and filtering Parquet, which comes back as Parquet with all its columns."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice, tee
from typing import IO, Any

from ngramdb.api.cleaning import AddedFields
from ngramdb.api.sieve import FilterCounts, Sieve
from ngramdb.common.errors import InputError, UsageError, import_extra
from ngramdb.common.outputs import PathLike, whole_file
from ngramdb.model.base import LanguageModel
from ngramdb.model.totals import Evaluation
from ngramdb.text.arguments import Files
from ngramdb.text.formats.parquet import parquet_batches

Target = PathLike | IO[bytes]

_BYTES_A_GROUP = 1 << 26


def _batches(files: Files, fields: AddedFields) -> Iterator[tuple[Any, list[str]]]:
    schema = None
    for document in files.documents():
        if document.format != "parquet":
            raise UsageError(f"{document.label} is not Parquet; give it in a run of its own")
        for batch, texts in parquet_batches(document, all_columns=True):
            fields.require_new(batch.schema.names, f"{document.label}: the column")
            if not batch.schema.equals(schema := batch.schema if schema is None else schema):
                raise InputError(
                    f"{document.label} has other columns than the first file; give it alone"
                )
            yield batch, texts


def _scored(
    model: LanguageModel, files: Files, fields: AddedFields, **markers: Any
) -> Iterator[tuple[Any, list[Evaluation]]]:
    model.require_normalised()
    pyarrow = import_extra("pyarrow", "parquet")
    batches, ahead = tee(_batches(files, fields))
    results = model.evaluations(chain.from_iterable(texts for _, texts in ahead), **markers)
    for batch, texts in batches:
        own = list(islice(results, len(texts)))
        values = list(map(fields.values, own))
        for name in filter(None, (fields.perplexity, fields.unknown)):
            column = pyarrow.array([row[name] for row in values], pyarrow.float64())
            batch = batch.append_column(name, column)
        yield batch, own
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
    unknown_field: str | None = None,
    bos: bool = True,
    eos: bool = True,
) -> FilterCounts:
    """Write the rows of Parquet files to a path or a binary stream, with one more column or two."""
    sieve, fields = Sieve(), AddedFields(score_field, unknown_field)
    with ExitStack() as stack:
        output = _opened(out, files, stack)
        for batch, _ in sieve.sifted(_scored(model, files, fields, bos=bos, eos=eos)):
            output.write(batch)
    return sieve.counts()


def filter_parquet(
    model: LanguageModel,
    files: Files,
    keep: Target,
    rest: Target | None = None,
    *,
    lowest: float = 0,
    highest: float = math.inf,
    percentiles: Sequence[float] | None = None,
    max_unknown: float | None = None,
    score_field: str | None = None,
    unknown_field: str | None = None,
) -> FilterCounts:
    """As `filter_lines`, from Parquet files to Parquet at paths or binary streams."""
    sieve, pyarrow = (
        Sieve(lowest, highest, percentiles, max_unknown),
        import_extra("pyarrow", "parquet"),
    )
    with ExitStack() as stack:
        outputs = {True: keep} | ({} if rest is None else {False: rest})
        opened = {is_kept: _opened(target, files, stack) for is_kept, target in outputs.items()}
        for batch, kept in sieve.sifted(
            _scored(model, files, AddedFields(score_field, unknown_field))
        ):
            for is_kept, output in opened.items():
                mask = [own == is_kept for own in kept]
                output.write(batch.filter(pyarrow.array(mask, pyarrow.bool_())))
    return sieve.counts()
