"""Files that ngramdb does not read as text: saying what they are, and what to do instead."""

import re

from ngramdb.common.errors import NotTextError

_CONTROL_BYTES = bytes([*range(1, 8), *range(14, 27), 28, 29, 30, 31, 127])
_LOOK = 1 << 12
# These hold no control bytes at their start, and are no text all the same.
_PAGE_LANGUAGES = (b"%PDF-", b"%!PS", b"{\\rtf")
_UNPACK, _SAVE_AS = "unpack it, and give the folder", "save it as docx or as plain text"
_REMEDIES = {
    "pdf": "extract its text, as with pdftotext",
    "ps": "extract its text, as with ps2ascii",
    "epub": "convert it to plain text, as with pandoc",
    **dict.fromkeys(["zip", "tar", "7z", "rar", "lz4", "lz", "Z", "gz", "bz2", "xz"], _UNPACK),
    **dict.fromkeys(["doc", "odt", "rtf", "ppt", "pptx", "odp"], _SAVE_AS),
    **dict.fromkeys(["xls", "xlsx", "ods"], "save it as CSV"),
}
# The field's own files, which no general library knows.
_SPHINX = "a Sphinx binary model, not text; make ARPA of it with sphinx_lm_convert"
_MODELS = {
    b"mmap lm http://kheafield.com": "a KenLM binary, not text; use the ARPA file behind it",
    b"Darpa Trigram LM": _SPHINX,
    b"Trie Language Model": _SPHINX,
    b"ngramdb\0": "a compiled model, not text; the model comes first",
    b"ARROW1": "an Arrow file, not text; save it as Parquet",
}

_MODEL = "a model is the first argument, and is not counted"
_COUNTS = "a table of counts, not text; `import` takes it"
_NOT_RUNNING_TEXT = {
    r"\\data\\\s+ngram +1 *=": f"an ARPA file, not text; {_MODEL}",
    # As `export` writes them: the single words come first.
    r"\A(?:[^\t\n ]+\t\d+\n){0,2}</?s>\t\d+\n": _COUNTS,
    r"\A(?:[^\t\n ]+\t\d+\n){20}|\A(?:[^\t\n ]+\t\d+\n)+\Z": _COUNTS,
    r"\A(?:ngram|word),count\n": _COUNTS,
    r"\A(?:%[^\n]*\n|\s)*\\documentclass": "LaTeX; convert it, as with pandoc",
}


def looks_binary(first_bytes: bytes) -> bool:
    start = first_bytes[:_LOOK]
    controls = len(start) - len(start.translate(None, _CONTROL_BYTES))
    return b"\0" in start or start.startswith(_PAGE_LANGUAGES) or controls > 8 + len(start) // 20


def kind_of_binary(first_bytes: bytes) -> str | None:
    """Its usual suffix, without the dot."""
    import filetype

    suffix: str | None = filetype.guess_extension(first_bytes)
    return suffix


def not_text(first_bytes: bytes, label: str) -> NotTextError:
    for signature, description in _MODELS.items():
        if signature in first_bytes[: len(signature) + 4]:
            return NotTextError(f"{label} is {description}")
    if kind := kind_of_binary(first_bytes):
        remedy = _REMEDIES.get(kind, "leave it out")
        return NotTextError(f"{label} is a {kind.upper()} file, not text; {remedy}")
    return NotTextError(
        f"{label}, line 1: binary data, not text; "
        "if it is UTF-16 with no byte order mark, use --encoding utf-16-le"
    )


def require_running_text(opening: str, label: str) -> None:
    for pattern, description in _NOT_RUNNING_TEXT.items():
        if re.search(pattern, opening[:_LOOK]):
            raise NotTextError(f"{label} is {description}. To count it, use --input-format text")
