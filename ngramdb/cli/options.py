"""The options that several commands share, and turning them into objects."""

import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

import click

from ngramdb.api import Adapted, Files, Model, Store, load
from ngramdb.api.exportable import Exportable
from ngramdb.api.models import kind_of
from ngramdb.cli.output import FORMATS
from ngramdb.common.errors import EncodingError, UsageError
from ngramdb.text.formats import documents

F = TypeVar("F", bound=Callable[..., Any])
Options = dict[str, Any]


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


class Numbers(click.ParamType):  # type: ignore[type-arg]  # It is generic only from Click 8.4.
    name = "N,N,…"

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return [self._kind(part) for part in value.replace(",", " ").split()]
        except ValueError:
            self.fail(f"{value!r} is not a list of numbers with commas between them", param, ctx)


def _base(context: click.Context, parameter: click.Parameter, value: str) -> float:
    return math.e if value == "e" else click.FLOAT(value, parameter, context)


def _parameters(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> Options:
    parsed = {}
    for name, _, text in (value.partition("=") for value in values):
        try:
            parsed[name] = json.loads(f"[{text}]" if "," in text and text[0] != "[" else text)
        except ValueError:
            raise click.BadParameter("write NAME=NUMBER or NAME=N,N,…, as in k=0.1") from None
    return parsed


def flag(*names: str, help: str) -> Callable[[F], F]:
    """On, or else left to the store."""
    return click.option(*names, is_flag=True, default=None, help=help)


store = click.argument("store")
paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
output_format = click.option(
    "--format",
    "style",
    type=click.Choice(FORMATS),
    help="Default: a table in a terminal, else TSV.",
)
limit = click.option(
    "--limit",
    default=20,
    type=click.IntRange(0),
    callback=lambda _, __, value: value or None,
    help="The most rows to show; 0 shows all.",
)
encoding = click.option(
    "--encoding", help="For files that are not UTF-8 and have no byte order mark."
)
reading = together(
    encoding,
    click.option(
        "--field", help="The text's field, column or element, if not `text`; a.b is nested."
    ),
    click.option(
        "--input-format",
        type=click.Choice(list(documents.FORMATS)),
        help="Default: by name and content.",
    ),
    click.option(
        "--wrapped/--no-wrapped",
        default=None,
        help="Whether prose is hard-wrapped. Default: judged.",
    ),
)
on_change = together(
    click.option("--replace", is_flag=True, help="Count only the new version of a changed source."),
    click.option("--keep-both", is_flag=True, help="Count both versions of a changed source."),
)
language = click.option(
    "--language", metavar="CODE", help="The text's, as in de. Default: guessed."
)
arpa_encoding = click.option("--arpa-encoding", help="For an ARPA file that is not UTF-8.")
TOKENIZING = ("tokenizer", "lowercase", "language")
tokenizing = together(
    click.option(
        "--tokenizer",
        help="For a new store or ARPA: whitespace, prose, chars, verbatim, a tokenizer.json, a "
        "sentencepiece model, or another model's path.",
    ),
    flag("--lowercase", help="For a new store or ARPA: fold letter case."),
    language,
)
counts_only = flag("--counts-only", help="Keep no tokens in the new store.")
smoothing = together(
    click.option("--smoothing", help="A smoother or a tuned model's name. Default: kneser-ney."),
    click.option(
        "--order", type=int, help="Answer as a model of this order. Default: the store's."
    ),
    click.option(
        "--parameter",
        "-p",
        "parameters",
        multiple=True,
        callback=_parameters,
        metavar="NAME=VALUE",
        help="A smoother's parameter, as in k=0.1.",
    ),
)
adapt = click.option(
    "--adapt",
    metavar="STORE",
    help="Adapt the model to this personal store; -p adapt_weights and adapt_priors set how.",
)
model = together(click.argument("model"), smoothing, adapt, tokenizing, arpa_encoding)
base = click.option("--base", default="e", callback=_base, help="The base of logarithms.")
fragments = together(
    click.option("--bos/--no-bos", default=True, help="Start each item with <s>."),
    click.option("--eos/--no-eos", default=True, help="End each item with </s>."),
)


def taken(options: Options, *names: str) -> Options:
    return {name: options.pop(name) for name in names if name in options}


def open_store(location: str, **settings: Any) -> Store:
    """Closed when the command ends."""
    return click.get_current_context().with_resource(Store(location, **settings))


def open_model(options: Options) -> Exportable:
    """Takes the model's options out of `options`."""
    choices = taken(options, "smoothing", "order", *TOKENIZING)
    parameters = options.pop("parameters", {})
    if reserved := parameters.keys() & {*choices, "location", "encoding", "threads"}:
        raise UsageError(f"{min(reserved)} is not a smoother's parameter; see --help")
    encoding, location = options.pop("arpa_encoding", None), options.pop("model")
    personal = (given := options.pop("adapt", None)) and open_store(given)
    if personal:
        how = taken(parameters, "adapt_weights", "adapt_priors")
        tokenizer = personal.database.require_store().tokenizer
        if kind_of(location) == "arpa":
            choices["tokenizer"] = choices["tokenizer"] or tokenizer
    try:
        opened = load(location, encoding=encoding, **choices, **parameters)
    except EncodingError as error:
        raise EncodingError(str(error).replace("--encoding", "--arpa-encoding")) from error
    if isinstance(opened, Model):
        click.get_current_context().call_on_close(opened.database.close)
    if personal:
        return Adapted(
            opened, personal, **{name.removeprefix("adapt_"): own for name, own in how.items()}
        )
    return opened


def open_files(options: Options) -> Files:
    return Files(
        *options.pop("paths"), **taken(options, "encoding", "field", "input_format", "wrapped")
    )


def caption(opened: Exportable, log_base: float) -> str:
    shown = "e" if log_base == math.e else f"{log_base:g}"
    return f"{opened.smoothing}, order {opened.order}, base {shown}"
