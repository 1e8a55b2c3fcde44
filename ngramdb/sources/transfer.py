"""Passing one store's sources and counts to another, in the other's word ids."""

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.counting.change import Change
from ngramdb.counting.ngram_counts import NgramCounts, filled
from ngramdb.counts.snapshot import Snapshot
from ngramdb.sources.catalogue import COUNTS, Source, sources_and_parts
from ngramdb.sources.chunks import chunks_of, renumbered, text_of
from ngramdb.sources.writer import SourceWriter, cut_off_tables

_OWN_TO_A_STORE = ("id", "name", "kind", "sentences", "tokens", "has_content", "part_of")


class Transfer:
    def __init__(self, snapshot: Snapshot, writer: SourceWriter) -> None:
        self.snapshot, self._writer = snapshot, writer
        self.sources = sources_and_parts(snapshot)
        self.ids = self._intern_words()
        # Without the sources' own content, the counts can only come across as one lump.
        self.as_lump = not all(own.has_content for own in self.sources if own.part_of is None)
        if self.as_lump:
            copy_counts(snapshot, writer.update.change, self.ids)

    def _intern_words(self) -> Ints:
        """The target's id for each id of the snapshot."""
        ids, words = self.snapshot.vocabulary()
        new = self._writer.update.intern(words, self.snapshot.counts(ids[:, None])[:, 0] + 1)
        self._writer.update.drop_if_unused(new)
        mapping = np.zeros(ids[-1] + 1, np.int32)
        mapping[ids] = new
        return mapping

    def copy(self, source: Source, part_of: int | None = None) -> Source:
        details = {name: own for name, own in vars(source).items() if name not in _OWN_TO_A_STORE}
        if source.kind == COUNTS:
            details["has_content"] = source.has_content
        copy = self._writer.new_source(source.name, source.kind, part_of=part_of, **details)
        self.copy_content(source, copy)
        return copy

    def copy_content(self, source: Source, copy: Source) -> None:
        writer, counted = self._writer, self.as_lump and not source.cut_off
        if counted:
            copy.sentences += source.sentences
            copy.tokens += source.tokens
            writer.save(copy)
        for chunk in chunks_of(self.snapshot, source):
            if chunk.n <= writer.update.order:
                content = renumbered(chunk.content(), self.ids)
                (writer.keep if counted else writer.add_content)(
                    copy, content, text_of(self.snapshot, chunk)
                )

    def copy_all(self) -> None:
        """Into a store that has no sources yet."""
        numbers: dict[int | None, int | None] = {None: None}
        for source in self.sources:
            numbers[source.id] = self.copy(source, numbers[source.part_of]).id

    def copy_tuning(self) -> None:
        update = self._writer.update
        update.save_specs(self.snapshot.tuned_specs() | update.tuned_specs())


def copy_counts(snapshot: Snapshot, change: Change, ids: Ints) -> None:
    """Add a store's count tables, less its cut-off imports, which are copied on their own."""
    for n in range(1, change.order + 1):
        for rows in snapshot.ngram_pages(n):
            change.add_table(NgramCounts(ids[rows[:, :n]], rows[:, n]))
    for keys, counts in filled(cut_off_tables(snapshot))[: change.order]:
        change.add_table(NgramCounts(ids[keys], -counts))
