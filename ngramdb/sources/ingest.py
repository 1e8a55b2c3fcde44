"""Files into a store: plan the whole run, then stage many files and commit them together."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import EncodingError, InputError, NotTextError, ReadOnlyError
from ngramdb.common.feedback import Advance, ignore, log, progress
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.database import Database, NewStore
from ngramdb.database.settings import Settings
from ngramdb.sources.catalogue import ADDED, FILE, Source, source_name, sources_and_parts
from ngramdb.sources.growth import erase_again, growth, retract
from ngramdb.sources.names import Names
from ngramdb.sources.planning import FileStep, Overtaken, Schedule
from ngramdb.sources.read_options import options_of, record_of
from ngramdb.sources.report import IngestError, OnChange, Outcome, Report
from ngramdb.sources.staging import Part, Staging
from ngramdb.sources.tokenizer_fit import may_misfit, require_fit
from ngramdb.sources.writer import SourceWriter, writing_sources
from ngramdb.text.blocks import Sentences, document_blocks
from ngramdb.text.formats.documents import Document, ReadOptions, sample_of
from ngramdb.text.formats.files import File
from ngramdb.text.formats.folders import InputPath

STREAM_SOURCE = "standard input"
_MOST_REPLACEMENTS = 5
# Files are committed together up to this size, as a filled store is slower to write to.
_IDS_A_COMMIT = 500_000_000


@dataclass
class _Staged:
    """A file that has been read, and waits to be committed."""

    step: FileStep
    parts: list[Part] = field(default_factory=list)
    lost: Ints | None = None  # The sentences that a grown file no longer ends with.
    details: dict[str, object] = field(default_factory=dict)


class Ingest:
    def __init__(
        self, database: Database, options: ReadOptions, on_change: OnChange, dry_run: bool
    ) -> None:
        self._database = database
        self._options = options
        self._on_change = on_change
        self._dry_run = dry_run
        self._advance: Advance = ignore
        self._outcomes: dict[str, Outcome] = {}
        self._replacements: dict[str, int] = {}

    def run(self, found: list[InputPath], folders: Sequence[str]) -> Report:
        """`folders` are those that were listed, so a source's file that they lack is gone."""
        found = list({entry.path: entry for entry in found}.values())
        files = [entry for entry in found if not entry.is_stream]
        total = sum(entry.size for entry in files) if files == found else None
        with progress("Reading", total, "B") as self._advance:
            # A stream can be read only once, so the look at it and the reading share one pass.
            streams = {
                entry: Document(File(entry.path, advance=self._advance), self._options)
                for entry in found
                if entry.is_stream
            }
            stored = self._database.stored_settings()
            settings = stored or self._choose_settings(files, list(streams.values()))
            while files or folders:
                with suppress(Overtaken):
                    self._ingest_files(files, folders, settings)
                    break
            for entry, document in streams.items():
                self._ingest_stream(entry, document, settings)
        report = Report()
        report.extend(self._outcomes[entry.path] for entry in found)
        if not stored and (self._dry_run or self._database.stored_settings()):
            log.info("new store of order %d; tokenizer: %s", settings.order, settings.tokenizer)
        if any(outcome.action == "failed" for outcome in report):
            raise IngestError(report)
        # An empty spool is a cron job's usual lot, and a mistake only where nothing was ever read.
        if all(own.action == "skipped" for own in report) and not self._has_read_from(folders):
            raise InputError("found no text files; check the folder, --include and --exclude")
        return report

    def _choose_settings(self, files: list[InputPath], streams: list[Document]) -> Settings:
        requested = self._database.requested
        if requested.tokenizer:
            return requested.for_new_store()
        return requested.for_new_store(sample_of(files, self._options, next(iter(streams), None)))

    def _stored_sources(self) -> list[Source]:
        if not self._database.stored_settings():
            return []
        with read_snapshot(self._database) as snapshot:
            return sources_and_parts(snapshot)

    def _has_read_from(self, folders: Sequence[str]) -> bool:
        below = tuple(os.path.join(source_name(folder), "") for folder in folders)
        return any(source.name.startswith(below) for source in self._stored_sources())

    def _ingest_files(
        self, files: list[InputPath], folders: Sequence[str], settings: Settings
    ) -> None:
        schedule = Schedule(files, folders, self._stored_sources(), self._options, self._on_change)
        queue: deque[FileStep] = deque()
        for step in schedule.steps:
            found, earlier = step.arrival.found, self._outcomes.get(step.arrival.found.path)
            if step.error:
                self._outcomes[found.path] = _refusal(found, step.arrival.path, step.error)
            elif step.needs_reading:
                queue.append(step)
            elif not (earlier and earlier.action != "failed" and step.action == "unchanged"):
                self._outcomes[found.path] = Outcome(step.arrival.path, step.action, note=step.note)
                self._advance(found.size)
        if self._dry_run:
            self._try_reading(queue)
        elif not queue and schedule.has_bookkeeping:
            with suppress(*[] if schedule.has_moves else [ReadOnlyError]):
                self._commit(schedule, [], Staging(settings), settings)
        while queue:
            self._ingest_some(schedule, queue, settings)

    def _try_reading(self, queue: deque[FileStep]) -> None:
        while queue:
            step = queue.popleft()
            found, name = step.arrival.found, step.arrival.path
            self._outcomes[found.path] = Outcome(name, step.action, note=step.note)
            try:
                if step.action == "added":
                    list(islice(Document(File(found.path), self._options).records(), 1))
            except InputError as error:
                self._outcomes[found.path] = _refusal(found, name, error)

    def _ingest_some(self, schedule: Schedule, queue: deque[FileStep], settings: Settings) -> None:
        """Store as many files as one transaction takes."""
        group = []
        with closing(Staging(settings)) as staging:
            while queue and staging.size < _IDS_A_COMMIT:
                step = queue.popleft()
                try:
                    group.append(self._stage(step, staging, settings))
                except InputError as error:
                    found = step.arrival.found
                    self._outcomes[found.path] = _refusal(found, step.arrival.path, error)
            if group or schedule.has_bookkeeping:
                self._commit(schedule, group, staging, settings)

    def _stage(self, step: FileStep, staging: Staging, settings: Settings) -> _Staged:
        options = self._options
        if step.source and step.action == "grown":
            stored = options_of(step.source)
            try:
                return self._read(step, staging, settings, stored)
            except EncodingError:  # What was stored may have been plain ASCII.
                if stored.encoding or not options.encoding:
                    raise
                options = replace(stored, encoding=options.encoding)
        elif step.source and not options.field:  # A new version keeps its text in the same place.
            options = replace(options, field=options_of(step.source).field)
        return self._read(step, staging, settings, options)

    def _read(
        self, step: FileStep, staging: Staging, settings: Settings, options: ReadOptions
    ) -> _Staged:
        arrival, staged = step.arrival, _Staged(step)
        grown = step.source if step.action == "grown" else None
        packed_digest = arrival.packed_digest
        file = File(
            arrival.found.path, advance=self._advance, checkpoint=grown.size if grown else 0
        )
        document = Document(file, options)
        with document.naming_errors():
            if grown:
                staged.lost, sentences = growth(grown, document, staging)
            else:
                sentences = self._sentences(document, staging, settings, FILE)
            staged.parts = staging.write(sentences)
        if arrival.was_replaced() or (grown and file.checkpoint_digest != grown.digest):
            self._plan_again(file)
        staged.details = {
            "digest": file.fingerprint.digest,
            "size": file.fingerprint.size,
            "head": file.head,
            "packed_digest": packed_digest,
            "reading": record_of(document),
            **arrival.sighting._asdict(),
        }
        return staged

    def _sentences(
        self, document: Document, staging: Staging, settings: Settings, kind: str
    ) -> Iterator[Sentences]:
        if may_misfit(self._database, settings):
            require_fit(document.sample(), document.label)
        return staging.tokenised(document_blocks(document, settings.tokenizer), kind)

    def _plan_again(self, file: File) -> None:
        """A log was rotated between the planning and the reading."""
        self._replacements[file.path] = self._replacements.get(file.path, 0) + 1
        if self._replacements[file.path] > _MOST_REPLACEMENTS:
            raise InputError(f"{file.label} keeps being replaced as it is read; try again later")
        raise Overtaken

    def _commit(
        self, schedule: Schedule, group: list[_Staged], staging: Staging, settings: Settings
    ) -> None:
        outcomes = {}
        with writing_sources(self._database, NewStore(settings)) as writer:
            names = Names(writer)
            schedule.require_current(names, [staged.step for staged in group])
            schedule.do_bookkeeping(names)
            sources = [self._source_for(staged, names, writer) for staged in group]
            before = [(source.sentences, source.tokens) for source in sources]
            words = staging.lexicon.words
            for staged, source in zip(group, sources, strict=True):
                if staged.lost is not None and len(staged.lost):
                    erased = retract(writer, source, staged.lost, words)
                    if erased.any():
                        erase_again(staged.lost, erased, staged.parts, staging)
            del words
            for staged, source, (sentences, tokens) in zip(group, sources, before, strict=True):
                staging.store(staged.parts, source, writer)
                gained = source.sentences - sentences, source.tokens - tokens
                note = schedule.note_on_twin(source) or staged.step.note
                path = staged.step.arrival.found.path
                outcomes[path] = Outcome(source.name, staged.step.action, *gained, note)
            staging.close()  # Counting comes last, and wants the memory.
        schedule.remember([*names.changed(), *sources])
        self._outcomes |= outcomes

    def _source_for(self, staged: _Staged, names: Names, writer: SourceWriter) -> Source:
        step = staged.step
        old = step.source and names.sources[step.source.id]
        if old and step.action == "grown":
            vars(old).update(staged.details)
            writer.save(old)
            return old
        if old and step.action == "replaced":
            names.remove(old)
        source = writer.new_source(step.arrival.path, FILE, **staged.details)
        names.place(source, step.arrival.path)
        return source

    def _ingest_stream(self, found: InputPath, document: Document, settings: Settings) -> None:
        self._outcomes[found.path] = Outcome(STREAM_SOURCE, "added")
        if self._dry_run:
            return
        with closing(Staging(settings)) as staging:
            try:
                with document.naming_errors():
                    parts = staging.write(self._sentences(document, staging, settings, ADDED))
            except InputError as error:
                self._outcomes[found.path] = _refusal(found, STREAM_SOURCE, error)
                return
            with writing_sources(self._database, NewStore(settings)) as writer:
                gained = staging.store(parts, writer.added_source(STREAM_SOURCE), writer)
                staging.close()
        self._outcomes[found.path] = Outcome(STREAM_SOURCE, "added", *gained)


def _refusal(found: InputPath, name: str, error: InputError) -> Outcome:
    taken_away = isinstance(error.__cause__, FileNotFoundError)  # As from a spool, since listing.
    if (isinstance(error, NotTextError) or taken_away) and not found.named:
        log.warning("skipped %s", error)
        return Outcome(name, "skipped", note=str(error))
    return Outcome(name, "failed", note=str(error))
