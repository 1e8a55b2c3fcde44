"""The public models: live, frozen and mixed. Each can be written as ARPA or compiled."""

import math
import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from ngramdb.analysis import plots
from ngramdb.api.inspection import source_paths
from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.feedback import log, utc_now
from ngramdb.common.outputs import PathLike, whole_stream
from ngramdb.common.sqlite_files import belongs_to_database, is_database
from ngramdb.counts.exports import write_pages
from ngramdb.database.database import Database
from ngramdb.database.location import is_url
from ngramdb.database.settings import RequestedSettings, Settings
from ngramdb.frozen.arpa.reader import read_arpa
from ngramdb.frozen.arpa.writer import write_arpa
from ngramdb.frozen.backoff_model import BackoffModel, kernels
from ngramdb.frozen.compact import CompactModel
from ngramdb.frozen.compiled_file import is_compiled, read_compiled, write_compact, write_compiled
from ngramdb.frozen.estimate import estimate
from ngramdb.frozen.hashed import HashedModel
from ngramdb.frozen.mixing import mixed_trie, trie_of
from ngramdb.frozen.pruning import Pruning, prune_by_entropy, restrict
from ngramdb.frozen.scoring import FrozenLanguageModel
from ngramdb.frozen.trie import Header, Trie
from ngramdb.model import mixture
from ngramdb.model.base import LanguageModel
from ngramdb.model.explanation import Explanation, explain
from ngramdb.model.live import LiveModel
from ngramdb.model.spec import ModelSpec
from ngramdb.sources.word_lists import WordList, listed_words
from ngramdb.text.arguments import Tokens, as_phrase
from ngramdb.text.formats.files import COMPRESSED, content_suffix
from ngramdb.text.formats.line_writing import require_unspaced
from ngramdb.text.tokenizers.base import BEGIN, END, Tokenizer, Verbatim
from ngramdb.text.tokenizers.choice import BUILT_IN, configured, language_code, named_tokenizer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Exportable(LanguageModel):
    @abstractmethod
    def _trie(self, pruning: Pruning) -> Trie:
        """The model as arrays, pruned by counts."""

    @abstractmethod
    def input_paths(self) -> list[str]:
        """The files that it was made from."""

    def explain(
        self, sentence: Tokens, *, base: float = math.e, bos: bool = True, eos: bool = True
    ) -> Explanation:
        """The counts and arithmetic behind each token's probability."""
        if not isinstance(self, LiveModel):
            raise UsageError("explain shows counts, which only a store has; give it the store")
        return explain(self, sentence, base, bos, eos)

    def export_arpa(
        self,
        path: PathLike,
        *,
        prune: Sequence[int] | None = None,
        entropy: float | None = None,
        max_ngrams: int | None = None,
        vocabulary: WordList | None = None,
    ) -> list[int]:
        """Write an ARPA file, compressed if its name says so. Returns its n-grams by order.

        `prune` has a count threshold for each order, as in `lmplz --prune`. `entropy` and
        `max_ngrams` prune by relative entropy, to a threshold or to a size. `vocabulary` is a
        word list or its path; n-grams with any other word are left out.
        """
        sizes = self._write(write_arpa, path, Pruning(prune, entropy, max_ngrams), vocabulary)
        tokenizer = self.tokenizer
        name = "ITS_FILE" if tokenizer.definition else tokenizer.name
        options = f"--tokenizer {name}" + " --lowercase" * tokenizer.lowercase
        log.info("ARPA carries no tokenizer; to score as this model does, use: %s", options)
        return sizes

    def compile(
        self,
        path: PathLike,
        *,
        prune: Sequence[int] | None = None,
        entropy: float | None = None,
        max_ngrams: int | None = None,
        vocabulary: WordList | None = None,
        compact: bool = False,
    ) -> list[int]:
        """Write a memory-mapped snapshot for `load`. Pruned, and answering, as `export_arpa`.

        A `compact` one has rounded weights, and takes a seventh of the room.
        """
        if os.fspath(path).endswith((*COMPRESSED, ".arpa")):
            raise UsageError(f"a compiled model is neither ARPA nor compressed; end {path} in .lm")
        kernels()  # If Numba is missing, say so before the work.
        write = write_compact if compact else write_compiled
        return self._write(write, path, Pruning(prune, entropy, max_ngrams), vocabulary)

    def _write(
        self,
        write: Callable[[Trie, BinaryIO], None],
        path: PathLike,
        pruning: Pruning,
        vocabulary: WordList | None,
    ) -> list[int]:
        words = None if vocabulary is None else listed_words(vocabulary, self.tokenizer)
        word_list = [os.fspath(vocabulary)] if isinstance(vocabulary, str | os.PathLike) else []
        with whole_stream(path, [*self.input_paths(), *word_list]) as stream:
            trie = self._trie(pruning)
            if words is not None:
                restrict(trie, words)
            if pruning.by_entropy:
                prune_by_entropy(trie, pruning)
            write(trie, stream)
        return trie.sizes

    def export_vocabulary(self, path: PathLike) -> None:
        """Write the words, a line each and the most probable first; no markers."""
        with whole_stream(path, self.input_paths()) as stream:
            with self.state() as state:
                words, probabilities = state.vocabulary(), state.distribution(state.empty)
            ranked = [words[at] for at in (-probabilities).argsort(kind="stable").tolist()]
            ranked.remove(END)
            if content_suffix(path) == ".csv":
                write_pages([zip(ranked)], stream, ["word"])
            else:
                require_unspaced(ranked, "a word list")
                stream.write("".join(f"{word}\n" for word in ranked).encode())


def _refuse_count_pruning(pruning: Pruning) -> None:
    if pruning.counts:
        raise UsageError("only a store has counts to prune by; use --entropy or --max-ngrams")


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
        _refuse_count_pruning(pruning)
        trie = trie_of(self.arrays)
        if source := trie.header.origin.get("read_from"):
            trie.header = replace(trie.header, origin=_origin(source))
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


def _origin(source: str) -> dict[str, Any]:
    return {"snapshot_of": source, "made_at": utc_now()}


class Mixture(mixture.WeightedModels, Exportable):
    """`Mixture([base, personal], [0.8, 0.2])`. Weights are equal until given or fitted."""

    def _parts(self) -> list[tuple[Exportable, float]]:
        weighted = zip(self.models, self.weights, strict=True)
        return [(model, weight) for model, weight in weighted if isinstance(model, Exportable)]

    def _trie(self, pruning: Pruning) -> Trie:
        _refuse_count_pruning(pruning)
        models, weights = zip(
            *((model, weight) for model, weight in self._parts() if weight), strict=True
        )
        hashed = [
            model.arrays
            if isinstance(model, FrozenModel)
            else HashedModel.of(model._trie(Pruning()))
            for model in models
        ]
        return mixed_trie(
            Header(self.tokenizer, "mixture", True, _origin(repr(self))), hashed, weights
        )

    def input_paths(self) -> list[str]:
        return [path for model, _ in self._parts() for path in model.input_paths()]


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
