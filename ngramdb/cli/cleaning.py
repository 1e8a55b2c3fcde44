"""Commands that score a stream of documents."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, tee
from typing import Any

import click

from ngramdb.api import InputError, UsageError, filter_lines, score_lines
from ngramdb.api.cleaning import ScoredLine
from ngramdb.cli import options
from ngramdb.cli.options import Options, caption, open_files, open_model
from ngramdb.cli.output import show_rows, write_lines
from ngramdb.common.feedback import log
from ngramdb.common.outputs import check_target, whole_stream

commands = click.Group()

_COLUMNS = ("tokens", "unknown", "log_probability", "probability", "perplexity", "text")
output = click.option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")


def _sound(lines: Iterable[ScoredLine]) -> Iterator[str]:
    for line, _, fault in lines:
        if fault:
            raise InputError(fault)
        yield line


@commands.command()
@options.model
@options.paths
@options.reading
@click.option("--score-field", default="perplexity", help="The field to add to JSON Lines.")
@options.fragments
@options.base
@options.output_format
def score(score_field: str, style: str | None, **given: Any) -> None:
    """Score each line or record, in order.

    Text gives a row for each line. JSON Lines come back with one more field, unless --format asks
    for rows.
    """
    model, files = open_model(given), open_files(given)
    if not style and files.first_format() == "jsonl":
        fragments = options.taken(given, "bos", "eos")
        write_lines(_sound(score_lines(model, files, score_field, **fragments)))
        return
    items, ahead = tee(chain.from_iterable(each.records() for each in files.documents()))
    power = math.log(given["base"]) if given["base"] > 1 else 1
    rows = (
        (
            own.tokens,
            own.unknown,
            own.log_probability,
            math.exp(own.log_probability * power),
            own.perplexity,
            text,
        )
        for text, own in zip(items, model.evaluations(ahead, **given), strict=True)
    )
    show_rows(rows, style, caption(model, given["base"]), _COLUMNS)


@commands.command("filter")
@options.model
@options.paths
@click.option(
    "--min", "--min-perplexity", "lowest", type=float, help="The lowest perplexity to keep."
)
@click.option("--max", "--max-perplexity", "highest", type=float, help="The highest to keep.")
@output
@click.option("--rest", metavar="FILE", help="Write every other line here.")
@click.option("--score-field", help="Add the perplexity to JSON Lines under this name.")
@options.reading
def filter_(
    lowest: float | None, highest: float | None, output: str | None, rest: str | None, **given: Any
) -> None:
    """Keep the lines or records whose perplexity is within bounds."""
    if lowest is None and highest is None:
        raise UsageError("no bounds, so nothing would be filtered; give --max or --min")
    if output and rest and check_target(output) == check_target(rest):
        raise UsageError("--output and --rest are the same file; give them different names")
    model, files = open_model(given), open_files(given)
    inputs = [*model.input_paths(), *(found.path for found in files.found), "/dev/stdin"]
    with ExitStack() as stack:

        def writer(path: str) -> Callable[[str], object]:
            stream = stack.enter_context(whole_stream(path, inputs))
            return lambda line: stream.write(f"{line}\n".encode())

        keep = writer(output) if output else lambda line: write_lines([line])
        bounds: Options = {
            "lowest": lowest or 0,
            "highest": math.inf if highest is None else highest,
        }
        counts = filter_lines(model, files, keep, writer(rest) if rest else None, **bounds, **given)
    if counts.malformed and not counts.kept + counts.dropped:
        raise InputError(f"all {counts.malformed:,} records are malformed; check --field")
    log.info(
        "%s", ", ".join(f"{number:,} {verdict}" for verdict, number in counts._asdict().items())
    )
