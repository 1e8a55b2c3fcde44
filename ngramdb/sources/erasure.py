"""Erasing secrets: their tokens become `<unk>` everywhere, and the file is scrubbed."""

import json
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Bools, Ints
from ngramdb.common.drafts import remove_abandoned_drafts
from ngramdb.common.errors import StoreError, UsageError
from ngramdb.common.feedback import log
from ngramdb.common.rows import Rows
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.update import CountUpdate, updating_counts
from ngramdb.database.database import Database
from ngramdb.sources.catalogue import COUNTS, Source, all_sources, sources_and_parts
from ngramdb.sources.chunks import chunks_of, renumbered
from ngramdb.sources.matching import Matches, Secret, Vocabulary
from ngramdb.sources.stored_text import StoredText
from ngramdb.sources.writer import SourceWriter, writing_sources
from ngramdb.text.tokenizers.base import check_text
from ngramdb.text.tokenizers.sentences import BOS, FIRST_WORD, UNK

UNFINISHED_ERASE = "an erase was interrupted before it scrubbed the file; run it again"
MAX_SECRET_TOKENS = 1000
_MOST_NOTICES = 10


class Erased(NamedTuple):
    token: str  # Or a run of tokens, as the store spelled it.
    occurrences: int


class Remnant(NamedTuple):
    """Something that still holds an erased text."""

    kind: str  # token, phrase, source or tuned model
    name: str
    remedy: str


class Erasure(Rows[Erased]):
    """What was erased. `remaining` lists what still holds the text."""

    def __init__(self) -> None:
        super().__init__(Erased)
        self.remaining = Rows(Remnant)


def erase(database: Database, texts: Sequence[str]) -> Erasure:
    if not texts or not all(isinstance(text, str) and check_text(text).strip() for text in texts):
        raise UsageError("name at least one text to erase, and no empty one")
    tokenizer = database.settings.tokenizer
    if not tokenizer.whole_words:
        scrub(database)
        raise StoreError(
            f"cannot erase from a {tokenizer.name} store, where a word is many tokens; remove the "
            "sources that hold it. What has been removed so far is now scrubbed from the file"
        )
    if any(len(tokenizer.tokens(text)) > MAX_SECRET_TOKENS for text in texts):
        raise UsageError(f"a text to erase has up to {MAX_SECRET_TOKENS:,} tokens; give its parts")
    with writing_sources(database) as writer:
        eraser = _Eraser(writer, list(dict.fromkeys(text.strip() for text in texts)))
        result = eraser.run()
        writer.update.unscrubbed = True  # Until the scrubbing is done, in case it is interrupted.
    for secret in eraser.not_found:
        log.warning("found no %r to erase; the store is scrubbed all the same", secret.text)
    for remnant in result.remaining[:_MOST_NOTICES]:
        log.warning("the %s %r still holds the text; %s", *remnant)
    if (more := len(result.remaining) - _MOST_NOTICES) > 0:
        log.warning("so do %d more; `search '*TEXT*'` lists the tokens", more)
    scrub(database)
    return result


def scrub(database: Database) -> None:
    """Remove what is left of deleted text: in the file, in its log and in killed jobs' drafts."""
    folders = [Path(database.backend.address).parent] * os.path.isfile(database.backend.address)
    remove_abandoned_drafts(Path.cwd(), *folders)
    database.scrub()
    with updating_counts(database) as update:
        update.unscrubbed = False


