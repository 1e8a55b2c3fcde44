"""CoNLL-U: sentences that are already split into words."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ngramdb.common.errors import InputError
from ngramdb.text.formats.open_file import OpenFile

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")


def conllu_sentences(file: OpenFile) -> Iterator[list[str]]:
    """The syntactic words: `del` is `de` and `el`, and empty nodes are left out."""
    import conllu

    field = (file.field or "text").lower().replace("text", "form")
    if field not in _COLUMNS:
        raise InputError(f"{file.label}: no column {field!r}; --field takes one of {_COLUMNS[1:]}")
    as_they_stand: Any = dict.fromkeys(_COLUMNS[1:], lambda cells, at: cells[at])
    numbered = ((number, line.lstrip("\ufeff")) for number, line in enumerate(file.lines(), 1))
    for _, group in groupby(numbered, lambda own: bool(own[1].strip())):
        rows = [(number, line) for number, line in group if line.strip() and line[0] != "#"]
        for number, line in rows:
            if line.rstrip().count("\t") != len(_COLUMNS) - 1:
                raise InputError(
                    f"{file.label}, line {number}: not CoNLL-U; a word needs ten columns, with "
                    "tabs between them"
                )
        # Spaces part the words in count and ARPA files, so none may be in one.
        text = "\n".join(line.rstrip().replace(" ", "_") for _, line in rows)
        try:
            sentences = conllu.parse(text, _COLUMNS, as_they_stand)
        except conllu.exceptions.ParseException as error:
            raise InputError(f"{file.label}, line {rows[0][0]} on: not CoNLL-U; {error}") from error
        for sentence in sentences:
            yield [word[field] or "_" for word in sentence if isinstance(word["id"], int)]
