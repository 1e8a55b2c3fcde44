"""Parquet: a text in one column, read a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any

from ngramdb.common.errors import InputError, import_extra
from ngramdb.text.formats.json_records import text_in
from ngramdb.text.formats.open_file import OpenFile

_ROWS_A_BATCH = 1 << 10


def parquet_batches(file: OpenFile, all_columns: bool) -> Iterator[tuple[Any, list[str]]]:
    """Arrow's batches, with the text of each row. Even a file with no rows gives one."""
    pyarrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    field, rows = file.field or "text", 0
    try:
        with file.seekable() as data:
            table = parquet.ParquetFile(data)
            names = table.schema_arrow.names
            if (column := field if field in names else field.partition(".")[0]) not in names:
                raise InputError(f"no column {column!r}; choose one of {names[:12]} with --field")
            for batch in table.iter_batches(
                _ROWS_A_BATCH, columns=None if all_columns else [column]
            ):
                texts = []
                for rows, value in enumerate(batch.column(column).to_pylist(), rows + 1):  # noqa: B007, B020
                    texts.append(text_in({column: value}, field))
                yield batch, texts
            if not rows:
                yield pyarrow.RecordBatch.from_pylist([], table.schema_arrow), []
    except InputError as error:
        raise InputError(f"{file.label}{f', row {rows}' if rows else ''}: {error}") from error
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{file.label}: not Parquet, or cut off ({error}); copy it again"
        ) from error


def parquet_texts(file: OpenFile) -> Iterator[str]:
    return (text for _, texts in parquet_batches(file, False) for text in texts)
