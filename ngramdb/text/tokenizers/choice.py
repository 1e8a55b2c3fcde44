"""Choosing a tokenizer: by name, from a file, or from a look at the text."""

import os
import re
from pathlib import Path

from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.outputs import PathLike
from ngramdb.common.sqlite_files import belongs_to_database
from ngramdb.text.tokenizers.base import Chars, Tokenizer, Verbatim, Whitespace
from ngramdb.text.tokenizers.prose import Prose
from ngramdb.text.tokenizers.subwords import Subwords, load_definition

BUILT_IN = {kind.name: kind for kind in (Whitespace, Prose, Chars, Verbatim)}

_ATTACHED = re.compile(r"[^\W\d_][,.;:!?][\"'”’»)]*(?!\S)|\w[，。！？；、]")
_DETACHED = re.compile(r"(?<!\S)[,.;:!?，。！？；、](?!\S)")


def restore_tokenizer(name: str, lowercase: bool, definition: str | None) -> Tokenizer:
    """The tokenizer that a store or a compiled file describes."""
    return (BUILT_IN | {Subwords.name: Subwords})[name](bool(lowercase), definition)


def named_tokenizer(name: PathLike | Tokenizer | None) -> Tokenizer | None:
    if name is None or isinstance(name, Tokenizer):
        return name
    if isinstance(name, str) and name in BUILT_IN:
        return BUILT_IN[name]()
    if not os.path.isfile(name):
        raise UsageError(
            f"unknown tokenizer {str(name)!r}; use {', '.join(BUILT_IN)} "
            "or the path of a tokenizer.json"
        )
    if belongs_to_database(os.fspath(name)):
        raise UsageError(f"{name} is a database, not a tokenizer.json")
    try:
        definition = Path(name).read_text("utf-8-sig")
        load_definition(definition)
    except (InputError, OSError, UnicodeError) as error:
        raise InputError(f"{name}: {error}") from error
    return Subwords(definition=definition)


def suited_tokenizer(sample: str) -> Tokenizer:
    """`prose` if punctuation clings to the words, as in a book; otherwise `whitespace`."""
    attached = len(_ATTACHED.findall(sample))
    running = attached > len(_DETACHED.findall(sample)) and attached >= 0.02 * len(sample.split())
    return Prose() if running else Whitespace()
