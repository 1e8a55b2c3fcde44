"""Errors that a user can cause. Each message is one line: the cause, then the remedy."""

import importlib
import re
from types import ModuleType

_PASSWORD = re.compile(r"(:/+[^:/\s]*:)\S+(?=@)|(password=)[^&\s]+")


def without_passwords(text: str) -> str:
    """A URL given in the wrong place would otherwise be quoted whole."""
    return _PASSWORD.sub(r"\1\2***", text)


class NgramDBError(Exception):
    """The base of every error that a user can cause."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class UsageError(NgramDBError, ValueError):
    """A call or an option makes no sense as given."""


class InputError(NgramDBError):
    """A file or a text cannot be read as what it should be."""


class NotTextError(InputError):
    """A file holds something other than text, so in a folder it is passed over."""


class EncodingError(InputError):
    """A file is not in the encoding that it was read in."""


class StoreError(NgramDBError):
    """A store cannot be opened, read or changed as asked."""


class MissingStoreError(StoreError):
    """Nothing has been written to this location yet."""


class ReadOnlyError(StoreError):
    """This user may read the store, and not change it."""


class EmptyModelError(NgramDBError):
    """A model was asked a question before it had any text."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NgramDBError(
            f"this needs {module.partition('.')[0]}, which did not import ({error}); "
            f"in ngramdb's folder, run: pip install '.[{extra}]'"
        ) from error


def require_whole_number(name: str, value: object, least: int, most: int | None = None) -> None:
    number = value.__index__() if hasattr(value, "__index__") and value is not True else None
    if number is None or number < least or (most is not None and number > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise UsageError(f"{name} must be a whole number {bounds}, not {value!r}")
