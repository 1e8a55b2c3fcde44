"""Writing many lines of words quickly, by gathering bytes instead of formatting strings."""

import re
from collections.abc import Sequence

import numpy as np

from ngramdb.common.arrays import Bytes, Ints
from ngramdb.common.errors import UsageError

_SEPARATOR = re.compile("[ \t\n\r]")


def require_unspaced(words: Sequence[str], target: str) -> None:
    if _SEPARATOR.search("".join(words)):
        word = next(filter(_SEPARATOR.search, words))
        raise UsageError(
            f"the token {word!r} holds white space, which {target} cannot express; "
            "add such tokens with _ in place of it"
        )


class Pieces:
    """A numbered stock of strings, as one run of UTF-8."""

    def __init__(self, texts: Sequence[str]) -> None:
        encoded = [text.encode() for text in texts]
        self.data = np.frombuffer(b"".join(encoded), np.uint8)
        self.lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        self.starts = self.lengths.cumsum() - self.lengths

    def joined(self, numbers: Ints) -> Bytes:
        """The pieces with these numbers, row by row."""
        lengths = self.lengths.take(numbers.ravel())
        ends = lengths.cumsum()
        places = np.repeat(self.starts.take(numbers.ravel()) - ends + lengths, lengths)
        places += np.arange(len(places))
        return self.data.take(places)
