"""The compiled file: a JSON header, then a model's arrays as they lie in memory.

    magic (8 bytes)  format (4)  header length (4)  header  arrays  CRC-32 of all before it (4)

Numbers are little-endian, and each array starts at a multiple of 64 bytes. The first array is the
spelling of the words. A hashed model goes on with their table, and for each order its table and,
above the first, its followers. A compact one has the four arrays of each `PackedOrder`.
"""

import json
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from ngramdb.common.arrays import Bytes
from ngramdb.common.errors import InputError
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.frozen.backoff_model import MAX_FROZEN_ORDER, BackoffModel, spelled, word_table
from ngramdb.frozen.compact import PADDING, CompactModel, PackedOrder, packed_orders
from ngramdb.frozen.hashed import HashedModel, follower_list, ngram_tables
from ngramdb.frozen.layout import BLOCK, BLOCK_ROWS, BUCKET, NGRAM_ENTRY, capacity_for
from ngramdb.frozen.trie import Header, Trie, slices
from ngramdb.text.tokenizers.choice import restore_tokenizer
from ngramdb.text.tokenizers.sentences import FIRST_WORD

MAGIC = b"ngramdb\0"
# Format 1 is hashed. It lists no followers, and no rules or language for its tokenizer.
FORMAT = 2
_PREAMBLE = struct.Struct("<8sII")
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64
_CHECKSUM_PART = 1 << 24
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, RecursionError)


def write_compiled(trie: Trie, stream: BinaryIO) -> None:
    def tables() -> Iterator[NDArray[Any]]:
        yield words
        contexts = 0
        for table in ngram_tables(trie):
            yield table
            if contexts:
                yield follower_list(table, contexts)
            contexts = len(table)
            del table

    sizes, spelling = trie.sizes, spelled(trie.words)
    words = word_table(spelling, sizes[0])
    slots = [len(words), sizes[0], *map(capacity_for, sizes[1:])]
    _write(trie, {"slots": slots, "followers": True}, spelling, tables(), stream)


def write_compact(trie: Trie, stream: BinaryIO) -> None:
    arrays = list(chain.from_iterable(packed_orders(trie)))
    _write(trie, {"packed": [own.nbytes for own in arrays]}, spelled(trie.words), arrays, stream)


def _write(
    trie: Trie,
    layout: dict[str, Any],
    spelling: Bytes,
    arrays: Iterable[NDArray[Any]],
    stream: BinaryIO,
) -> None:
    tokenizer = trie.header.tokenizer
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
            "sizes": trie.sizes,
            "spelling": len(spelling),
            **layout,
        }
    ).encode()
    opening = _PREAMBLE.pack(MAGIC, FORMAT, len(header)) + header
    checksum = 0
    for array in chain([np.frombuffer(opening, np.uint8), spelling], arrays):
        for data in (array.data, bytes(-array.nbytes % _ALIGNMENT)):
            checksum = zlib_ng.crc32(data, checksum)
            stream.write(data)
        del array, data
    stream.write(_CHECKSUM.pack(checksum))


def is_compiled(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def read_compiled(path: str) -> BackoffModel:
    def damaged(place: int, cause: str) -> InputError:
        return InputError(f"{path}, byte {place:,}: {cause}; compile the model again")

    with open(path, "rb") as file:
        if (size := os.fstat(file.fileno()).st_size) < _PREAMBLE.size:
            raise damaged(size, "the file is cut off")
        _, version, length = _PREAMBLE.unpack(file.read(_PREAMBLE.size))
        if not 1 <= version <= FORMAT:
            raise InputError(
                f"{path} has format {version}, and this ngramdb reads up to {FORMAT}; "
                "upgrade ngramdb"
            )
        if _PREAMBLE.size + length > size:
            raise damaged(size, "the file is cut off in its header")
        try:
            fields = json.loads(file.read(length))
            header, lengths = _header(fields), _array_lengths(fields)
        except _MALFORMED as error:
            raise damaged(_PREAMBLE.size, "the header is malformed") from error
        # Contexts that the file does not mark are marked in a private copy of their pages.
        marked = "packed" in fields or "followers" in fields
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ if marked else mmap.ACCESS_COPY)
    *starts, end = _offsets([_PREAMBLE.size + length, *lengths])
    if size != (expected := end + _CHECKSUM.size):
        state = "is cut off" if size < expected else "goes on past its end"
        raise damaged(min(size, expected), f"the file {state}; it should have {expected:,} bytes")
    if (checksum := _checksum(memoryview(data)[:end])) != _CHECKSUM.unpack_from(data, end)[0]:
        raise damaged(end, "the checksum does not match what comes before it")
    arrays = [np.frombuffer(data, np.uint8, *span) for span in zip(lengths, starts, strict=True)]
    return _model(fields, header, arrays, checksum)


