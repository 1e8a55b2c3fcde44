"""How text becomes tokens, as data that each store and compiled file carries.

Better rules thus reach new stores, while an old store splits queries as it split its text.
"""

import json
from dataclasses import asdict, dataclass, replace

MARKER_PATTERN = "</?s>|<unk>"
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\u00ad\u200c\u200d]--[{UNSPACED_SCRIPTS}]]"
_OTHER_TOKENS = rf"{MARKER_PATTERN}|\x00|\.{{2,}}|-{{2,}}|(?=\S)\X"
_DIGIT_JOINT = r"(?<=\d)[.,:](?=\d)"
_WORD = rf"{_LETTER}+(?:(?:['\-_·]|{_DIGIT_JOINT}){_LETTER}+)*"
_IN_URL = rf"(?:{_LETTER}|[\-._~:/?#@!$&*+,;=%'|])"
# Brackets are part of it only in pairs, and the sentence's own punctuation is not.
_URL = (
    rf"(?i:(?:https?|s?ftps?)://|www\.)(?:{_IN_URL}|\({_IN_URL}{{0,200}}\))+"
    r"(?<![.,:;!?*'_|\-])"
)
_EMAIL = rf"{_LETTER}(?:{_LETTER}|[._%+\-]){{0,63}}@{_LETTER}+(?:[.\-]{_LETTER}+)*\.{_LETTER}+"
_INITIAL = rf"[\p{{L}}--[{UNSPACED_SCRIPTS}]]"
_INITIALS = rf"{_INITIAL}(?:\.{_INITIAL})+(?!{_LETTER})(?:\.(?!\.))?"
_TAG = rf"(?<!{_LETTER})[#@](?=\p{{L}}){_WORD}"


@dataclass(frozen=True)
class Rules:
    """The defaults are those of format 1, whose files do not list them."""

    # For `prose`: a token, in the syntax of the `regex` module.
    pattern: str = rf"(?V1){_LETTER}+(?:(?:['\-_]|{_DIGIT_JOINT}){_LETTER}+)*|{_OTHER_TOKENS}"
    mends_hyphens: bool = False  # For `prose`: whether a word may go on after a line's hyphen.
    drops_colours: bool = False  # For `prose`: whether a terminal's colour codes are left out.
    # For `prose` and `whitespace`: characters that are dropped, and others that act as spaces.
    invisible: str = "\ufeff"
    spaces: str = ""
    detaches_markers: bool = False  # For `whitespace`: whether `<s>red` is two tokens.
    separators: str = " \t\v\f"  # For `verbatim`.
    capitals: tuple[tuple[str, str], ...] = ()  # Those that do not lowercase as Python has it.
    knows_unknown: bool = False  # For subwords: whether their own unknown token becomes `<unk>`.
    takes_capital_unknown: bool = False  # Whether `<UNK>` is `<unk>`, as it is to KenLM.

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | None) -> "Rules":
        fields = json.loads(text or "{}")
        return cls(**fields | {"capitals": tuple(map(tuple, fields.get("capitals", ())))})

    def for_language(self, language: str | None) -> "Rules":
        if language in ("tr", "az") and ("I", "ı") not in self.capitals:
            return replace(self, capitals=(*self.capitals, ("I", "ı")))
        return self


LATEST = Rules(
    pattern=f"(?V1){_URL}|{_EMAIL}|{_INITIALS}|{_TAG}|{_WORD}|{_OTHER_TOKENS}",
    mends_hyphens=True,
    drops_colours=True,
    # Byte order marks, soft hyphens, word joiners and the marks of writing direction.
    invisible="\ufeff\xad\u2060\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069",
    spaces="\u200b",
    detaches_markers=True,
    separators=" \t",
    capitals=(("İ", "i"),),
    knows_unknown=True,
    takes_capital_unknown=True,
)
