"""The class from the textbook, as a thin layer over a store."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from ngramdb.api.models import Model
from ngramdb.api.store import Store
from ngramdb.common.outputs import PathLike
from ngramdb.counts.ranking import matching_ngrams
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.location import Location
from ngramdb.model.spec import ModelSpec
from ngramdb.text.arguments import Text, Tokens
from ngramdb.text.tokenizers.base import BEGIN, END

Key = tuple[str, ...]


class Counts(Mapping[Key, int]):
    """Counts by tuple of words, read through SQL. A sentence's start is padded with `<s>`."""

    def __init__(self, store: Store, size: int, never_last: str) -> None:
        self._store = store
        self._size = size
        self._never_last = never_last

    def __getitem__(self, key: Key | Tokens) -> int:
        key = tuple(self._store.tokenize(key) if isinstance(key, str) else key)
        if len(key) > self._store.order or self._never_last in key[-1:]:
            raise KeyError(key)
        with read_snapshot(self._store.database) as snapshot:
            total = snapshot.total(1)
        if count := self._store.count(key) if key else total:
            return count
        raise KeyError(key)

    def __iter__(self) -> Iterator[Key]:
        size, anything = self._size, ["", ""]
        patterns = [[[BEGIN], *[anything] * (n - 1)] for n in range(1, size)] + [[anything] * size]
        with read_snapshot(self._store.database) as snapshot:
            if not size:
                return iter([()] if snapshot.distinct(1) else [])
            rows = [
                row for own in patterns for row in matching_ngrams(snapshot, own, None, 1, True)
            ]
        keys = ((BEGIN,) * (size + 1 - len(row)) + row[:-1] for row in rows)
        return (key for key in keys if key[-1] != self._never_last)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<counts of {self._size}-word tuples in {self._store.database.name}>"


class NgramLanguageModel(Model):
    """An n-gram model, by default maximum likelihood and in memory; `path` keeps it."""

    def __init__(
        self,
        n: int | None = None,
        *,
        path: Location = None,
        smoothing: str = "mle",
        tokenizer: PathLike | None = None,
        **parameters: Any,
    ) -> None:
        self.store = Store(path, n, tokenizer=tokenizer)
        super().__init__(self.store.database, ModelSpec(smoothing, None, parameters))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    @property
    def n(self) -> int:
        return self.order

    @property
    def ngram_counts(self) -> Mapping[Key, int]:
        """The count of each n-gram, by its tuple of words."""
        return Counts(self.store, self.n, never_last=BEGIN)

    @property
    def context_counts(self) -> Mapping[Key, int]:
        """The count of each context of n - 1 words."""
        return Counts(self.store, self.n - 1, never_last=END)

    def train(self, text: Text) -> None:
        """Add a text to what the model has seen."""
        self.store.add(text)
