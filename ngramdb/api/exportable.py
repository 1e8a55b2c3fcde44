"""What every public model can do beyond answering: explain itself, and be written to files."""

import math
import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from ngramdb.common.errors import UsageError
from ngramdb.common.feedback import log, utc_now
from ngramdb.common.outputs import PathLike, whole_stream
from ngramdb.counts.exports import write_pages
from ngramdb.frozen.arpa.writer import write_arpa
from ngramdb.frozen.backoff_model import kernels
from ngramdb.frozen.compiled_file import write_compact, write_compiled
from ngramdb.frozen.pruning import Pruning, prune_by_entropy, restrict
from ngramdb.frozen.trie import Trie
from ngramdb.model.adapting import AdaptedModel
from ngramdb.model.base import LanguageModel
from ngramdb.model.explanation import Explanation, explain
from ngramdb.model.live import LiveModel
from ngramdb.sources.word_lists import WordList, listed_words
from ngramdb.text.arguments import Tokens
from ngramdb.text.formats.files import COMPRESSED, content_suffix
from ngramdb.text.formats.line_writing import require_unspaced
from ngramdb.text.tokenizers.base import END

if TYPE_CHECKING:
    pass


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
        if not isinstance(self, LiveModel | AdaptedModel):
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
        if not 2 <= len(sizes) <= 6:
            log.warning("stock KenLM, and so most decoders, loads only orders 2 to 6; use --order")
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

        A `compact` one has rounded weights, and takes a ninth of the room.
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


def refuse_count_pruning(pruning: Pruning) -> None:
    if pruning.counts:
        raise UsageError("only a store has counts to prune by; use --entropy or --max-ngrams")


def origin_of(source: str) -> dict[str, Any]:
    return {"snapshot_of": source, "made_at": utc_now()}
