"""Measure ngramdb alone: each command at several sizes, awkward inputs, pruning and servers.

Give pre-tokenised shards of equal size: the first is the small store, and all make the large one.
"""

import argparse
import json
import os
import random
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from measuring.tools import (
    NGRAMDB,
    duration,
    each,
    prepare,
    print_header,
    print_row,
    process,
    seconds,
    unpacked,
)

import ngramdb

SENTENCE = "It was the best of times ."
COMMANDS = [
    ["ingest", "s.db", "{text}"],
    ["ingest", "s.db", "{text}"],
    ["info", "s.db"],
    ["sources", "s.db"],
    ["count", "s.db", "of the"],
    ["count", "s.db", "of the", "--by-source"],
    ["search", "s.db", "the * of"],
    ["search", "s.db", "* cat"],
    ["search", "s.db", "un* *"],
    ["search", "s.db", "* * *"],
    ["sql", "s.db", "select * from ngrams_2 where word1 = 'the'"],
    ["collocations", "s.db"],
    ["collocations", "s.db", "--against", "other.db"],
    ["concordance", "s.db", "best of times"],
    ["plot", "s.db", "ranks", "-o", "a.png"],
    ["plot", "s.db", "bigrams", SENTENCE, "-o", "a.png"],
    ["plot", "s.db", "surprisal", SENTENCE, "-o", "a.png"],
    ["plot", "s.db", "perplexity", "dev.txt", "-o", "a.png"],
    ["prob", "s.db", "times", "--context", "best of"],
    ["explain", "s.db", SENTENCE],
    ["predict", "s.db", "of the"],
    ["suggest", "s.db", "It was the bset"],
    ["perplexity", "s.db", "test.txt", "--adapt", "other.db"],
    ["generate", "s.db", "-n", "10", "--seed", "1"],
    ["perplexity", "s.db", "test.txt"],
    ["score", "s.db", "test.txt"],
    ["compare", "s.db", "dev.txt"],
    ["tune", "s.db", "dev.txt"],
    ["compile", "s.db", "m.lm"],
    ["compile", "s.db", "m.compact", "--compact"],
    ["predict", "m.lm", "of the"],
    ["filter", "m.lm", "test.jsonl", "--max", "200"],
    ["export", "s.db", "m.arpa"],
    ["export", "s.db", "small.arpa", "--entropy", "1e-7"],
    ["mix", "mixed.arpa", "s.db", "other.db"],
    ["export", "s.db", "m.counts"],
    ["import", "imported.db", "m.counts"],
    ["backup", "s.db", "copy.db"],
    ["check", "s.db"],
    ["rebuild", "s.db", "rebuilt.db", "--order", "2"],
    ["merge", "s.db", "other.db"],
    ["add", "s.db", SENTENCE, "--keep-last", "1"],
    ["remove", "s.db", "dev.txt"],
    ["erase", "s.db", "times"],
]


def time_commands(text: Path) -> Iterator[str]:
    for command in COMMANDS:
        arguments = [text if part == "{text}" else part for part in command]
        yield duration(process(*NGRAMDB, *arguments).seconds)
        if command[0] == "search" and command[2] == "the * of":
            with ngramdb.Store("s.db") as store:
                matches = max(len(store.search("the * of", None)), 1)
                each_row = seconds(lambda: store.search("the * of"), 5) / matches
            print(f"`the * of` in {text.name}: {matches:,} matches, {duration(each_row)} a match")
    for path in [*Path().glob("*.db"), *Path().glob("m.*"), *Path().glob("*.arpa")]:
        if path.name != "other.db":
            path.unlink(missing_ok=True)


def commands(shards: list[Path]) -> None:
    Path("tiny.txt").write_text(f"{SENTENCE}\nIt was the age of wisdom .\n")
    texts = [Path("tiny.txt"), unpacked(shards[:1], Path("small.txt"))]
    texts += [unpacked(shards, Path("large.txt"))] if len(shards) > 1 else []
    process(*NGRAMDB, "ingest", "other.db", "dev.txt")
    process(*NGRAMDB, "mix", "warm.arpa", "other.db", "other.db")  # Numba compiles once.
    columns = [list(time_commands(text)) for text in texts]
    print_header("Command", *(text.stem for text in texts))
    for command, *times in zip(COMMANDS, *columns, strict=True):
        print_row(f"`{' '.join(command)}`", *times)


def ingest(label: str, *arguments: object, into: str = "s.db") -> None:
    run = process(*NGRAMDB, "ingest", into, *arguments)
    with ngramdb.Store(into) as store:
        tokens = store.info().tokens
    print_row(
        label, f"{tokens / 1e6:.1f}M", duration(run.seconds), f"{run.peak_bytes / 1e6:.0f} MB"
    )
    Path("s.db").unlink(missing_ok=True)


