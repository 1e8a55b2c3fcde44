"""The public models: live and frozen, and `load`."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ngramdb.analysis import plots
from ngramdb.api.exportable import Exportable, origin_of, refuse_count_pruning
from ngramdb.api.inspection import source_paths
from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.outputs import PathLike
from ngramdb.common.sqlite_files import belongs_to_database, is_database
from ngramdb.database.database import Database
from ngramdb.database.location import is_url
from ngramdb.database.settings import RequestedSettings, Settings
from ngramdb.frozen.arpa.reader import read_arpa
from ngramdb.frozen.backoff_model import BackoffModel
from ngramdb.frozen.compact import CompactModel
from ngramdb.frozen.compiled_file import is_compiled, read_compiled
from ngramdb.frozen.estimate import estimate
from ngramdb.frozen.mixing import trie_of
from ngramdb.frozen.pruning import Pruning
from ngramdb.frozen.scoring import FrozenLanguageModel
from ngramdb.frozen.trie import Trie
from ngramdb.model.live import LiveModel
from ngramdb.model.spec import ModelSpec
from ngramdb.text.arguments import Tokens, as_phrase
from ngramdb.text.tokenizers.base import BEGIN, Tokenizer, Verbatim
from ngramdb.text.tokenizers.choice import BUILT_IN, configured, language_code, named_tokenizer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model(LiveModel, Exportable):
    """Computed from a store's counts on each call, so it sees every committed change."""

    def _trie(self, pruning: Pruning) -> Trie:
        return estimate(self, pruning.thresholds(self.order), pruning.by_entropy)

    def input_paths(self) -> list[str]:
        return source_paths(self.database)

    def plot_surprisal(self, sentence: Tokens, path: PathLike | None = None) -> "Figure":
        """A bar for each token's surprisal in bits."""
        title = f"{self.smoothing}, order {self.order}"
        return plots.surprisal(self.explain(sentence).tokens, title, path)

    def plot_bigrams(self, words: Tokens, path: PathLike | None = None) -> "Figure":
        """A heat map of P(column | row), from this model with one word of context."""
        tokens = list(dict.fromkeys(as_phrase(words, self.tokenizer)))
        if self.order < 2 or len(tokens) > plots.MAX_HEAT_MAP_WORDS:
            raise UsageError(f"use order 2 or more, and up to {plots.MAX_HEAT_MAP_WORDS} words")
        with self.state() as state:
            grid = np.array(
                [state.after(state.context_of([context]), tokens)[0] for context in tokens]
            )
        return plots.heat_map(tokens, grid * (np.array(tokens) != BEGIN), self.smoothing, path)


class FrozenModel(FrozenLanguageModel, Exportable):
    """A compiled file or an ARPA file, as `load` returns it."""

    def __init__(self, path: str, arrays: BackoffModel, threads: int | None = None) -> None:
        super().__init__(arrays, threads)
        self.path = path

    def __repr__(self) -> str:
        return f"<frozen {self.smoothing} model: {self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A compiled file is mapped again, so processes share its memory. The checksum is there for
        # tools that cache results by a pickle.
        if "read_from" not in self.arrays.header.origin:
            return _load_compiled, (
                self.path,
                self.threads,
                self.tokenizer.language,
                self.arrays.checksum,
            )
        return FrozenModel, (self.path, self.arrays, self.threads)

    def _trie(self, pruning: Pruning) -> Trie:
        refuse_count_pruning(pruning)
        trie = trie_of(self.arrays)
        if source := trie.header.origin.get("read_from"):
            trie.header = replace(trie.header, origin=origin_of(source))
        return trie

    def input_paths(self) -> list[str]:
        return [self.path]

    def verify(self) -> None:
        """Check a compiled file's checksum again, as `load` did, and raise an error if it fails."""
        if "read_from" not in self.arrays.header.origin:
            read_compiled(self.path)

    def info(self) -> dict[str, Any]:
        """Its settings, its size, and what it is a snapshot of."""
        return {
            "model": self.path,
            "order": self.order,
            "tokenizer": self.tokenizer.name,
            "lowercase": self.tokenizer.lowercase,
            "smoothing": self.smoothing,
            "compact": isinstance(self.arrays, CompactModel),
            "ngrams": self.arrays.sizes,
            **self.arrays.header.origin,
        }


def _load_compiled(path: str, threads: int | None, language: str | None, *_: int) -> FrozenModel:
    arrays = read_compiled(path)
    if language:
        tokenizer = replace(arrays.header.tokenizer, language=language)
        arrays.header = replace(arrays.header, tokenizer=tokenizer)
    return FrozenModel(path, arrays, threads)


def kind_of(location: PathLike) -> str:
    """What a model's location holds: "store", "compiled" or else, presumably, "arpa"."""
    try:
        if is_url(location) or is_database(location):
            return "store"
        if belongs_to_database(os.fspath(location)):
            raise UsageError(f"{location} is a database's side file; name the store itself")
        if (
            os.path.exists(location)
            and not os.path.isfile(location)
            and not os.path.isdir(location)
        ):
            return "arpa"  # A pipe, which a look at its start would use up.
        return "compiled" if is_compiled(os.fspath(location)) else "arpa"
    except OSError as error:
        raise InputError(
            f"there is no store or model at {location} ({error.strerror}); "
            "check the name, or create a store with `ingest`"
        ) from error


def tokenizer_called(name: PathLike | Tokenizer | None) -> Tokenizer | None:
    """By its name, from its own file, or as a store or a compiled model has it."""
    is_place = isinstance(name, str | os.PathLike) and name not in BUILT_IN
    if (
        not (is_place and (is_url(str(name)) or os.path.isfile(str(name))))
        or kind_of(str(name)) == "arpa"
    ):
        return named_tokenizer(name)
    model = load(str(name))
    tokenizer = model.tokenizer
    if isinstance(model, Model):
        model.database.close()
    return tokenizer


def load(
    location: PathLike,
    smoothing: str | None = None,
    order: int | None = None,
    *,
    tokenizer: PathLike | Tokenizer | None = None,
    lowercase: bool | None = None,
    language: str | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    **parameters: Any,
) -> Model | FrozenModel:
    """The model in a store, a compiled file or an ARPA file.

    ARPA carries no tokenizer, so it is `verbatim` unless one is named here.
    """
    chosen, language = tokenizer_called(tokenizer), language_code(language)
    requested, kind = RequestedSettings(None, chosen, lowercase, None, language), kind_of(location)
    if kind == "store":
        database = Database(location, requested)
        database.require_store()
        return Model(database, ModelSpec(smoothing, order, parameters))
    path = os.path.abspath(location)
    if kind == "compiled":
        model = _load_compiled(path, threads, language)
        requested.check(Settings(model.order, model.tokenizer), path)
    else:
        splitter = configured(chosen or Verbatim(), lowercase, language)
        model = FrozenModel(path, read_arpa(path, splitter, encoding), threads)
    if smoothing not in (None, model.smoothing) or order not in (None, model.order) or parameters:
        raise UsageError(
            f"{location} is frozen at order {model.order}, so its smoothing and order cannot "
            "change; ask its store instead"
        )
    return model
