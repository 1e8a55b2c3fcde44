"""Giving sources their names and paths, which one source at a time can have."""

from collections.abc import Iterable
from itertools import count

from ngramdb.sources.catalogue import COUNTS, FILE, Source, sources_and_parts
from ngramdb.sources.writer import SourceWriter


class Names:
    """For one transaction. `sources` has the store's sources as they were at its start."""

    def __init__(self, writer: SourceWriter) -> None:
        self._writer = writer
        self.sources = {source.id: source for source in sources_and_parts(writer.update)}
        self._by_name = {source.name: source for source in self.sources.values()}
        self._by_path = {own.path: own for own in self.sources.values() if own.path}
        self._changed: dict[int, Source] = {}

    def changed(self) -> list[Source]:
        return list(self._changed.values())

    def holder(self, name: str) -> Source | None:
        return self._by_path.get(name) or self._by_name.get(name)

    def free(self, source: Source) -> None:
        """Before a source moves."""
        for index, key in ((self._by_name, source.name), (self._by_path, source.path or "")):
            if index.get(key) is source:
                del index[key]

    def remove(self, source: Source) -> None:
        others = self.sources.values() if source.kind == COUNTS else ()
        parts = [own for own in others if own.part_of == source.id]
        for own in (source, *parts):
            self.free(own)
            self.sources.pop(own.id, None)
        self._writer.remove_source(source)

    def move(self, moves: Iterable[tuple[Source, str]]) -> None:
        """All at once, as in a rotation each takes the name that another is leaving."""
        moves = list(moves)
        for source, _ in moves:
            self.free(source)
        for source, path in moves:
            self.place(source, path)

    def place(self, source: Source, path: str) -> None:
        """Whatever had this path stays, as history, under another name."""
        # A Spark job may be named after its one file, so the file's row needs a name of its own.
        name = path if source.part_of is None else f"{path} (in job {source.part_of})"
        for index, key in ((self._by_path, path), (self._by_name, name)):
            if (holder := index.get(key)) and holder is not source:
                self.retire(holder, holder.name)
        source.name, source.path = name, path
        self._by_name[name] = self._by_path[path] = source
        self._save(source)

    def keep_as_history(self, source: Source, name: str) -> None:
        """For a source whose file is gone. It keeps its name if that is free."""
        if name in self._by_name:
            self.retire(source, name)
            return
        source.name, source.path = name, None
        self._by_name[name] = source
        self._save(source)

    def _save(self, source: Source) -> None:
        self._changed[source.id] = source
        self._writer.save(source)

    def retire(self, source: Source, name: str) -> None:
        self.free(source)
        if source.kind == FILE and not source.size:  # An empty file has no history.
            self._writer.forget(source)
            return
        versions = (f"{name} (version {number})" for number in count(1))
        self.keep_as_history(source, next(own for own in versions if own not in self._by_name))