def _checksum(data: memoryview) -> int:
    """zlib-ng's CRC-32 runs at the speed of memory, and parts of it can be joined."""
    parts = [data[part] for part in slices(len(data), _CHECKSUM_PART)]
    checksums = threaded_map(zlib_ng.crc32, parts, usable_cores())
    whole = 0
    for part, checksum in zip(parts, checksums, strict=True):
        whole = zlib_ng.crc32_combine(whole, checksum, len(part))
    return whole


def _header(fields: dict[str, Any]) -> Header:
    tokenizer = restore_tokenizer(*fields["tokenizer"])
    return Header(
        tokenizer, str(fields["smoothing"]), bool(fields["normalised"]), dict(fields["origin"])
    )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _array_lengths(fields: dict[str, Any]) -> list[int]:
    """In bytes. The kernels rely on all that is checked here."""
    sizes, spelling, layout = fields["sizes"], fields["spelling"], fields.get("packed")
    numbers = [spelling, *sizes, *(fields["slots"] if layout is None else layout)]
    _require(all(type(number) is int and number >= 0 for number in numbers))
    _require(len(sizes) <= MAX_FROZEN_ORDER and max(sizes) < 1 << 31)
    _require(FIRST_WORD <= sizes[0] <= spelling)
    if layout is not None:
        for size, (blocks, rows, *values) in zip(sizes, _in_fours(layout), strict=True):
            _require(blocks == (size // BLOCK_ROWS + 1) * BLOCK.itemsize and rows >= PADDING)
            _require(all(own.bit_count() == 1 and 4 <= own <= 1 << 20 for own in values))
        return [spelling, *layout]
    word_slots, unigrams, *slots = fields["slots"]
    _require(unigrams == sizes[0])
    _require(all(0 < own < 1 << 31 and not own % BUCKET for own in (word_slots, *slots)))
    lengths = [spelling, word_slots * NGRAM_ENTRY.itemsize, unigrams * NGRAM_ENTRY.itemsize]
    for size, own in zip(sizes[1:], slots, strict=True):
        lengths += [own * NGRAM_ENTRY.itemsize, *[4 * size] * ("followers" in fields)]
    return lengths


def _in_fours(items: list[Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*[iter(items)] * len(PackedOrder._fields), strict=True)


def _model(
    fields: dict[str, Any], header: Header, arrays: list[Bytes], checksum: int
) -> BackoffModel:
    sizes, (spelling, *rest) = fields["sizes"], arrays
    if fields.get("packed") is not None:
        packed = [
            PackedOrder(blocks.view(BLOCK), rows, logs.view("<f4"), backoffs.view("<f4"))
            for blocks, rows, logs, backoffs in _in_fours(rest)
        ]
        return CompactModel(header, sizes, spelling, checksum, packed)
    followers = None
    if "followers" in fields:
        followers = [array.view("<i4") for array in rest[3::2]]
        del rest[3::2]
    words, *orders = (array.view("<i8").reshape(-1, 2) for array in rest)
    return HashedModel(header, sizes, spelling, words, checksum, orders, followers)


def _offsets(lengths: list[int]) -> Iterator[int]:
    offset = 0
    for length in lengths:
        yield (offset := offset + length + -length % _ALIGNMENT)
