"""Text that is tokenised but not yet stored. It waits in a spool, and no lock is held meanwhile."""

from collections.abc import Iterable, Iterator

import numpy as np

from ngramdb.common.arrays import Ints, joined
from ngramdb.common.spool import Span, Spool
from ngramdb.counts.update import CountUpdate
from ngramdb.text.tokenizers.base import Tokenizer
from ngramdb.text.tokenizers.sentences import Lexicon

_IDS_A_TALLY = 1 << 21

Spans = list[Span]


class Staging:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.lexicon = Lexicon(tokenizer)
        self.size = 0  # In ids.
        self._spool = Spool()
        self._spans: Spans = []

    def close(self) -> None:
        self._spool.close()
        self.lexicon = Lexicon(self.lexicon.tokenizer)

    def write(self, parts: Iterable[Ints]) -> Spans:
        """Stage framed sentences, all of them or, if reading them fails, none."""
        spans = list(map(self._spool.append, parts))
        self._spans += spans
        self.size += sum(span.size for span in spans) // np.int32().itemsize
        return spans

    def read(self, spans: Spans) -> Iterator[Ints]:
        return (np.frombuffer(self._spool.read(span), np.int32) for span in spans)

    def overwrite(self, span: Span, ids: Ints) -> None:
        self._spool.overwrite(span, ids)

    def intern(self, update: CountUpdate) -> Ints:
        """The store's id for each id of the lexicon."""
        words = self.lexicon.words
        frequencies = np.zeros(len(words), np.int64)
        for ids in joined(self.read(self._spans), _IDS_A_TALLY):
            frequencies += np.bincount(ids, minlength=len(words))
        return update.intern(words, frequencies)
