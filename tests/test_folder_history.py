"""Whatever happens to a watched folder's files, the store equals the text that was written once."""

import gzip
import os
import shutil
from itertools import count
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from reference import Reference, views_of

from ngramdb import Store

LONG = "".join(f"a b w{number % 20} c\n" for number in range(130))
# Few, tiny and beginning with one another, so that identical contents are the rule.
tiny = st.sampled_from(["ok\n", "ok\nok\n", "no\n", "ok\nno\n", "nothing works\n", ""])
pick = st.integers(0, 20)
KEPT_ROTATIONS = 3

_numbers = count()


class Folder(RuleBasedStateMachine):
    """A cron job ingests the folder after each step."""

    def __init__(self, place):
        super().__init__()
        self.place, self.stores = place, []
        self.folder = Path(f"folder{next(_numbers)}")
        self.log = self.folder / "app.log"
        self.written, self.copied = "", set()
        self.files = []  # All but the log and its rotations.

    @initialize(numbered=st.booleans(), suffix=st.sampled_from(["", ".gz"]))
    def create(self, numbered, suffix):
        self.numbered, self.suffix = numbered, suffix
        self.folder.mkdir()
        self.log.touch()
        self.store = self.new_store()
        self.backups = []

    def new_store(self):
        self.stores.append(Store(self.place(), 2, tokenizer="whitespace"))
        return self.stores[-1]

    def new_name(self):
        self.files.append(self.folder / f"file{next(_numbers)}.txt")
        return self.files[-1]

    def append(self, path, text):
        with open(path, "a") as file:
            file.write(text)
        self.written += text

    def long_text(self):
        """Its own first line, as a long text that comes again is rightly taken for a move."""
        return f"text{next(_numbers)}\n{LONG}"

    @rule(text=tiny, long=st.booleans())
    def write(self, text, long):
        self.append(self.new_name(), self.long_text() if long else text)

    @precondition(lambda self: self.files)
    @rule(at=pick, text=tiny)
    def grow(self, at, text):
        self.append(self.files[at % len(self.files)], text)

    @precondition(lambda self: self.files)
    @rule(at=pick, onto=st.none() | pick, refill=st.none() | tiny)
    def move(self, at, onto, refill):
        old = self.files.pop(at % len(self.files))
        onto_another = onto is not None and self.files
        old.replace(self.files[onto % len(self.files)] if onto_another else self.new_name())
        if refill is not None:
            self.files.append(old)
            self.append(old, refill)

    @precondition(lambda self: self.files)
    @rule(at=pick, keep_time=st.booleans())
    def copy(self, at, keep_time):
        """A copy beside its original is text written once more."""
        original = self.files[at % len(self.files)]
        if len(text := original.read_text()) > 1000:
            if text[:20] in self.copied:  # It could be taken for an earlier, deleted copy.
                return
            self.copied.add(text[:20])
        (shutil.copy2 if keep_time else shutil.copyfile)(original, self.new_name())
        self.written += text

    @precondition(lambda self: self.files)
    @rule(at=pick)
    def empty(self, at):
        self.files[at % len(self.files)].write_text("")

    @precondition(lambda self: self.files)
    @rule(at=pick, then=st.none() | tiny)
    def delete(self, at, then):
        self.files.pop(at % len(self.files)).unlink()
        if then is not None:
            self.append(self.new_name(), then)

    @rule(text=tiny, long=st.booleans())
    def write_to_the_log(self, text, long):
        self.append(self.log, self.long_text() if long else text)

    @rule(before=tiny, after=tiny, by_copy=st.booleans())
    def rotate(self, before, after, by_copy):
        self.append(self.log, before)
        if self.numbered:
            for number in range(KEPT_ROTATIONS - 1, 0, -1):
                if os.path.exists(older := f"{self.log}.{number}{self.suffix}"):
                    os.replace(older, f"{self.log}.{number + 1}{self.suffix}")
        target = Path(
            f"{self.log}.{1 if self.numbered else 20270000 + next(_numbers)}{self.suffix}"
        )
        if self.suffix or by_copy:
            target.write_bytes((gzip.compress if self.suffix else bytes)(self.log.read_bytes()))
        else:
            self.log.replace(target)
        self.log.write_text("")
        self.append(self.log, after)

    @rule()
    def back_up(self):
        self.backups.append(self.new_store())
        self.backups[-1].merge(self.store)

    @rule(first=st.booleans())
    def merge_with_a_store_that_read_the_folder_by_itself(self, first):
        stores = [self.store, self.new_store()]
        stores[1].ingest(self.folder)
        into, other = stores[:: 1 if first else -1]
        into.merge(other)
        self.store = into

    @rule(data=st.data(), together=st.booleans())
    def merge_in_any_order(self, data, together):
        stores, self.store = (
            data.draw(st.permutations([self.store, *self.backups])),
            self.new_store(),
        )
        for group in [stores] if together else [[store] for store in stores]:
            self.store.merge(*group)
        self.backups = []

    @invariant()
    def equals_the_text_that_was_written(self):
        self.store.ingest(self.folder)
        sentences = [line.split() for line in self.written.splitlines()]
        assert views_of(self.store) == Reference(sentences, 2).views()

    def teardown(self):
        problems = self.store.check().problems if self.stores else []
        for store in self.stores:
            store.close()
        assert problems == []


def test_a_watched_folder_counts_each_text_once(place):
    # Files' times take part, so a failure could not be shrunk reliably.
    unshrunk = settings(stateful_step_count=16, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Folder(place), settings=unshrunk)