def inputs(shards: list[Path], running_text: list[Path], subwords: Path | None, adds: int) -> None:
    print_header("Ingest", "Tokens stored", "Time", "Peak memory")
    one = unpacked(shards[-1:], Path("one.txt"))
    lines = one.read_text("utf-8").splitlines(keepends=True)
    ingest("the last shard", one)
    os.mkdir("many")
    for number in range(10_000):
        part = lines[number * len(lines) // 10_000 : (number + 1) * len(lines) // 10_000]
        Path("many", f"{number}.txt").write_text("".join(part), "utf-8")
    ingest("the same as 10,000 files", "many")
    ingest("the same as `chars`, order 8", one, "--tokenizer", "chars", "--order", 8)
    ingest("the same as `prose`", one, "--tokenizer", "prose")
    if subwords:
        ingest("the same as subwords", one, "--tokenizer", subwords)
    cyrillic = {code: code + 0x430 - ord("a") for code in range(ord("a"), ord("z") + 1)}
    Path("other.txt").write_text("".join(lines).translate(cyrillic), "utf-8")
    ingest("the same in Cyrillic letters", "other.txt")
    for path in running_text:
        Path("other.txt").write_bytes(path.read_bytes() * (10**7 // path.stat().st_size))
        ingest(f"{path.name} repeated to 10 MB", "other.txt")
    Path("other.txt").write_text(("".join(lines).replace("\n", " ") * 9)[: 10**8], "utf-8")
    ingest("100 MB on one line", "other.txt")
    words = [f"w{number % 2_000_000}" for number in range(5_000_000)]
    random.Random(0).shuffle(words)
    Path("other.txt").write_text(
        "\n".join(" ".join(words[at : at + 20]) for at in range(0, len(words), 20))
    )
    ingest("two million distinct words", "other.txt")
    if len(shards) > 1:
        parts = [unpacked([shard], Path(f"shard{at}.txt")) for at, shard in enumerate(shards)]
        ingest("all shards as one file", unpacked(parts, Path("other.txt")))
        ingest("all shards in one run", *parts)
        ingest("half of the shards", *parts[: len(parts) // 2], into="half.db")
        ingest("the other half into that store", *parts[len(parts) // 2 :], into="half.db")
    with ngramdb.Store("s.db") as store:
        times = each(store.add, lines[:adds])
    print(
        f"\n{len(times):,} single adds: {duration(sum(times))}; the median was "
        f"{duration(median(times[:5000]))} at first and {duration(median(times[-5000:]))} at last"
    )


def pruning(shard: Path, test: list[str]) -> None:
    print_header("Smoothing", "Order", "Thresholds", "N-grams", "By count", "By entropy")
    with ngramdb.Store("s.db", 5) as store:
        store.ingest(shard)
        for name in ("kneser-ney", "katz"):
            for order, counts in [(3, [0, 0, 1]), (3, [0, 1, 1]), (5, [0, 1, 1]), (5, [0, 5, 5])]:
                model = store.model(name, order)
                size = sum(model.compile("counts.lm", prune=counts))
                model.compile("entropy.lm", max_ngrams=size)
                found = (
                    ngramdb.load(path).perplexity(test) for path in ("counts.lm", "entropy.lm")
                )
                print_row(name, order, counts, f"{size:,}", *(f"{value:.1f}" for value in found))


def servers(shard: Path, test: list[str], url: str) -> None:
    print_header("Route", "Order", "Ingest", "Score the test text", "Size", "Perplexity")
    text = unpacked([shard], Path("text.txt"))
    for order in (3, 5):
        schema = f"{'&' if '?' in url else '?'}schema=order{order}"
        routes = {
            "SQLite": [f"{order}.db"],
            "PostgreSQL": [url + schema],
            "Spark into SQLite": [f"spark{order}.db", "--spark", "local[2]"],
        }
        for route, (location, *options) in routes.items():
            run = process(*NGRAMDB, "ingest", location, text, "--order", order, *options)
            with ngramdb.Store(location) as store:
                scoring = seconds(partial(store.model().log_probabilities, test), 2)
                figures = (
                    f"{store.info().bytes / 1e6:.0f} MB",
                    f"{store.model().perplexity(test):.4f}",
                )
            print_row(route, order, duration(run.seconds), duration(scoring), *figures)


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["commands", "inputs", "pruning", "servers"])
    parser.add_argument("shards", type=absolute, nargs="+")
    parser.add_argument("--dev", type=absolute, required=True)
    parser.add_argument("--test", type=absolute, required=True)
    parser.add_argument("--running-text", type=absolute, nargs="+", default=[])
    parser.add_argument("--subwords", type=absolute, help="a tokenizer.json")
    parser.add_argument("--adds", type=int, default=100_000)
    parser.add_argument(
        "--postgres", metavar="URL", help="a database with no stores, for `servers`"
    )
    arguments = parser.parse_args()
    print(prepare())
    folder = tempfile.mkdtemp()
    try:
        os.chdir(folder)
        unpacked([arguments.dev], Path("dev.txt"))
        lines = unpacked([arguments.test], Path("test.txt")).read_text("utf-8").splitlines()
        Path("test.jsonl").write_text("".join(json.dumps({"text": line}) + "\n" for line in lines))
        if arguments.what == "commands":
            commands(arguments.shards)
        elif arguments.what == "pruning":
            pruning(arguments.shards[0], lines)
        elif arguments.what == "servers":
            servers(arguments.shards[0], lines, arguments.postgres)
        else:
            inputs(arguments.shards, arguments.running_text, arguments.subwords, arguments.adds)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
