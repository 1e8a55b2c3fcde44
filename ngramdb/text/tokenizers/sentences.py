"""Tokens as integers, and sentences as `<s> w1 … wm </s>` laid end to end in one array."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, islice

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import InputError
from ngramdb.text.tokenizers.base import BREAK, MARKERS, Tokenizer, pieces
from ngramdb.text.tokenizers.memo import Memo, Runs

# Every vocabulary starts with the markers, so an id below UNK is a boundary. GAP is a boundary
# with no marker: a line's end, or the open end of a fragment.
GAP, BOS, EOS, UNK = -1, 0, 1, 2
FIRST_WORD = 3

MAX_TOKEN_LENGTH = 65_536
MAX_VOCABULARY = 50_000_000

_WORTH_A_MEMO = 1 << 13


class Lexicon:
    """Numbers tokens in the order that they are first met.

    If `storable`, it refuses what no store takes.
    """

    def __init__(self, tokenizer: Tokenizer, storable: bool = True) -> None:
        self.tokenizer = tokenizer
        self._storable = storable
        known = {token: number for number, token in enumerate((BREAK, *MARKERS), GAP)}
        self._ids = defaultdict(count(FIRST_WORD).__next__, known)
        self._memo: Memo | None = None

    @property
    def words(self) -> list[str]:
        return list(self._ids)[1:]

    def encode(self, tokens: Sequence[str]) -> Ints:
        size = len(self._ids)
        packed = struct.pack(f"{len(tokens)}i", *map(self._ids.__getitem__, tokens))
        if self._storable and len(self._ids) > size:
            self._vet(list(islice(reversed(self._ids), len(self._ids) - size)))
        return np.frombuffer(packed, np.int32)

    def encode_marked(self, marked: str) -> Ints:
        """The unframed ids of a text whose sentences have been found."""
        lines = self.tokenizer.sentence_lines(marked)
        if len(lines) < _WORTH_A_MEMO or not self.tokenizer.splits_at_spaces:
            return self._encode_lines(lines)
        return np.concatenate([self.encode_runs(Runs.of(piece)) for piece in pieces(lines)])

    def encode_runs(self, runs: Runs) -> Ints:
        self._memo = self._memo or Memo()
        return self._memo.ids(runs, self._encode_lines)

    def _encode_lines(self, lines: str) -> Ints:
        parts = map(self.encode, self.tokenizer.split_lines(lines))
        return np.concatenate([np.empty(0, np.int32), *parts])

    def _vet(self, new: list[str]) -> None:
        check_vocabulary_size(len(self._ids))
        if len(longest := max(new, key=len)) > MAX_TOKEN_LENGTH:
            # Forget these words, so that another text with the same token fails too.
            for token in new:
                del self._ids[token]
            self._ids.default_factory = count(len(self._ids) - 1).__next__
            raise InputError(
                f"the token that starts {longest[:30]!r} has {len(longest):,} characters and the "
                f"limit is {MAX_TOKEN_LENGTH:,}; remove it, or use --tokenizer prose or chars"
            )


def check_vocabulary_size(size: int) -> None:
    if size > MAX_VOCABULARY:
        raise InputError(
            f"more than {MAX_VOCABULARY:,} distinct words, which is the limit; "
            "use a closed vocabulary or a subword tokenizer"
        )


def sentence_spans(raw: Ints) -> tuple[Ints, Ints]:
    """The start and length of each run of words between boundaries."""
    bounds = np.concatenate(([-1], (raw < UNK).nonzero()[0], [len(raw)]))
    lengths = bounds[1:] - bounds[:-1] - 1
    filled = lengths > 0
    return bounds[:-1][filled] + 1, lengths[filled]


def frame(raw: Ints, lengths: Ints | None = None) -> Ints:
    """Put each run of words between one `<s>` and one `</s>`, whatever bounded it before."""
    if lengths is None:
        lengths = sentence_spans(raw)[1]
    ends = (lengths + 2).cumsum()
    framed = np.full(ends[-1] if len(ends) else 0, BOS, np.int32)
    framed[ends - 1] = EOS
    is_word = np.ones(len(framed), bool)
    is_word[ends - 1] = is_word[ends - lengths - 2] = False
    framed[is_word] = raw[raw >= UNK]
    return framed


def sentence_ends(framed: Ints) -> Ints:
    return np.flatnonzero(framed == EOS) + 1


def in_parts(framed: Ints, size: int) -> list[Ints]:
    """Cut between sentences, into parts of about `size` ids."""
    if len(framed) <= size:
        return [framed] if len(framed) else []
    ends = sentence_ends(framed)
    cuts = np.unique(ends[ends.searchsorted(np.arange(size, len(framed), size))])
    return [part for part in np.split(framed, cuts) if len(part)]


def sentence_hashes(framed: Ints, word_hashes: Ints | None = None) -> Ints:
    """A 64-bit hash of each sentence. Stores keep these, so the function must not change."""
    words = framed.astype(np.int64) if word_hashes is None else word_hashes[framed]
    ends = sentence_ends(framed)
    starts = np.concatenate(([0], ends[:-1]))
    places = np.arange(len(framed)) - np.repeat(starts, ends - starts)
    return np.add.reduceat(scrambled(words + (places << 32)), starts)


def scrambled(numbers: Ints) -> Ints:
    for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
        numbers = (numbers ^ (numbers >> 29)) * multiplier
    return numbers ^ (numbers >> 32)
