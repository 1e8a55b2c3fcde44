"""A frozen model's arrays in either layout, and the record through which the kernels see them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngramdb.common.arrays import Bytes, Floats, Ints
from ngramdb.common.errors import InputError
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.frozen.layout import LEVEL, MODEL, TAG_SHIFT, empty_table
from ngramdb.frozen.trie import Header, slices
from ngramdb.text.tokenizers.base import BREAK, END
from ngramdb.text.tokenizers.sentences import FIRST_WORD, GAP, UNK

MAX_FROZEN_ORDER = 32


def kernels() -> Any:
    """Importing Numba takes a while, so it waits until a kernel is needed."""
    from ngramdb.frozen import kernels

    return kernels


def address_of(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


def spelled(words: Sequence[str]) -> Bytes:
    """The words, each followed by a NUL."""
    return np.frombuffer(BREAK.join([*words, ""]).encode(), np.uint8)


def word_table(spelling: Bytes, size: int) -> Ints:
    """Finds a word's id by a 63-bit hash of its bytes."""
    table, hashes = empty_table(2 * size), kernels().text.hash_words(spelling, size)
    kernels().hashing.insert(
        table, hashes, np.arange(len(hashes))
    )  # Roomy, for every token's sake.
    return table


def ids_of_hashes(table: Ints, hashes: Ints, words: int, otherwise: int) -> Ints:
    ids: Ints = kernels().hashing.word_ids(table, hashes, words, otherwise)
    return ids


class BackoffModel(ABC):
    suffixes_listed: bool

    def __init__(
        self, header: Header, sizes: list[int], spelling: Bytes, words: Ints, checksum: int
    ) -> None:
        self.header = header
        self.sizes = sizes  # N-grams by order.
        self.spelling = spelling
        self.word_table = words
        self.checksum = checksum  # Tells it from other models.
        self.levels = np.zeros(len(sizes), LEVEL)
        self.record = np.zeros((), MODEL)
        self.tag = checksum % ((1 << 62 - TAG_SHIFT) - 1) + 1
        self.describe(order=len(sizes), words=sizes[0], tag=self.tag, word_slots=len(words))
        self.describe(word_table=address_of(words), levels=address_of(self.levels))
        self.describe(lowercase=header.tokenizer.lowercase)
        self.address = address_of(self.record)

    def describe(self, n: int = 0, /, **fields: int) -> None:
        """Tell the kernels about one order, or about the whole. The arrays must outlive that."""
        for name, value in fields.items():
            (self.levels[n - 1] if n else self.record)[name] = value

    @cached_property
    def words(self) -> list[str]:
        words = self.spelling.tobytes().decode(errors="replace").split(BREAK)[:-1]
        if len(words) != self.sizes[0] or len(words) < FIRST_WORD:
            raise InputError("the compiled model's word list is damaged; compile it again")
        return words

    @cached_property
    def has_normal_words(self) -> bool:
        """An ARPA file may have words that the tokenizer named for it would never make."""
        tokenizer = self.header.tokenizer
        words = self.spelling.tobytes().decode(errors="replace").split(BREAK, FIRST_WORD)[-1]
        return END not in words and tokenizer.spaced(words) == words == tokenizer.ready(words)

    def ids_of(self, words: Sequence[str]) -> Ints:
        hashes = kernels().text.hash_words(spelled(words), len(words))
        return ids_of_hashes(self.word_table, hashes, self.sizes[0], UNK)

    def scores(self, ids: Ints) -> tuple[Floats, Ints]:
        """For a passage in this model's ids: natural logs, and the lengths of their n-grams."""
        logs, lengths = np.empty(len(ids)), np.empty(len(ids), np.int8)
        kernels().backoff.score_ids(self.address, np.array(ids, np.int32), logs, lengths)
        return logs, lengths

    def last_word_logs(self, ngrams: Ints) -> Floats:
        """The log probability of each row's last word after its other words."""

        def logs_of(part: slice) -> Floats:
            rows = np.pad(ngrams[part], ((0, 0), (1, 0)), constant_values=GAP)
            return self.scores(rows.ravel())[0].reshape(rows.shape)[:, -1].copy()

        parts = threaded_map(logs_of, slices(len(ngrams), 1 << 15), usable_cores())
        return np.concatenate([np.empty(0), *parts])

    def prepare_states(self) -> None:  # noqa: B027
        """After this, states are as short as they can be."""

    def prepare_followers(self) -> None:  # noqa: B027
        """After this, the kernels can list a context's followers."""

    @abstractmethod
    def listed(self) -> Iterator[tuple[Ints, Floats]]:
        """For each order: its n-grams, and their back-off weights."""
