"""What is fixed when a store is created, and what a caller may ask of it."""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from ngramdb.common.errors import StoreError, UsageError, require_whole_number
from ngramdb.database import schema
from ngramdb.database.connection import Connection
from ngramdb.database.schema import MAX_ORDER
from ngramdb.text.tokenizers.base import Tokenizer
from ngramdb.text.tokenizers.choice import configured, restore_tokenizer, suited_tokenizer

DEFAULT_ORDER = 3
_ALL_COLUMNS = sa.select(sa.text("*")).select_from(schema.settings)


@dataclass(frozen=True)
class Settings:
    order: int
    tokenizer: Tokenizer
    counts_only: bool = False
    closed_vocabulary: bool = False  # Words outside a fixed list count as <unk>.
    guessed: bool = False  # Whether nobody named the tokenizer.

    @property
    def keeps_text(self) -> bool:
        """Beside the tokens. It would give away the words that a closed vocabulary hides."""
        return self.tokenizer.loses_text and not (self.counts_only or self.closed_vocabulary)


def read_settings(connection: Connection, store: str) -> Settings:
    try:
        # A store of format 1 that could not be upgraded lacks the last three columns.
        row = connection.execute(_ALL_COLUMNS).one()
        rules, language, guessed = map(row._mapping.get, ("rules", "language", "guessed"))
        require_whole_number("the order", row.max_order, 1, MAX_ORDER)
        tokenizer = restore_tokenizer(row.tokenizer, row.lowercase, row.definition, rules, language)
    except (sa.exc.NoResultFound, sa.exc.MultipleResultsFound, KeyError, ValueError, TypeError):
        raise StoreError(f"{store} is damaged: its settings are lost; restore a backup") from None
    return Settings(
        row.max_order, tokenizer, bool(row.counts_only), bool(row.closed), bool(guessed)
    )


def insert_settings(connection: Connection, settings: Settings) -> None:
    connection.execute(
        sa.insert(schema.settings).values(
            max_order=settings.order,
            counts_only=int(settings.counts_only),
            closed=int(settings.closed_vocabulary),
            tokenizer=settings.tokenizer.name,
            lowercase=int(settings.tokenizer.lowercase),
            definition=settings.tokenizer.definition,
            rules=settings.tokenizer.rules.as_json(),
            language=settings.tokenizer.language,
            guessed=int(settings.guessed),
        )
    )


@dataclass(frozen=True)
class RequestedSettings:
    """Settings as asked for. None takes the store's, or the default in a new store."""

    order: int | None = None
    tokenizer: Tokenizer | None = None
    lowercase: bool | None = None
    counts_only: bool | None = None
    language: str | None = None  # Unlike the others, it may differ from the store's own.

    def __post_init__(self) -> None:
        if self.order is not None:
            require_whole_number("the order", self.order, 1, MAX_ORDER)

    @classmethod
    def exactly(cls, settings: Settings) -> "RequestedSettings":
        tokenizer = settings.tokenizer
        return cls(settings.order, tokenizer, tokenizer.lowercase, settings.counts_only)

    def for_new_store(self, sample: str = "", order: int = DEFAULT_ORDER) -> Settings:
        tokenizer = self.tokenizer or suited_tokenizer(sample)
        tokenizer = configured(tokenizer, self.lowercase, self.language)
        guessed = self.tokenizer is None
        return Settings(
            int(self.order or order), tokenizer, bool(self.counts_only), guessed=guessed
        )

    def applied_to(self, settings: Settings, store: str) -> Settings:
        self.check(settings, store)
        language = self.language or settings.tokenizer.language
        return replace(settings, tokenizer=replace(settings.tokenizer, language=language))

    def check(self, settings: Settings, store: str) -> None:
        tokenizer = settings.tokenizer
        conflict = None
        if self.order not in (None, settings.order):
            conflict = f"has order {settings.order}, not {self.order}"
        elif self.tokenizer and replace(self.tokenizer, lowercase=tokenizer.lowercase) != tokenizer:
            other = "another one" if self.tokenizer.name == tokenizer.name else self.tokenizer.name
            conflict = f"has the tokenizer {tokenizer.name}, not {other}"
        elif self.lowercase not in (None, tokenizer.lowercase):
            conflict = "lowercases its text" if tokenizer.lowercase else "keeps letter case"
        elif tokenizer.lowercase and tokenizer.rules.for_language(self.language) != tokenizer.rules:
            conflict = f"does not lowercase I as the language {self.language} does"
        elif self.counts_only not in (None, settings.counts_only):
            conflict = "keeps counts only" if settings.counts_only else "keeps its tokens"
        if conflict:
            raise UsageError(
                f"{store} {conflict}, and a store's settings are fixed; "
                "use its own, or make a new store with `ingest` or `rebuild`"
            )
