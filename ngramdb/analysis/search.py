"""The most frequent n-grams that fit a pattern such as `the * of` or `un* *`."""

import re
from typing import NamedTuple

from ngramdb.common.errors import UsageError
from ngramdb.common.rows import Rows
from ngramdb.counts.ranking import matching_ngrams
from ngramdb.counts.snapshot import Snapshot
from ngramdb.text.arguments import Tokens, as_phrase
from ngramdb.text.tokenizers.base import Chars, Tokenizer, check_text
from ngramdb.text.tokenizers.subwords import Subwords

_WILDCARDS = re.compile(r"(?<!\\)\*+")
_WILDCARD = re.compile(r"(?<!\\)\*")
_WILD_WORD = re.compile(r"(\S*(?<!\\)\*\S*)")


class Match(NamedTuple):
    ngram: str
    count: int  # type: ignore[assignment]


def _literals(text: str, tokenizer: Tokenizer) -> list[str]:
    return [
        tokenizer.ready(part.replace("\\*", "*")) for part in _WILDCARDS.split(check_text(text))
    ]


def parse_pattern(pattern: Tokens, tokenizer: Tokenizer) -> list[list[str]]:
    """For each token, the literal texts around its wildcards."""
    if not isinstance(pattern, str):
        return [_literals(token, tokenizer) for token in pattern]
    tokens: list[list[str]] = []
    if isinstance(tokenizer, Chars):  # Here a wildcard is one character.
        for part in _WILDCARD.split(check_text(pattern)):
            tokens += [*([char] for char in tokenizer.tokens(part.replace("\\*", "*"))), ["", ""]]
        return tokens[:-1]
    pieces = list(filter(None, re.split("[ \t\n]", pattern)))
    if isinstance(tokenizer, Subwords) and not tokenizer.spelled_as_tokens(pieces):
        # Typed text: its spaces belong to the tokens, so each run is tokenised whole.
        for at, run in enumerate(_WILD_WORD.split(check_text(pattern))):
            if at % 2:
                start, *rest = _literals(run, tokenizer)
                tokens.append([tokenizer.prefix(start), *rest])
            else:
                tokens += ([token] for token in tokenizer.tokens(run.rstrip().replace("\\*", "*")))
        return tokens
    for piece in pieces:
        if _WILDCARDS.search(piece):
            tokens.append(_literals(piece, tokenizer))
        else:
            tokens += ([token] for token in as_phrase(piece.replace("\\*", "*"), tokenizer))
    return tokens


def require_countable(size: int, snapshot: Snapshot) -> None:
    if not 0 < size <= snapshot.order:
        raise UsageError(
            f"that is {size} tokens, and {snapshot.name} counts 1 to {snapshot.order}; "
            "`concordance` and `count --by-source` find longer phrases in the text"
        )


def search(
    snapshot: Snapshot, pattern: Tokens, limit: int | None, min_count: int, markers: bool
) -> Rows[Match]:
    tokens = parse_pattern(pattern, snapshot.settings.tokenizer)
    require_countable(len(tokens), snapshot)
    found = matching_ngrams(snapshot, tokens, limit, min_count, markers)
    return Rows(Match, (Match(" ".join(row[:-1]), row[-1]) for row in found))
