"""What `scripts/demo` shows: ingest in steps, read the counts in SQL, and ask for probabilities."""

import sys
import tempfile
from pathlib import Path

import ngramdb
from ngramdb.common.rows import printable, table

TEXTS = Path(__file__).resolve().parent.parent / "docs" / "texts"
QUERY = """select word1, word2, count, context_count, probability
from ngrams_2 where word1 = :word order by count desc, word2 limit 5"""


def show_step(store: ngramdb.Store, path: str | Path) -> None:
    print(f"\n== Ingest {printable(Path(path).name)}: {store.ingest(path).summary()}")
    if not (frequent := store.search("*", 10)):
        return
    word = next((row.ngram for row in frequent if row.ngram.isalpha()), frequent[0].ngram)
    rows = store.sql(QUERY, {"word": word})
    print(f"\n{QUERY}\n\n{table(rows.columns, list(rows))}")
    print(f"\nKneser-Ney's best words after {word!r}:\n\n{store.model().predict([word])}")


def main() -> None:
    paths = sys.argv[1:] or [TEXTS / "monday.txt", TEXTS / "tuesday.txt"]
    with tempfile.TemporaryDirectory() as folder, ngramdb.Store(Path(folder, "demo.db")) as store:
        for path in paths:
            show_step(store, path)
        sentence = store.model().generate(seed=2, max_words=12, top_k=5) or "<unk>"
        print(f"\n== A sampled sentence, explained: {printable(sentence)}\n")
        print(store.model().explain(sentence))


if __name__ == "__main__":
    try:
        main()
    except ngramdb.NgramDBError as error:
        sys.exit(f"error: {printable(str(error))}")
