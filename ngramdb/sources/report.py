"""What an ingest, import or merge did with each source, and the rule for changed ones."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.feedback import plural
from ngramdb.common.rows import Rows
from ngramdb.sources.catalogue import Source


class Outcome(NamedTuple):
    source: str
    # added, grown, moved, replaced, unchanged, skipped (not text) or failed
    action: str
    sentences: int = 0
    tokens: int = 0
    note: str = ""


class Report(Rows[Outcome]):
    """One row for each source."""

    def __init__(self, outcomes: Iterable[Outcome] = ()) -> None:
        super().__init__(Outcome, outcomes)

    @property
    def sentences(self) -> int:
        return sum(outcome.sentences for outcome in self)

    @property
    def tokens(self) -> int:
        return sum(outcome.tokens for outcome in self)

    def summary(self) -> str:
        actions = Counter(outcome.action for outcome in self)
        sources = ", ".join(f"{number:,} {action}" for action, number in actions.items())
        sources = sources or "no files"
        counted = f"{plural(self.sentences, 'sentence')}, {plural(self.tokens, 'token')}"
        return f"{counted if self.sentences or self.tokens else 'no sentences'} ({sources})"


class IngestError(InputError):
    """Some files were left out. The others are stored, and `report` tells them apart."""

    def __init__(self, report: Report) -> None:
        notes = [outcome.note for outcome in report if outcome.action == "failed"]
        more = f" (and {plural(len(notes) - 1, 'more file')})" if len(notes) > 1 else ""
        super().__init__(notes[0] + more)
        self.report = report

    def __reduce__(self) -> tuple[type["IngestError"], tuple[Report]]:
        return IngestError, (self.report,)


@dataclass(frozen=True)
class OnChange:
    """What to do when a stored source's name comes with other content."""

    replace: bool = False
    keep_both: bool = False

    def __post_init__(self) -> None:
        if self.replace and self.keep_both:
            raise UsageError("--replace and --keep-both contradict each other; choose one")

    def check(self, old: Source) -> None:
        if not (self.replace or self.keep_both):
            raise InputError(
                f"{old.name} has changed since it was stored, and was left as it was; use "
                "--replace to count only the new version, or --keep-both to count both"
            )
        if self.replace and not old.has_content:
            raise InputError(
                f"cannot replace {old.name}: a store made with --counts-only cannot take the old "
                "version out; use --keep-both"
            )
