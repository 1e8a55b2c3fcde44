"""`Store`: opening one, changing it, and getting its models.

What only one method needs is imported there, as every command pays for what is imported here.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import sqlalchemy as sa

from ngramdb.api.inspection import Inspection, opened
from ngramdb.api.models import Model, tokenizer_called
from ngramdb.common.errors import InputError
from ngramdb.common.outputs import PathLike
from ngramdb.database.database import Database
from ngramdb.database.location import Location
from ngramdb.database.settings import RequestedSettings
from ngramdb.model import tuning
from ngramdb.model.spec import ModelSpec
from ngramdb.sources import adding, erasure
from ngramdb.sources.report import OnChange, Report
from ngramdb.text.arguments import Text
from ngramdb.text.formats.documents import ReadOptions
from ngramdb.text.formats.folders import find_files, folders_among
from ngramdb.text.tokenizers.choice import configured, language_code


class Store(Inspection):
    """Counts of n-grams in a file, at an SQLAlchemy URL or `Engine`, or else in memory.

    The first write creates the store and fixes its settings. For an existing store they may be
    left out; any that are given must agree with it, but for the `language` of prose.
    """

    def __init__(
        self,
        location: Location = None,
        order: int | None = None,
        *,
        tokenizer: PathLike | None = None,
        lowercase: bool | None = None,
        language: str | None = None,
        counts_only: bool | None = None,
    ) -> None:
        chosen, language = tokenizer_called(tokenizer), language_code(language)
        requested = RequestedSettings(order, chosen, lowercase, counts_only, language)
        self.database = Database(location, requested)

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
        wrapped: bool | None = None,
        replace: bool = False,
        keep_both: bool = False,
        dry_run: bool = False,
    ) -> Report:
        """Count files, folders and standard input ("-"), doing only the work that is new.

        If some files cannot be taken, the others are, and then `IngestError` is raised.
        """
        from ngramdb.sources.ingest import Ingest

        patterns = ([given] if isinstance(given, str) else given for given in (include, exclude))
        found = find_files(paths, *patterns)
        options, on_change = (
            ReadOptions(encoding, field, input_format, wrapped),
            OnChange(replace, keep_both),
        )
        return Ingest(self.database, options, on_change, dry_run).run(found, folders_among(paths))

    def ingest_query(
        self,
        database: Location,
        query: str | sa.SelectBase,
        *,
        key: str | None = None,
        field: str | None = None,
        name: str | None = None,
        replace: bool = False,
        keep_both: bool = False,
    ) -> Report:
        """Count the text that a query gives on any SQLAlchemy URL or `Engine`, or an SQLite file.

        `key` is a column that only grows. The store remembers the last one, and running the same
        query again reads only the new rows. `field` is the text's column, if there are several.
        """
        from ngramdb.sources.queries import ingest_query

        on_change = OnChange(replace, keep_both)
        return ingest_query(self.database, database, query, field, key, name, on_change)

    def add(
        self, text: Text, source: str = adding.DEFAULT_SOURCE, *, keep_last: int | None = None
    ) -> None:
        """Count a text, however often it has been counted before.

        With `keep_last`, all but that many of the source's latest sentences go at the same time.
        """
        adding.add(self.database, text, source, keep_last)

    def subtract(self, text: Text, source: str | None = None) -> None:
        """Take back sentences that were given to `add`: all of them, or none and an error."""
        from ngramdb.sources.subtraction import subtract

        subtract(self.database, text, source)

    def remove(self, *sources: PathLike) -> Report:
        """Take out sources by name, path or folder, or a tuned model. The files need not exist."""
        from ngramdb.sources.removal import remove

        return remove(self.database, sources)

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
        from ngramdb.sources.imports import import_files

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
        from ngramdb.sources.merging import merge

        with ExitStack() as stack:
            others = [opened(store, stack) for store in stores]
            return merge(self.database, others, OnChange(replace, keep_both))

    def rebuild(
        self,
        out: PathLike,
        order: int | None = None,
        *,
        tokenizer: PathLike | None = None,
        lowercase: bool | None = None,
        language: str | None = None,
        vocabulary: PathLike | Iterable[str] | None = None,
        vocabulary_size: int | None = None,
        min_count: int | None = None,
        counts_only: bool = False,
    ) -> "Store":
        """Count the sources again into a new store, and return it. Any setting may change.

        A word list, a size or a minimum count closes its vocabulary: any other word is `<unk>`.
        """
        from ngramdb.sources.copying import rebuild
        from ngramdb.sources.word_lists import closed_vocabulary

        old = self.database.settings.tokenizer
        lowercase = old.lowercase if lowercase is None else lowercase
        new = configured(
            tokenizer_called(tokenizer) or old, lowercase, language_code(language) or old.language
        )
        allowed = closed_vocabulary(self.database, new, vocabulary, vocabulary_size, min_count)
        rebuild(self.database, out, order, counts_only, allowed, new, tokenizer is not None)
        return Store(out)

    def backup(self, out: PathLike, *, counts_only: bool = False) -> None:
        """Copy one committed state to a new store, while others go on reading and writing."""
        from ngramdb.sources.copying import backup

        backup(self.database, out, counts_only)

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
