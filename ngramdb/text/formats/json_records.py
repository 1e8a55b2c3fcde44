"""JSON: an object on each line, or an array of objects, with the text in one field."""

import json
import re
from collections.abc import Iterator
from itertools import chain

from ngramdb.common.errors import InputError
from ngramdb.text.formats.decoding import MAX_LINE_LENGTH, lines_of
from ngramdb.text.formats.open_file import OpenFile
from ngramdb.text.tokenizers.base import check_text

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_DECODER = json.JSONDecoder(strict=False)


def text_in(record: object, field: str) -> str:
    """`a.b` is the field b of the object a, or of each object in the list a. Null is empty."""
    if not isinstance(record, dict):
        raise InputError(f"not an object with the field {field!r}; choose another with --field")
    name, rest = (field, "") if field in record else field.partition(".")[::2]
    if name not in record:
        raise InputError(f"no field {name!r}; choose one of {list(record)[:12]} with --field")
    if (value := record[name]) is None:
        return ""
    if rest:
        inner = value if isinstance(value, list) else [value]
        return "\n\n".join(text_in(own, rest) for own in inner)
    if not isinstance(value, str):
        raise InputError(
            f"the field {name!r} is not a string; choose another with --field, as in {name}.NAME"
        )
    return check_text(value)


def json_record(line: str, field: str) -> tuple[dict[str, object], str]:
    """One line's object and its text."""
    try:
        record = _DECODER.decode(line.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"not JSON ({cause}); each line must hold one whole object") from error
    if not isinstance(record, dict):
        raise InputError("not a JSON object; each line must hold one")
    return record, text_in(record, field)


def _finished(file: OpenFile) -> Iterator[str]:
    """Half an object at the end of a growing file waits for the next run."""
    for block in file.line_blocks():
        if file.is_growing and not block.endswith("\n"):
            try:
                _DECODER.decode(block.lstrip("\ufeff"))
            except ValueError:
                return
        yield block


def json_lines_texts(file: OpenFile) -> Iterator[str]:
    for number, line in enumerate(
        lines_of(_finished(file)) if file.is_growing else file.lines(), 1
    ):
        try:
            if line.strip():
                yield json_record(line, file.field or "text")[1]
        except InputError as error:
            raise InputError(f"{file.label}, line {number}: {error}") from error


def json_values(file: OpenFile) -> Iterator[tuple[int, object]]:
    """Each item of an array, or each of several values in a row, with its line's number."""
    text, at, line, wanted, in_array = "", 0, 1, 0, False
    for more in chain(file.texts(), [None]):
        text, at = text[at:] + (more or ""), 0
        # An item that was cut off is tried again only when there is twice as much of it.
        while (more is None or len(text) - at >= wanted) and (
            gap := _BETWEEN_RECORDS.match(text, at)
        ):
            line, at, wanted = line + gap[0].count("\n"), gap.end(), 0
            if at == len(text):
                break
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            try:
                value, end = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                wanted = 2 * (len(text) - at)
                place = getattr(error, "pos", at)
                may_be_cut_off = "Unterminated" in str(error) or len(text) - place < 20
                if more is not None and may_be_cut_off and wanted < 2 * MAX_LINE_LENGTH:
                    break
                line += text.count("\n", at, place)
                cause = getattr(error, "msg", error)
                raise InputError(f"{file.label}, line {line}: not JSON ({cause})") from error
            yield line, value
            line, at = line + text.count("\n", at, end), end
    if in_array:
        raise InputError(f"{file.label}, line {line}: the array does not end; is the file cut off?")


def json_texts(file: OpenFile) -> Iterator[str]:
    for line, value in json_values(file):
        try:
            is_text = isinstance(value, str) and not file.field
            yield check_text(str(value)) if is_text else text_in(value, file.field or "text")
        except InputError as error:
            raise InputError(f"{file.label}, line {line}: {error}") from error
