"""The model that is computed from a store's counts whenever it is asked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ngramdb.common.answers import remember
from ngramdb.common.arrays import NOT_FOUND, Bools, Floats, Ints
from ngramdb.common.feedback import log
from ngramdb.counts.ranking import Leaders, best_followers, words_starting
from ngramdb.counts.snapshot import Snapshot, read_snapshot
from ngramdb.database.database import Database
from ngramdb.database.schema import COUNTS_OF_COUNTS
from ngramdb.model.base import LanguageModel
from ngramdb.model.evidence import (
    Level,
    as_if_unknown,
    gather,
    logs_of,
    probabilities_from,
)
from ngramdb.model.spec import ModelSpec, default_smoothing
from ngramdb.model.spellings import Spellings, StoreSpellings
from ngramdb.model.state import Context, ModelState, Scores, Shortlist, Step
from ngramdb.model.stepping import Ids, Memory, Stepper
from ngramdb.smoothing import SMOOTHERS
from ngramdb.sources.arrivals import stored_among
from ngramdb.text.arguments import Files
from ngramdb.text.passages import Passage
from ngramdb.text.tokenizers.base import BREAK, Tokenizer
from ngramdb.text.tokenizers.sentences import BOS, EOS, GAP, UNK

_CACHED_FOLLOWER_LISTS = 500
_CACHED_LEADERS = 100
_NO_COUNT = np.zeros(1, np.int64)


@dataclass
class Fitted:
    """A smoother and what was worked out with it, good until the store's next write."""

    revision: int
    memory: Memory
    store_spellings: StoreSpellings  # This outlives the revision.
    spellings: list[Spellings] | None = None
    leaders: dict[tuple[object, ...], Leaders] = field(default_factory=dict)
    followers: dict[Ids, Ints] = field(default_factory=dict)
    completions: dict[str, str] = field(default_factory=dict)  # Of prefixes, if they are few.
    # The sorted words that can be generated, and each id's place among them.
    alphabetical: tuple[list[str], Ints] | None = None
    unigrams: Floats | None = None


class LiveModel(LanguageModel):
    def __init__(self, database: Database, spec: ModelSpec) -> None:
        self.database = database
        self.spec = spec.checked(database)
        self._fitted: Fitted | None = None
        self._spellings = StoreSpellings()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitted": None}

    def __repr__(self) -> str:
        return f"<{self.spec.smoothing or 'default'} model of {self.database.name}>"

    @property
    def order(self) -> int:
        return self.spec.order or self.database.present_or_coming_settings().order

    @property
    def tokenizer(self) -> Tokenizer:
        return self.database.present_or_coming_settings().tokenizer

    @property
    def smoothing(self) -> str:
        if self.spec.smoothing:
            return self.spec.smoothing
        with read_snapshot(self.database) as snapshot:
            return default_smoothing(snapshot.cut_off)

    @property
    def normalised(self) -> bool:
        return not self.spec.smoothing or SMOOTHERS[self.spec.smoothing].normalised

    @contextmanager
    def state(self, lasting: bool = False) -> Iterator["LiveState"]:
        with read_snapshot(self.database, lasting) as snapshot:
            fitted = self._fitted
            if fitted is None or fitted.revision != snapshot.revision:
                memory = Memory(snapshot, self.spec.fit(snapshot))
                fitted = self._fitted = Fitted(snapshot.revision, memory, self._spellings)
            yield LiveState(snapshot, fitted)

    def warn_if_trained_on(self, files: Files) -> None:
        with read_snapshot(self.database) as snapshot:
            for path in stored_among(snapshot, files.found):
                log.warning("%s is a stored source, so its perplexity is not held out", path)


def store_ids(snapshot: Snapshot, passage: Passage, words: Sequence[str]) -> Ints:
    """The passage in the store's ids, with `<unk>` for the words that it lacks."""
    ids = np.array([*snapshot.word_ids(words), GAP])  # The last serves the passage's own GAPs.
    ids[:-1][ids[:-1] == NOT_FOUND] = UNK
    return ids.take(passage.ids)


