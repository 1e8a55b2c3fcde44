"""Time changes of each size, in and out, and plot the cost a token beside KenLM's rebuild.

Give pre-tokenised shards of equal size. The first is the small store. The last is the text of the
changes, so in the large store the first shard with its words backwards stands in for it.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from matplotlib.figure import Figure
from measuring.growing import rearranged
from measuring.tools import (
    duration,
    each,
    kenlm_rebuild,
    prepare,
    print_header,
    print_row,
    unpacked,
)

import ngramdb

# Tokens in a change, and how many such changes are timed.
CHANGES = {1: 41, 100: 41, 10_000: 7, 1_000_000: 1, 5_000_000: 1}
COLOURS = {"SQLite": "#2f6fa8", "PostgreSQL": "#d9782d"}


class Curve(NamedTuple):
    database: str
    direction: str
    seconds: list[float]  # For each of CHANGES.


def changes_of(text: Path, size: int) -> Iterator[list[str]]:
    """One stretch of the text after another."""
    lines, room = [], size
    for line in text.read_text("utf-8").splitlines():
        words = line.split()[:room]
        lines.append(" ".join(words))
        if not (room := room - len(words)):
            yield lines
            lines, room = [], size
    yield lines


def measure(database: str, location: str, order: int, text: Path, more: Path) -> list[Curve]:
    curves = [Curve(database, "in", []), Curve(database, "out", [])]
    with ngramdb.Store(location, order, tokenizer="whitespace") as store:
        store.ingest(text)
        for size, repeats in CHANGES.items():
            times = [
                (*each(store.add, [lines]), *each(store.remove, ["added"]))
                for lines in islice(changes_of(more, size), repeats)
            ]
            for curve, own in zip(curves, zip(*times, strict=True), strict=True):
                curve.seconds.append(median(own))
    return curves


def draw(axes, title: str, curves: list[Curve], rebuild: float) -> None:
    sizes = list(CHANGES)
    for database, direction, seconds in curves:
        costs = [1e6 * own / size for own, size in zip(seconds, sizes, strict=True)]
        style = "o-" if direction == "in" else "o:"
        axes.loglog(
            sizes, costs, style, c=COLOURS[database], ms=3, label=f"{database}, {direction}"
        )
    axes.loglog(sizes, [1e6 * rebuild / size for size in sizes], c="grey", label="KenLM's rebuild")
    axes.set(title=title, xlabel="tokens in the change", ylabel="µs a token", ylim=(0.3, 1e5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.label_outer()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, default=Path("curve.png"))
    parser.add_argument("--orders", type=int, nargs="+", default=[3, 5])
    parser.add_argument("--postgres", metavar="URL", help="a database with no stores")
    arguments = parser.parse_args()
    print(prepare())
    print_header("Store", "Order", "Database", *(f"{size:,}" for size in CHANGES))
    figure = Figure((9, 3.3 * len(arguments.orders)), dpi=110, layout="constrained")
    panels = figure.subplots(len(arguments.orders), 2, sharex=True, sharey=True, squeeze=False)
    with tempfile.TemporaryDirectory() as name:
        folder, (first, *others, last) = Path(name), arguments.shards
        small, more = unpacked([first], folder / "small.txt"), unpacked([last], folder / "more.txt")
        large = unpacked([first, *others, rearranged(small)[0]], folder / "large.txt")
        for order, row in zip(arguments.orders, panels, strict=True):
            for text, axes in zip((small, large), row, strict=True):
                with open(text, "rb") as lines:
                    size = f"{sum(len(line.split()) for line in lines) / 1e6:.0f}M"
                curves = measure("SQLite", str(folder / f"{size}-{order}.db"), order, text, more)
                if url := arguments.postgres:
                    url += f"{'&' if '?' in url else '?'}schema={text.stem}{order}"
                    curves += measure("PostgreSQL", url, order, text, more)
                rebuild = sum(run.seconds for run in kenlm_rebuild(text, order, "2G"))
                for database, direction, seconds in curves:
                    print_row(size, order, f"{database}, {direction}", *map(duration, seconds))
                print_row(size, order, "KenLM's rebuild", *[duration(rebuild)] * len(CHANGES))
                draw(axes, f"{size} tokens, order {order}", curves, rebuild)
    panels[0, 0].legend(frameon=False, fontsize=8)
    figure.savefig(arguments.output)


if __name__ == "__main__":
    main()
