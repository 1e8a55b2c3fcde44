"""A batch of items as one array of ids that remembers which item each sentence came from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np

from ngramdb.common.arrays import Ints
from ngramdb.text.arguments import Tokens, ready_tokens, unwrapped_item
from ngramdb.text.tokenizers.base import BEGIN, BREAK, END, Tokenizer, check_text, unix_lines
from ngramdb.text.tokenizers.sentences import BOS, EOS, GAP, Lexicon, frame, sentence_spans

_SHORT = 500  # In tokens.
_BOUNDARIES = frozenset((BREAK, BEGIN, END))


@dataclass(frozen=True)
class Passage:
    ids: Ints  # Framed sentences. GAP stands where a fragment has no marker.
    starts: Ints  # Of each sentence.
    owners: Ints  # Each sentence's item.
    items: int

    @property
    def targets(self) -> Ints:
        """The positions that are predicted: words and `</s>`."""
        return (self.ids > BOS).nonzero()[0]


def batches(items: Iterable[Tokens], characters: int) -> Iterator[list[Tokens]]:
    remaining = iter(items)
    batch: list[Tokens] = []
    size, step = 0, 1
    while more := list(islice(remaining, step)):
        batch += more
        try:
            size += sum(map(len, more)) + len(more)
        except TypeError:
            size += len(more)  # Encoding says what is wrong with the item.
        if size >= characters:
            yield batch
            batch, size = [], 0
        step = min(2 * len(batch) + 1, 512)
    if batch:
        yield batch


def as_lines(items: list[Tokens]) -> tuple[list[str], Ints] | None:
    """If all items are strings: them with plain line ends, and the number of each's last line."""
    lines = cast(list[str], items)
    try:
        joined = check_text("".join(lines))
    except TypeError:
        return None
    if "\n" not in joined and "\r" not in joined:
        return lines, np.arange(len(lines))
    lines = [unix_lines(line) for line in lines]
    return lines, np.cumsum([line.count("\n") + 1 for line in lines]) - 1


def encode_items(items: list[Tokens], lexicon: Lexicon) -> tuple[Ints, Ints]:
    """The items' unframed ids, and the position of the GAP that ends each item."""
    tokenizer = lexicon.tokenizer
    if tokenizer.one_a_line and (strings := as_lines(items)):
        lines, last_lines = strings
        raw = lexicon.encode_marked("".join(tokenizer.unwrap(["\n".join(lines) + "\n"])))
        return raw, np.flatnonzero(raw == GAP)[last_lines]
    tokens: list[str] = []
    ends = []
    for item in items:
        if isinstance(item, str):
            tokens += tokenizer.block_tokens(unwrapped_item(item, tokenizer))
        else:
            tokens += ready_tokens(item, tokenizer)
        ends.append(len(tokens))
        tokens.append(BREAK)
    return lexicon.encode(tokens), np.array(ends)


def one_short_sentence(item: Tokens, tokenizer: Tokenizer) -> list[str] | None:
    """Its tokens, if it is that, and has no markers."""
    if not isinstance(item, str | list | tuple) or len(item) > _SHORT * (
        5 if isinstance(item, str) else 1
    ):
        return None
    if isinstance(item, str):
        tokens = tokenizer.block_tokens(unwrapped_item(item, tokenizer).rstrip("\n"))
    else:
        tokens = ready_tokens(item, tokenizer)
    return tokens if _BOUNDARIES.isdisjoint(tokens) else None


def make_passage(
    raw: Ints, item_ends: Ints, bos: bool = True, eos: bool = True, blanks: bool = False
) -> Passage:
    """Without `bos` or `eos`, an item gets that marker only where it is written out.

    With `blanks`, an item without words is one sentence of none.
    """
    first_words, lengths = sentence_spans(raw)
    if blanks:
        blank = np.delete(item_ends, item_ends.searchsorted(first_words))
        blank -= raw[blank - 1] == EOS
        places = first_words.searchsorted(blank)
        first_words, lengths = np.insert(first_words, places, blank), np.insert(lengths, places, 0)
    ids = frame(raw, lengths)
    ends = (lengths + 2).cumsum()
    starts = ends - lengths - 2
    owners = item_ends.searchsorted(first_words)
    if not bos:
        opens_item = np.diff(owners, prepend=-1) > 0
        ids[starts[opens_item & (raw[first_words - 1] != BOS)]] = GAP
    if not eos:
        closes_item = np.diff(owners, append=len(item_ends)) > 0
        ids[ends[closes_item & (raw[first_words + lengths] != EOS)] - 1] = GAP
    return Passage(ids, starts, owners, len(item_ends))


def passage_of(
    items: list[Tokens],
    tokenizer: Tokenizer,
    bos: bool = True,
    eos: bool = True,
    blanks: bool = False,
) -> tuple[Passage, list[str]]:
    """A passage, and the words that its ids stand for."""
    lexicon = Lexicon(tokenizer, storable=False)
    return make_passage(*encode_items(items, lexicon), bos, eos, blanks), lexicon.words
