"""A live model one word at a time, in plain Python numbers: NumPy takes longer than a lookup.

A step is one statement. It finds the n-grams that end in the word, and with each rare one the sums
over its own followers, which the context carries to the next step:

    context   ids (of, the)   sums (the: 0, of the: 0)
    word      cat             finds `the cat` and not `of the cat`
    context   ids (the, cat)  sums (cat: 0, the cat: 4368)

A frequent context has 0 there. Its weights are looked up once, and remembered until the store's
next write. Remembering the rare ones too was measured to take twice as long as asking again.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramdb.common.answers import Answers, remember
from ngramdb.counts import statements
from ngramdb.counts.snapshot import Snapshot
from ngramdb.counts.statistics import ContextSums
from ngramdb.model.evidence import contexts_from, empty_context, kinds_of
from ngramdb.model.state import Step
from ngramdb.smoothing.base import Contexts, Smoother, Weights
from ngramdb.text.tokenizers.base import UNKNOWN
from ngramdb.text.tokenizers.sentences import BOS, EOS, MAX_TOKEN_LENGTH, UNK

Ids = tuple[int, ...]
# The model's tag; the longest seen suffix of the words so far; the packed sums of that one's
# suffixes, shortest first; and, where only the whole context counts, how many words were left off.
Context = tuple[int, Ids, Ids, int]


class Weighed(NamedTuple):
    """What a smoother makes of one context: as Python's numbers, and as NumPy's."""

    divisor: float
    backoff: float
    undiscounted: bool
    followers: int
    weights: Weights


class Memory:
    """What has been worked out in one revision of a store. Threads share it."""

    def __init__(self, snapshot: Snapshot, smoother: Smoother) -> None:
        def after_discount(n: int) -> Answers[int, float]:
            return Answers(lambda count: float(smoother.after_discount(n, np.array([count]))[0]))

        self.smoother = smoother
        self.kinds = kinds = kinds_of(smoother)
        self.tag = zlib.crc32(repr((snapshot.revision, kinds, smoother.name)).encode())
        # A word's id, its probability with no context, and its packed sums if it was seen.
        self.words: dict[str, tuple[int, float, Ids]] = {}
        # These go by the context's length. Weights are found by its packed sums, or else its ids.
        self.weighed: list[dict[int | Ids, Weighed | None]] = [{} for _ in kinds]
        self.after_discount = [after_discount(n) for n in range(1, len(kinds) + 1)]
        self.adds_lower = [smoother.adds_lower(n) for n in range(1, len(kinds) + 1)]
        self.by_sums = smoother.weighs_by_sums and not snapshot.cut_off
        self.queries = [
            statements.endings(n, snapshot.order, kinds, self.by_sums)
            for n in range(1, len(kinds) + 1)
        ]


class Stepper:
    def __init__(self, snapshot: Snapshot, memory: Memory) -> None:
        self._snapshot, self._memory, self._smoother = snapshot, memory, memory.smoother
        self._point, self._longest = snapshot.connection.direct.point, len(memory.kinds) - 1
        self.empty: Context = memory.tag, (), (), 0

    def context_of(self, tokens: Sequence[str]) -> Context:
        context = self.empty
        for token in tokens:
            context = self.follow(context, token, scored=False)[1]
        return context

    def follow(self, context: Context, token: str, scored: bool = True) -> Step:
        memory, smoother = self._memory, self._smoother
        tag, ids, sums, left_off = context
        if tag != memory.tag:
            raise ValueError
        word, probability, found = memory.words.get(token) or self._word(token)
        rows = ids and found and self._point(memory.queries[len(ids)], (*ids, word))
        row = rows[0] if rows else None
        for length, packed in enumerate(sums, 1):
            count = row[2 * length - 2] if row else 0
            if row and count:
                found += (row[2 * length - 1],)
            if scored:
                key = packed or ids[-length:]
                weighed = memory.weighed[length].get(key) or self._weighed(ids[-length:], packed)
                lower = probability if smoother.recursive else smoother.floor
                probability = self._blend(length, count, weighed, lower)
        if not smoother.recursive:
            probability = smoother.floor if left_off else probability
            left_off = min(1 if word == BOS else left_off + len(ids) + 1, self._longest)
        sums = () if word == EOS else found[: self._longest]
        ids = (*ids, word)[len(ids) + 1 - len(sums) :]
        return (
            probability,
            (tag, ids, sums, left_off and left_off - len(ids)),
            len(found),
            word != UNK,
        )

    def _blend(
        self, length: int, count: int | None, weighed: Weighed | None, lower: float
    ) -> float:
        """As `Smoother.blend`, after a context of that length."""
        if not weighed:
            return lower
        divisor, backoff, undiscounted, _, _ = weighed
        if not count:
            return backoff * lower
        share = (count if undiscounted else self._memory.after_discount[length][count]) / divisor
        return share + backoff * lower if self._memory.adds_lower[length] else share

    def _word(self, token: str) -> tuple[int, float, Ids]:
        words = self._memory.words
        if len(token) > MAX_TOKEN_LENGTH:
            return self._word(UNKNOWN)
        rows = [(UNK,)] if token == UNKNOWN else self._point(statements.id_of_word(), (token,))
        if not rows:
            return remember(words, token, words.get(UNKNOWN) or self._word(UNKNOWN))
        ((word,),) = rows
        rows = self._point(self._memory.queries[0], (word,))
        count, found = (rows[0][0], rows[0][1:]) if rows else (0, ())
        floor = self._smoother.unknown_floor if word == UNK else self._smoother.floor
        probability = self._blend(0, count, self._weighed((), 0), floor)
        return remember(words, token, (word, 1.0 if word == BOS else probability, found))

    def in_use(self, context: Context) -> list[tuple[Ids, Weighed]]:
        """The context's suffixes that have a say, shortest first."""
        tag, ids, sums, left_off = context
        if tag != self._memory.tag:
            raise ValueError
        suffixes = [(ids[len(ids) - length :], packed) for length, packed in enumerate((0, *sums))]
        if not self._smoother.recursive:
            suffixes = [] if left_off else suffixes[-1:]
        return [
            (own, weighed) for own, packed in suffixes if (weighed := self._weighed(own, packed))
        ]

    def _weighed(self, ids: Ids, packed: int) -> Weighed | None:
        """None for a context that was not seen."""
        memory, key = self._memory.weighed[len(ids)], packed or ids
        if weighed := memory.get(key):
            return weighed
        snapshot, kind, shorter = self._snapshot, self._memory.kinds[len(ids)], None
        if not ids:
            contexts = empty_context(snapshot, kind)
        else:
            sums = np.array(
                statements.unpacked(packed) if packed else snapshot.sums_of_one(ids, kind)
            )
            # NumPy's single numbers are ten times quicker than its arrays.
            if self._memory.by_sums:
                contexts = Contexts(len(ids) + 1, *sums, 0, None)  # type: ignore[call-arg]
            else:
                contexts = contexts_from(snapshot, np.array([ids]), ContextSums(*sums[:, None]))
                shorter = self._weighed(ids[1:], 0)
        if not contexts.total:
            return None
        weights = self._smoother.weigh(contexts, shorter.weights if shorter else None)
        numbers = weights.divisor.item(), weights.backoff.item(), bool(weights.undiscounted)
        return remember(memory, key, Weighed(*numbers, contexts.followers.item(), weights))
