"""What any model can answer about one fixed state of itself. The public methods build on this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ngramdb.common.arrays import Bools, Floats, Ints
from ngramdb.text.passages import Passage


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
    @abstractmethod
    def score(self, passage: Passage, words: Sequence[str]) -> Scores:
        """Score a passage whose ids are places in `words`."""

    @abstractmethod
    def after(self, context: Sequence[str], words: Sequence[str]) -> tuple[Floats, Bools]:
        """Each word's probability, and whether it is unknown."""

    @abstractmethod
    def shortlist(
        self, context: Sequence[str], prefix: str, size: int, thorough: bool
    ) -> Shortlist:
        """Likely next words. A larger size lowers the ceiling, in the end to 0."""

    @abstractmethod
    def frequencies(self, words: Sequence[str]) -> Ints:
        """How often each word was seen."""

    @abstractmethod
    def vocabulary(self) -> list[str]:
        """The words that can be generated, sorted: all but `<s>` and `<unk>`."""

    @abstractmethod
    def distribution(self, context: Sequence[str]) -> Floats:
        """The probability of each word of `vocabulary`."""
