"""Text that is tokenised but not yet stored. It waits in a spool, and no lock is held meanwhile."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Ints, joined
from ngramdb.common.spool import Span, Spool
from ngramdb.common.threads import threaded_map
from ngramdb.counts.update import CountUpdate
from ngramdb.database.settings import Settings
from ngramdb.sources.catalogue import ADDED, Source
from ngramdb.sources.chunks import packed_text
from ngramdb.sources.writer import SourceWriter
from ngramdb.text.blocks import Block, Sentences, tokenised
from ngramdb.text.tokenizers.sentences import Lexicon

_IDS_A_TALLY = 1 << 21
# Kept text is cut here into chunks of about the size that `SourceWriter` gives to tokens alone.
_CHARACTERS_A_CHUNK, _CHARACTERS_AN_ADDED_CHUNK = 1 << 18, 1 << 14


class Part(NamedTuple):
    ids: Span
    text: Span | None  # Packed.


class Staging:
    def __init__(self, settings: Settings) -> None:
        self.tokenizer, self.keeps_text = settings.tokenizer, settings.keeps_text
        self.lexicon = Lexicon(self.tokenizer)
        self.size = 0  # In ids.
        self._spool = Spool()
        self._parts: list[Part] = []
        self._store_ids: Ints | None = None

    def close(self) -> None:
        self._spool.close()
        self.lexicon = Lexicon(self.tokenizer)

    def tokenised(self, blocks: Iterable[Block], kind: str) -> Iterator[Sentences]:
        """For a source of this kind."""
        characters = _CHARACTERS_AN_ADDED_CHUNK if kind == ADDED else _CHARACTERS_A_CHUNK
        return tokenised(blocks, self.lexicon, characters if self.keeps_text else None)

    def write(self, sentences: Iterable[Sentences]) -> list[Part]:
        """Stage all of them or, if reading them fails, none."""
        if self.keeps_text:
            packed = threaded_map(lambda own: (own.framed, packed_text(own.text)), sentences, 1)
        else:
            packed = ((own.framed, None) for own in sentences)
        parts = [Part(self._spool.append(ids), self._append(text)) for ids, text in packed]
        self._parts += parts
        self.size += sum(part.ids.size for part in parts) // np.int32().itemsize
        return parts

    def _append(self, text: bytes | None) -> Span | None:
        return None if text is None else self._spool.append(np.frombuffer(text, np.uint8))

    def read(self, part: Part) -> tuple[Ints, bytes | None]:
        text = self._spool.read(part.text) if part.text else None
        return np.frombuffer(self._spool.read(part.ids), np.int32), text

    def overwrite(self, part: Part, sentences: Sentences) -> Part:
        """With as many ids as it had."""
        self._spool.overwrite(part.ids, sentences.framed)
        return Part(part.ids, self._append(packed_text(sentences.text)))

    def store(self, parts: list[Part], source: Source, writer: SourceWriter) -> tuple[int, int]:
        """Add parts to a source, once nothing more is staged. Answers the sentences and tokens."""
        if self._store_ids is None:
            self._store_ids = self._intern(writer.update)
        sentences, tokens = source.sentences, source.tokens
        for ids, text in map(self.read, parts):
            writer.add_content(source, self._store_ids.take(ids), text)
        return source.sentences - sentences, source.tokens - tokens

    def _intern(self, update: CountUpdate) -> Ints:
        """The store's id for each id of the lexicon."""
        words = self.lexicon.words
        frequencies = np.zeros(len(words), np.int64)
        staged = (np.frombuffer(self._spool.read(part.ids), np.int32) for part in self._parts)
        for ids in joined(staged, _IDS_A_TALLY):
            frequencies += np.bincount(ids, minlength=len(words))
        return update.intern(words, frequencies)
