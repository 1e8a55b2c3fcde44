"""Commands that make and change stores."""

import os
from typing import Any

import click

from ngramdb.api import FrozenModel, IngestError, StoreError, UsageError, load
from ngramdb.api.models import kind_of
from ngramdb.cli import options
from ngramdb.cli.options import open_store, taken
from ngramdb.cli.output import show_rows
from ngramdb.common.feedback import log
from ngramdb.sources.adding import DEFAULT_SOURCE
from ngramdb.sources.report import Report

commands = click.Group()


def show_report(report: Report, style: str | None) -> None:
    """A line of summary; the row for each source only on request."""
    if style:
        show_rows(report, style)
    log.info("%s", report.summary())


@commands.command()
@options.store
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--from", "database", metavar="URL", help="Read a database instead of files.")
@click.option("--query", metavar="SQL", help="The query that gives the text, with --from.")
@click.option(
    "--key", metavar="COLUMN", help="A column that grows, so that only new rows are read."
)
@click.option("--name", help="The name of a query's source. Default: from the URL and the query.")
@click.option("--order", type=int, help="The longest n-grams of a new store, 1 to 10. Default: 3.")
@options.tokenizing
@options.counts_only
@options.reading
@click.option("--include", multiple=True, metavar="GLOB", help="In folders, take only these files.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="In folders, leave these out.")
@options.on_change
@click.option("--dry-run", is_flag=True, help="List what would be done, and change nothing.")
@click.option("--spark", metavar="MASTER", help="Count on Spark, as one source that keeps no text.")
@options.output_format
def ingest(
    store: str, paths: list[str], spark: str | None, style: str | None, **given: Any
) -> None:
    """Count text into a store, doing only the work that is new."""
    target = open_store(store, **taken(given, "order", *options.TOKENIZING, "counts_only"))
    querying = taken(given, "database", "query", "key", "name")
    if any(querying.values()):
        querying |= taken(given, "field", "replace", "keep_both")
        if (
            paths
            or spark
            or any(given.values())
            or not (querying["database"] and querying["query"])
        ):
            raise UsageError("give --from and --query together, and no paths or options for files")
        show_report(target.ingest_query(**querying), style)
        return
    if not paths:
        raise click.UsageError("Missing argument 'PATH...', or else --from and --query.")
    if spark and not given.pop("dry_run"):
        from ngramdb.spark import ingest_files
        from ngramdb.spark.session import new_session

        with new_session(spark) as session:
            show_report(ingest_files(session, target, paths, **given), style)
        return
    if spark:
        raise UsageError("--dry-run lists the files without Spark; leave out --spark")
    dry_run, failures = given["dry_run"], []
    try:
        report = target.ingest(*paths, **given)
    except IngestError as error:
        report = error.report
        failures = [outcome.note for outcome in report if outcome.action == "failed"]
    if dry_run:
        show_rows(
            [(row.source, row.action, row.note) for row in report],
            style,
            None,
            ("source", "action", "note"),
        )
    elif len(failures) < len(report) or not report:
        show_report(report, style)
    for failure in failures:
        log.error("error: %s", failure)
    if failures:
        raise click.exceptions.Exit(1)


@commands.command()
@options.store
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
@click.option("--source", default=DEFAULT_SOURCE, help="The name to keep it under.")
@click.option("--keep-last", type=int, help="Forget all but this many of the source's sentences.")
@click.option("--order", type=int, help="The longest n-grams of a new store, 1 to 10. Default: 3.")
@options.tokenizing
def add(store: str, texts: list[str], **given: Any) -> None:
    """Count the text that is given here, however often it has been counted before."""
    for text in texts:
        if text == "-" or os.path.isfile(text):
            raise UsageError(f"{text} is a file, and add takes the text itself; use ingest")
    target = open_store(store, **taken(given, "order", *options.TOKENIZING))
    target.add("\n\n".join(texts), **given)


@commands.command()
@options.store
@options.output_format
def sources(store: str, style: str | None) -> None:
    """List what a store was made from."""
    show_rows(open_store(store).sources(), style)


@commands.command()
@options.store
@click.argument("names", metavar="SOURCE...", nargs=-1, required=True)
@options.output_format
def remove(store: str, names: list[str], style: str | None) -> None:
    """Take out sources by name, path or folder, or a tuned model."""
    show_report(open_store(store).remove(*names), style)


@commands.command()
@options.store
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
@options.output_format
def erase(store: str, texts: list[str], style: str | None) -> None:
    """Turn a secret word or phrase into <unk>, for good."""
    show_rows(open_store(store).erase(*texts), style)


@commands.command()
@click.argument("out")
@click.argument("stores", metavar="STORE...", nargs=-1, required=True)
@options.on_change
@options.output_format
def merge(out: str, stores: list[str], style: str | None, **given: bool) -> None:
    """Add stores to OUT, which is created if need be."""
    show_report(open_store(out).merge(*stores, **given), style)


@commands.command()
@options.store
@click.argument("out")
@click.option("--order", type=int, help="The new store's order. Default: the same.")
@click.option("--tokenizer", help="Split the text again with this one, as for `ingest`.")
@click.option("--lowercase/--no-lowercase", default=None, help="Fold letter case, or restore it.")
@options.language
@click.option("--vocabulary", metavar="FILE", help="Keep only these words, one a line.")
@click.option("--vocabulary-size", type=int, help="Keep only this many of the most frequent words.")
@click.option("--min-count", type=int, help="Keep only the words seen this often.")
@options.counts_only
def rebuild(store: str, out: str, counts_only: bool | None, **given: Any) -> None:
    """Recount into a new store, with another order, tokenizer or vocabulary."""
    with open_store(store).rebuild(out, counts_only=bool(counts_only), **given) as rebuilt:
        info = rebuilt.info()
    log.info("wrote %s: order %d, vocabulary %s", info.store, info.order, f"{info.vocabulary:,}")


@commands.command()
@options.store
def check(store: str) -> None:
    """Recount a store and report any difference."""
    if kind_of(store) != "store" and isinstance(load(store), FrozenModel):
        click.echo("ok")  # Loading has verified it.
        return
    result = open_store(store).check()
    if not result.recounted:
        log.warning("no tokens were kept to recount, so the counts were checked against each other")
    for problem in result.problems:
        log.error("%s", problem)
    if not result.ok:
        remedy = "`rebuild` recounts it into a new one" if result.recounted else "restore a backup"
        raise StoreError(f"{store} is damaged; {remedy}")
    click.echo("ok")


@commands.command()
@options.store
@click.argument("out")
@options.counts_only
def backup(store: str, out: str, counts_only: bool | None) -> None:
    """Copy a store, even while it is in use."""
    open_store(store).backup(out, counts_only=bool(counts_only))
