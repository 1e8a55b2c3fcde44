"""Files into a store: read and stage many, then commit them together."""

import json
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from ngramdb.common.arrays import Ints
from ngramdb.common.errors import BinaryFileError, InputError
from ngramdb.common.feedback import Advance, log, progress
from ngramdb.database.database import Database
from ngramdb.database.settings import Settings
from ngramdb.sources import writer as writers
from ngramdb.sources.catalogue import FILE, Source, all_sources, source_name
from ngramdb.sources.changes import Catalogue, growth, options_of, retract
from ngramdb.sources.report import IngestError, OnChange, Outcome, Report
from ngramdb.sources.staging import Spans, Staging
from ngramdb.sources.writer import SourceWriter, writing_sources
from ngramdb.text.formats.documents import Document, ReadOptions, sample_of
from ngramdb.text.formats.files import File
from ngramdb.text.formats.folders import InputPath
from ngramdb.text.tokenizers.sentences import framed_blocks

STREAM_SOURCE = "standard input"


@dataclass
class _Plan:
    """What is to be done with one file."""

    found: InputPath
    name: str
    action: str
    old: Source | None
    details: dict[str, object] = field(default_factory=dict)
    spans: Spans = field(default_factory=list)
    lost: Ints | None = None
    note: str = ""
    # The sentences and tokens that a grown source had before.
    held: tuple[int, int] = (0, 0)


class _Overtaken(Exception):
    """Another writer changed one of the staged sources meanwhile."""


