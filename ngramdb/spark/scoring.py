"""Adding a perplexity column. Spark ships a compiled model to each executor, which maps it."""

import atexit
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import Any

from ngramdb.api.models import FrozenModel, kind_of, load
from ngramdb.common.drafts import scratch_folder
from ngramdb.common.errors import UsageError, import_extra
from ngramdb.common.outputs import PathLike
from ngramdb.spark.session import text_column

_copies = ExitStack()  # Executors may fetch a model for as long as the driver lives.
atexit.register(_copies.close)


def score(
    dataframe: Any,
    model: PathLike | FrozenModel,
    column: str | None = None,
    *,
    output: str = "perplexity",
) -> Any:
    """The DataFrame with each row's perplexity; null where the text is null or blank."""
    path = os.path.realpath(model.path if isinstance(model, FrozenModel) else model)
    if kind_of(path) != "compiled":
        raise UsageError(f"{path} is not a compiled model; make one with `ngramdb compile`")
    load(path).require_normalised()
    if output.lower() in map(str.lower, dataframe.columns):
        raise UsageError(f"the column {output!r} is never overwritten; name another with output=")
    source = text_column(dataframe, column)
    pyarrow, pyspark = import_extra("pyarrow", "spark"), import_extra("pyspark", "spark")
    shipped = _ship(dataframe.sparkSession.sparkContext, path)

    def add_column(batches: Iterator[Any]) -> Iterator[Any]:
        # One thread: Spark already runs a task on each core.
        scorer = load(pyspark.SparkFiles.get(shipped), threads=1)
        for batch in batches:
            texts = [text or "" for text in batch.column(source).to_pylist()]
            values = [result.perplexity for result in scorer.evaluations(texts)]
            yield batch.append_column(output, pyarrow.array(values, pyarrow.float64()))

    fields = pyspark.sql.types.StructType(list(dataframe.schema.fields))
    return dataframe.mapInArrow(add_column, fields.add(output, "double"))


def _ship(context: Any, path: str) -> str:
    status = os.stat(path)
    return _shipped(context, path, status.st_mtime_ns, status.st_size)


@cache
def _shipped(context: Any, path: str, *version: int) -> str:
    """Spark knows a file by its name alone, so each version of a model gets a name of its own."""
    name = hashlib.sha256(repr((path, version)).encode()).hexdigest()[:16] + ".lm"
    copy = _copies.enter_context(scratch_folder()) / name
    context.addFile(str(shutil.copyfile(path, copy)))
    return name
