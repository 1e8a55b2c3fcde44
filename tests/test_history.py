"""Whatever was done to a store, it equals a fresh one of the text that remains."""

import os
from itertools import count

import pytest
from corpora import WORDS, corpus, text_of
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from reference import SMOOTHINGS, Reference, views_of

from ngramdb import Store, UsageError

_names = count()


class History(RuleBasedStateMachine):
    def __init__(self, place):
        super().__init__()
        self.place, self.store = place, None
        self.added, self.files, self.growable = [], {}, set()

    @initialize(order=st.integers(1, 4))
    def create(self, order):
        self.location, self.order = self.place(), order
        self.store = Store(self.location, order, tokenizer="whitespace")
        self.store.add("")

    def new_file(self, sentences):
        name = os.path.realpath(f"{next(_names)}.txt")
        with open(name, "w", encoding="utf-8") as file:
            file.write(text_of(sentences).rstrip("\n"))
        self.files[name] = sentences
        return name

    @rule(sentences=corpus, source=st.sampled_from(["added", "chat"]))
    def add(self, sentences, source):
        self.store.add(sentences, source)
        self.added += sentences

    @rule(sentences=corpus)
    def ingest(self, sentences):
        name = self.new_file(sentences)
        self.store.ingest(name)
        self.growable.add(name)

    @precondition(lambda self: self.growable)
    @rule(data=st.data(), more=corpus)
    def finish_the_last_line_and_go_on(self, data, more):
        name = max(self.growable, key=lambda name: int(os.path.basename(name)[:-4]))
        with open(name, "a", encoding="utf-8") as file:
            file.write(" " + text_of(more).rstrip("\n"))
        assert self.store.ingest(name)[0].action == "grown"
        *before, last = self.files[name]
        self.files[name] = [*before, last + more[0], *more[1:]]

    @rule(sentences=corpus)
    def import_counts(self, sentences):
        name = os.path.realpath(f"{next(_names)}.counts")
        with Store(order=self.order) as other:
            other.add(sentences)
            other.export_counts(name)
        if self.store.import_counts(name)[0].action == "added":
            self.files[name] = sentences

    @precondition(lambda self: self.files)
    @rule(at=st.integers(0, 20))
    def remove(self, at):
        name = list(self.files)[at % len(self.files)]
        os.remove(name)
        self.store.remove(name)
        del self.files[name]
        self.growable.discard(name)

    @precondition(lambda self: self.added)
    @rule(start=st.integers(0, 20), size=st.integers(1, 20))
    def subtract(self, start, size):
        span = slice(start % len(self.added), start % len(self.added) + size)
        self.store.subtract(self.added[span])
        del self.added[span]

    @rule(sentences=corpus)
    def subtract_what_was_not_added(self, sentences):
        if sentences[0] not in self.added:
            with pytest.raises(UsageError, match="nothing was subtracted"):
                self.store.subtract(self.added[:2] + sentences)

    @rule(word=st.sampled_from(WORDS[:5]))
    def erase(self, word):
        if not any(word in sentence for sentence in self.remaining()):
            return

        def erased(sentences):
            return [["<unk>" if token == word else token for token in s] for s in sentences]

        self.store.erase(word.upper())
        self.added = erased(self.added)
        self.files = {name: erased(sentences) for name, sentences in self.files.items()}
        self.growable.clear()

    @rule(added=corpus, ingested=corpus)
    def merge(self, added, ingested):
        with Store(order=self.order) as other:
            other.add(added)
            other.ingest(self.new_file(ingested))
            self.store.merge(other)
        self.added += added

    @rule()
    def reopen(self):
        self.store.close()
        self.store = Store(self.location)

    def remaining(self):
        return self.added + [sentence for own in self.files.values() for sentence in own]

    @invariant()
    def equals_a_fresh_store(self):
        sentences = self.remaining()
        reference, info = Reference(sentences, self.order), self.store.info()
        assert views_of(self.store) == reference.views()
        assert info.vocabulary == len(reference.vocabulary)
        assert (info.sentences, info.tokens) == (len(sentences), sum(map(len, sentences)))
        probe = ["a", "b", "w3", "c", "zebu"]
        for smoothing in SMOOTHINGS if sentences else []:
            found = self.store.model(smoothing).sentence_log_probability(probe)
            assert found == pytest.approx(reference.log_probability(smoothing, probe))

    def teardown(self):
        if self.store:
            assert self.store.check().problems == []
            self.store.close()


# At these sizes a few sentences take the ways that are meant for millions.
AS_IF_LARGE = {
    "counting.change.SEGMENT": 40,
    "counting.running_text._BATCH": 8,
    "counting.sorter.RUN_BYTES": 200,
    "counting.sorter._BLOCK_ROWS": 2,
    "counting.sorter._BATCH_ROWS": 4,
    "counts.derivation._WORTH_ASKING_PREFIXES": 2,
    "counts.snapshot._PAGE": 7,
    "counts.update._SHARE_WORTH_A_REWRITE": 2,
    "counts.update._WORTH_A_SECOND_CONNECTION": 0,
    "counts.write_behind._WORTH_A_THREAD": 4,
    "database.postgres.direct._WORTH_A_COPY": 3,
    "text.tokenizers.memo._FIRST_SLOT_BITS": 2,
    "text.tokenizers.sentences._WORTH_A_MEMO": 1,
    "database.sqlite.direct._WORTH_PACKING": 2,
}


@pytest.mark.parametrize("limits", [{}, AS_IF_LARGE], ids=["small", "as if large"])
def test_history_does_not_matter(place, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(f"ngramdb.{name}", value)
    run_state_machine_as_test(lambda: History(place), settings=settings(stateful_step_count=14))
