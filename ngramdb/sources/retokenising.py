"""Passing a store's sources to one that splits text otherwise, by reading their text again."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError
from ngramdb.common.feedback import log
from ngramdb.counts.snapshot import Snapshot
from ngramdb.sources.catalogue import FILE, Source
from ngramdb.sources.chunks import Chunk, chunks_of, text_of, unpacked_text
from ngramdb.sources.read_options import options_of
from ngramdb.sources.staging import Staging
from ngramdb.sources.transfer import Transfer
from ngramdb.sources.writer import SourceWriter
from ngramdb.text.blocks import Block, item_blocks, with_sentences
from ngramdb.text.formats.decoding import whole_lines
from ngramdb.text.tokenizers.base import BREAK
from ngramdb.text.tokenizers.prose import Prose
from ngramdb.text.tokenizers.sentences import sentence_ends
from ngramdb.text.tokenizers.wrapping import as_written


class Retokenising(Transfer):
    def __init__(self, snapshot: Snapshot, writer: SourceWriter) -> None:
        self._old, self._new = snapshot.settings.tokenizer, writer.update.settings.tokenizer
        # Then each old token becomes one new token, so counts will do where there is no text.
        self._only_lowercases = (
            self._new.lowercase
            and self._new.whole_words
            and replace(self._old, lowercase=True) == self._new
        )
        super().__init__(snapshot, writer)

    def _intern_words(self) -> Ints:
        snapshot, writer = self.snapshot, self._writer
        ids, words = snapshot.vocabulary()
        self._spelling = np.empty(ids[-1] + 1, object)
        self._spelling[ids] = words
        listed = [source for source in self.sources if source.part_of is None]
        if without_text := [source for source in listed if not source.has_text]:
            self._require_only_lowercasing(
                without_text[0], "was imported or stored with --counts-only"
            )
        if isinstance(self._new, Prose) and not self._old.loses_text:
            log.warning(
                "%s kept no blank lines, so in hard-wrapped text some paragraphs may run together",
                snapshot.name,
            )
        self._staging = Staging(writer.update.settings)
        self._parts = {
            source.id: self._staging.write(
                self._staging.tokenised(self._blocks(source), source.kind)
            )
            for source in listed
            if source.has_text
        }
        mapping = np.zeros(len(self._spelling), np.int32)
        if without_text:
            lowered = [self._new.ready(word) or word for word in words]
            distinct = {word: at for at, word in enumerate(dict.fromkeys(lowered))}
            new = writer.update.intern(list(distinct), np.ones(len(distinct), np.int64))
            writer.update.drop_if_unused(new)
            mapping[ids] = new[[distinct[word] for word in lowered]]
        return mapping

    def _require_only_lowercasing(self, source: Source, cause: str) -> None:
        if not self._only_lowercases:
            raise StoreError(
                f"cannot change how words are split: {source.name} {cause}, so its text is not "
                "there to read again; remove it, or ingest the text into a new store"
            )

    def copy_all(self) -> None:
        with closing(self._staging):
            super().copy_all()

    def copy_content(self, source: Source, copy: Source) -> None:
        if source.id in self._parts:
            self._staging.store(self._parts[source.id], copy, self._writer)
        else:
            super().copy_content(source, copy)

    def _blocks(self, source: Source) -> Iterator[Block]:
        contents = (self._content(source, chunk) for chunk in chunks_of(self.snapshot, source))
        for is_text, group in groupby(contents, lambda content: isinstance(content, str)):
            if not is_text:
                yield from item_blocks((own for block in group for own in block), self._new)
                continue
            texts = map(str, group)
            if isinstance(self._old, Prose) and isinstance(self._new, Prose):  # It stays unwrapped.
                yield from with_sentences((text.replace(BREAK, "") for text in texts), self._new)
            else:
                wrapped = options_of(source).wrapped if source.kind == FILE else None
                lines = whole_lines(map(as_written, texts), source.name)
                yield from with_sentences(self._new.unwrap(lines, wrapped), self._new)

    def _content(self, source: Source, chunk: Chunk) -> Block:
        if text := unpacked_text(packed := text_of(self.snapshot, chunk)):
            return text
        framed = np.asarray(chunk.content())
        tokens, ends = self._spelling.take(framed).tolist(), sentence_ends(framed).tolist()
        sentences = [
            tokens[start + 1 : end - 1] for start, end in zip([0, *ends], ends, strict=False)
        ]
        if packed is None and self._old.loses_text:
            self._require_only_lowercasing(source, "was stored without it")
        elif self._old.lowercase and not self._new.lowercase:
            self._require_only_lowercasing(source, "came as tokens, which were lowercased")
        if self._old.loses_text and self._old.whole_words and self._new.whole_words:
            return sentences
        return "".join([self._old.join(sentence) + "\n" for sentence in sentences])