class Ingest:
    def __init__(
        self, database: Database, reading: ReadOptions, on_change: OnChange, dry_run: bool
    ) -> None:
        self._database = database
        self._reading = reading
        self._on_change = on_change
        self._dry_run = dry_run
        self._outcomes: dict[str, Outcome] = {}
        # A stream can be read only once, so the look at it and the reading share one pass.
        self._streams: dict[str, Document] = {}

    def run(self, found: list[InputPath]) -> Report:
        found = list({entry.path: entry for entry in found}.values())
        files = [entry for entry in found if not entry.is_stream]
        streams = [entry for entry in found if entry.is_stream]
        total = None if streams else sum(entry.size for entry in files)
        with progress("Reading", total, "B") as advance:
            for entry in streams:
                self._streams[entry.path] = Document(
                    File(entry.path, advance=advance), self._reading
                )
            stored = self._database.stored_settings()
            settings = stored or self._choose_settings(files)
            for queue in (files, *([stream] for stream in streams)):
                while queue:
                    with suppress(_Overtaken):
                        queue = queue[self._ingest_some(queue, settings, advance) :]
        report = Report()
        report.extend(self._outcomes[entry.path] for entry in found)
        if not stored and (self._dry_run or self._database.stored_settings()):
            log.info("new store of order %d; tokenizer: %s", settings.order, settings.tokenizer)
        if any(outcome.action == "failed" for outcome in report):
            raise IngestError(report)
        if all(outcome.action == "skipped" for outcome in report):
            raise InputError("found no text files; check the folder, --include and --exclude")
        return report

    def _choose_settings(self, files: list[InputPath]) -> Settings:
        requested = self._database.requested
        if requested.tokenizer:
            return requested.for_new_store()
        return requested.for_new_store(sample_of(files, self._reading, self._streams.values()))

    def _ingest_some(self, queue: list[InputPath], settings: Settings, advance: Advance) -> int:
        """Store files up to a segment's worth in one transaction. Answers how many it saw."""
        catalogue = Catalogue([])
        if self._database.stored_settings():
            with self._database.read() as snapshot:
                catalogue = Catalogue(all_sources(snapshot))
        plans, seen = [], 0
        with closing(Staging(settings.tokenizer)) as staging:
            while seen < len(queue) and staging.size < writers.SEGMENT:
                found, seen = queue[seen], seen + 1
                name = STREAM_SOURCE if found.is_stream else source_name(found.path)
                try:
                    plan = self._plan(found, name, catalogue)
                    if plan.action in ("unchanged", "moved") or self._dry_run:
                        advance(found.size)
                    else:
                        self._stage(plan, staging, catalogue, advance)
                except InputError as error:
                    self._outcomes[found.path] = _refusal(found, name, error)
                    continue
                self._outcomes[found.path] = Outcome(name, plan.action, note=plan.note)
                if plan.action != "unchanged" and not self._dry_run:
                    plans.append(plan)
            if plans:
                self._commit(plans, staging, settings)
        return seen

    def _plan(self, found: InputPath, name: str, catalogue: Catalogue) -> _Plan:
        if found.is_stream:
            return _Plan(found, name, "added", None)
        packed_digest = File(found.path).packed_digest()
        action, old = catalogue.compare(found.path, name, packed_digest)
        plan = _Plan(found, name, action, old, {"packed_digest": packed_digest})
        if old and action == "moved":
            plan.note = f"from {old.name}"
        elif old and (action == "changed" or (found.named and self._rereads(old))):
            self._on_change.check(old)
            plan.action = "replaced" if self._on_change.replace else "added"
        if self._dry_run and plan.action == "added":
            list(islice(Document(File(found.path), self._reading).blocks(), 1))
        return plan

    def _rereads(self, old: Source) -> bool:
        """With --replace, a named file that was read with the wrong options is read again."""
        return self._on_change.replace and self._reading not in (ReadOptions(), options_of(old))

    def _stage(self, plan: _Plan, staging: Staging, catalogue: Catalogue, advance: Advance) -> None:
        path, lexicon = plan.found.path, staging.lexicon
        grown = plan.old if plan.action == "grown" else None
        reading = options_of(grown) if grown else self._reading
        if plan.old and not reading.field:  # A new version keeps its text in the same place.
            reading = replace(reading, field=options_of(plan.old).field)
        document = self._streams.get(path) or Document(File(path, advance=advance), reading)
        try:
            if grown:
                plan.held = grown.sentences, grown.tokens
                plan.lost, parts = growth(grown, document, lexicon)
            else:
                parts = framed_blocks(lexicon.tokenizer.unwrap(document.blocks()), lexicon)
            plan.spans = staging.write(parts)
        except InputError as error:
            if document.file.label in str(error):
                raise
            raise InputError(f"{document.file.label}: {error}") from error
        digest, size = document.file.fingerprint
        plan.details.update(digest=digest, size=size, reading=json.dumps(vars(reading)))
        if not plan.found.is_stream and (twin := catalogue.twin_of(plan.name, document.file)):
            plan.note = f"the same content as {twin}, so it counts again"
            log.warning("%s has %s", plan.name, plan.note)

    def _commit(self, plans: list[_Plan], staging: Staging, settings: Settings) -> None:
        with writing_sources(self._database, settings) as writer:
            _require_unchanged(plans, all_sources(writer.update))
            for plan in plans:
                if plan.old and plan.lost is not None and len(plan.lost):
                    # An erased word must not come back with the line that is read again.
                    erased = retract(writer, plan.old, plan.lost, staging.lexicon)
                    staging.blank_out(plan.spans, erased)
            ids = staging.intern(writer.update)
            for plan in plans:
                source = self._source_for(plan, writer)
                held = plan.held if plan.action == "grown" else (source.sentences, source.tokens)
                for part in staging.read(plan.spans):
                    writer.add_content(source, ids.take(part))
                gained = source.sentences - held[0], source.tokens - held[1]
                outcome = Outcome(plan.name, plan.action, *gained, plan.note)
                self._outcomes[plan.found.path] = outcome
            staging.close()  # Counting comes last, and wants the memory.

    def _source_for(self, plan: _Plan, writer: SourceWriter) -> Source:
        if plan.found.is_stream:
            return writer.added_source(STREAM_SOURCE)
        if plan.old and plan.action in ("grown", "moved"):
            vars(plan.old).update(plan.details, name=plan.name)
            writer.save(plan.old)
            return plan.old
        if plan.old:
            self._on_change.make_room(writer, plan.old)
        return writer.new_source(plan.name, FILE, **plan.details)


def _require_unchanged(plans: list[_Plan], sources: list[Source]) -> None:
    current = {source.name: source for source in sources}
    for plan in plans:
        name = plan.old.name if plan.old else plan.name
        taken = name != plan.name and plan.name in current
        if taken or (not plan.found.is_stream and current.get(name) != plan.old):
            raise _Overtaken


def _refusal(found: InputPath, name: str, error: InputError) -> Outcome:
    if isinstance(error, BinaryFileError) and not found.named:
        log.warning("skipped %s", error)
        return Outcome(name, "skipped", note=str(error))
    return Outcome(name, "failed", note=str(error))
