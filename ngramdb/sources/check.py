"""Finding what is wrong with a store, by counting it again and comparing the rows as they come."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import StoreError
from ngramdb.common.feedback import log
from ngramdb.counting.change import Change
from ngramdb.counting.ngram_counts import NgramCounts, adds_up, filled
from ngramdb.counts.comparison import Comparison
from ngramdb.counts.derivation import Derivation
from ngramdb.counts.snapshot import Snapshot, read_snapshot
from ngramdb.counts.statistics import RAW, Statistics, no_statistics
from ngramdb.database.database import Database
from ngramdb.sources.catalogue import all_sources
from ngramdb.sources.check_records import missing_tables, record_problems
from ngramdb.sources.chunks import chunks_of, size_of
from ngramdb.sources.erasure import UNFINISHED_ERASE
from ngramdb.sources.transfer import copy_counts
from ngramdb.sources.writer import cut_off_tables
from ngramdb.text.tokenizers.sentences import EOS, FIRST_WORD

_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Checkup:
    """True if the store is sound."""

    problems: list[str]
    # False without the sources' content: then counts are only checked against each other.
    recounted: bool

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def check(database: Database) -> Checkup:
    with read_snapshot(database) as snapshot:
        if problems := snapshot.connection.damage() or missing_tables(snapshot):
            return Checkup(problems, True)
        if snapshot.unscrubbed:
            log.warning("%s", UNFINISHED_ERASE)
        recounted = all(source.has_content for source in all_sources(snapshot))
        found = chain(record_problems(snapshot), _problems(snapshot, recounted))
        return Checkup(list(islice(found, _MOST_PROBLEMS)), recounted)


def _problems(snapshot: Snapshot, recounted: bool) -> Iterator[str]:
    ids, words = snapshot.vocabulary()
    names = dict(zip(ids.tolist(), words, strict=True))
    if not recounted and not snapshot.cut_off:
        yield from _unbalanced(snapshot, names)
    cut_off, statistics = cut_off_tables(snapshot), no_statistics(snapshot.order)
    with closing(Change(snapshot.order)) as change, closing(Comparison(snapshot)) as comparison:
        yield from _gather(snapshot, change, recounted)
        for table in filled(cut_off):
            change.add_cut_off(table)
        recount = Derivation(snapshot.name, snapshot.order, None, statistics, comparison.expect)
        try:
            change.count(recount.receive)
        except StoreError:
            yield "the counts are fewer than those of the imported tables"
            return
        for key, column, found, wanted in comparison.differences():
            yield f"{_spelled(key, names)}: {column} is {found}, a recount gives {wanted}"
    if (
        _rows(statistics) != _rows(snapshot.statistics)
        or adds_up(cut_off, snapshot.order) == snapshot.cut_off
    ):
        yield "the totals for the orders differ from a recount"
    counted = {word for rows in snapshot.ngram_pages(1) for word in rows[:, 0].tolist()}
    if snapshot.listed_words:  # These need no count.
        counted.update(names)
    for word in sorted((counted ^ set(names)) - set(range(FIRST_WORD))):
        yield f"{names[word]!r} has no count" if word in names else f"word {word} has lost its text"


def _rows(statistics: Statistics) -> list[list[int]]:
    return [own.as_row() for own in statistics.values()]


def _gather(snapshot: Snapshot, change: Change, recounted: bool) -> Iterator[str]:
    """Give `change` all but the cut-off imports, and check the sources' sizes on the way."""
    if not recounted:
        copy_counts(snapshot, change, np.arange(snapshot.last_word_id() + 1))
    for source in all_sources(snapshot):
        if not (recounted or source.cut_off):
            continue
        size = np.zeros(2, np.int64)
        for chunk in chunks_of(snapshot, source):
            size += size_of(content := chunk.content())
            if not isinstance(content, NgramCounts):
                change.add_text(content, 1)
            elif not source.cut_off and content.order <= snapshot.order:
                change.add_table(content)
        sentences, tokens = size.tolist()
        if (sentences, tokens) != (source.sentences, source.tokens):
            yield (
                f"{source.name} is listed with {source.tokens:,} tokens in "
                f"{source.sentences:,} sentences, and holds {tokens:,} in {sentences:,}"
            )


def _spelled(key: tuple[int, ...] | Ints, names: dict[int, str]) -> str:
    return repr(" ".join(names.get(int(word), f"#{word}") for word in key))


def _unbalanced(snapshot: Snapshot, names: dict[int, str]) -> Iterator[str]:
    for n in range(1, snapshot.order):
        for rows in snapshot.ngram_pages(n):
            rows = rows[rows[:, n - 1] != EOS]
            totals = snapshot.context_sums(rows[:, :n], (RAW,))[0].total
            for row, total in zip(
                rows[totals != rows[:, n]], totals[totals != rows[:, n]], strict=True
            ):
                yield f"{_spelled(row[:n], names)} has count {row[n]}, its followers {total}"
