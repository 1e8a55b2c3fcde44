"""Choosing the words of a closed vocabulary."""

import os
from collections.abc import Iterable

from ngramdb.common.errors import UsageError, require_whole_number
from ngramdb.common.outputs import PathLike
from ngramdb.counts.exports import ranked_words
from ngramdb.counts.snapshot import read_snapshot
from ngramdb.database.database import Database
from ngramdb.text.arguments import ready_tokens
from ngramdb.text.formats.count_files import read_word_list
from ngramdb.text.tokenizers.base import Tokenizer

WordList = PathLike | Iterable[str]


def listed_words(listed: WordList, tokenizer: Tokenizer) -> list[str]:
    words = read_word_list(listed) if isinstance(listed, str | os.PathLike) else listed
    return ready_tokens(words, tokenizer)


def closed_vocabulary(
    database: Database,
    tokenizer: Tokenizer,
    listed: WordList | None,
    size: int | None,
    min_count: int | None,
) -> list[str] | None:
    """From a list, or from a store's most frequent words. None leaves the vocabulary as it is."""
    by_count = size is not None or min_count is not None
    if listed is not None:
        if by_count:
            raise UsageError("give a word list, or a size or minimum count, but not both")
        allowed = listed_words(listed, tokenizer)
    elif by_count:
        for name, value in (("the vocabulary size", size), ("min_count", min_count)):
            require_whole_number(name, 1 if value is None else value, 1)
        if not tokenizer.splits_like(database.settings.tokenizer):
            raise UsageError(
                "the new tokenizer's words have no counts yet; rebuild with it first, and then "
                "again with a size or minimum count"
            )
        with read_snapshot(database) as snapshot:
            ranked = ranked_words(snapshot)[:size]
        allowed = [word for word, count in ranked if count >= (min_count or 1)]
    else:
        return None
    if not allowed:
        raise UsageError("that leaves no words in the vocabulary; allow at least one")
    return allowed
