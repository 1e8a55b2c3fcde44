"""Which stored source is this? The one rule, for ingest, import, merge and Spark.

In: all the arrivals of a run, and the stored sources. Out: a verdict for each arrival. The run is
planned as a whole, so the order of files or arguments does not matter.

An arrival can be a source only if it begins with that source's content, and each source is claimed
once. The best evidence claims first:

1. The very same file: a copy of the source in another store, or its inode or path with its time.
2. A rotated log that kept the source's inode or time.
3. The longest content. At equal content: the source's own path, its time, a log's rotated name,
   the same file name, and last, for content of a kibibyte or more, nothing else.

An arrival that claims nothing is new, unless it lies at the path of a source that nothing claimed.
That change is ambiguous.
"""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum
from functools import cache
from typing import NamedTuple

from ngramdb.sources.catalogue import COUNTS, FILE, Sighting, Source, path_named, source_name
from ngramdb.sources.rotation import LogName, log_name, unpacked_name
from ngramdb.text.formats.files import HEAD_SIZE

# Stored sources by the size and then the digest of their content; one stands for all its equals.
Contents = dict[int, dict[str | None, Source]]


class Verdict(Enum):
    NEW = "new"
    SAME = "same"  # It is the source, perhaps moved or grown.
    CHANGED = "changed"  # It has the source's path and other content, for no reason to be seen.
    HELD_BACK = "held back"  # It may hold the text of the source, a log that has changed.
    ROTATING = "rotating"  # It is the copy of the source that a rotation has just made.


class Arrival(ABC):
    """A file, a table of counts or another store's source, about to be stored."""

    kind: str
    path: str | None
    sighting: Sighting
    uid: str | None = None
    is_emptied = False

    @abstractmethod
    def head(self) -> str | None:
        """The digest of its first kibibyte."""

    @abstractmethod
    def equals(self, source: Source) -> bool: ...

    @abstractmethod
    def beginnings(self, candidates: Sequence[Contents]) -> set[str | None]:
        """The digests of the candidates whose content it begins with."""

    @abstractmethod
    def rules_out_move(self, source: Source) -> bool:
        """Whether the source's file, which is not in this run, is still where it was."""

    def begins_with(self, source: Source) -> bool:
        return source.digest in self.beginnings([{source.size: {source.digest: source}}])

    def predates(self, source: Source) -> bool:
        """Only another store's source can have been seen before the stored one was."""
        return False


class Decision(NamedTuple):
    arrival: Arrival
    verdict: Verdict
    source: Source | None = None


def plan(arrivals: Sequence[Arrival], stored: Iterable[Source]) -> list[Decision]:
    """A decision for each arrival, in the order given."""
    sources = [source for source in stored if source.kind in (FILE, COUNTS)]
    if not sources:
        return [Decision(arrival, Verdict.NEW) for arrival in arrivals]
    return _Plan(arrivals, sources).decisions()


def _is_empty(source: Source) -> bool:
    return source.kind == FILE and not source.size


def _content_suffices(source: Source) -> bool:
    """Little text proves little. A table with no size is a stream's or a DataFrame's."""
    return source.size >= HEAD_SIZE or (source.kind == COUNTS and not source.size)


def _kept_its_time(one: Sighting, other: Sighting) -> bool:
    """Files that were written together share a time too, but then both were there to be seen."""
    earlier, later = sorted((one, other), key=lambda sighting: sighting.seen or 0)
    return one.inode == other.inode or (later.changed or 0) >= (earlier.seen or 0)


class _Clue(NamedTuple):
    """An arrival and a source fit if their keys are equal and not None, and they pass the test."""

    key: Callable[[Arrival | Source], Hashable]
    test: Callable[[Arrival, Source], bool] = lambda arrival, source: True


