"""Hard wrapping: telling whether a document has it, and marking the line breaks that it made.

Such a break becomes SOFT, so the text can be given back as it was. A hyphen that only divides a
word becomes a soft hyphen:

    we will dis-⏎cuss the well-⏎known⏎case.⏎    we will dis\\xad\\rcuss the well-\\rknown\\rcase.⏎
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

SOFT = "\r"  # No text has one left by now.
SOFT_HYPHEN = "\xad"

_JUDGED_CHARACTERS = 1 << 20
_LONGEST_PARAGRAPH = 1 << 16  # Past this, it is cut at the end of a line.
_NARROWEST, _WIDEST = 20, 160
_STOPS = ".!?…。！？।॥۔؟։።"
_ENDS_SENTENCE = re.compile(rf"[{_STOPS}][\"'”’“»)\]_*」]*$")
_STOP = re.compile(f"[{_STOPS}]")
_FIRST_WORD = re.compile(r"\s*(\S{1,20})")
_DIVIDED = re.compile(rf"(?<![^\W\d_])([^\W\d_]+)-{SOFT}[ \t]*([^\W\d_]+)")
_JOINT = re.compile(rf"{SOFT_HYPHEN}{SOFT}[ \t]*|(?<=-){SOFT}[ \t]*")


def _reach(line: str, following: str) -> int:
    """How long the line would be with the next one's first word."""
    word = _FIRST_WORD.match(following)
    return len(line) + 1 + (len(word[1]) if word else 0)


def _width_of(lines: list[str]) -> int:
    lengths = sorted(filter(None, map(len, lines)))
    return lengths[len(lengths) * 19 // 20] if lengths else 0


def _is_wrapped(lines: list[str], width: int) -> bool:
    """Wrapped lines are full, break off in mid-sentence, and go on without a capital."""
    if not _NARROWEST <= width <= _WIDEST:
        return False
    pairs = [pair for pair in pairwise(lines) if all(pair)]
    if not pairs or (len(pairs) < 4 and width < 2 * _NARROWEST and not pairs[0][0].endswith("-")):
        return False
    full = sum(_reach(*pair) > 0.9 * width for pair in pairs)
    finished = sum(bool(_ENDS_SENTENCE.search(line[-5:])) for line, _ in pairs)
    capitals = sum(after.lstrip()[0].isupper() and not after.isupper() for _, after in pairs)
    has_stops = 25 * sum(bool(_STOP.search(line)) for line in lines) >= len(pairs)
    return (
        full >= 0.65 * len(pairs)
        and finished <= 0.7 * len(pairs)
        and (capitals <= 0.75 * len(pairs) or len(pairs) < 4)
        and (has_stops or len(pairs) < 4)
    )


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.removesuffix("\n").split("\n")]


def unwrapped(blocks: Iterable[str], wrapped: bool | None, mends_hyphens: bool) -> Iterator[str]:
    """Unless `wrapped` says, the document's first megabyte does."""
    remaining, opening, size = iter(blocks), [], 0
    while (
        wrapped is None
        and size < _JUDGED_CHARACTERS
        and (block := next(remaining, None)) is not None
    ):
        opening.append(block)
        size += len(block)
    width = 0  # Said outright, every break within a paragraph is soft.
    if wrapped is None:
        width = _width_of(lines := _lines("".join(opening)))
        wrapped = _is_wrapped(lines, width)
    if not wrapped:
        yield from chain(opening, remaining)
        return
    unfinished: list[str] = []
    for block in filter(None, chain(opening, remaining)):
        lines = unfinished + _lines(block)
        marked = _marked(lines, width)
        cut = _last_paragraph(marked)
        unfinished = lines[len(lines) - marked.count(SOFT, cut) - 1 :]
        if cut:
            yield _with_hyphens_judged(marked[: cut - 1] + "\n", mends_hyphens)
    if unfinished:
        yield _with_hyphens_judged(_marked(unfinished, width) + "\n", mends_hyphens)


def _marked(lines: list[str], width: int) -> str:
    parts: list[str] = []
    for line, following in pairwise(lines):
        goes_on = (
            line
            and following
            and (
                not width
                or _reach(line, following) > 0.75 * width
                or (following.lstrip()[0].islower() and len(line) > width / 3)
            )
        )
        is_soft = goes_on and not (width and len(line) > 2 * width)
        parts += (line, SOFT if is_soft else "\n")
    return "".join([*parts, lines[-1]])


def _last_paragraph(marked: str) -> int:
    start = marked.rfind("\n") + 1
    if len(marked) - start > _LONGEST_PARAGRAPH:
        after_stop = marked.rfind("." + SOFT, len(marked) - _LONGEST_PARAGRAPH) + 1
        return max(start, (after_stop or marked.rfind(SOFT)) + 1)
    return start


def _with_hyphens_judged(marked: str, mends_hyphens: bool) -> str:
    if not mends_hyphens:
        return re.sub(f"(?<=[-{SOFT_HYPHEN}]){SOFT}", f" {SOFT}", marked)
    if f"-{SOFT}" not in marked:
        return marked
    words = set(re.findall(r"\w+(?:-\w+)*", _DIVIDED.sub(" ", marked).lower()))

    def judged(found: re.Match[str]) -> str:
        """The text around it is the dictionary."""
        left, right = found[1].lower(), found[2].lower()
        is_compound = f"{left}-{right}" in words or (
            left + right not in words and {left, right} <= words
        )
        if is_compound or (found[2][0].isupper() and not found[1].isupper()):
            return found[0]
        return found[0].replace("-", SOFT_HYPHEN)

    return _DIVIDED.sub(judged, marked)


def without_soft_breaks(marked: str) -> str:
    return _JOINT.sub("", marked).replace(SOFT, " ") if SOFT in marked else marked


def as_written(marked: str) -> str:
    """The text with its line breaks and hyphens back, and with no marks."""
    return marked.replace("\0", "").replace(SOFT_HYPHEN + SOFT, "-\n").replace(SOFT, "\n")
