"""All that a transaction adds and takes back, gathered so that each row is written once.

In: framed sentences and tables of counts, of either sign and any size. Out: the net change to each
n-gram, as `running_text.Receive` takes it.

Text of one sign that fits in memory is counted by `running_text`, with one sort. Anything else goes
through a `Sorter` for each order. There a text enters as its longest n-grams alone, and each order
passes its suffixes down to the next:

    text      <s> a b </s>
    order 3   <s> a b     a b </s>                 from the text
    order 2   a b         b </s>       <s> a       the suffixes of those, and the sentence's start
"""

from array import array
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ngramdb.common.arrays import Bools, Ints
from ngramdb.common.feedback import Advance, progress
from ngramdb.common.threads import threaded_map, usable_cores
from ngramdb.counting import sorter
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counting.running_text import Receive, count_ngrams, ngrams_at, within_a_sentence
from ngramdb.counting.sorter import Sorter, narrowest_type, sum_by_key
from ngramdb.text.tokenizers.sentences import BOS

# The most ids that are counted in memory, at ten bytes each.
SEGMENT = 56_000_000

# A sorter's row is an n-gram and then the change to each of these.
_WITH_SUFFIX = -3  # Occurrences that its suffix has too.
_ALONE = -2  # Its count in cut-off tables, which list the suffix themselves.
_NEIGHBOURS = -1  # The number of distinct words seen before it.


def _rows(
    keys: Ints, with_suffix: Ints | int = 0, alone: Ints | int = 0, neighbours: Ints | int = 0
) -> Ints:
    dtype = narrowest_type(np.asarray(with_suffix), np.asarray(alone))
    rows = np.empty((len(keys), keys.shape[1] + 3), dtype)
    rows[:, :_WITH_SUFFIX] = keys
    rows[:, _WITH_SUFFIX], rows[:, _ALONE], rows[:, _NEIGHBOURS] = with_suffix, alone, neighbours
    return rows


def _rows_a_run(n: int) -> int:
    return -(-sorter.RUN_BYTES // (4 * (n + 3)))


class Change:
    def __init__(
        self, order: int, scratch_folder: str | None = None, is_first: bool = True
    ) -> None:
        self.order = order
        # Looking up a filled store's rows takes some of the room.
        self._segment = SEGMENT if is_first else SEGMENT * 2 // 3
        # About how many n-grams were given, repeats included: of all orders, and of the top one.
        self.size = self.longest_ngrams = 0
        self.has_losses = False
        self._folder = scratch_folder
        self._text, self._sign = array("i"), 1
        self._is_sorting = False

    @cached_property
    def _sorters(self) -> dict[int, Sorter]:
        self._is_sorting = True
        return {n: Sorter(n, self._folder) for n in range(1, self.order + 1)}

    def close(self) -> None:
        self._text = array("i")
        for own in self._sorters.values() if self._is_sorting else ():
            own.close()

    def add_text(self, framed: Ints, sign: int) -> None:
        """Add sentences, or with a sign of -1 take them back."""
        if not len(framed):
            return
        room = SEGMENT // 8 if self._is_sorting else self._segment
        if self._text and (sign != self._sign or len(self._text) + len(framed) > room):
            self._sort_text()
        self._text.frombytes(np.ascontiguousarray(framed, np.int32).data.cast("B"))
        self._sign = sign
        self.size += len(framed) * self.order
        self.longest_ngrams += len(framed)
        self.has_losses |= sign < 0

    def add_table(self, table: NgramCounts) -> None:
        """A part of counts that add up, as those of a text do, so that most are implied."""
        if table.order < self.order:
            table = table.select(table.keys[:, 0] == BOS)
        for keys, counts in self._in_runs(table):
            self._sorters[table.order].add(_rows(keys, with_suffix=counts))

    def add_cut_off(self, table: NgramCounts) -> None:
        """Counts that stand for themselves. Their prefixes and suffixes must be given too."""
        for keys, counts in self._in_runs(table):
            self._sorters[table.order].add(_rows(keys, alone=counts))

    def _in_runs(self, table: NgramCounts) -> list[NgramCounts]:
        rows, step = len(table.keys), _rows_a_run(table.order)
        self.size += rows * table.order
        self.longest_ngrams += rows * (table.order == self.order)
        self.has_losses |= bool(table.counts.min(initial=0) < 0)
        return [table.select(slice(start, start + step)) for start in range(0, rows, step)]

    def count(self, receive: Receive) -> None:
        """Give out the net change, once."""

        def signed(keys: Ints, counts: Ints, adjusted: Ints) -> Bools:
            return receive(keys, self._sign * counts, self._sign * adjusted)

        with progress("Counting", None if self._is_sorting else self.size, " n-grams") as advance:
            if self._is_sorting:
                self._sort_text()
                self._count_sorted(receive, advance)
            elif self._text:
                count_ngrams(self._padded_text(), self.order, signed, advance)

    def _padded_text(self) -> Ints:
        text, self._text = self._text, array("i")
        text.extend([BOS] * self.order)
        return np.frombuffer(text, np.int32)

    def _sort_text(self) -> None:
        padded, order, sign = self._padded_text(), self.order, self._sign
        size, step = len(padded) - order, _rows_a_run(order)

        def rows_at(positions: Ints, n: int) -> Ints:
            keys = ngrams_at(padded, positions, n)
            return _rows(keys.take(within_a_sentence(keys).nonzero()[0], 0), with_suffix=sign)

        def longest(start: int) -> Ints:
            return sum_by_key(rows_at(np.arange(start, min(start + step, size)), order), order)

        for run in threaded_map(longest, range(0, size, step), min(usable_cores(), 3)):
            (self._sorters[order].add_run if size > step else self._sorters[order].add)(run)
        for starts in _sentence_starts(padded[:size], step):
            for n in range(1, order):
                self._sorters[n].add(rows_at(starts, n))

    def _count_sorted(self, receive: Receive, advance: Advance) -> None:
        for n in range(self.order, 0, -1):
            for rows in self._sorters[n].batches():
                keys, with_suffix = rows[:, :n].astype(np.int32), rows[:, _WITH_SUFFIX]
                counts = with_suffix + rows[:, _ALONE].astype(np.int64)
                adjusted = np.where(keys[:, 0] == BOS, counts, rows[:, _NEIGHBOURS])
                came_or_went = receive(keys, counts, adjusted)
                if n > 1:
                    neighbours = np.where(came_or_went, np.sign(counts), 0)
                    suffixes = _rows(keys[:, 1:], with_suffix, neighbours=neighbours)
                    passed = came_or_went | (with_suffix != 0)
                    self._sorters[n - 1].add(suffixes if passed.all() else suffixes[passed])
                advance(len(rows))


def _sentence_starts(framed: Ints, step: int) -> Iterator[Ints]:
    for start in range(0, len(framed), step):
        yield start + np.flatnonzero(framed[start : start + step] == BOS)
