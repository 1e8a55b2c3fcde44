"""Commands that write and read other tools' files."""

import os
from typing import Any

import click

from ngramdb.api import Files, Mixture, UsageError
from ngramdb.api.models import kind_of
from ngramdb.cli import options
from ngramdb.cli.keeping import show_report
from ngramdb.cli.options import open_model, open_store, taken
from ngramdb.common.feedback import log
from ngramdb.text.formats.files import content_suffix

commands = click.Group()

_KIND_BY_SUFFIX = {".counts": "counts", ".csv": "counts", ".tsv": "counts", ".vocab": "vocabulary"}

by_entropy = options.together(
    click.option("--entropy", type=float, help="Prune by relative entropy, as in 1e-8."),
    click.option("--max-ngrams", type=int, help="Prune by relative entropy to this many n-grams."),
)
pruning = options.together(
    click.option(
        "--prune", type=options.Numbers(int), help="Drop counts up to these, by order, as in 0,0,1."
    ),
    by_entropy,
    click.option("--vocabulary", metavar="FILE", help="Keep only the words of this list."),
)


def _written(path: str, sizes: list[int]) -> None:
    log.info("wrote %s; n-grams by order: %s", path, "; ".join(f"{size:,}" for size in sizes))


@commands.command()
@options.model
@click.argument("out")
@click.option(
    "--as",
    "kind",
    type=click.Choice(["arpa", "counts", "vocabulary"]),
    help="Default: counts for .counts, .csv and .tsv, vocabulary for .vocab, else ARPA.",
)
@pruning
def export(out: str, kind: str | None, **given: Any) -> None:
    """Write an ARPA file, the counts or the vocabulary."""
    kind = kind or _KIND_BY_SUFFIX.get(content_suffix(out), "arpa")
    if kind == "arpa":
        _written(out, open_model(given).export_arpa(out, **given))
        return
    if kind_of(location := given["model"]) != "store" or given["adapt"]:
        if kind == "counts":
            raise UsageError("only a store has counts to export; give the store alone")
        model = open_model(given)
        if any(given.values()):
            raise UsageError("pruning options are for ARPA; drop them to export the vocabulary")
        model.export_vocabulary(out)
        log.info("wrote the vocabulary to %s; tokenizer: %s", out, model.tokenizer)
        return
    del given["model"]
    if any(given.values()):
        raise UsageError(f"model and pruning options are for ARPA; drop them to export the {kind}")
    store = open_store(location)
    (store.export_counts if kind == "counts" else store.export_vocabulary)(out)
    log.info("wrote the %s to %s; tokenizer: %s", kind, out, store.database.settings.tokenizer)


@commands.command("import")
@options.store
@options.paths
@click.option("--order", type=int, help="A new store's order. Default: the longest n-gram's.")
@options.tokenizing
@options.encoding
@click.option("--name", help="The source's name. Default: the first path.")
@options.on_change
@options.output_format
def import_(store: str, paths: list[str], style: str | None, **given: Any) -> None:
    """Add count files to a store, as one source."""
    target = open_store(store, **taken(given, "order", *options.TOKENIZING))
    show_report(target.import_counts(*paths, **given), style)


@commands.command("compile")
@options.model
@click.argument("out")
@click.option("--compact", is_flag=True, help="A ninth of the size, with rounded weights.")
@pruning
def compile_(out: str, **given: Any) -> None:
    """Write a snapshot that opens at once and scores fastest."""
    _written(out, open_model(given).compile(out, **given))


@commands.command()
@click.argument("out")
@click.argument("locations", metavar="MODEL...", nargs=-1, required=True)
@click.option("--weights", type=options.Numbers(float), help="One for each model. Default: equal.")
@click.option("--fit", metavar="PATH", help="Fit the weights to this held-out text.")
@click.option("--smoothing", help="For the stores among the models. Default: kneser-ney.")
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
@options.tokenizing
@options.arpa_encoding
@by_entropy
def mix(
    out: str, locations: list[str], weights: list[float] | None, fit: str | None, **given: Any
) -> None:
    """Mix models into one normalised ARPA file.

    It is exact on the n-grams that some model lists, and backs off for the rest.
    """
    if not given.pop("overwrite") and os.path.exists(out):
        raise UsageError(f"{out} exists, and OUT comes first; use a new name, or --overwrite")
    if len(locations) < 2 or (weights and fit):
        raise UsageError("give OUT, then two or more models, then either --weights or --fit")
    splitting, smoothing = (
        taken(given, *options.TOKENIZING, "arpa_encoding"),
        given.pop("smoothing"),
    )
    kinds, models = {location: kind_of(location) for location in locations}, {}
    for_arpa = splitting
    # ARPA files come last, and take the tokenizer of a model that has one.
    for location in sorted(kinds, key=lambda location: kinds[location] == "arpa"):
        choices = for_arpa if kinds[location] == "arpa" else splitting
        if kinds[location] == "store":
            choices = choices | {"smoothing": smoothing}
        model = models[location] = open_model({"model": location, **choices})
        for_arpa = splitting | {"tokenizer": model.tokenizer}
    mixture = Mixture([models[location] for location in locations], weights)
    if fit:
        mixture.fit(Files(fit))
    log.info("weights: %s", ", ".join(f"{weight:.4f}" for weight in mixture.weights))
    _written(out, mixture.export_arpa(out, **given))
