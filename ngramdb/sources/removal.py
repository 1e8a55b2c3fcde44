"""Taking out whole sources, and tuned models, by name."""

import os
from collections.abc import Sequence

import numpy as np

from ngramdb.common.errors import UsageError
from ngramdb.common.outputs import PathLike
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import schema
from ngramdb.database.database import Database
from ngramdb.sources.catalogue import (
    Source,
    all_sources,
    require_content,
    source_name,
    source_named,
)
from ngramdb.sources.report import Outcome, Report
from ngramdb.sources.writer import writing_sources


def _sources_called(snapshot: Snapshot, given: PathLike) -> list[Source]:
    """A source by its name or its path, or all those below a folder."""
    name, path = source_name(os.fspath(given)), source_name(os.path.realpath(given))
    if source := source_named(snapshot, name) or source_named(snapshot, path):
        return [source]
    sources = all_sources(snapshot)
    if name and (below := [source for source in sources if source.name.startswith(path + os.sep)]):
        return below
    alike = [source for source in sources if source.name.endswith(os.sep + os.path.normpath(name))]
    if len(alike) == 1 and not os.path.exists(given):
        return alike
    hint = f"did you mean {alike[0].name}?" if alike else "`ngramdb sources` lists them"
    raise UsageError(f"{snapshot.name} has no source {name!r}; {hint}")


def remove(database: Database, names: Sequence[PathLike]) -> Report:
    report = Report()
    with writing_sources(database) as writer:
        update = writer.update
        tuned = update.tuned_specs()
        models = [
            str(name) for name in names if name in tuned and not source_named(update, str(name))
        ]
        called = (_sources_called(update, name) for name in names if name not in models)
        sources = list({source.id: source for group in called for source in group}.values())
        require_content(sources, "remove a source")
        for source in sources:
            report.append(Outcome(source.name, "removed", source.sentences, source.tokens))
            writer.remove_source(source)
        update.connection.direct.delete(schema.tuned, np.array(models, object)[:, None])
        report += (Outcome(name, "removed", note="a tuned model") for name in models)
    return report
