"""Commands that ask a model."""

from typing import Any

import click
import numpy as np

from ngramdb.api import Adapted, UsageError
from ngramdb.cli import options
from ngramdb.cli.options import caption, open_files, open_model, open_store, taken
from ngramdb.cli.output import chosen_format, show_record, show_rows, write_lines
from ngramdb.common.feedback import log
from ngramdb.model.totals import logarithm

commands = click.Group()

context = click.option(
    "--context", default="", help="The words before. Start with <s> to open a sentence."
)


@commands.command()
@options.model
@click.argument("word")
@context
@options.base
@options.output_format
def prob(word: str, context: str, base: float, style: str | None, **given: Any) -> None:
    """Give a word's probability after a context."""
    model = open_model(given)
    probability = model.probability(word, context)
    record = {"word": word, "context": context, "probability": probability}
    show_record(
        record | {"log_probability": logarithm(probability, base)}, style, caption(model, base)
    )


@commands.command()
@options.model
@options.paths
@options.reading
@options.fragments
@options.base
@options.output_format
def perplexity(style: str | None, **given: Any) -> None:
    """Give the perplexity of held-out text."""
    model, files = open_model(given), open_files(given)
    result = model.evaluate(files, **given)
    if not result.tokens:
        raise UsageError("the text has no sentences, so it has no perplexity; check the paths")
    show_record(result._asdict(), style, caption(model, given["base"]))


@commands.command()
@options.model
@click.argument("sentence")
@click.option("--steps", is_flag=True, help="A row for every order of every token.")
@options.fragments
@options.base
@options.output_format
def explain(sentence: str, steps: bool, style: str | None, **given: Any) -> None:
    """Show the counts and arithmetic behind a sentence's score."""
    model = open_model(given)
    explanation = model.explain(sentence, **given)
    show_rows(
        explanation.steps if steps else explanation.tokens, style, caption(model, given["base"])
    )
    if chosen_format(style) == "table":
        write_lines(explanation.summary())
    else:
        for line in explanation.summary():
            log.info("%s", line)


@commands.command()
@options.model
@click.argument("words", metavar="[CONTEXT]", default="")
@context
@click.option("--prefix", default="", help="What has been typed of the next word.")
@click.option("-k", "--limit", "k", default=5, help="How many words.")
@click.option("--min-count", default=1, help="Hold back words seen less often.")
@click.option("--include-end", is_flag=True, help="Let </s> be suggested.")
@options.base
@options.output_format
def predict(words: str, context: str, base: float, style: str | None, **given: Any) -> None:
    """List the most probable next words."""
    if words and context:
        raise UsageError("the context is given twice; drop --context")
    model = open_model(given)
    rows = [
        (*row, logarithm(row.probability, base)) for row in model.predict(words or context, **given)
    ]
    show_rows(rows, style, caption(model, base), ("word", "probability", "log_probability"))


@commands.command()
@options.model
@click.argument("typed", metavar="TEXT")
@click.option("-k", "--limit", "k", default=3, help="How many words.")
@click.option("--min-count", default=1, help="Hold back words seen less often.")
@options.output_format
def suggest(typed: str, style: str | None, **given: Any) -> None:
    """Complete the word that is being typed, whatever its case, accents or one slip."""
    show_rows(open_model(given).suggest(typed, **given), style)


@commands.command()
@options.model
@click.argument("prompt", default="")
@click.option("--sentences", "-n", default=1, type=click.IntRange(1), help="How many.")
@click.option("--seed", type=click.IntRange(0), help="Makes the output repeatable.")
@click.option("--max-words", default=50, help="The most words to add to the prompt.")
@click.option("--temperature", default=1.0, help="Below 1 is safer, above is wilder, 0 is greedy.")
@click.option("--top-k", type=int, help="Sample among this many best words only.")
@options.output_format
def generate(
    prompt: str, sentences: int, seed: int | None, style: str | None, **given: Any
) -> None:
    """Sample sentences, one a line."""
    model, random = open_model(given), np.random.default_rng(seed)
    lines = (model.generate(prompt, seed=random, **given) for _ in range(sentences))
    if style:
        show_rows(([line] for line in lines), style, columns=["text"])
    else:
        write_lines(lines)


@commands.command()
@options.store
@options.paths
@click.option("--smoothing", "smoothings", multiple=True, help="Only these. Default: all.")
@click.option("--order", "orders", multiple=True, type=int, help="Only these. Default: all.")
@options.reading
@options.output_format
def compare(
    store: str, smoothings: list[str], orders: list[int], style: str | None, **given: Any
) -> None:
    """Give held-out perplexity for each smoother and order."""
    show_rows(
        open_store(store).compare(open_files(given), smoothings or None, orders or None), style
    )


@commands.command()
@options.store
@options.paths
@click.option("--smoothing", help="add-k, interpolation or kneser-ney. Default: kneser-ney.")
@click.option("--order", type=int, help="Default: the store's.")
@click.option("--name", default="tuned", help="What --smoothing will call the result.")
@click.option(
    "--adapt", metavar="STORE", help="Fit the adaptation to this store, and only print it."
)
@options.reading
@options.output_format
def tune(store: str, style: str | None, **given: Any) -> None:
    """Fit a smoother to held-out text, and save it in the store."""
    choices = taken(given, "smoothing", "order", "name")
    if personal := given.pop("adapt"):
        model = open_model({"model": store, "adapt": personal, "tokenizer": None} | choices)
        assert isinstance(model, Adapted)
        model.fit(open_files(given))
        show_record({"adapt_weights": model.weights, "adapt_priors": model.priors}, style)
        return
    show_record(open_store(store).tune(open_files(given), **choices)._asdict(), style)
