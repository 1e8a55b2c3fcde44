"""A Spark job as a source: which files it has to count, and storing its counts.

The job holds the counts, and each of its files gets a row beside it. So `identity.plan` knows
those files in any later job or ingest.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import InputError, UsageError
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.database import Database, NewStore
from ngramdb.database.settings import Settings
from ngramdb.sources.arrivals import FileArrival, TableArrival, sighting_of
from ngramdb.sources.catalogue import FILE, Source, path_named, sources_and_parts
from ngramdb.sources.imports import admit_table, store_tables
from ngramdb.sources.names import Names
from ngramdb.sources.planning import Overtaken, Schedule
from ngramdb.sources.report import OnChange, Outcome, Report
from ngramdb.sources.writer import writing_sources
from ngramdb.text.formats.documents import ReadOptions
from ngramdb.text.formats.files import File
from ngramdb.text.formats.folders import InputPath


class Job:
    def __init__(self, database: Database, name: str | None, on_change: OnChange) -> None:
        self._database, self._name, self._on_change = database, name, on_change
        self._schedule: Schedule | None = None
        self._replaced: set[int] = set()
        self._files: dict[str, tuple[FileArrival, File]] = {}

    def _stored(self) -> list[Source]:
        if not self._database.stored_settings():
            return []
        with read_snapshot(self._database) as snapshot:
            return sources_and_parts(snapshot)

    def choose_files(self, found: list[InputPath], folders: Sequence[str]) -> list[InputPath]:
        """Those that the store has not counted. With --replace, also the replaced job's."""
        stored = self._stored()
        if self._on_change.replace:
            self._replaced = self._jobs_to_replace(found, stored)
            stored = [own for own in stored if self._replaced.isdisjoint((own.id, own.part_of))]
        keeping = replace(self._on_change, replace=False)
        self._schedule = Schedule(found, folders, stored, ReadOptions(), keeping)
        for step in self._schedule.steps:
            if step.error:
                raise step.error
            if step.action == "grown":
                raise UsageError(
                    f"{step.arrival.path} is a stored source that has grown, and would count "
                    "twice; ingest it without Spark, or --exclude it"
                )
        return [step.arrival.found for step in self._schedule.steps if step.needs_reading]

    def _jobs_to_replace(self, found: list[InputPath], stored: list[Source]) -> set[int]:
        """Those with a file of this run, or with its name and no file that lives on elsewhere."""
        paths, replaced = {FileArrival(entry).path for entry in found}, set()
        jobs = {source.part_of for source in stored}
        for job in (source for source in stored if source.id in jobs):
            files = [own.path for own in stored if own.part_of == job.id and own.path]
            elsewhere = [
                own for own in files if own not in paths and os.path.exists(path_named(own))
            ]
            if not paths.isdisjoint(files) and elsewhere:
                raise UsageError(
                    f"Spark counted these files together with {elsewhere[0]}, whose counts would "
                    f"go too; give all the files of {job.name}, or remove it first"
                )
            if not paths.isdisjoint(files) or (job.name == self._name and not elsewhere):
                replaced.add(job.id)
        return replaced

    def describe_files(self, files: Iterable[File]) -> None:
        """Take the fingerprints that the executors have read."""
        assert self._schedule
        arrivals = {step.arrival.found.path: step.arrival for step in self._schedule.steps}
        self._files = {file.path: (arrivals[file.path], file) for file in files}

    def is_stored(self, digest: str) -> bool:
        return not self._files and any(source.digest == digest for source in self._stored())

    def finish_without_counting(self) -> Report:
        assert self._schedule
        if self._schedule.has_bookkeeping:
            with writing_sources(self._database) as writer:
                self._update_files(Names(writer))
        return Report([Outcome(self._name or "spark job", "unchanged")])

    def _update_files(self, names: Names) -> None:
        assert self._schedule
        for number in self._replaced & names.sources.keys():
            self._on_change.check(job := names.sources[number])
            names.remove(job)
        for path, (arrival, _) in self._files.items():
            if sighting_of(path)[:3] != arrival.sighting[:3]:
                raise InputError(f"{path} changed while it was counted; run this again")
        try:
            counted = [step for step in self._schedule.steps if step.needs_reading]
            self._schedule.require_current(names, counted)
        except Overtaken:
            raise InputError("another writer stored some of these files; run this again") from None
        self._schedule.do_bookkeeping(names)

    def commit(
        self,
        settings: Settings,
        digest: str,
        words: Sequence[str],
        frequencies: Ints,
        tables: Iterable[NgramCounts],
    ) -> Report:
        arrival = TableArrival(self._name or f"spark job {digest[:12]}", digest)
        with writing_sources(self._database, NewStore(settings)) as writer:
            names = Names(writer)
            if self._schedule:
                self._update_files(names)
            outcome = admit_table(names, arrival, self._on_change)
            if outcome.action == "unchanged":
                return Report([outcome])
            has_content = int(not settings.counts_only)
            job = store_tables(
                names, writer, arrival, words, frequencies, tables, has_content=has_content
            )
            if (
                self._files
            ):  # Its name is a folder's, or its one file's, and the file has that path.
                names.free(job)
                names.keep_as_history(job, job.name)
            for own, file in self._files.values():
                part = writer.new_source(own.path, FILE, part_of=job.id, head=file.head)
                (part.digest, part.size), part.sighting = file.fingerprint, own.sighting
                names.place(part, own.path)
        action = "replaced" if self._replaced else outcome.action
        return Report([Outcome(job.name, action, job.sentences, job.tokens)])
