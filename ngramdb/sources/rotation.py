"""The names that log rotation gives: app.log.1, app.log.2.gz, app.log-20270101, app.1.log."""

import os
import re
from typing import NamedTuple

from ngramdb.text.formats.files import COMPRESSED

_ROTATED = re.compile(
    r"(?P<stem>.+?)[._-]"
    r"(?:(?P<number>\d{1,3})|(?P<date>\d{4}[._-]?\d\d(?:[\d._:T-]*\d)?Z?|old))"
    r"(?P<suffix>\.[A-Za-z]+)?"
)


class LogName(NamedTuple):
    folder: str
    log: str  # The name of the live log: "app.log".
    number: int | None = None
    date: str | None = None

    @property
    def is_rotated(self) -> bool:
        return self.number is not None or self.date is not None

    @property
    def family(self) -> tuple[str, str]:
        return self.folder, self.log

    def can_follow(self, earlier: "LogName") -> bool:
        """Whether rotation could have given this name to the file that had the `earlier` one."""
        if self.log != earlier.log or not self.is_rotated:
            return False
        if self.number is not None and earlier.number is not None:
            return self.number > earlier.number
        return not earlier.is_rotated


def unpacked_name(path: str) -> str:
    """A file's name without its folder, and without a suffix such as .gz."""
    name = os.path.basename(path)
    return name.rpartition(".")[0] if name.endswith(COMPRESSED) else name


def live_log_of(path: str) -> str | None:
    """The live log that this would be a rotation of, if there is such a log."""
    match = _ROTATED.fullmatch(unpacked_name(path))
    return match and match["stem"] + (match["suffix"] or "")


def log_name(path: str, known_names: set[str]) -> LogName:
    """A number is a rotation's only beside a live log. In a spool, `msg.2` is just a name."""
    folder, name = os.path.dirname(path), unpacked_name(path)
    if (match := _ROTATED.fullmatch(name)) and (log := live_log_of(path)) in known_names:
        number = int(match["number"]) if match["number"] else None
        return LogName(folder, log, number, match["date"])
    return LogName(folder, name)
