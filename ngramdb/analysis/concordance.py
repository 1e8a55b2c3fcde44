"""A phrase of any length, found in the tokens that the sources keep."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ngramdb.analysis.search import require_countable
from ngramdb.common.arrays import NOT_FOUND, Ints
from ngramdb.common.errors import StoreError
from ngramdb.common.feedback import log
from ngramdb.common.rows import Rows
from ngramdb.counting.ngram_counts import NgramCounts
from ngramdb.counts.snapshot import Snapshot
from ngramdb.sources.catalogue import all_sources, require_content
from ngramdb.sources.chunks import chunks_of
from ngramdb.text.tokenizers.sentences import BOS, EOS


class Line(NamedTuple):
    source: str
    left: str
    phrase: str
    right: str


class SourceCount(NamedTuple):
    source: str
    count: int  # type: ignore[assignment]
    tokens: int
    per_million: float


def _occurrences(framed: Ints, phrase: list[int]) -> Ints:
    if EOS in phrase[:-1]:  # No phrase crosses a sentence.
        return np.empty(0, int)
    starts = np.flatnonzero(framed[: max(len(framed) - len(phrase) + 1, 0)] == phrase[0])
    for offset, word in enumerate(phrase[1:], 1):
        starts = starts[framed[starts + offset] == word]
    return starts


def concordance(snapshot: Snapshot, tokens: list[str], width: int, limit: int | None) -> Rows[Line]:
    sources = all_sources(snapshot)
    if sources and not any(source.has_text for source in sources):
        raise StoreError(
            f"a concordance needs text, and {snapshot.name} holds only counts (imported, or stored "
            "with --counts-only); ingest the text into a store that keeps it"
        )
    for source in sources:
        if not source.has_text:
            log.warning("%s holds only counts, and is left out", source.name)
    phrase = snapshot.word_ids(tokens)

    def hits() -> Iterator[tuple[str, list[int], list[int]]]:
        for source in sources if NOT_FOUND not in phrase else []:
            for chunk in chunks_of(snapshot, source) if source.has_text else []:
                framed = np.asarray(chunk.content())
                for start in _occurrences(framed, phrase).tolist():
                    end = start + len(phrase)
                    left = framed[max(start - width, 0) : start].tolist() * (phrase[0] != BOS)
                    right = framed[end : end + width].tolist() * (phrase[-1] != EOS)
                    left = left[len(left) - [*reversed(left), BOS].index(BOS) :]
                    yield source.name, left, right[: [*right, EOS].index(EOS)]

    found = list(islice(hits(), limit))
    ids = np.array(list({word for _, left, right in found for word in left + right}), int)
    spell = dict(zip(ids.tolist(), snapshot.words_of(ids), strict=True)).__getitem__
    join = snapshot.settings.tokenizer.join
    lines = (
        Line(name, join(list(map(spell, left))), join(tokens), join(list(map(spell, right))))
        for name, left, right in found
    )
    return Rows(Line, lines)


def count_by_source(snapshot: Snapshot, tokens: list[str]) -> Rows[SourceCount]:
    sources, phrase, rows = all_sources(snapshot), snapshot.word_ids(tokens), Rows(SourceCount)
    require_content(sources, "count by source")
    for source in sources:
        if not source.has_text:
            require_countable(len(phrase), snapshot)
        count = 0
        for chunk in chunks_of(snapshot, source):
            if chunk.n in (0, len(phrase)):
                content = chunk.content()
                if isinstance(content, NgramCounts):
                    count += int(content.counts[(content.keys == phrase).all(1)].sum())
                else:
                    count += len(_occurrences(content, phrase))
        rows.append(
            SourceCount(source.name, count, source.tokens, 1e6 * count / max(source.tokens, 1))
        )
    return rows
