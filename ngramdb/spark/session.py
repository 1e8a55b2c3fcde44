"""Spark's side of things: starting a session, finding the text, and reading its failures."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ngramdb.common.errors import NgramDBError, UsageError, import_extra

_OUR_ERROR = re.compile(r"^ngramdb\.common\.errors\.\w+: (.*)", re.MULTILINE)
_JAVA_ERROR = re.compile(r"^.*?(?:Exception|Error): (.*)", re.MULTILINE)


@contextmanager
def explained_failures() -> Iterator[None]:
    """Spark wraps an executor's error in pages of traceback; keep the line that matters."""
    errors = import_extra("pyspark.errors", "spark")
    from py4j.protocol import Py4JError

    try:
        yield
    except (Py4JError, errors.PySparkException) as error:
        if ours := _OUR_ERROR.search(str(error)):
            raise NgramDBError(ours[1]) from error
        theirs = _JAVA_ERROR.search(str(error))
        cause = (theirs[1] if theirs else str(error).partition("\n")[0])[:300]
        raise NgramDBError(
            f"Spark failed ({cause}); check the master, Java 17 and that executors have ngramdb"
        ) from error


@contextmanager
def new_session(master: str) -> Iterator[Any]:
    builder = import_extra("pyspark.sql", "spark").SparkSession.builder
    if re.fullmatch(r"local(-cluster)?(\[.*\])?", master):  # Elsewhere this path means nothing.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with explained_failures():
        session = builder.master(master).appName("ngramdb").getOrCreate()
    try:
        yield session
    finally:
        session.stop()


def text_column(dataframe: Any, column: str | None) -> str:
    """The named column; or else the only one of strings, or the one called text or value."""
    strings = [name for name, kind in dataframe.dtypes if kind == "string"]
    usual = [name for name in ("text", "value") if name in strings]
    candidates = [column] if column else strings if len(strings) == 1 else usual
    if not candidates or candidates[0] not in strings:
        raise UsageError(f"name the text's column with column=; those of strings are {strings}")
    return str(candidates[0])
