"""SRT and WebVTT: what is said, with the cues of one sentence put together."""

import html
import re
from collections.abc import Iterator

from ngramdb.common.errors import InputError
from ngramdb.text.formats.open_file import OpenFile

OPENS_LIKE_SRT = re.compile(r"\s*(?:\d+[ \t]*\n)?\d+:\d\d:\d\d[,.]\d+ *--> *\d")
OPENS_LIKE_VTT = re.compile(r"WEBVTT(?:\s|$)")

_LONGEST_PAUSE = 3000  # In milliseconds.
# WebVTT's header, notes, styles and the names of its cues, which the library would take for text.
_BESIDE_THE_CUES = re.compile(r"(?:\A|(?<=\n\n))(?:(?!.*-->).+\n)+")
_TAG = re.compile(r"<rt>[^<]*|</?[A-Za-z\d][^<>\n]*>|\{\\[^{}\n]*\}")
_ENDS_SENTENCE = re.compile(r"(?<!\.)[.!?。！？।؟♪\])][\"'”’»]*$")
_NEW_SPEAKER = re.compile(r"[-–—]\s*|>>\s*")


def _spoken_lines(file: OpenFile, kind: str) -> Iterator[tuple[bool, str]]:
    """Each line, and whether a pause or another speaker comes before it."""
    import pysubs2

    text = "".join(file.texts())
    rolls = "</c>" in text  # Such captions show each line again above the next.
    cues = _TAG.sub("", _BESIDE_THE_CUES.sub("", text + "\n") if kind == "vtt" else text)
    events = pysubs2.SSAFile.from_string(cues, kind).events
    if len(events) < len(timings := re.findall(r"(?m)^[\d:.,]+ *--> *\d.*", cues)):
        raise InputError(f"{file.label}: a cue's times are not as in {timings[0]!r}; repair them")
    if not events and cues.strip():
        raise InputError(f"{file.label}, line 1: no subtitles; use --input-format text")
    ended, previous = 0, ""
    for event in events:
        paused, ended = event.start - ended > _LONGEST_PAUSE, event.end
        for line in filter(None, map(str.strip, html.unescape(event.plaintext).split("\n"))):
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