class _Eraser:
    def __init__(self, writer: SourceWriter, texts: list[str]) -> None:
        self._writer, self._update = writer, writer.update
        self._tokenizer = writer.update.settings.tokenizer
        mends_hyphens = self._tokenizer.rules.mends_hyphens and not self._tokenizer.one_a_line
        self._vocabulary = Vocabulary(*writer.update.vocabulary(), mends_hyphens)
        self._secrets = [Secret(text, self._tokenizer, self._vocabulary) for text in texts]
        # The words that go wherever they stand.
        self._doomed: Bools = np.logical_or.reduce([own.token.apart for own in self._secrets])
        self._erased: Counter[str] = Counter()
        self._phrases_left: set[str] = set()
        self.not_found = [secret for secret in self._secrets if not secret.token.apart.any()]

    def run(self) -> Erasure:
        sources, doomed = all_sources(self._update), self._doomed.nonzero()[0]
        for secret in self._secrets:
            _refuse_phrase_in_counts(self._update, secret, sources)
        counts = self._update.counts(doomed[:, None])[:, 0].tolist()
        self._erased.update(dict(zip(self._spelled(doomed), counts, strict=True)))
        replacements = np.arange(self._vocabulary.size, dtype=np.int32)
        replacements[doomed] = UNK
        for source in sources:
            if source.has_text:
                self._erase_from_text(source)
            elif source.has_content and len(doomed):
                erase_from_table(self._writer, source, replacements)
        self._writer.flush()
        if len(doomed) and not all(source.has_content for source in sources):
            _erase_from_counts(self._update, replacements)
        result = Erasure()
        result += sorted(map(Erased, self._erased, self._erased.values()))
        result.remaining += self._remnants(self._erase_from_word_list())
        return result

    def _spelled(self, ids: Ints) -> list[str]:
        return [self._vocabulary.spelling[number] for number in ids.tolist()]

    def _erase_from_text(self, source: Source) -> None:
        text, places = StoredText(self._update, source), [np.empty(0, np.int64)]
        longest = max(len(secret.run) for secret in self._secrets)
        carried: Ints = np.empty(0, np.int32)  # A run may go on from one chunk into the next.
        for first_place, framed in text.framed_chunks():
            skip = int(np.count_nonzero(carried >= UNK))
            framed = np.concatenate([carried, framed]) if skip else framed
            for secret in self._secrets:
                for matches in secret.find(first_place - skip, framed, skip):
                    places.append(matches.places[matches.is_apart].ravel())
                    self._record(secret, matches)
            if longest:
                carried = np.concatenate([[BOS], framed[-3 * longest - 1 :]], dtype=np.int32)
        text.blank(self._writer, np.concatenate(places))

    def _record(self, secret: Secret, matches: Matches) -> None:
        size = matches.words.shape[1]
        if matches.is_apart.any() and secret in self.not_found:
            self.not_found.remove(secret)
        # The words that go everywhere have been counted, and whatever held them is broken up.
        intact = ~self._doomed[matches.words].any(1)
        erased = matches.words[matches.is_apart & (intact | (size > 1))]
        for words, count in zip(*np.unique(erased, axis=0, return_counts=True), strict=True):
            self._erased[self._tokenizer.join(self._spelled(words))] += int(count)
        left = ~matches.is_apart & intact & (size > 1)
        for words, starts in zip(matches.words[left], matches.starts_sentence[left], strict=True):
            lines = np.split(words, starts[1:].nonzero()[0] + 1)
            self._phrases_left.add("\n".join(" ".join(self._spelled(line)) for line in lines))

    def _erase_from_word_list(self) -> list[str]:
        """Answers the listed words that still hold a secret."""
        if not (words := self._update.allowed_words()):
            return []
        listed = Vocabulary(np.arange(FIRST_WORD + len(words)), [""] * FIRST_WORD + words)
        slots = [Secret(own.text, self._tokenizer, listed).token for own in self._secrets]
        holds, apart = (
            np.logical_or.reduce(flags)[FIRST_WORD:] for flags in list(zip(*slots, strict=True))[:2]
        )
        self._update.unlist([words[at] for at in apart.nonzero()[0]])
        return [words[at] for at in (holds & ~apart).nonzero()[0]]

    def _remnants(self, listed: list[str]) -> Iterator[Remnant]:
        def is_secret(*names: str | None) -> bool:
            return any(secret.is_in(name or "") for secret in self._secrets for name in names)

        sources = {source.id: source for source in sources_and_parts(self._update)}
        holders = (own for own in sources.values() if is_secret(own.name, _last_key(own)))
        named = (sources[own.part_of or own.id] for own in holders)
        for name in dict.fromkeys(source.name for source in named):
            yield Remnant("source", name, f"`remove {shlex.quote(name)}`, and erase again")
        for name in filter(is_secret, self._update.tuned_specs()):
            yield Remnant("tuned model", name, f"`remove {shlex.quote(name)}`, and erase again")
        for phrase in sorted(self._phrases_left):
            yield Remnant("phrase", phrase, "erase it just as it stands here")
        holding = np.logical_or.reduce([secret.token.holds for secret in self._secrets])
        ids = holding.nonzero()[0]
        tokens = self._spelled(ids[self._update.counts(ids[:, None])[:, 0] > 0])
        for token in sorted({*tokens, *listed}):
            yield Remnant("token", token, f"`erase {shlex.quote(token)}`")


