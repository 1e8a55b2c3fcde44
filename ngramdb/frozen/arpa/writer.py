"""Writing a trie as a strict ARPA file."""

from typing import BinaryIO

import numpy as np

from ngramdb.common.arrays import Bytes, Floats, Ints
from ngramdb.common.feedback import log, progress
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.frozen.trie import LOWEST_LOG, NOT_NORMALISED, Trie, slices
from ngramdb.text.formats.line_writing import Pieces, require_unspaced
from ngramdb.text.tokenizers.base import CAPITAL_UNKNOWN

_LINES = 1 << 14
_WHOLE_PARTS = 101
_HEADS = [f"{sign}{whole}." for sign in ("", "-") for whole in range(_WHOLE_PARTS)]
# A number is three pieces: sign and whole part, three decimals, and three more with what follows.
_DECIMALS = [f"{digits:03}{after}" for after in ("", "\t", "\n") for digits in range(1000)]
_FIRST_WORD = len(_HEADS) + len(_DECIMALS)


def _number(logs: Floats, after: str) -> list[Ints]:
    millionths = np.rint(np.minimum(np.abs(logs), -LOWEST_LOG).astype(float) * 1e6).astype(np.int32)
    thousandths, low = np.divmod(millionths, 1000)
    whole, high = np.divmod(thousandths, 1000)
    negative = (logs < 0) & (millionths > 0)
    ending = len(_HEADS) + (1000 if after == "\t" else 2000)
    return [whole + _WHOLE_PARTS * negative, high + len(_HEADS), low + ending]


def write_arpa(trie: Trie, stream: BinaryIO) -> None:
    require_unspaced(trie.words, "an ARPA file")
    if CAPITAL_UNKNOWN in trie.words:
        log.warning("KenLM will take the word <UNK> for <unk>; `erase` makes them one here too")
    order, size = len(trie.layers), len(trie.words)
    pieces = Pieces([*_HEADS, *_DECIMALS, *(word + end for end in " \t\n" for word in trie.words)])

    def lines(job: tuple[int, slice]) -> Bytes:
        n, rows = job
        layer, words = trie.layers[n - 1], trie.ngrams(n, rows) + _FIRST_WORD
        words[:, -1] += size if n < order else 2 * size
        backoff = _number(layer.backoffs[rows], "\n") if n < order else []
        return pieces.joined(np.column_stack([*_number(layer.logs[rows], "\t"), words, *backoff]))

    sizes = trie.sizes
    header = "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))
    if not trie.header.normalised:
        stream.write(NOT_NORMALISED + b"\n")
    stream.write(f"\\data\\\n{header}".encode())
    with progress("Writing", sum(sizes), " n-grams") as advance:
        for n, rows in enumerate(sizes, 1):
            stream.write(f"\n\\{n}-grams:\n".encode())
            jobs = ((n, part) for part in slices(rows, _LINES))
            for text in threaded_map(lines, jobs, usable_cores()):
                stream.write(text.data)
                advance(_LINES)
    stream.write(b"\n\\end\\\n")
