"""A store whose tokenizer was only guessed takes no text that shows the guess to be wrong."""

from ngramdb.common.errors import InputError
from ngramdb.database.database import Database
from ngramdb.database.settings import Settings
from ngramdb.text.tokenizers.base import Whitespace
from ngramdb.text.tokenizers.choice import is_running_text

_ENOUGH = 1 << 14


def may_misfit(database: Database, settings: Settings) -> bool:
    insists = database.requested.tokenizer is not None
    return settings.guessed and isinstance(settings.tokenizer, Whitespace) and not insists


def require_fit(sample: str, label: str) -> None:
    if is_running_text(sample[-_ENOUGH:], plainly=True):
        raise InputError(
            f"{label} is running text, and this store's tokenizer, guessed from earlier text, is "
            "whitespace, which would leave punctuation on its words; change it with `rebuild "
            "--tokenizer prose`, or insist with --tokenizer whitespace"
        )
