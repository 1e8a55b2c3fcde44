"""Text that is given directly, and is counted however often it has been before."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from ngramdb.common.errors import StoreError, UsageError, require_whole_number
from ngramdb.database.database import Database, NewStore
from ngramdb.database.settings import Settings
from ngramdb.sources.catalogue import ADDED, source_named
from ngramdb.sources.staging import Staging
from ngramdb.sources.subtraction import forget_oldest
from ngramdb.sources.tokenizer_fit import may_misfit, require_fit
from ngramdb.sources.writer import writing_sources
from ngramdb.text.arguments import Files, Text, resolved, sentences_of
from ngramdb.text.blocks import Block, document_blocks, item_blocks
from ngramdb.text.tokenizers.base import check_text

DEFAULT_SOURCE = "added"


def check_source_name(name: object) -> None:
    if not isinstance(name, str) or not 0 < len(check_text(name)) <= 500:
        raise UsageError(f"a source's name is a string of 1 to 500 characters, not {name!r}")


def add(database: Database, text: Text, name: str, keep_last: int | None = None) -> None:
    check_source_name(name)
    if keep_last is not None:
        require_whole_number("keep_last", keep_last, 1)
        if database.present_or_coming_settings().counts_only:
            raise StoreError(
                f"cannot forget: {database.name} keeps counts only, and not what was added; "
                "add the text to a store without --counts-only"
            )
    given = text if isinstance(text, str) else resolved(text)
    settings = database.stored_settings()
    blocks: Iterable[Block]
    if isinstance(given, Files):
        settings = settings or database.requested.for_new_store(given.sample())
        blocks = _blocks_of_files(given, database, settings)
    else:
        settings = settings or database.requested.for_new_store()
        blocks = item_blocks(sentences_of(given, settings.tokenizer, "add"), settings.tokenizer)
    with closing(Staging(settings)) as staging:
        parts = staging.write(staging.tokenised(blocks, ADDED))
        with writing_sources(database, NewStore(settings)) as writer:
            if staging.size:
                staging.store(parts, source := writer.added_source(name), writer)
            elif keep_last and source_named(writer.update, name):
                source = writer.added_source(name)
            else:
                return
            if keep_last:
                forget_oldest(writer, source, source.sentences - keep_last)


def _blocks_of_files(files: Files, database: Database, settings: Settings) -> Iterator[Block]:
    for document in files.documents():
        if may_misfit(database, settings):
            require_fit(document.sample(), document.label)
        yield from document_blocks(document, settings.tokenizer)
