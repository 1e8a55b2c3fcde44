"""Text that is tokenised but not yet stored. It waits on disk, and no lock is held meanwhile."""

from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError
from ngramdb.counts.update import CountUpdate
from ngramdb.text.tokenizers.base import Tokenizer
from ngramdb.text.tokenizers.sentences import Lexicon

_IN_MEMORY = 1 << 25
_ID_BYTES = 4

Spans = list[tuple[int, int]]


class Staging:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.lexicon = Lexicon(tokenizer)
        self.size = 0
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()
        self.lexicon = Lexicon(self.lexicon.tokenizer)

    def write(self, parts: Iterable[Ints]) -> Spans:
        """Stage framed sentences, all of them or, if reading them fails, none."""
        spans, end = [], self.size
        for part in parts:
            try:
                self._file.seek(end * _ID_BYTES)
                self._file.write(part.tobytes())
            except OSError as error:
                raise StoreError(
                    f"cannot use {gettempdir()}: {error.strerror}; free some space or set TMPDIR"
                ) from error
            spans.append((end, len(part)))
            end += len(part)
        self.size = end
        return spans

    def read(self, spans: Spans) -> Iterator[Ints]:
        for start, length in spans:
            self._file.seek(start * _ID_BYTES)
            yield np.frombuffer(self._file.read(length * _ID_BYTES), np.int32)

    def overwrite(self, span: tuple[int, int], ids: Ints) -> None:
        self._file.seek(span[0] * _ID_BYTES)
        self._file.write(ids.tobytes())

    def intern(self, update: CountUpdate) -> Ints:
        """The store's id for each id of the lexicon."""
        words, step = self.lexicon.words, 1 << 21
        frequencies = np.zeros(len(words), np.int64)
        for ids in self.read([(at, min(step, self.size - at)) for at in range(0, self.size, step)]):
            frequencies += np.bincount(ids, minlength=len(words))
        return update.intern(words, frequencies)
