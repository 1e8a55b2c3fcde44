"""Commands that look into a corpus."""

from contextlib import closing
from typing import Any

import click

from ngramdb.analysis.association import MEASURES
from ngramdb.api import Files, FrozenModel, UsageError, load
from ngramdb.api.models import kind_of
from ngramdb.cli import options
from ngramdb.cli.options import open_store
from ngramdb.cli.output import show_record, show_rows

commands = click.Group()


@commands.command()
@click.argument("model")
@options.output_format
def info(model: str, style: str | None) -> None:
    """Show a store's or a model's settings and size."""
    if kind_of(model) != "store" and isinstance(frozen := load(model), FrozenModel):
        show_record(frozen.info(), style)
    else:
        show_record(open_store(model).info()._asdict(), style)


@commands.command()
@options.store
@click.argument("phrase")
@click.option("--by-source", is_flag=True, help="A row for each source; any length of phrase.")
@options.output_format
def count(store: str, phrase: str, by_source: bool, style: str | None) -> None:
    """Count an n-gram."""
    if by_source:
        show_rows(open_store(store).count_by_source(phrase), style)
    else:
        show_record({"ngram": phrase, "count": open_store(store).count(phrase)}, style)


@commands.command()
@options.store
@click.argument("pattern")
@options.limit
@click.option("--min-count", default=1, help="Leave out rarer n-grams.")
@click.option("--markers", is_flag=True, help="Let wildcards match <s> and </s>.")
@options.output_format
def search(store: str, pattern: str, style: str | None, **given: Any) -> None:
    r"""List the most frequent n-grams that fit a pattern.

    * stands for a word or a part of one, as in "the * of" or "un* *". \* is a star.
    """
    show_rows(open_store(store).search(pattern, **given), style)


@commands.command()
@options.store
@click.argument("query")
@click.option(
    "--parameter",
    "-p",
    "pairs",
    multiple=True,
    metavar="NAME=VALUE",
    help="The text for :NAME. Write NAME:=5 for a number.",
)
@options.output_format
def sql(store: str, query: str, pairs: list[str], style: str | None) -> None:
    """Run a read-only query."""
    parameters: dict[str, object] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise UsageError(f"the parameter {name!r} has no value; write {name}=VALUE")
        if name.endswith(":"):
            parameters[name[:-1]] = (click.FLOAT if "." in value else click.INT)(value)
        else:
            parameters[name] = value
    with closing(open_store(store).sql(query, parameters)) as rows:
        show_rows(rows, style)


@commands.command()
@options.store
@click.argument("word", required=False)
@click.option(
    "--measure", type=click.Choice(MEASURES), default=MEASURES[0], help="What to rank by."
)
@click.option("--min-count", default=5, help="Leave out rarer n-grams.")
@options.limit
@click.option("--against", metavar="OTHER", help="List the n-grams most typical beside this store.")
@click.option("--order", type=int, help="With --against, the n-grams' length. Default: 1.")
@options.output_format
def collocations(
    store: str,
    word: str | None,
    measure: str,
    against: str | None,
    order: int | None,
    style: str | None,
    **given: Any,
) -> None:
    """List words that go together, overall or with WORD."""
    if against is None and order in (None, 2):
        show_rows(open_store(store).collocations(word, measure=measure, **given), style)
    elif against is None:
        raise UsageError("collocations are pairs of words; --order goes with --against")
    elif word or measure != MEASURES[0]:
        raise UsageError("--against ranks all n-grams by log-likelihood; drop WORD and --measure")
    else:
        show_rows(
            open_store(store).keywords(against, 1 if order is None else order, **given), style
        )


@commands.command()
@options.store
@click.argument("phrase")
@click.option("--width", default=6, help="Tokens on each side.")
@options.limit
@options.output_format
def concordance(store: str, phrase: str, style: str | None, **given: Any) -> None:
    """Show a phrase in its context, with each line's source."""
    show_rows(open_store(store).concordance(phrase, **given), style)


@commands.command()
@options.store
@click.argument("kind", type=click.Choice(["ranks", "bigrams", "surprisal", "perplexity"]))
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@click.option("--output", "-o", required=True, metavar="FILE", help="A .png or .svg file.")
@options.smoothing
@options.reading
def plot(store: str, kind: str, inputs: list[str], output: str, **given: Any) -> None:
    """Draw ranks, bigram probabilities, surprisal or perplexity.

    INPUT is nothing for ranks, words for bigrams, a sentence for surprisal, and held-out files for
    perplexity.
    """
    if (kind == "ranks") == bool(inputs):
        raise UsageError("ranks takes no input; the other plots take words, a sentence or files")
    corpus, text = open_store(store), " ".join(inputs)
    smoothing, order, parameters = options.taken(given, "smoothing", "order", "parameters").values()
    if kind == "ranks":
        corpus.plot_ranks(output)
    elif kind == "perplexity":
        corpus.plot_perplexity(Files(*inputs, **given), output, smoothings=smoothing)
    elif kind == "bigrams":
        corpus.model(smoothing, order, **parameters).plot_bigrams(text, output)
    else:
        corpus.model(smoothing, order, **parameters).plot_surprisal(text, output)
