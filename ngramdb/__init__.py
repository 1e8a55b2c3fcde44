"""An n-gram language model that is also a database."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ngramdb.api import *  # noqa: F403
else:
    # Loaded on first use, so that the command line can set the interpreter up beforehand.
    def __getattr__(name: str) -> object:
        if name in ("decoders", "kenlm", "spark"):
            return import_module(f"ngramdb.{name}")
        api = import_module("ngramdb.api")
        if name not in (*api.__all__, "__all__"):
            raise AttributeError(f"module 'ngramdb' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*import_module("ngramdb.api").__all__, "__version__"]
