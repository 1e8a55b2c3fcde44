"""Choosing a tokenizer: by name, from a file, or from a look at the text."""

import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ngramdb.common.errors import InputError, UsageError
from ngramdb.common.outputs import PathLike
from ngramdb.text.tokenizers.base import Chars, Tokenizer, Verbatim, Whitespace
from ngramdb.text.tokenizers.prose import Prose
from ngramdb.text.tokenizers.rules import UNSPACED_SCRIPTS, Rules
from ngramdb.text.tokenizers.subwords import Subwords, definition_of

BUILT_IN = {kind.name: kind for kind in (Whitespace, Prose, Chars, Verbatim)}

_PLAIN_EVIDENCE = 20
_LANGUAGE = re.compile("([A-Za-z]{2,3})(?:[-_][A-Za-z0-9]+)*")


def restore_tokenizer(
    name: str,
    lowercase: bool,
    definition: str | None,
    rules: str | None = None,
    language: str | None = None,
) -> Tokenizer:
    """The tokenizer that a store or a compiled file describes."""
    kind = (BUILT_IN | {Subwords.name: Subwords})[name]
    return kind(bool(lowercase), definition, Rules.from_json(rules), language)


def named_tokenizer(name: PathLike | Tokenizer | None) -> Tokenizer | None:
    if name is None or isinstance(name, Tokenizer):
        return name
    if isinstance(name, str) and name in BUILT_IN:
        return BUILT_IN[name]()
    if not os.path.isfile(name):
        raise UsageError(
            f"unknown tokenizer {str(name)!r}; use {', '.join(BUILT_IN)} or the path of a "
            "tokenizer.json, a sentencepiece model, or a model whose tokenizer to take"
        )
    try:
        return Subwords(definition=definition_of(Path(name).read_bytes()))
    except (InputError, OSError) as error:
        raise InputError(f"{name}: {error}") from error


def language_code(language: str | None) -> str | None:
    if language is None:
        return None
    if not isinstance(language, str) or not (code := _LANGUAGE.fullmatch(language)):
        raise UsageError(f"a language is given by its code, as in de or tr, not as {language!r}")
    return code[1].lower()


def configured(tokenizer: Tokenizer, lowercase: bool | None, language: str | None) -> Tokenizer:
    """What is not given stays as the tokenizer has it."""
    return replace(
        tokenizer,
        lowercase=tokenizer.lowercase if lowercase is None else bool(lowercase),
        language=language or tokenizer.language,
        rules=tokenizer.rules.for_language(language),
    )


@cache
def _evidence() -> tuple[Any, Any, Any]:
    """Punctuation that clings to a word, that stands apart, and words with no spaces between."""
    import regex

    mark = r"\p{Terminal_Punctuation}"
    return (
        regex.compile(
            rf"{mark}(?:(?<=[\p{{L}}\p{{M}}].)[\"'”’»)]*(?!\S)|(?<=[{UNSPACED_SCRIPTS}].))"
        ),
        regex.compile(rf"{mark}(?<!\S.)(?!\S)"),
        regex.compile(rf"[{UNSPACED_SCRIPTS}]{{25}}"),
    )


def is_running_text(sample: str, plainly: bool = False) -> bool:
    """Whether punctuation clings to the words, as in a book. `plainly` asks for more evidence."""
    if (
        sample.count(" , ") > sample.count(", ") / 2 + 1
    ):  # A quick way out, for a run of many files.
        return False
    clinging, apart, unspaced = _evidence()
    found = len(clinging.findall(sample)) + (
        0 if sample.isascii() else len(unspaced.findall(sample))
    )
    return (
        found >= _PLAIN_EVIDENCE * plainly
        and found >= (0.04 if plainly else 0.02) * len(sample.split())
        and found > (3 if plainly else 1) * len(apart.findall(sample))
    )


def suited_tokenizer(sample: str) -> Tokenizer:
    return Prose() if sample and is_running_text(sample) else Whitespace()
