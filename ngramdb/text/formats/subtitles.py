"""SRT and WebVTT: what is said, with the cues of one sentence put together."""

import html
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from ngramdb.common.errors import InputError
from ngramdb.text.formats.open_file import OpenFile

_LONGEST_PAUSE = 3  # In seconds.
_TIME = r"((?:\d+:)?\d\d?:\d\d(?:[,.]\d+)?)"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}")
_TAG = re.compile(r"<rt>[^<]*|</?[A-Za-z][^<>\n]*>|<\d[\d:.]+>|\{\\[^{}\n]*\}")
_ENDS_SENTENCE = re.compile(r"(?<!\.)[.!?。！？।؟♪\])][\"'”’»]*$")
_NEW_SPEAKER = re.compile(r"[-–—](?!\d)\s*|>>\s*")


class _Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


def _seconds(time: str) -> float:
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(float(part) * 60.0**place for place, part in enumerate(parts))


def _cues(file: OpenFile, kind: str) -> list[_Cue]:
    """Read here, as the libraries for it drop a last line that is a number, and text after a <."""
    cues: list[_Cue] = []
    in_cue = False
    for number, (line, following) in enumerate(pairwise(chain(file.lines(), [""])), 1):
        if timing := _TIMING.match(line):
            cues.append(_Cue(_seconds(timing[1]), _seconds(timing[2]), []))
            in_cue = True
        elif re.match(r"\s*\d+:\d\d[\d:,.\s]*-+>", line):
            raise InputError(f"{file.label}, line {number}: cannot read these times; repair them")
        elif not line:  # In WebVTT a note, a style or the next cue's name may follow.
            in_cue &= kind == "srt"
        elif line.strip("\ufeff ").isdigit() and _TIMING.match(following):
            continue
        elif in_cue:
            cues[-1].lines.append(line)
        elif kind == "srt" and line.strip():
            raise InputError(f"{file.label}, line {number}: no subtitles; use --input-format text")
    return cues


def _spoken_lines(file: OpenFile, kind: str) -> Iterator[tuple[bool, str]]:
    """Each line, and whether a pause or another speaker comes before it."""
    cues, ended, previous = _cues(file, kind), 0.0, ""
    # Captions that are timed word by word show each line again above the next.
    rolls = any("</c>" in line for cue in cues for line in cue.lines)
    for cue in cues:
        paused, ended = cue.start - ended > _LONGEST_PAUSE, cue.end
        for line in filter(None, (html.unescape(_TAG.sub("", own)).strip() for own in cue.lines)):
            if not (rolls and line == previous):
                speaker = _NEW_SPEAKER.match(line)
                yield paused or bool(speaker), line[speaker.end() :] if speaker else line
            paused, previous = False, line


def _utterances(file: OpenFile, kind: str) -> Iterator[str]:
    lines = list(_spoken_lines(file, kind))
    # Automatic captions have no punctuation, and would be one endless sentence.
    has_stops = 20 * sum(bool(_ENDS_SENTENCE.search(line)) for _, line in lines) >= len(lines)
    said: list[str] = []
    for is_new, line in lines:
        if said and (is_new or not has_stops or _ENDS_SENTENCE.search(said[-1])):
            yield " ".join(said)
            said = []
        said.append(line)
    if said:
        yield " ".join(said)


def srt_texts(file: OpenFile) -> Iterator[str]:
    return _utterances(file, "srt")


def vtt_texts(file: OpenFile) -> Iterator[str]:
    return _utterances(file, "vtt")
