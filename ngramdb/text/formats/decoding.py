"""Bytes to text and to lines, with errors that name the place."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from ngramdb.common.errors import EncodingError, InputError, UsageError
from ngramdb.text.formats.foreign import looks_binary, not_text

MAX_LINE_LENGTH = 1 << 28
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError as error:
        raise UsageError(f"unknown encoding {encoding!r}; try cp1252, latin-1 or utf-16") from error


def count_lines(data: bytes) -> int:
    """Many times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def decoded(blocks: Iterable[bytes], label: str, encoding: str | None) -> Iterator[str]:
    """With "\\n" for every kind of line end. A byte order mark overrules `encoding`."""
    remaining, line = iter(blocks), 1
    first = next(remaining, b"")
    marked = first.startswith(_BYTE_ORDER_MARKS)
    encoding = json.detect_encoding(first) if marked else encoding or "utf-8"
    if len("a".encode(encoding)) == 1 and looks_binary(first):
        raise not_text(first, label)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    may_be_mistaken = not codecs.lookup(encoding).name.startswith("utf")
    for block in chain([first] if first else [], remaining, [b""]):
        if may_be_mistaken and not block.isascii():
            may_be_mistaken = False
            if _is_utf8(block):
                raise EncodingError(
                    f"{label} is in UTF-8, which would be garbled as {encoding}; read it without "
                    "--encoding, in a run of its own"
                )
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise EncodingError(
                f"{label}, line {line}: byte 0x{error.object[error.start]:02x} is not "
                f"{encoding}; name the file's encoding, as in --encoding cp1252"
            ) from error
        except UnicodeError as error:
            raise InputError(f"{label}: {error}; try --encoding utf-16-le") from error
        if "\0" in text:  # Past a start that is text, this is damage and not a file to skip.
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(f"{label}, line {line}: binary data, not text; repair the file")
        line += text.count("\n")
        yield text


def _is_utf8(block: bytes) -> bool:
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(block).isascii()
    except UnicodeDecodeError:
        return False


def whole_lines(texts: Iterable[str], label: str) -> Iterator[str]:
    """The same text in blocks that end where a line does."""
    unfinished: list[str] = []
    line, length = 1, 0
    for text in texts:
        if cut := text.rfind("\n") + 1:
            yield "".join([*unfinished, text[:cut]])
            line, unfinished, length = line + text.count("\n"), [], 0
        unfinished.append(text[cut:])
        if (length := length + len(text) - cut) > MAX_LINE_LENGTH:
            raise InputError(
                f"{label}, line {line}: longer than the limit of {MAX_LINE_LENGTH:,} "
                "characters; break it into lines"
            )
    if length:
        yield "".join(unfinished)


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    for block in blocks:
        if block:
            yield from block.removesuffix("\n").split("\n")
