"""Finding what is wrong with a store, by counting it again in a scratch file and comparing."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

import numpy as np
import sqlalchemy as sa

from ngramdb.common.arrays import Ints
from ngramdb.common.drafts import scratch_folder
from ngramdb.common.feedback import log
from ngramdb.counts.snapshot import Snapshot, read_snapshot
from ngramdb.counts.statistics import RAW
from ngramdb.database import schema
from ngramdb.database.database import Database, NewStore
from ngramdb.sources.catalogue import all_sources
from ngramdb.sources.check_records import missing_tables, record_problems
from ngramdb.sources.chunks import chunks_of
from ngramdb.sources.erasure import UNFINISHED_ERASE
from ngramdb.sources.transfer import copy_counts
from ngramdb.sources.writer import writing_sources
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
    with scratch_folder() as folder, closing(Database(folder / "check.db")) as scratch:
        yield from _recount(snapshot, scratch, recounted)
        with read_snapshot(scratch) as truth:
            order = snapshot.order
            for n in range(1, order + 1):
                yield from _differences(snapshot, truth, schema.grams(n, order), n, names)
            for n in range(1, order):
                yield from _differences(snapshot, truth, schema.contexts(n, order), n, names)
            if _totals(snapshot) != _totals(truth):
                yield "the totals for the orders differ from a recount"
            counted = {int(word) for rows in truth.ngram_pages(1) for word in rows[:, 0]}
    for word in sorted((counted ^ set(names)) - set(range(FIRST_WORD))):
        yield f"{names[word]!r} has no count" if word in names else f"word {word} has lost its text"


def _totals(snapshot: Snapshot) -> list[object]:
    return [bool(snapshot.cut_off), *(own.as_row() for own in snapshot.statistics.values())]


def _recount(snapshot: Snapshot, scratch: Database, recounted: bool) -> list[str]:
    problems = []
    with writing_sources(scratch, NewStore(replace(snapshot.settings, counts_only=True))) as writer:
        if not recounted:
            copy_counts(snapshot, writer, np.arange(snapshot.last_word_id() + 1))
        for source in all_sources(snapshot):
            if recounted or source.cut_off:
                flags = {"has_content": source.cut_off, "cut_off": source.cut_off}
                copy = writer.new_source(source.name, source.kind, **flags)
                for chunk in chunks_of(snapshot, source):
                    writer.add_content(copy, chunk.content())
                if (copy.sentences, copy.tokens) != (source.sentences, source.tokens):
                    problems.append(
                        f"{source.name} is listed with {source.tokens:,} tokens in "
                        f"{source.sentences:,} sentences, and holds {copy.tokens:,} in "
                        f"{copy.sentences:,}"
                    )
    return problems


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


def _differences(
    stored: Snapshot, truth: Snapshot, table: sa.TableClause, width: int, names: dict[int, str]
) -> Iterator[str]:
    columns = table.c.keys()[width:]
    pages = (side.pages(table, width, columns) for side in (stored, truth))
    for page, recount in zip_longest(*pages, fillvalue=np.empty((0, len(table.c)), int)):
        if np.array_equal(page, recount):
            continue
        ours, right = (
            {tuple(row[:width]): row[width:] for row in rows.tolist()} for rows in (page, recount)
        )
        keys = sorted(key for key in ours.keys() | right.keys() if ours.get(key) != right.get(key))
        # One row more or less shifts the pages, so their last rows differ for no fault.
        shifted = ours.keys() != right.keys() and len(ours) == len(right)
        for key in keys[:1] if shifted else keys:
            absent = [0] * len(columns)
            values = zip(columns, ours.get(key, absent), right.get(key, absent), strict=True)
            for column, found, wanted in values:
                if found != wanted:
                    yield f"{_spelled(key, names)}: {column} is {found}, a recount gives {wanted}"
        if shifted:
            return