class _Plan:
    def __init__(self, arrivals: Sequence[Arrival], sources: list[Source]) -> None:
        self._given = arrivals
        self._arrivals = sorted(arrivals, key=lambda arrival: arrival.path or "")
        self._sources = sources
        self._arriving = {arrival.path for arrival in arrivals if arrival.path}
        self._real_folder = cache(os.path.realpath)
        self._homes = {source.id: self._resolved(source.path) for source in sources}
        # Where two paths have become one, the source that has that very path owns it.
        by_right = sorted(sources, key=lambda source: source.path == self._homes[source.id])
        self._owners = {self._homes[own.id]: own for own in by_right if own.path}
        self._names = {unpacked_name(path) for path in (*self._arriving, *self._owners) if path}
        self._log_name = cache(lambda path: log_name(path, self._names))
        self._claims: dict[Arrival, Source] = {}
        self._claimants: dict[int, Arrival] = {}

    def _resolved(self, name: str | None) -> str | None:
        """Paths are compared as they resolve now."""
        if name is None or name in self._arriving or not os.path.isabs(name):
            return name
        folder, file = os.path.split(path := path_named(name))
        if os.path.islink(path):
            return source_name(os.path.realpath(path))
        return source_name(os.path.join(self._real_folder(folder), file))

    def _path(self, one: Arrival | Source) -> str | None:
        return self._homes[one.id] if isinstance(one, Source) else one.path

    def _log(self, one: Arrival | Source) -> LogName:
        path = self._path(one)
        return self._log_name(path) if path else LogName("", "")

    def _family(self, one: Arrival | Source) -> Hashable:
        return self._log(one).family if self._path(one) else None

    def _live_log(self, one: Arrival | Source) -> Hashable:
        return self._log(one).log or None

    def _file_name(self, one: Arrival | Source) -> Hashable:
        return (path := self._path(one)) and unpacked_name(path)

    def _rotated(self, arrival: Arrival, source: Source) -> bool:
        earlier, later = self._log(source), self._log(arrival)
        return earlier.can_follow(later) if arrival.predates(source) else later.can_follow(earlier)

    def _vacated(self, arrival: Arrival, source: Source) -> bool:
        """If its path is in this run, the file there has had its chance to claim the source."""
        if _is_empty(source):
            return False
        return self._path(source) in self._arriving or not arrival.rules_out_move(source)

    def _took_a_slot(self, arrival: Arrival) -> bool:
        """Whether it has a rotated name, at which other content was stored."""
        owner = self._owners.get(arrival.path)
        return bool(owner and self._log(arrival).is_rotated and not arrival.begins_with(owner))

    def _claim(self, clue: _Clue, arrivals: Iterable[Arrival], sources: Iterable[Source]) -> None:
        unclaimed: defaultdict[Hashable, dict[int, Source]] = defaultdict(dict)
        for source in sources:
            if source.id not in self._claimants and (key := clue.key(source)) is not None:
                unclaimed[source.kind, key][source.id] = source
        for arrival in arrivals if unclaimed else ():
            if arrival not in self._claims:
                group = unclaimed.get((arrival.kind, clue.key(arrival)), {})
                fitting = (source for source in group.values() if clue.test(arrival, source))
                if (found := next(fitting, None)) is not None:
                    self._claims[arrival], self._claimants[found.id] = found, arrival
                    del group[found.id]

    def _claim_the_same_files(self) -> None:
        def both(*keys: Callable[[Arrival | Source], Hashable]) -> Callable[..., Hashable]:
            return lambda one: None if None in (own := tuple(key(one) for key in keys)) else own

        def equal(arrival: Arrival, source: Source) -> bool:
            return not _is_empty(source) and arrival.equals(source)

        def rotated(arrival: Arrival, source: Source) -> bool:
            return self._rotated(arrival, source) and arrival.begins_with(source)

        for clue in (
            _Clue(lambda one: one.uid, lambda arrival, source: arrival.begins_with(source)),
            _Clue(both(self._path, _inode, _time), lambda arrival, source: arrival.equals(source)),
            _Clue(both(_inode, _time), equal),
            _Clue(both(self._path, _time), lambda arrival, source: arrival.equals(source)),
            _Clue(both(self._live_log, _inode), lambda a, s: bool(s.size) and rotated(a, s)),
            _Clue(both(self._live_log, _time), lambda a, s: equal(a, s) and self._rotated(a, s)),
        ):
            self._claim(clue, self._arrivals, self._sources)
        # This only saves work: nothing longer can claim these, unless a rotation has taken place.
        rotating = {self._family(own) for own in self._unsettled() if self._took_a_slot(own)}
        still = [arrival for arrival in self._arrivals if self._family(arrival) not in rotating]
        self._claim(_Clue(self._path, lambda a, s: a.equals(s)), still, self._sources)

    def _unsettled(self) -> list[Arrival]:
        return [arrival for arrival in self._arrivals if arrival not in self._claims]

    def _claim_by_content(self) -> None:
        def moved(test: Callable[[Arrival, Source], bool]) -> Callable[[Arrival, Source], bool]:
            return lambda arrival, source: test(arrival, source) and self._vacated(arrival, source)

        clues = (
            _Clue(self._family, moved(lambda a, s: self._rotated(a, s) and self._took_a_slot(a))),
            _Clue(self._path),
            _Clue(
                _time, moved(lambda a, s: a.equals(s) and _kept_its_time(a.sighting, s.sighting))
            ),
            _Clue(self._family, moved(self._rotated)),
            _Clue(self._live_log, moved(self._rotated)),
            _Clue(self._file_name, self._vacated),
            _Clue(lambda one: True, moved(lambda arrival, source: _content_suffices(source))),
        )
        unclaimed = [source for source in self._sources if source.id not in self._claimants]
        holders = self._holders(unclaimed)
        alike: defaultdict[str | None, list[Source]] = defaultdict(list)
        for source in sorted(unclaimed, key=lambda own: (-own.size, -(self._log(own).number or 0))):
            if source.digest in holders:
                alike[source.digest].append(source)
        for digest, sources in alike.items():
            for clue in clues if _content_suffices(sources[0]) else clues[:-1]:
                self._claim(clue, holders[digest], sources)

    def _holders(self, sources: list[Source]) -> dict[str | None, list[Arrival]]:
        """For each content, the unsettled arrivals that begin with it and have some link to it."""
        links = (self._path, _time, self._live_log, self._file_name)
        linked: defaultdict[Hashable, Contents] = defaultdict(lambda: defaultdict(dict))
        unsettled = self._unsettled()
        for source in sources if unsettled else ():
            keys: list[Hashable] = [(link, link(source)) for link in links]
            if source.head or (_content_suffices(source) and not self._lies_still(source)):
                keys.append(source.head)
            for key in keys:
                linked[key][source.size][source.digest] = source
        holders = defaultdict(list)
        for arrival in unsettled if linked else ():
            keys = [(link, value) for link in links if (value := link(arrival)) is not None]
            candidates = [linked[key] for key in {*keys, arrival.head(), None} if key in linked]
            for digest in arrival.beginnings(candidates) if candidates else ():
                holders[digest].append(arrival)
        return holders

    def _lies_still(self, source: Source) -> bool:
        """Without a head to go by, a source is tried on every file only if its own has gone."""
        path = self._path(source)
        return source.kind == FILE and path not in self._arriving and os.path.exists(path or "")

    def decisions(self) -> list[Decision]:
        self._claim_the_same_files()
        self._claim_by_content()
        rotated = {
            self._family(source)
            for source in self._sources
            if _is_empty(source)  # It may have been filled and rotated, and left no trace.
            or (source.id in self._claimants and self._has_moved(source))
        }
        decided = {arrival: self._decide(arrival, rotated) for arrival in self._arrivals}
        kin: defaultdict[Hashable, list[Decision]] = defaultdict(list)
        for decision in decided.values():
            if decision.source and not (
                decision.verdict is Verdict.SAME and _is_empty(decision.source)
            ):
                kin[self._family(decision.arrival)].append(decision)
        for arrival, decision in decided.items():
            if decision.verdict is Verdict.NEW and self._log(arrival).is_rotated:
                decided[arrival] = self._beside_its_kin(arrival, kin[self._family(arrival)])
        return [decided[arrival] for arrival in self._given]

    def _has_moved(self, source: Source) -> bool:
        return self._claimants[source.id].path != self._path(source)

    def _decide(self, arrival: Arrival, rotated: set[Hashable]) -> Decision:
        if source := self._claims.get(arrival):
            return Decision(arrival, Verdict.SAME, source)
        owner = self._owners.get(arrival.path)
        if owner is None or owner.id in self._claimants:
            return Decision(arrival, Verdict.NEW)
        if self._log(arrival).is_rotated and self._family(arrival) in rotated:
            return Decision(arrival, Verdict.NEW)  # The oldest log has been dropped.
        return Decision(arrival, Verdict.CHANGED, owner)

    def _beside_its_kin(self, arrival: Arrival, kin: list[Decision]) -> Decision:
        """A new rotated log may still be a stored one's text."""
        for other, verdict, source in kin:
            assert source
            follows = self._log(arrival).can_follow(self._log(other))
            if verdict is Verdict.CHANGED and follows and not other.is_emptied:
                return Decision(arrival, Verdict.HELD_BACK, source)
            if verdict is Verdict.SAME and source.size >= HEAD_SIZE and arrival.uid is None:
                # Copying comes before truncating, and compressing before deleting.
                copied = follows and (_time(arrival) or 0) > (_time(other) or 0)
                compressed = self._log(arrival) == self._log(other)
                if (copied or compressed) and arrival.begins_with(source):
                    return Decision(arrival, Verdict.ROTATING, source)
        return Decision(arrival, Verdict.NEW)


def _time(one: Arrival | Source) -> int | None:
    return one.sighting.modified


def _inode(one: Arrival | Source) -> int | None:
    return one.sighting.inode
