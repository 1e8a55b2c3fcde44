"""Taking things out: whole sources by name, and secret words from everywhere."""

import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Ints, run_lengths
from ngramdb.common.errors import StoreError, UsageError
from ngramdb.common.feedback import log
from ngramdb.common.outputs import PathLike
from ngramdb.common.rows import Rows
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.database import schema
from ngramdb.database.database import Database
from ngramdb.sources.catalogue import (
    Source,
    all_sources,
    chunks_of,
    renumbered,
    require_content,
    source_name,
    source_named,
)
from ngramdb.sources.report import Outcome, Report
from ngramdb.sources.writer import SourceWriter, writing_sources
from ngramdb.text.tokenizers.sentences import BOS, FIRST_WORD, UNK


class Erased(NamedTuple):
    token: str
    occurrences: int


def _sources_called(snapshot: Snapshot, given: PathLike) -> list[Source]:
    """A source by its name or its path, or all those below a folder."""
    name, path = source_name(os.fspath(given)), source_name(os.path.realpath(given))
    if source := source_named(snapshot, name) or source_named(snapshot, path):
        return [source]
    sources = all_sources(snapshot)
    if name and (below := [source for source in sources if source.name.startswith(path + os.sep)]):
        return below
    alike = [source for source in sources if source.name.endswith(os.sep + os.path.normpath(name))]
    if len(alike) == 1 and not os.path.exists(given):
        return alike
    hint = f"did you mean {alike[0].name}?" if alike else "`ngramdb sources` lists them"
    raise UsageError(f"{snapshot.name} has no source {name!r}; {hint}")


def remove(database: Database, names: Sequence[PathLike]) -> Report:
    report = Report()
    with writing_sources(database) as writer:
        called = (_sources_called(writer.update, name) for name in names)
        sources = list({source.id: source for group in called for source in group}.values())
        require_content(sources, "remove a source")
        for source in sources:
            report.append(Outcome(source.name, "removed", source.sentences, source.tokens))
            writer.remove_source(source)
    return report


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold()).replace("’", "'")


def _holding(secrets: Sequence[str]) -> Callable[[str], object]:
    """A test for a secret that stands in a text with no letter or digit beside it."""
    if not secrets or not all(isinstance(secret, str) and secret.strip() for secret in secrets):
        raise UsageError("name at least one word to erase, and no empty one")
    import regex

    either = "|".join(regex.escape(_folded(secret.strip())) for secret in secrets)
    # Marks count as letters: in Hindi, a vowel sign carries the word on.
    pattern = regex.compile(rf"(?<![\p{{L}}\p{{N}}\p{{M}}])(?:{either})(?![\p{{L}}\p{{N}}\p{{M}}])")
    return lambda text: pattern.search(_folded(text))


def erase(database: Database, secrets: Sequence[str]) -> Rows[Erased]:
    tokenizer, holds_secret = database.settings.tokenizer, _holding(secrets)
    if not tokenizer.whole_words:
        raise StoreError(
            f"cannot erase from a {tokenizer.name} store, where a word is many tokens; "
            "remove the sources that hold it"
        )
    with writing_sources(database) as writer:
        update = writer.update
        sources = all_sources(update)
        require_content(sources, "erase")
        ids, words = update.vocabulary()
        found = [at for at in range(FIRST_WORD, len(words)) if holds_secret(words[at])]
        listed = [word for word in update.allowed_words() if holds_secret(word)]
        matched = [words[at] for at in found] + listed
        unmatched = [secret for secret in secrets if not any(map(_holding([secret]), matched))]
        # An erase that was interrupted before its scrubbing is finished by running it again.
        if unmatched and not update.unscrubbed:
            pieces = tokenizer.tokens(unmatched[0])
            hint = f"this store splits it into {pieces}, so name those" if len(pieces) > 1 else ""
            raise UsageError(
                f"no token holds {unmatched[0]!r} as a whole word, so nothing was erased; "
                f"{hint or 'look for it with `ngramdb search`'}"
            )
        counts = update.counts(ids[found][:, None])[:, 0].tolist()
        replacements = np.arange(ids[-1] + 1, dtype=np.int32)
        replacements[ids[found]] = UNK
        for source in sources:
            _replace_words(writer, source, replacements)
            if holds_secret(source.name):
                log.warning("the name of the source %s holds the word; remove it too", source.name)
        allowed = np.array(update.word_ids(listed, schema.allowed_words), int)
        update.connection.delete(schema.allowed_words, allowed[:, None])
        update.unscrubbed = True
    with database.pool.borrow() as connection:
        connection.scrub()
    with database.write() as update:
        update.unscrubbed = False
    return Rows(Erased, sorted(map(Erased, matched, counts)))


def _changing(content: Ints | NgramCounts, replacements: Ints) -> Ints | NgramCounts | None:
    """The sentences or rows that hold a replaced word."""
    ids = content.keys if isinstance(content, NgramCounts) else content
    replaced = replacements.take(ids) != ids
    if not replaced.any():
        return None
    if isinstance(content, NgramCounts):
        return content.select(np.logical_or.reduce(replaced, 1))
    starts = np.flatnonzero(content == BOS)
    return content[np.logical_or.reduceat(replaced, starts).repeat(run_lengths(starts, len(ids)))]


def _replace_words(writer: SourceWriter, source: Source, replacements: Ints) -> None:
    losses = []
    for chunk in chunks_of(writer.update, source):
        content = chunk.content()
        if (old := _changing(content, replacements)) is not None:
            writer.count(source, renumbered(old, replacements), 1)
            writer.rewrite(source, chunk, renumbered(content, replacements))
            losses.append(old)
    for old in reversed(losses):  # Tables are taken back from the highest order down.
        writer.count(source, old, -1)
