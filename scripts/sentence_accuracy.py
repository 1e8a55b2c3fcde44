"""How well `prose` finds sentences: F1 against files that have one true sentence a line.

The sentences are joined into paragraphs of five. Only the ends within a paragraph are judged.
"""

import argparse
import tempfile
from itertools import accumulate
from pathlib import Path

from measuring.tools import print_header, print_row

import ngramdb

SENTENCES_A_PARAGRAPH = 5


def letters(text: str) -> int:
    """Places are counted in these, as tokens may be spaced or normalised otherwise."""
    return sum(map(str.isalnum, text))


def accuracy(gold: list[str]) -> tuple[float, float, float]:
    groups = range(0, len(gold), SENTENCES_A_PARAGRAPH)
    space = " " if sum(" " in sentence for sentence in gold) > len(gold) / 2 else ""
    paragraphs = [space.join(gold[at : at + SENTENCES_A_PARAGRAPH]) for at in groups]
    with tempfile.TemporaryDirectory() as folder, ngramdb.Store(tokenizer="prose") as store:
        Path(folder, "text.txt").write_text("\n\n".join(paragraphs), "utf-8")
        store.ingest(folder)
        sentences = [line.right for line in store.concordance("<s>", width=5000, limit=None)]
    given = set(accumulate(map(letters, paragraphs)))
    true, found = (set(accumulate(map(letters, own))) - given for own in (gold, sentences))
    precision, recall = len(true & found) / len(found), len(true & found) / len(true)
    return precision, recall, 2 * precision * recall / (precision + recall)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    print_header("File", "Precision", "Recall", "F1")
    for path in parser.parse_args().files:
        scores = accuracy(path.read_text("utf-8").splitlines())
        print_row(path.name, *(f"{score:.4f}" for score in scores))


if __name__ == "__main__":
    main()
