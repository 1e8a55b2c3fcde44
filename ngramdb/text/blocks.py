"""From documents and items to framed sentences, the same way through every door.

document or items ─ unwrap ─ blocks ─ find_sentences ─ blocks ─ tokenised ─ `Sentences`
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from ngramdb.common.arrays import Ints
from ngramdb.text.arguments import Tokens, ready_tokens, unwrapped_item
from ngramdb.text.formats.documents import Document
from ngramdb.text.passages import batches
from ngramdb.text.tokenizers.base import BREAK, Tokenizer
from ngramdb.text.tokenizers.sentences import Lexicon, frame

# Whole lines of text, or sentences that came as tokens.
Block = str | list[list[str]]
GIVEN_AS_TOKENS = ""

_CHARACTERS_A_BLOCK = 1 << 18
_SENTENCE_END = re.compile(f"[\n{BREAK}]")


class Sentences(NamedTuple):
    framed: Ints
    text: str | None  # With its marks, or GIVEN_AS_TOKENS. None if it is not to be kept.


def unwrapped_blocks(document: Document, tokenizer: Tokenizer) -> Iterable[Block]:
    wrapped = document.options.wrapped
    if document.format == "text":
        return tokenizer.unwrap(document.line_blocks(), wrapped)
    records: Iterable[Tokens] = document.records()
    if not tokenizer.whole_words:
        records = (own if isinstance(own, str) else " ".join(own) for own in records)
    return _grouped(records, tokenizer, wrapped, each_by_itself=False)


def with_sentences(blocks: Iterable[Block], tokenizer: Tokenizer) -> Iterator[Block]:
    return (tokenizer.find_sentences(own) if isinstance(own, str) else own for own in blocks)


def document_blocks(document: Document, tokenizer: Tokenizer) -> Iterator[Block]:
    with document.naming_errors():
        yield from with_sentences(unwrapped_blocks(document, tokenizer), tokenizer)


def item_blocks(items: Iterable[Tokens], tokenizer: Tokenizer) -> Iterator[Block]:
    """An item's sentences do not depend on the items beside it."""
    return _grouped(items, tokenizer, None, each_by_itself=True)


def _grouped(
    items: Iterable[Tokens], tokenizer: Tokenizer, wrapped: bool | None, each_by_itself: bool
) -> Iterator[Block]:
    for batch in batches(items, _CHARACTERS_A_BLOCK):
        for is_text, group in groupby(batch, lambda item: isinstance(item, str)):
            if not is_text:
                yield [ready_tokens(tokens, tokenizer) for tokens in group]
            elif tokenizer.one_a_line:
                between = "\n\n" if tokenizer.loses_text else "\n"
                yield unwrapped_item(between.join(map(str, group)) + between, tokenizer)
            else:
                texts = [unwrapped_item(str(item), tokenizer, wrapped) for item in group]
                marked = map(tokenizer.find_sentences, texts) if each_by_itself else texts
                yield "".join([text.rstrip("\n") + "\n\n" for text in marked])


def tokenised(
    blocks: Iterable[Block], lexicon: Lexicon, characters: int | None = None
) -> Iterator[Sentences]:
    """Given `characters`, the text comes along, in parts of about that length."""
    for block in filter(None, blocks):
        if not isinstance(block, str):
            tokens = [token for sentence in block for token in (*sentence, BREAK)]
            yield Sentences(frame(lexicon.encode(tokens)), GIVEN_AS_TOKENS if characters else None)
        elif not characters:
            yield Sentences(frame(lexicon.encode_marked(block)), None)
        else:
            for part in _parts(block, characters):
                yield Sentences(frame(lexicon.encode_marked(part)), part)


def _parts(marked: str, characters: int) -> Iterator[str]:
    start = 0
    while len(marked) - start > 2 * characters and (
        end := _SENTENCE_END.search(marked, start + characters, len(marked) - 2)
    ):
        yield marked[start : end.end()]
        start = end.end()
    yield marked[start:]
