"""Commands that score a stream of documents."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import click

from ngramdb.api import Files, InputError, UsageError, filter_lines
from ngramdb.api.cleaning import AddedFields, ScoredLine, Scoring
from ngramdb.api.cleaning_parquet import Target, filter_parquet, score_parquet
from ngramdb.api.exportable import Exportable
from ngramdb.api.sieve import FilterCounts
from ngramdb.cli import options
from ngramdb.cli.options import caption, open_files, open_model
from ngramdb.cli.output import show_rows, write_lines
from ngramdb.common.feedback import log
from ngramdb.common.outputs import check_target, whole_stream
from ngramdb.common.runs import EndsRun

commands = click.Group()

_COLUMNS = ("tokens", "unknown", "log_probability", "probability", "perplexity", "text")
output = click.option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
unknown_field = click.option(
    "--unknown-field", help="Add the share of unknown words to JSON or Parquet under this name."
)


def _sound(lines: Iterable[tuple[ScoredLine, object]]) -> Iterator[str]:
    for (line, _, fault), _ in lines:
        if fault:
            raise InputError(fault)
        yield line


def _report_unknown(counts: Scoring | FilterCounts, more: str = "") -> None:
    if counts.unknown:
        share = counts.unknown / counts.words
        log.info("%s", f"{counts.unknown:,} of {counts.words:,} words unknown ({share:.1%}){more}")


def _parquet_target(output: str | None) -> Target:
    if not output and sys.stdout.isatty():
        raise UsageError("Parquet comes back as Parquet; name a file for it with --output")
    return output or sys.stdout.buffer


@contextmanager
def _line_writer(
    path: str | None, model: Exportable, files: Files, ends_run: EndsRun
) -> Iterator[Callable[[Iterable[str]], object]]:
    if not path:
        yield partial(write_lines, ends_run=ends_run)
        return
    inputs = [*model.input_paths(), *(found.path for found in files.found), "/dev/stdin"]
    with whole_stream(path, inputs) as stream:
        yield lambda lines: stream.writelines(f"{line}\n".encode() for line in lines)


@commands.command()
@options.model
@options.paths
@options.reading
@click.option("--score-field", default="perplexity", help="The field to add to JSON or Parquet.")
@unknown_field
@click.option("--output", "-o", metavar="FILE", help="Write JSON Lines or Parquet here.")
@options.fragments
@options.base
@options.output_format
def score(
    score_field: str, unknown_field: str | None, output: str | None, style: str | None, **given: Any
) -> None:
    """Score each line or record, in order.

    Text gives a row for each line. JSON comes back as JSON Lines and Parquet as Parquet, with one
    more field, unless --format asks for rows.
    """
    model, files = open_model(given), open_files(given)
    scoring, markers = (
        Scoring(model, files, **given),
        {name: given[name] for name in ("bos", "eos")},
    )
    given_as = files.first_format()
    if not style and given_as == "parquet":
        target = _parquet_target(output)
        _report_unknown(
            score_parquet(model, files, target, score_field, unknown_field=unknown_field, **markers)
        )
        return
    if not style and given_as in ("jsonl", "json"):
        with _line_writer(output, model, files, scoring.has_caught_up) as write:
            write(_sound(scoring.lines(AddedFields(score_field, unknown_field))))
        _report_unknown(scoring)
        return
    if output:
        raise UsageError("--output is for JSON and Parquet; send rows to a file with >")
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
        for text, own in scoring.records()
    )
    show_rows(rows, style, caption(model, given["base"]), _COLUMNS, scoring.has_caught_up)
    _report_unknown(scoring)


@commands.command("filter")
@options.model
@options.paths
@click.option(
    "--min", "--min-perplexity", "lowest", type=float, help="The lowest perplexity to keep."
)
@click.option("--max", "--max-perplexity", "highest", type=float, help="The highest to keep.")
@click.option(
    "--percentiles",
    type=options.Numbers(float),
    metavar="LOW,HIGH",
    help="Keep these ranks of perplexity; 0,30 is the lowest 30%.",
)
@click.option(
    "--max-unknown",
    type=float,
    help="Drop a document with a larger share of unknown words. Default: 0.5; 1 with --min alone.",
)
@output
@click.option("--rest", metavar="FILE", help="Write every other line here.")
@click.option("--score-field", help="Add the perplexity to JSON or Parquet under this name.")
@unknown_field
@options.reading
def filter_(
    lowest: float | None, highest: float | None, output: str | None, rest: str | None, **given: Any
) -> None:
    """Keep the lines or records whose perplexity is within bounds."""
    if all(own is None for own in (lowest, highest, given["percentiles"], given["max_unknown"])):
        raise UsageError(
            "no bounds, so nothing would be filtered; give --max, --min or --percentiles"
        )
    if output and rest and check_target(output) == check_target(rest):
        raise UsageError("--output and --rest are the same file; give them different names")
    model, files = open_model(given), open_files(given)
    files.is_prompt = is_piped = any(found.is_stream for found in files.found)
    given |= {"lowest": lowest or 0, "highest": math.inf if highest is None else highest}
    if files.first_format() == "parquet":
        counts = filter_parquet(model, files, _parquet_target(output), rest, **given)
    else:
        with ExitStack() as stack:

            def writer(path: str | None) -> Callable[[str], object]:
                write = stack.enter_context(_line_writer(path, model, files, lambda: is_piped))
                return lambda line: write([line])

            counts = filter_lines(
                model, files, writer(output), writer(rest) if rest else None, **given
            )
    if counts.malformed and not counts.kept + counts.dropped:
        raise InputError(f"all {counts.malformed:,} records are malformed; check --field")
    log.info(
        "%s", ", ".join(f"{number:,} {verdict}" for verdict, number in counts._asdict().items())
    )
    void = f"; {counts.mostly_unknown:,} of the dropped had too many"
    _report_unknown(counts, void if counts.mostly_unknown else "")
