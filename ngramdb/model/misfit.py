"""Noticing that a text is not tokenised as a model's own text was, which makes its scores void."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from ngramdb.common.feedback import log
from ngramdb.text.arguments import Tokens

# How many of some tokens a model knows.
Known = Callable[[list[str]], int]

_ENOUGH_CHARACTERS = 1 << 13
_LEAST_EVIDENCE = 3
_WITH_PUNCTUATION = re.compile(r"(?<!\S)([^\W\d_]+)[,.;:!?।،]+(?!\S)")
_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?!\S)")


def watched(items: Iterable[Tokens], known: Known) -> Iterator[Tokens]:
    """The same items, once their start has been judged."""
    remaining, head, size = iter(items), [], 0
    for item in remaining:
        head.append(item)
        if (size := size + (len(item) + 1 if isinstance(item, str) else 100)) >= _ENOUGH_CHARACTERS:
            break
    sample = "\n".join(item[:_ENOUGH_CHARACTERS] for item in head if isinstance(item, str))
    if remedy := _remedy(sample, known):
        log.warning("the text is not tokenised as the model's was, so scores are off; %s", remedy)
    return chain(head, remaining)


def _remedy(sample: str, known: Known) -> str | None:
    if len(words := _WORD.findall(sample)[:200]) < _LEAST_EVIDENCE:
        return None
    as_pieces = max(known([start + word for word in words]) for start in "▁Ġ")
    if as_pieces >= _LEAST_EVIDENCE and as_pieces > known(words):
        return "the model has subwords, so name their file with --tokenizer"
    clinging = list(_WITH_PUNCTUATION.finditer(sample))
    bare = known([found[1] for found in clinging]) if len(clinging) >= _LEAST_EVIDENCE else 0
    if bare >= _LEAST_EVIDENCE and known([found[0] for found in clinging]) <= bare / 10:
        return (
            "punctuation clings to its words and not to the model's, so split it off first, or "
            "use --tokenizer prose with ARPA or `rebuild`"
        )
    return None
