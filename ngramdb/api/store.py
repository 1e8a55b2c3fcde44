"""`Store`: opening one, changing it, and getting its models."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Self

from ngramdb.api.inspection import Inspection, opened
from ngramdb.api.models import Model
from ngramdb.common.errors import InputError, UsageError, require_whole_number
from ngramdb.common.outputs import PathLike
from ngramdb.counts.exports import ranked_words
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.database import Database
from ngramdb.database.location import Location
from ngramdb.database.settings import RequestedSettings
from ngramdb.model import tuning
from ngramdb.model.spec import ModelSpec
from ngramdb.sources import adding, copying, erasure, merging, removal
from ngramdb.sources.imports import import_files
from ngramdb.sources.ingest import Ingest
from ngramdb.sources.report import OnChange, Report
from ngramdb.text.arguments import Text, ready_tokens
from ngramdb.text.formats.count_files import read_word_list
from ngramdb.text.formats.documents import ReadOptions
from ngramdb.text.formats.folders import find_files, folders_among
from ngramdb.text.tokenizers.choice import named_tokenizer


class Store(Inspection):
    """Counts of n-grams in a file, at an SQLAlchemy URL or `Engine`, or else in memory.

    The first write creates the store and fixes its settings. For an existing store they may be
    left out; any that are given must agree with it.
    """

    def __init__(
        self,
        location: Location = None,
        order: int | None = None,
        *,
        tokenizer: PathLike | None = None,
        lowercase: bool | None = None,
        counts_only: bool | None = None,
    ) -> None:
        chosen = named_tokenizer(tokenizer)
        self.database = Database(location, RequestedSettings(order, chosen, lowercase, counts_only))

    def __repr__(self) -> str:
        return f"<Store: {self.database.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connections. Every write was committed when its call returned."""
        self.database.close()

    def model(
        self, smoothing: str | None = None, order: int | None = None, **parameters: Any
    ) -> Model:
        """A model that follows the counts: Kneser-Ney unless another, or a tuned one, is named."""
        return Model(self.database, ModelSpec(smoothing, order, parameters))

    def ingest(
        self,
        *paths: PathLike,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        encoding: str | None = None,
        field: str | None = None,
        input_format: str | None = None,
        replace: bool = False,
        keep_both: bool = False,
        dry_run: bool = False,
    ) -> Report:
        """Count files, folders and standard input ("-"), doing only the work that is new.

        If some files cannot be taken, the others are, and then `IngestError` is raised.
        """
        patterns = ([given] if isinstance(given, str) else given for given in (include, exclude))
        found = find_files(paths, *patterns)
        options, on_change = (
            ReadOptions(encoding, field, input_format),
            OnChange(replace, keep_both),
        )
        return Ingest(self.database, options, on_change, dry_run).run(found, folders_among(paths))

    def add(self, text: Text, source: str = adding.DEFAULT_SOURCE) -> None:
        """Count a text, however often it has been counted before."""
        adding.add(self.database, text, source)

    def subtract(self, text: Text, source: str | None = None) -> None:
        """Take back sentences that were given to `add`: all of them, or none and an error."""
        adding.subtract(self.database, text, source)

    def remove(self, *sources: PathLike) -> Report:
        """Take out sources by name, path or folder, or a tuned model. The files need not exist."""
        return removal.remove(self.database, sources)

    def erase(self, *texts: str) -> erasure.Erasure:
        """Turn the tokens of each word or phrase into `<unk>`, and scrub the file.

        The result's `remaining` lists whatever still holds a text, and how to remove it.
        """
        return erasure.erase(self.database, texts)

    def import_counts(
        self,
        *paths: PathLike,
        name: str | None = None,
        encoding: str | None = None,
        replace: bool = False,
        keep_both: bool = False,
    ) -> Report:
        """Add count files, SRILM's or CSV, as one source named after the first path."""
        if not (found := find_files(paths)):
            raise InputError("found no count files; check the paths")
        default = "standard input" if found[0].is_stream else os.path.realpath(paths[0])
        on_change = OnChange(replace, keep_both)
        return import_files(
            self.database, found, default, name or default, ReadOptions(encoding), on_change
        )

    def merge(
        self, *stores: "Store | PathLike", replace: bool = False, keep_both: bool = False
    ) -> Report:
        """Add other stores' sources to this one. A file that both hold counts once."""
        with ExitStack() as stack:
            others = [opened(store, stack) for store in stores]
            return merging.merge(self.database, others, OnChange(replace, keep_both))

    def rebuild(
        self,
        out: PathLike,
        order: int | None = None,
        *,
        vocabulary: PathLike | Iterable[str] | None = None,
        vocabulary_size: int | None = None,
        min_count: int | None = None,
        counts_only: bool = False,
    ) -> "Store":
        """Count the sources again into a new store, and return it.

        A word list, a size or a minimum count closes its vocabulary: any other word is `<unk>`.
        """
        tokenizer, allowed = self.database.settings.tokenizer, None
        if vocabulary is not None:
            if vocabulary_size is not None or min_count is not None:
                raise UsageError("give a word list, or a size or minimum count, but not both")
            listed = (
                read_word_list(vocabulary)
                if isinstance(vocabulary, str | os.PathLike)
                else vocabulary
            )
            allowed = ready_tokens(listed, tokenizer)
        elif vocabulary_size is not None or min_count is not None:
            for name, value in (("the vocabulary size", vocabulary_size), ("min_count", min_count)):
                require_whole_number(name, 1 if value is None else value, 1)
            with read_snapshot(self.database) as snapshot:
                ranked = ranked_words(snapshot)[:vocabulary_size]
            allowed = [word for word, count in ranked if count >= (min_count or 1)]
        if allowed == []:
            raise UsageError("that leaves no words in the vocabulary; allow at least one")
        copying.rebuild(self.database, out, order, counts_only, allowed)
        return Store(out)

    def backup(self, out: PathLike, *, counts_only: bool = False) -> None:
        """Copy one committed state to a new store, while others go on reading and writing."""
        copying.backup(self.database, out, counts_only)

    def tune(
        self,
        text: Text,
        smoothing: str | None = None,
        order: int | None = None,
        *,
        name: str = "tuned",
    ) -> tuning.Tuning:
        """Fit add-k, interpolation or Kneser-Ney to held-out text, and save it under `name`."""
        return tuning.tune(self.model(smoothing, order), text, name)
