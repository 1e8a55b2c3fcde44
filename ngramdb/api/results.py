"""What a store says about itself, and the rows of a user's query."""

from collections import namedtuple
from collections.abc import Generator, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ngramdb.counts.snapshot import Snapshot
from ngramdb.model.spec import ModelSpec, vocabulary_size
from ngramdb.sources.catalogue import all_sources
from ngramdb.sources.erasure import UNFINISHED_ERASE


class SourceInfo(NamedTuple):
    name: str
    sentences: int
    tokens: int
    added_at: str  # UTC


class Info(NamedTuple):
    store: str
    order: int
    tokenizer: str
    lowercase: bool
    counts_only: bool
    closed_vocabulary: bool
    sources: int
    sentences: int
    tokens: int
    vocabulary: int  # The words, </s> and <unk>.
    ngrams: list[int]  # The rows of each order's view.
    bytes: int
    smoothing: str | None  # The default model's; None while the store is empty.
    discounts: list[list[float]]
    tuned: list[str]
    notes: list[str]
    language: str | None  # None if it is guessed from each text.


def describe(snapshot: Snapshot) -> Info:
    settings, sources = snapshot.settings, all_sources(snapshot)
    ngrams = [snapshot.distinct(n) for n in range(1, settings.order + 1)]
    smoother = ModelSpec().fit(snapshot) if ngrams[0] else None
    ngrams[0] += snapshot.count(["<s>"]) > 0
    discounts = getattr(smoother, "table", None)
    notes = smoother.notes() if smoother else ["the model is empty"]
    if snapshot.cut_off:
        notes.append("holds imported counts whose orders do not add up")
    if snapshot.unscrubbed:
        notes.append(UNFINISHED_ERASE)
    return Info(
        store=snapshot.name,
        order=settings.order,
        tokenizer=settings.tokenizer.name,
        lowercase=settings.tokenizer.lowercase,
        counts_only=settings.counts_only,
        closed_vocabulary=settings.closed_vocabulary,
        sources=len(sources),
        sentences=sum(source.sentences for source in sources),
        tokens=sum(source.tokens for source in sources),
        vocabulary=vocabulary_size(snapshot),
        ngrams=ngrams,
        bytes=snapshot.connection.size(),
        smoothing=smoother.name if smoother else None,
        discounts=[] if discounts is None else discounts[:, 1:].tolist(),
        tuned=sorted(snapshot.tuned_specs()),
        notes=notes,
        language=settings.tokenizer.language,
    )


@lru_cache(maxsize=64)
def _row_type(columns: tuple[str, ...]) -> Any:
    row_type: Any = namedtuple("Row", columns, rename=True)  # type: ignore[misc]
    if len(set(columns)) == len(columns):
        # Data frames then show "count(*)", not "_0".
        row_type._fields = columns  # type: ignore[assignment]
    return row_type


class QueryRows(Iterator[Any]):
    """Named tuples, fetched as they are consumed, from one committed state."""

    def __init__(self, stream: Generator[tuple[Any, ...], None, None]) -> None:
        self._stream = stream
        self.columns: tuple[str, ...] = next(stream)
        self._make = _row_type(self.columns)._make

    def __next__(self) -> Any:
        return self._make(next(self._stream))

    def close(self) -> None:
        """Stop early, and let go of the state."""
        self._stream.close()
