"""The compiled file: a JSON header, then the arrays of `HashedModel` as they lie in memory.

    magic (8 bytes)  format (4)  header length (4)  header  arrays  CRC-32 of all before it (4)

Numbers are little-endian, and each array starts at a multiple of 64 bytes.
"""

import json
import mmap
import os
import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from zlib_ng import zlib_ng

from ngramdb.common.errors import InputError
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.frozen.hashed import HashedModel, ngram_tables, spelled, word_table
from ngramdb.frozen.layout import BUCKET, capacity_for
from ngramdb.frozen.trie import Header, Trie, slices
from ngramdb.text.tokenizers.choice import restore_tokenizer
from ngramdb.text.tokenizers.sentences import FIRST_WORD

MAGIC = b"ngramdb\0"
FORMAT = 2  # Format 1 differs only in listing no rules and no language for its tokenizer.
_PREAMBLE = struct.Struct("<8sII")
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64
_CHECKSUM_PART = 1 << 24


def write_compiled(trie: Trie, stream: BinaryIO) -> None:
    tokenizer, spelling = trie.header.tokenizer, spelled(trie.words)
    sizes, words = [len(layer.keys) for layer in trie.layers], word_table(trie.words)
    header = json.dumps(
        {
            "tokenizer": [
                tokenizer.name,
                tokenizer.lowercase,
                tokenizer.definition,
                tokenizer.rules.as_json(),
                tokenizer.language,
            ],
            "smoothing": trie.header.smoothing,
            "normalised": trie.header.normalised,
            "origin": trie.header.origin,
            "sizes": sizes,
            "spelling": len(spelling),
            "slots": [len(words), sizes[0], *map(capacity_for, sizes[1:])],
        }
    ).encode()
    opening = _PREAMBLE.pack(MAGIC, FORMAT, len(header)) + header
    checksum = 0
    for array in chain([np.frombuffer(opening, np.uint8), spelling, words], ngram_tables(trie)):
        for data in (array.data, bytes(-array.nbytes % _ALIGNMENT)):
            checksum = zlib_ng.crc32(data, checksum)
            stream.write(data)
        del array, data
    stream.write(_CHECKSUM.pack(checksum))


def is_compiled(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def read_compiled(path: str) -> HashedModel:
    def damaged(place: int, cause: str) -> InputError:
        return InputError(f"{path}, byte {place:,}: {cause}; compile the model again")

    if (size := os.path.getsize(path)) < _PREAMBLE.size:
        raise damaged(size, "the file is cut off")
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _, version, length = _PREAMBLE.unpack_from(data)
    if not 1 <= version <= FORMAT:
        raise InputError(
            f"{path} has format {version}, and this ngramdb reads up to {FORMAT}; upgrade ngramdb"
        )
    if _PREAMBLE.size + length > size:
        raise damaged(size, "the file is cut off in its header")
    try:
        header, sizes, lengths = _parsed(json.loads(data[_PREAMBLE.size : _PREAMBLE.size + length]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(_PREAMBLE.size, "the header is malformed") from error
    *starts, end = _offsets([_PREAMBLE.size + length, *lengths])
    if size != (expected := end + _CHECKSUM.size):
        state = "is cut off" if size < expected else "goes on past its end"
        raise damaged(min(size, expected), f"the file {state}; it should have {expected:,} bytes")
    if _checksum(memoryview(data)[:end]) != _CHECKSUM.unpack_from(data, end)[0]:
        raise damaged(end, "the checksum does not match what comes before it")
    spelling, *rest = (
        np.frombuffer(data, np.uint8, *span) for span in zip(lengths, starts, strict=True)
    )
    words, *orders = (array.view("<i8").reshape(-1, 2) for array in rest)
    return HashedModel(header, sizes, spelling, words, orders)


def _checksum(data: memoryview) -> int:
    """zlib-ng's CRC-32 runs at the speed of memory, and parts of it can be joined."""
    parts = [data[part] for part in slices(len(data), _CHECKSUM_PART)]
    checksums = threaded_map(zlib_ng.crc32, parts, usable_cores())
    whole = 0
    for part, checksum in zip(parts, checksums, strict=True):
        whole = zlib_ng.crc32_combine(whole, checksum, len(part))
    return whole


def _parsed(fields: dict[str, Any]) -> tuple[Header, list[int], list[int]]:
    """The header, the n-grams by order and each array's bytes."""
    sizes, slots, spelling = fields["sizes"], fields["slots"], fields["spelling"]
    whole = all(type(number) is int and 0 < number < 1 << 31 for number in (spelling, *slots))
    if not whole or len(slots) != len(sizes) + 1 or len(slots) < 2 or slots[1] < FIRST_WORD:
        raise ValueError
    if any(number % BUCKET for number in (slots[0], *slots[2:])):
        raise ValueError
    tokenizer = restore_tokenizer(*fields["tokenizer"])
    header = Header(
        tokenizer, str(fields["smoothing"]), bool(fields["normalised"]), dict(fields["origin"])
    )
    return header, [int(size) for size in sizes], [spelling, *(16 * number for number in slots)]


def _offsets(lengths: list[int]) -> Iterator[int]:
    offset = 0
    for length in lengths:
        yield (offset := offset + length + -length % _ALIGNMENT)
