"""A store that grows, at one order: shard by shard, in one long run, by import, and as prose."""

from collections.abc import Sequence
from pathlib import Path

import ngramdb
from measuring.tools import (
    NGRAMDB,
    Run,
    kenlm_rebuild,
    print_faster,
    print_row,
    print_slower,
    process,
    unpacked,
)


def rearranged(text: Path) -> list[Path]:
    """Two more texts of the same size and words, with other n-grams."""
    paths = [text.with_name("backwards.txt"), text.with_name("interleaved.txt")]
    with open(text, "rb") as lines, open(paths[0], "wb") as one, open(paths[1], "wb") as other:
        for words in map(bytes.split, lines):
            one.write(b" ".join(words[::-1]) + b"\n")
            other.write(b" ".join(words[::2] + words[1::2]) + b"\n")
    return paths


class Growing:
    def __init__(self, order: int, shards: Sequence[Path], test: Path) -> None:
        self.order, self._test, self._folder = order, test, (folder := test.parent)
        self._store = folder / "growing.db"
        self._shards = [unpacked([own], folder / f"{at}.txt") for at, own in enumerate(shards)]

    def _run(self, command: str, *arguments: object, tokenizer: str = "whitespace") -> Run:
        options = ["--order", self.order, "--tokenizer", tokenizer]
        return process(*NGRAMDB, command, self._store, *arguments, *options)

    def _afresh(self, command: str, *arguments: object, tokenizer: str = "whitespace") -> Run:
        self._store.unlink(missing_ok=True)
        return self._run(command, *arguments, tokenizer=tokenizer)

    def shard_by_shard(self) -> None:
        first_two = [
            (self._afresh("ingest", self._shards[0]), self._run("ingest", self._shards[1]))
            for _ in range(3)
        ]
        ours = [min(runs).seconds for runs in zip(*first_two, strict=True)]
        ours += [self._run("ingest", shard).seconds for shard in self._shards[2:]]
        worst, rebuilds = 0, []
        for at, seconds in enumerate(ours):
            # More text takes KenLM no less time, so most shards are seen not to be the worst.
            if rebuilds and seconds / rebuilds[-1] <= ours[worst] / rebuilds[worst]:
                rebuilds.append(rebuilds[-1])
                continue
            text = unpacked(self._shards[: at + 1], self._folder / "so_far.txt")
            memory = "2G" if at else "1G"
            rebuilds.append(sum(run.seconds for run in kenlm_rebuild(text, self.order, memory)))
            worst = max(worst, at, key=lambda own: ours[own] / rebuilds[own])
        print_slower("A1", "second shard against the first", self.order, ours[1], ours[0])
        work = f"the worst shard (number {worst + 1})"
        print_faster("A2", work, self.order, ours[worst], rebuilds[worst])
        print_slower("A3", "last shard against the second", self.order, ours[-1], ours[1])
        with ngramdb.Store(self._store) as store:
            perplexity = store.model().perplexity(self._test)
        print_row("", "perplexity after all the shards", self.order, f"{perplexity:.4f}", "", "")
        for path in (self._store, *self._folder.glob("so_far.*")):
            path.unlink()

    def long_run(self) -> None:
        text = unpacked(self._shards, self._folder / "all.txt")
        once, thrice = self._afresh("ingest", text), self._afresh("ingest", text, *rearranged(text))
        work = f"three times the text, a token (peak {thrice.peak_bytes / 1e6:.0f} MB)"
        print_slower("A4", work, self.order, thrice.seconds / 3, once.seconds)
        self._store.unlink()

    def other_ways_in(self) -> None:
        text, counts, runs = self._shards[0], self._folder / "exported.counts", []
        self._afresh("ingest", text)
        process(*NGRAMDB, "export", self._store, counts)
        for _ in range(3):
            plain, imported = self._afresh("ingest", text), self._afresh("import", counts)
            runs.append((plain, imported, self._afresh("ingest", text, tokenizer="prose")))
        plain, imported, prose = (min(own).seconds for own in zip(*runs, strict=True))
        print_slower("A5", "import against ingest", self.order, imported, plain)
        print_slower("A6", "`prose` against `whitespace`", self.order, prose, plain)
        self._store.unlink()
