"""From `identity.plan`'s verdicts on a run's files to what an ingest does with each."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ngramdb.common.errors import InputError
from ngramdb.common.feedback import log
from ngramdb.sources.arrivals import FileArrival
from ngramdb.sources.catalogue import FILE, Source, path_named, source_name
from ngramdb.sources.identity import Decision, Verdict, plan
from ngramdb.sources.names import Names
from ngramdb.sources.read_options import difference, options_of
from ngramdb.sources.report import OnChange
from ngramdb.sources.rotation import live_log_of, unpacked_name
from ngramdb.text.formats.documents import ReadOptions
from ngramdb.text.formats.files import HEAD_SIZE
from ngramdb.text.formats.folders import InputPath


class Overtaken(Exception):
    """The store or a file has changed since the run was planned, so it is planned again."""


@dataclass
class FileStep:
    arrival: FileArrival
    action: str  # As in `Outcome`.
    source: Source | None = None
    note: str = ""
    error: InputError | None = None

    @property
    def needs_reading(self) -> bool:
        return self.action in ("added", "grown", "replaced")


class Schedule:
    """The steps of a run, and the bookkeeping that must be committed with the first of them.

    Once every moved source has its new path, an interrupted run is planned the same way again.
    """

    def __init__(
        self,
        files: list[InputPath],
        folders: Sequence[str],
        stored: list[Source],
        options: ReadOptions,
        on_change: OnChange,
    ) -> None:
        self._options, self._on_change = options, on_change
        self._expected = {source.id: source for source in stored}
        self._twins = {own.digest: own.id for own in stored if own.kind == FILE and own.path}
        arrivals = [FileArrival(entry) for entry in files]
        decisions = plan(arrivals, stored)
        if not on_change.replace and (witnesses := _rotated_elsewhere(decisions)):
            decisions = plan([*arrivals, *witnesses], stored)
        self.steps = [self._step(*pair) for pair in zip(arrivals, decisions, strict=False)]
        self._sightings = [
            (source, arrival)
            for arrival, verdict, source in decisions
            if verdict is Verdict.SAME and source and isinstance(arrival, FileArrival)
            if (source.path, *source.sighting[:2]) != (arrival.path, *arrival.sighting[:2])
        ]
        claimed = {source.id for _, _, source in decisions if source}
        self._gone = _gone((own for own in stored if own.id not in claimed), folders)

    def _step(self, arrival: FileArrival, decision: Decision) -> FileStep:
        source, verdict = decision.source, decision.verdict
        if arrival.failure:
            return FileStep(arrival, "failed", error=arrival.failure)
        if source is None:
            return FileStep(arrival, "added")
        if verdict is Verdict.ROTATING:
            return FileStep(arrival, "skipped", note=f"a copy of {source.name}, not yet rotated")
        try:
            if verdict is Verdict.SAME:
                return self._step_for_known(arrival, source)
            if verdict is Verdict.HELD_BACK:
                if self._on_change.replace or self._on_change.keep_both:
                    return FileStep(arrival, "added")
                raise InputError(
                    f"{arrival.path} was left out, as it may hold the text of {source.name}, "
                    "which has changed; settle that first"
                )
            if arrival.is_emptied and not self._on_change.replace:  # As a log is, to start afresh.
                return FileStep(arrival, "added", source)
            return self._new_version(arrival, source)
        except InputError as error:
            return FileStep(arrival, "failed", error=error)

    def _step_for_known(self, arrival: FileArrival, source: Source) -> FileStep:
        # With --replace, a named file that was read with the wrong options is read again.
        other_options = self._options not in (ReadOptions(), options_of(source))
        differing = difference(source, self._options)
        if self._on_change.replace and (differing or (arrival.found.named and other_options)):
            return self._new_version(arrival, source)
        if differing:
            raise InputError(
                f"the options differ from those that {arrival.path} was read with ({differing}), "
                "so it was left as it was; use --replace to read it again with these"
            )
        note = f"from {source.path}" if source.path not in (None, arrival.path) else ""
        if arrival.equals(source):
            return FileStep(
                arrival, "moved" if note or _renamed(source, arrival) else "unchanged", source, note
            )
        self._require_own_source(arrival, source)
        return FileStep(arrival, "grown", source, note)

    def _new_version(self, arrival: FileArrival, source: Source) -> FileStep:
        if not self._on_change.keep_both:
            self._require_own_source(arrival, source)
        self._on_change.check(source)
        return FileStep(arrival, "replaced" if self._on_change.replace else "added", source)

    def _require_own_source(self, arrival: FileArrival, source: Source) -> None:
        if source.part_of is not None:
            raise InputError(
                f"{arrival.path} has changed since Spark counted it as part of "
                f"{self._expected[source.part_of].name}; remove that source, or count its files "
                "on Spark again with --replace"
            )

    @property
    def has_bookkeeping(self) -> bool:
        return bool(self._sightings or self._gone)

    @property
    def has_moves(self) -> bool:
        return any(source.path != arrival.path for source, arrival in self._sightings)

    def require_current(self, names: Names, steps: list[FileStep]) -> None:
        """Raise `Overtaken` if another writer has touched what this commit would."""
        arrivals = [step.arrival for step in steps] + [arrival for _, arrival in self._sightings]
        involved = [step.source for step in steps] + [source for source, _ in self._sightings]
        involved += [names.holder(arrival.path) for arrival in arrivals] + self._gone
        if any(own and names.sources.get(own.id) != self._expected.get(own.id) for own in involved):
            raise Overtaken
        files = {arrival.sighting[:2] for arrival in arrivals}
        unplanned = (own for own in names.sources.values() if own.id not in self._expected)
        if any(source.sighting[:2] in files for source in unplanned):
            raise Overtaken

    def do_bookkeeping(self, names: Names) -> None:
        moves = []
        for planned, arrival in self._sightings:
            source = names.sources[planned.id]
            source.sighting = arrival.sighting
            source.packed_digest = arrival.packed_digest if arrival.equals(source) else None
            if not source.head and source.size >= HEAD_SIZE:
                source.head = arrival.head()
            moves.append((source, arrival.path))
        for planned in self._gone:
            names.free(source := names.sources[planned.id])
            names.keep_as_history(source, source.name)
        names.move(moves)
        self._sightings, self._gone = [], []

    def remember(self, sources: Iterable[Source]) -> None:
        """What this run has committed is no surprise to its later commits."""
        self._expected |= {source.id: replace(source) for source in sources}

    def note_on_twin(self, source: Source) -> str:
        """Say so if a file that was just read is a copy of another."""
        twin = self._expected.get(self._twins.setdefault(source.digest, source.id))
        self._expected.setdefault(source.id, source)
        if not (source.size and twin and twin.path and twin.id != source.id):
            return ""
        if twin.digest != source.digest or not os.path.exists(path_named(twin.path)):
            return ""
        note = f"the same content as {twin.path}, so it counts again"
        log.warning("%s has %s", source.name, note)
        return note


def _renamed(source: Source, arrival: FileArrival) -> bool:
    return source.part_of is None and source.name != arrival.path


def _rotated_elsewhere(decisions: list[Decision]) -> list[FileArrival]:
    """The rotations of changed logs that are not in the run. They can tell where the text went."""
    in_run = {arrival.path for arrival, _, _ in decisions}
    changed: dict[str, set[str]] = {}
    for arrival, verdict, _ in decisions:
        if verdict is Verdict.CHANGED and isinstance(arrival, FileArrival):
            folder, name = os.path.split(arrival.found.path)
            changed.setdefault(folder, set()).add(unpacked_name(name))
    witnesses = []
    for folder, logs in changed.items():
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_rotation = live_log_of(entry.name) in logs and entry.is_file()
                if is_rotation and source_name(entry.path) not in in_run:
                    witnesses.append(
                        FileArrival(InputPath(entry.path, entry.stat().st_size, False))
                    )
    return witnesses


def _gone(sources: Iterable[Source], folders: Sequence[str]) -> list[Source]:
    """The sources whose files have left the listed folders. A later file there is another one."""
    below = tuple(os.path.join(source_name(folder), "") for folder in folders)
    return [
        source
        for source in sources
        if source.kind == FILE and source.seen and source.path and source.path.startswith(below)
        if not os.path.lexists(path_named(source.path))
    ]