class LiveState(ModelState):
    def __init__(self, snapshot: Snapshot, fitted: Fitted) -> None:
        self.snapshot = snapshot
        self.smoother = fitted.memory.smoother
        self.kinds = fitted.memory.kinds
        self._fitted = fitted
        self._stepper = Stepper(snapshot, fitted.memory)
        self._gathered: tuple[Passage, Ints, list[Level]] | None = None
        self.vocabulary_size = self.smoother.corpus.vocabulary
        self.empty = self._stepper.empty
        self.steps_are_quick = snapshot.connection.direct.is_in_process

    def follow(self, context: Context, token: str) -> Step:
        return self._stepper.follow(context, token)

    def context_of(self, tokens: Sequence[str]) -> Context:
        return self._stepper.context_of(tokens)

    def score(self, passage: Passage, words: Sequence[str]) -> Scores:
        ids, levels = self.evidence(passage, words)
        return Scores(logs_of(probabilities_from(self.smoother, levels, ids)), ids == UNK)

    def evidence(self, passage: Passage, words: Sequence[str]) -> tuple[Ints, list[Level]]:
        """The last passage's is kept, as a mixture asks about each twice."""
        if not (self._gathered and self._gathered[0] is passage):
            self._gathered = None  # Its memory is needed.
            ids = store_ids(self.snapshot, passage, words)
            self._gathered = passage, ids, gather(self.snapshot, ids, self.kinds)
        return self._gathered[1:]

    def unknown_probabilities(self, passage: Passage, words: Sequence[str]) -> Floats:
        ids, levels = self.evidence(passage, words)
        levels = as_if_unknown(self.snapshot, levels, self.kinds)
        return probabilities_from(self.smoother, levels, np.where(ids > BOS, UNK, ids))

    def _ids(self, words: Sequence[str]) -> list[int]:
        return [UNK if number == NOT_FOUND else number for number in self.snapshot.word_ids(words)]

    def after(
        self, context: Context, words: Sequence[str], min_count: int = 1
    ) -> tuple[Floats, Bools]:
        contexts, ids = self._stepper.in_use(context), self._ids(words)
        probabilities = self.smoother.floors(unknown := np.array(ids) == UNK)
        if contexts:
            longest = contexts[-1][0]
            counts = self.snapshot.counts_after(longest, ids, self.kinds[: len(longest) + 1])
            for known, weighed in contexts:
                n, weights = len(known) + 1, weighed.weights
                probabilities = self.smoother.blend(n, counts[n - 1], weights, probabilities)
        if min_count > 1:
            counts = self.snapshot.counts(np.array(ids)[:, None])[:, 0]
            probabilities = probabilities * ((counts >= min_count) | (np.array(ids) == EOS))
        return probabilities, unknown

    def has_prefix(self, prefix: str) -> bool:
        """A decoder adds a letter at a time, so a short list of words answers many questions."""
        known = self._fitted.completions
        if (words := known.get(prefix)) is None:
            words = known.get(prefix[:-1]) or self.snapshot.few_words_starting(prefix)
            remember(known, prefix, words)
        return not words or BREAK + prefix in words

    def shortlist(self, context: Context, prefix: str, size: int, thorough: bool) -> Shortlist:
        if prefix and len(few := words_starting(self.snapshot, prefix, 3 * size)) < 3 * size:
            return Shortlist(few, 0)
        words: list[str] = []
        ceiling, most = self.smoother.floor, 0
        for known, (*_, followers, weights) in self._stepper.in_use(context):
            n = len(known) + 1
            asked = known, followers, self.kinds[n - 1], prefix, size, thorough
            if not (found := self._fitted.leaders.get(asked)):
                found = best_followers(self.snapshot, *asked)
                if n == 1 and size < _CACHED_LEADERS:  # Every context backs off to these.
                    remember(self._fitted.leaders, asked, found, _CACHED_FOLLOWER_LISTS)
            leaders, most = found
            words += leaders
            if n == 1 and not most:  # That was every word, but for listed ones that the text lacks.
                if not self.snapshot.listed_words:
                    return Shortlist(words, 0)
                if len(every := words_starting(self.snapshot, prefix, 3 * size)) < 3 * size:
                    return Shortlist(every, 0)
            # Discounts can leave a small count with more than the next one up.
            counts = np.array([*range(min(most, COUNTS_OF_COUNTS) + 1), most])
            ceiling = float(self.smoother.blend(n, counts, weights, ceiling).max())
        if self.smoother.recursive or not ceiling:
            return Shortlist(words, ceiling)
        # All unseen words tie here, so the alphabet decides among them.
        first = words_starting(self.snapshot, prefix, size)
        if len(first) < size:
            return Shortlist(first, 0)
        return Shortlist(words + first, ceiling, None if most else first[-1])

    def spellings(self) -> list[Spellings]:
        fitted = self._fitted
        fitted.spellings = fitted.spellings or fitted.store_spellings.of(self.snapshot)
        return fitted.spellings

    def _alphabetical(self) -> tuple[list[str], Ints]:
        if self._fitted.alphabetical is None:
            ids, words = self.snapshot.vocabulary()
            # Alphabetical, so that a seed gives the same text whatever the store's history.
            ranks = sorted(set(range(len(words))) - {BOS, UNK}, key=words.__getitem__)
            places = np.full(ids[-1] + 1, NOT_FOUND)
            places[ids[ranks]] = np.arange(len(ranks))
            self._fitted.alphabetical = [words[rank] for rank in ranks], places
        return self._fitted.alphabetical

    def vocabulary(self) -> list[str]:
        return self._alphabetical()[0]

    def _followers(self, context: Ids) -> Ints:
        """Two rows: places in the vocabulary, and counts."""
        cached = self._fitted.followers
        if (found := cached.get(context)) is None:
            words, counts = self.snapshot.followers(context, self.kinds[len(context)]).T
            places = self._alphabetical()[1][words]
            found = np.array([places, counts])[:, places != NOT_FOUND]
            if len(cached) > _CACHED_FOLLOWER_LISTS:
                cached.clear()
            if len(words) > _CACHED_FOLLOWER_LISTS:
                cached[context] = found
        return found

    def distribution(self, context: Context) -> Floats:
        probabilities: Floats = np.broadcast_to(self.smoother.floor, len(self.vocabulary()))
        for known, (*_, weights) in self._stepper.in_use(context):
            if not known and self._fitted.unigrams is not None:
                probabilities = self._fitted.unigrams
                continue
            n, (places, counts) = len(known) + 1, self._followers(known)
            seen = self.smoother.blend(n, counts, weights, probabilities[places])
            probabilities = self.smoother.blend(n, _NO_COUNT, weights, probabilities)
            probabilities[places] = seen
            if not known:
                self._fitted.unigrams = probabilities
        return probabilities
