"""Type novels on a keyboard with three suggestions, with a base alone and adapted to the writer.

A letter is a keystroke, and so is taking a suggestion, which also gives the space after the word.
The adapted keyboard learns each sentence once it is typed. The novels are JSON Lines with `title`
and `text`; the corpus becomes a `prose` model of order 3.
"""

import argparse
import json
import random
import re
import string
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import sentencex
from measuring.tools import print_header, print_row
from xopen import xopen

import ngramdb

WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")


def sentences_of(text: str, words: int) -> Iterator[str]:
    for paragraph in re.split(r"\n\s*\n", text):
        for sentence in sentencex.segment("en", " ".join(paragraph.split())):
            if words > 0 and WORD.search(sentence):
                words -= len(WORD.findall(sentence))
                yield sentence.strip().replace("’", "'")


def offered(model: ngramdb.LanguageModel, typed: str) -> list[str]:
    return [word for word, _ in model.suggest(typed, 3)]


def keystrokes_saved(model: ngramdb.LanguageModel, sentence: str) -> int:
    saved = 0
    for word in WORD.finditer(sentence):
        for at in range(word.start(), word.end()):
            if word[0] in offered(model, sentence[:at]):
                saved += word.end() - at - 1 + sentence.startswith(" ", word.end())
                break
    return saved


def with_a_slip(prefix: str, chance: random.Random) -> str:
    """Four letters, with one changed, left out or added, or two swapped."""
    at, letter = chance.randrange(4), chance.choice(string.ascii_lowercase)
    swap = min(at, 2)
    slipped = chance.choice(
        [
            prefix[:at] + letter + prefix[at + 1 :],
            prefix[:at] + prefix[at + 1 :],
            prefix[:at] + letter + prefix[at:],
            prefix[:swap] + prefix[swap + 1] + prefix[swap] + prefix[swap + 2 :],
        ]
    )
    return slipped if slipped.lower() != prefix.lower() else with_a_slip(prefix, chance)


def typed_through(base: ngramdb.LanguageModel, words: int, novel: dict) -> list[int]:
    """Characters; keystrokes saved by each model; long words; and slips that each got past."""
    personal, chance, figures = ngramdb.Store(), random.Random(0), [0] * 6
    models = [base, ngramdb.Adapted(base, personal)]
    for sentence in sentences_of(novel["text"], words):
        slips = [
            (sentence[: word.start()] + with_a_slip(word[0][:4], chance), word[0].lower())
            for word in WORD.finditer(sentence)
            if len(word[0]) > 4
        ]
        saved = [keystrokes_saved(model, sentence) for model in models]
        found = [
            sum(word in map(str.lower, offered(model, typed)) for typed, word in slips)
            for model in models
        ]
        own = [len(sentence) + 1, *saved, len(slips), *found]
        figures = [so_far + more for so_far, more in zip(figures, own, strict=True)]
        personal.add(sentence)
    return figures


def print_figures(title: str, figures: list[int]) -> None:
    characters, *saved, slips = figures[:4]
    shares = [*(own / characters for own in saved), *(own / slips for own in figures[4:])]
    print_row(title, *(f"{share:.1%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("novels", type=Path)
    parser.add_argument("--count", type=int, default=10, help="how many novels, evenly spread")
    parser.add_argument("--words", type=int, default=5000, help="how many of each to type")
    arguments = parser.parse_args()
    with xopen(arguments.novels) as lines:
        novels = list(map(json.loads, lines))
    novels = novels[:: max(len(novels) // arguments.count, 1)][: arguments.count]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        with ngramdb.Store(Path(folder, "base.db"), 3, tokenizer="prose", language="en") as store:
            store.ingest(arguments.corpus, wrapped=False)
            store.model().compile(path := Path(folder, "base.lm"))
        results = list(
            pool.map(partial(typed_through, ngramdb.load(path), arguments.words), novels)
        )
    print_header("Novel", "Saved, base", "Saved, adapted", "Slip, base", "Slip, adapted")
    for novel, figures in zip(novels, results, strict=True):
        print_figures(novel["title"], figures)
    print_figures("All", list(map(sum, zip(*results, strict=True))))


if __name__ == "__main__":
    main()
