"""What any model can answer about one fixed state of itself. The public methods build on this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from ngramdb.common.arrays import Bools, Floats
from ngramdb.model.spellings import Spellings
from ngramdb.text.passages import Passage

# The words so far, as far as they can still make a difference. It is immutable and hashable, and
# only the model state that made it can read it: any other raises one of these.
Context = Any
FOREIGN_CONTEXT = (ValueError, TypeError, LookupError, OverflowError)
# A word's probability, the context after it, the length of the n-gram that was found for it, and
# whether it is a known word. A named tuple would take a fifth of a step's time.
Step = tuple[float, Context, int, bool]


class Scores(NamedTuple):
    """One entry for each position of a passage; 0 and False where nothing is predicted."""

    logs: Floats
    unknown: Bools


class Shortlist(NamedTuple):
    words: list[str]
    ceiling: float  # No other word with the prefix is more probable.
    # If set, all other words are exactly at the ceiling and sort after this one.
    ties_after: str | None = None


class ModelState(ABC):
    empty: Context  # No words.
    vocabulary_size: int
    steps_are_quick = True  # Otherwise even one sentence is quicker as a passage.

    @abstractmethod
    def follow(self, context: Context, token: str) -> Step:
        """`<s>` starts a sentence, and has the probability that an ARPA file would give it."""

    def context_of(self, tokens: Sequence[str]) -> Context:
        context = self.empty
        for token in tokens:
            context = self.follow(context, token)[1]
        return context

    @abstractmethod
    def score(self, passage: Passage, words: Sequence[str]) -> Scores:
        """Score a passage whose ids are places in `words`."""

    @abstractmethod
    def unknown_probabilities(self, passage: Passage, words: Sequence[str]) -> Floats:
        """At each position that is predicted, what `<unk>` would have there."""

    @abstractmethod
    def after(
        self, context: Context, words: Sequence[str], min_count: int = 1
    ) -> tuple[Floats, Bools]:
        """Each word's probability, and whether it is unknown. A store gives rarer words nothing."""

    @abstractmethod
    def shortlist(self, context: Context, prefix: str, size: int, thorough: bool) -> Shortlist:
        """Likely next words. A larger size lowers the ceiling, in the end to 0."""

    @abstractmethod
    def spellings(self) -> list[Spellings]:
        """Together they hold the vocabulary, and perhaps more."""

    @abstractmethod
    def has_prefix(self, prefix: str) -> bool:
        """Whether a word of `vocabulary` starts so."""

    @abstractmethod
    def vocabulary(self) -> list[str]:
        """The words that can be generated, sorted: all but `<s>` and `<unk>`."""

    @abstractmethod
    def distribution(self, context: Context) -> Floats:
        """The probability of each word of `vocabulary`."""