def _last_key(source: Source) -> str:
    """Of a query's source."""
    return str((json.loads(source.reading or "{}").get("last_key") or [""])[-1])


def _refuse_phrase_in_counts(snapshot: Snapshot, secret: Secret, sources: list[Source]) -> None:
    """Counts do not tell which of a word's n-grams came from the phrase."""
    if not secret.run or not all(slot.holds.any() for slot in secret.run):
        return
    for source in sources:
        if source.kind == COUNTS and source.has_content:
            chunks = [chunk for chunk in chunks_of(snapshot, source) if chunk.n <= len(secret.run)]
            n = max((chunk.n for chunk in chunks), default=0)
            contents = (chunk.content() for chunk in chunks if chunk.n == n)
            if n and _may_hold(
                secret, n, (own.keys for own in contents if isinstance(own, NgramCounts))
            ):
                raise StoreError(
                    f"cannot erase {secret.text!r} exactly, so nothing was erased: {source.name} "
                    "has counts and no text; remove it, or erase one rare word of the phrase"
                )
    if not all(source.has_content for source in sources):
        n = min(len(secret.run), snapshot.order)
        if _may_hold(secret, n, (rows[:, :n] for rows in snapshot.ngram_pages(n))):
            raise StoreError(
                f"cannot erase {secret.text!r} exactly, so nothing was erased: this store was made "
                "with --counts-only; erase one rare word of the phrase, or ingest the text anew"
            )


def _may_hold(secret: Secret, n: int, pages: Iterator[Ints]) -> bool:
    """Whether each n-gram of the phrase is there, but for those that a sentence's end may cut."""
    windows = [secret.run[at : at + n] for at in range(len(secret.run) - n + 1)]
    missing = [own for own in windows if not any(slot.may_start_sentence for slot in own[1:])]
    for keys in pages:
        missing = [
            window
            for window in missing
            if not np.logical_and.reduce(
                [slot.holds[words] for slot, words in zip(window, keys.T, strict=True)]
            ).any()
        ]
    return not missing


def erase_from_table(writer: SourceWriter, source: Source, replacements: Ints) -> None:
    for chunk in chunks_of(writer.update, source):
        table = chunk.content()
        assert isinstance(table, NgramCounts)
        if len((old := _rows_to_change(table, replacements)).keys):
            writer.count(source, renumbered(old, replacements), 1)
            writer.count(source, old, -1)
            writer.rewrite(source, chunk, renumbered(table, replacements))


def _erase_from_counts(update: CountUpdate, replacements: Ints) -> None:
    """The words' last counts are those of the sources that keep nothing."""
    for n in range(1, update.order + 1):
        for rows in update.ngram_pages(n):
            old = _rows_to_change(NgramCounts(rows[:, :n], rows[:, n]), replacements)
            update.change.add_table(NgramCounts(replacements[old.keys], old.counts))
            update.change.add_table(old.negated())
    update.apply_change()


def _rows_to_change(table: NgramCounts, replacements: Ints) -> NgramCounts:
    return table.select(np.logical_or.reduce(replacements.take(table.keys) != table.keys, 1))
