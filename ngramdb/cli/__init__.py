"""The command line: arguments in, tables out. It does nothing that the Python API cannot."""

import logging
import os
import sys
from collections.abc import Sequence

import click

from ngramdb import __version__
from ngramdb.cli import asking, cleaning, exchanging, inspecting, keeping
from ngramdb.common.errors import NgramDBError, without_passwords
from ngramdb.common.feedback import log
from ngramdb.common.rows import printable

AREAS = {
    "Keep": keeping.commands,
    "Inspect": inspecting.commands,
    "Ask": asking.commands,
    "Clean": cleaning.commands,
    "Exchange": exchanging.commands,
}


class _ByArea(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for area, group in AREAS.items():
            with formatter.section(area):
                rows = [(name, own.get_short_help_str(70)) for name, own in group.commands.items()]
                formatter.write_dl(rows)


@click.group(
    "ngramdb",
    _ByArea,
    commands={name: own for group in AREAS.values() for name, own in group.commands.items()},
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__)
def cli() -> None:
    """An n-gram language model that is also a database.

    STORE is a file or a PostgreSQL URL. MODEL is a store, a compiled file or an ARPA file. PATH is
    a file, a folder, or - for standard input.
    """


def _say(message: str) -> None:
    print(printable(without_passwords(message)), file=sys.stderr)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and answer its exit status."""
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with cli.make_context(
            "ngramdb", list(sys.argv[1:] if arguments is None else arguments)
        ) as context:
            cli.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "ngramdb"
        _say(f"error: {' '.join(error.format_message().split())} (see `{command} --help`)")
        return 2
    except BrokenPipeError:
        # The reader has enough, as with `| head`. Python must not try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (NgramDBError, OSError) as error:
        _say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        _say("interrupted; nothing is half stored, and the same command carries on")
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0
