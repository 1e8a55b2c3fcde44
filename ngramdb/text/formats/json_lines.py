"""JSON Lines: an object on each line, with the text in one field."""

import json
import re
from collections.abc import Iterable, Iterator

from ngramdb.common.errors import InputError
from ngramdb.text.tokenizers.base import check_text

_JSON_OPENING = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')


def opens_like_json(text: str) -> bool:
    return bool(_JSON_OPENING.match(text))


def json_record(line: str, field: str) -> tuple[dict[str, object], str]:
    """One line's object and its text. A null text is empty."""
    try:
        record = json.loads(line.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"not JSON ({cause}); each line must hold one whole object") from error
    if not isinstance(record, dict):
        raise InputError("not a JSON object; each line must hold one, as `jq -c '.[]'` writes")
    if field not in record:
        raise InputError(f"no field {field!r}; choose one of {list(record)[:12]} with --field")
    text = "" if record[field] is None else record[field]
    if not isinstance(text, str):
        raise InputError(f"the field {field!r} is not a string; choose another with --field")
    return record, check_text(text)


def json_texts(lines: Iterable[str], field: str, label: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield json_record(line, field)[1]
        except InputError as error:
            raise InputError(f"{label}, line {number}: {error}") from error
