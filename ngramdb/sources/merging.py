"""Adding other stores' sources to one. Those that are in both count once, with both's erasures."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from ngramdb.common.errors import StoreError, UsageError
from ngramdb.common.feedback import log
from ngramdb.counts.snapshot import Snapshot, read_snapshot
from ngramdb.database.database import Database, NewStore
from ngramdb.database.settings import RequestedSettings, Settings
from ngramdb.sources.catalogue import ADDED, Source, sources_and_parts
from ngramdb.sources.copying import refuse_stale_log
from ngramdb.sources.erasure import scrub
from ngramdb.sources.identity import Decision, Verdict, plan
from ngramdb.sources.names import Names
from ngramdb.sources.report import OnChange, Outcome, Report
from ngramdb.sources.transfer import Transfer
from ngramdb.sources.twins import SourceArrival
from ngramdb.sources.writer import SourceWriter, writing_sources

_CONTENT = ("size", "digest", "packed_digest", "head", "reading")


def merge(target: Database, others: Sequence[Database], on_change: OnChange) -> Report:
    if not others:
        raise UsageError("name at least one store to merge")
    places = [d.backend.address if not d.backend.in_memory else id(d) for d in (target, *others)]
    if len(set(places)) < len(places):
        raise UsageError("a store is named twice; name the target first, then each other one once")
    stored = target.stored_settings()
    counts_only = target.requested.counts_only or any(d.settings.counts_only for d in others)
    settings = stored or replace(others[0].settings, counts_only=bool(counts_only))
    target.requested.check(settings, target.name if stored else others[0].name)
    refuse_stale_log(target)
    report = Report()
    with ExitStack() as stack:
        snapshots = [stack.enter_context(read_snapshot(other)) for other in others]
        new = NewStore(settings, snapshots[0].allowed_words(), others[0].backend)
        if not on_change.replace:  # Oldest first, whatever the order of the arguments.
            snapshots.sort(key=_last_sighting)
        with writing_sources(target, new) as writer:
            was_unscrubbed = writer.update.unscrubbed
            for snapshot in snapshots:
                _require_agreement(snapshot, writer.update)
            for snapshot in snapshots:
                report += _Merge(snapshot, writer, on_change).run()
    if writer.update.unscrubbed and not was_unscrubbed:
        scrub(target)
    return report


def _last_sighting(snapshot: Snapshot) -> int:
    return max((source.seen or 0 for source in sources_and_parts(snapshot)), default=0)


def _require_agreement(snapshot: Snapshot, target: Snapshot) -> None:
    settings: Settings = target.settings
    wanted = RequestedSettings.exactly(settings)
    # Tokens can be dropped on the way, but not made up.
    wanted = replace(wanted, counts_only=None) if settings.counts_only else wanted
    wanted.check(snapshot.settings, f"cannot merge: {snapshot.name}")
    if not snapshot.settings.tokenizer.splits_like(settings.tokenizer):
        raise UsageError(
            f"cannot merge: {snapshot.name} splits or lowercases words by other rules; give the "
            "newer store the older one's, with `rebuild NEWER OUT --tokenizer OLDER`"
        )
    if (
        snapshot.settings.closed_vocabulary != settings.closed_vocabulary
        or snapshot.allowed_words() != target.allowed_words()
    ):
        raise UsageError(
            f"cannot merge: {snapshot.name} has another closed vocabulary; "
            "rebuild the stores with one word list"
        )


class _Merge:
    """Of one store into the target."""

    def __init__(self, snapshot: Snapshot, writer: SourceWriter, on_change: OnChange) -> None:
        self._writer, self._on_change = writer, on_change
        self._transfer = Transfer(snapshot, writer)
        self._names = Names(writer)
        self._outcomes: dict[int, Outcome] = {}
        self._copies: dict[int | None, Source] = {}
        # Each source that is to take the path and name that it had in the other store.
        self._placements: list[tuple[Source, Source]] = []

    def run(self) -> list[Outcome]:
        sources, held = self._transfer.sources, list(self._names.sources.values())
        # A Spark job is known by its files, where it has them.
        their_jobs, our_jobs = ({own.part_of for own in side} for side in (sources, held))
        arrivals = {
            source.id: SourceArrival(source, self._transfer, self._writer)
            for source in sources
            if source.kind != ADDED and source.id not in their_jobs
        }
        candidates = [source for source in held if source.id not in our_jobs]
        decisions = dict(zip(arrivals, plan(list(arrivals.values()), candidates), strict=True))
        for source in sources:
            if source.kind == ADDED:
                self._merge_added(source)
            elif source.id in their_jobs:
                parts = [decisions[own.id] for own in sources if own.part_of == source.id]
                self._merge_job(source, parts)
            elif source.part_of is None:
                self._merge_source(arrivals[source.id], decisions[source.id])
            elif job := self._copies.get(source.part_of):
                self._placements.append((self._transfer.copy(source, job.id), source))
        self._place_all()
        self._transfer.copy_tuning()
        self._writer.flush()
        return list(self._outcomes.values())

    def _report(self, source: Source, action: str) -> None:
        self._outcomes[source.id] = Outcome(source.name, action, source.sentences, source.tokens)

    def _report_in_both(self, source: Source) -> None:
        self._outcomes[source.id] = Outcome(source.name, "unchanged", note="in both; counted once")

    def _add(self, source: Source, action: str = "added") -> None:
        self._copies[source.id] = self._transfer.copy(source)
        self._placements.append((self._copies[source.id], source))
        self._report(source, action)

    def _counts_twice(self, source: Source, cause: str) -> None:
        if not self._on_change.keep_both:
            raise StoreError(
                f"{source.name} is in both stores, and {cause}, so it would count twice; "
                "use --keep-both if that is what you want"
            )
        self._add(source)

    def _merge_added(self, source: Source) -> None:
        copy = self._writer.added_source(source.name, added_at=source.added_at)
        if source.reading and copy.reading and not self._on_change.keep_both:  # One query in both.
            if source.reading == copy.reading and not self._transfer.as_lump:
                self._report_in_both(source)
                return
            self._on_change.check(copy)
            self._writer.remove_content(copy)
        copy.reading = source.reading or copy.reading
        self._writer.save(copy)
        self._transfer.copy_content(source, copy)
        self._report(source, "added")

    def _merge_job(self, job: Source, parts: list[Decision]) -> None:
        twins = [own.source for own in parts if own.verdict is Verdict.SAME and own.source]
        jobs = {self._names.sources[twin.part_of or twin.id].digest for twin in twins}
        if not twins:
            self._add(job)
        elif jobs == {job.digest} and not self._transfer.as_lump:
            self._report_in_both(job)
        else:
            self._counts_twice(job, "Spark counted its files together with others")

    def _merge_source(self, arrival: SourceArrival, decision: Decision) -> None:
        source, held = arrival.source, decision.source
        if held is None or decision.verdict in (Verdict.HELD_BACK, Verdict.ROTATING):
            self._add(source)
        elif decision.verdict is Verdict.CHANGED:
            if source.size and held.size:  # A file that was emptied has started afresh.
                self._on_change.check(held)
            if self._on_change.replace and held.part_of is None:
                self._names.remove(held)
            self._add(source, "replaced" if self._on_change.replace else "added")
        elif held.part_of is not None:
            self._counts_twice(source, "Spark counted it together with other files")
        elif self._transfer.as_lump and source.size + source.tokens:
            self._counts_twice(source, f"{self._transfer.snapshot.name} keeps counts only")
        else:
            self._merge_twins(arrival, held)

    def _merge_twins(self, arrival: SourceArrival, held: Source) -> None:
        source, erasures = arrival.source, arrival.erasures(held)
        if source.size > held.size and not arrival.equals(held):
            gained = source.sentences - held.sentences, source.tokens - held.tokens
            self._outcomes[source.id] = Outcome(source.name, "grown", *gained)
            self._writer.remove_content(held)
            self._transfer.copy_content(source, held)
            vars(held).update({name: getattr(source, name) for name in _CONTENT})
        else:
            self._report_in_both(source)
        if erasures.differ:
            log.warning("text was erased from one copy of %s, and stays erased", source.name)
            erasures.apply(self._writer, held)
            self._writer.update.unscrubbed = True
        if (source.seen or 0) > (held.seen or 0) or (held.seen == source.seen and not source.path):
            held.sighting = source.sighting
            self._placements.append((held, source))
        self._writer.save(held)

    def _place_all(self) -> None:
        """Of two sources with one path, the one that was seen there last has it."""
        for copy, _ in self._placements:
            self._names.free(copy)
        for copy, source in self._placements:
            holder = self._names.holder(source.path or source.name)
            if source.path and not (holder and (holder.seen or 0) > (source.seen or 0)):
                self._names.place(copy, source.path)
            else:
                self._names.keep_as_history(copy, source.name)
