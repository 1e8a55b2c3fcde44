"""Write the command and Python references from the code. A test fails when they are out of date."""

import inspect
from pathlib import Path

import click

import ngramdb
import ngramdb.decoders
import ngramdb.spark
from ngramdb.cli import AREAS

DOCS = Path(__file__).resolve().parent.parent / "docs"
MARK = "<!-- What follows is written by scripts/reference_pages.py. -->\n"


def commands() -> str:
    lines = []
    for area, group in AREAS.items():
        lines += ["", f"## {area}"]
        for name, command in group.commands.items():
            context = click.Context(command)
            usage = " ".join(command.collect_usage_pieces(context)[1:])
            lines += ["", f"### `ngramdb {name} {usage}`", "", inspect.cleandoc(command.help)]
            options = [own for own in command.params if isinstance(own, click.Option)]
            lines += ["", "| Option | Meaning |", "| --- | --- |"] * bool(options)
            lines += [f"| `{spelled(option)}` | {meaning(option)} |" for option in options]
    return "\n".join(lines) + "\n"


def spelled(option: click.Option) -> str:
    names = ", ".join([*option.opts, *option.secondary_opts])
    if isinstance(option.type, click.Choice):
        return f"{names} {{{','.join(option.type.choices)}}}"
    return names if option.is_flag else f"{names} {option.metavar or 'VALUE'}"


def meaning(option: click.Option) -> str:
    has_default = type(option.default) in (int, float, str) and option.default != ""
    text = option.help + f" Default: {option.default}." * has_default
    return text.replace("<", "\\<")


def entry(name: str, function: object, doc: str | None) -> list[str]:
    parameters = [
        own.replace(annotation=own.empty)
        for own in inspect.signature(function).parameters.values()
        if own.name != "self"
    ]
    signature = str(inspect.Signature(parameters)).replace("2.718281828459045", "e")
    return ["", f"`{name}{signature}`  ", " ".join((doc or "").split())]


def python() -> str:
    lines, seen = [], set()
    classes = [
        ngramdb.Store,
        ngramdb.LanguageModel,
        ngramdb.Model,
        ngramdb.FrozenModel,
        ngramdb.Scorer,
    ]
    for kind in [
        *classes,
        ngramdb.Mixture,
        ngramdb.Adapted,
        ngramdb.NgramLanguageModel,
        ngramdb.Files,
    ]:
        lines += ["", f"## {kind.__name__}"]
        made_by_users = kind not in classes[1:]
        lines += (
            entry(kind.__name__, kind, kind.__doc__)
            if made_by_users
            else ["", inspect.getdoc(kind)]
        )
        for name, member in inspect.getmembers(kind, inspect.isfunction):
            internal = name.startswith("_") or name in INTERNAL
            if not internal and member not in seen:
                seen.add(member)
                lines += entry(f".{name}", member, inspect.getdoc(member))
    lines += ["", "## Functions"]
    for module in (ngramdb, ngramdb.decoders, ngramdb.spark):
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                lines += entry(f"{module.__name__}.{name}", function, function.__doc__)
    return "\n".join(lines) + "\n"


# Methods that the parts of ngramdb call on each other.
INTERNAL = {
    *(
        "state",
        "held_out",
        "require_normalised",
        "warn_if_trained_on",
        "evaluations_by_runs",
        "check_min_count",
        "weighted_states",
    ),
    *("input_paths", "documents", "first_format", "sample"),
}


def pages() -> dict[Path, str]:
    generated = {DOCS / "commands.md": commands(), DOCS / "python.md": python()}
    return {
        path: path.read_text("utf-8").partition(MARK)[0] + MARK + text
        for path, text in generated.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
