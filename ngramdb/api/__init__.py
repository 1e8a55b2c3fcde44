"""The public classes, which check their arguments and put the parts together."""

from ngramdb.api.cleaning import filter_lines, score_lines
from ngramdb.api.cleaning_parquet import filter_parquet, score_parquet
from ngramdb.api.combined import Adapted, Mixture
from ngramdb.api.models import FrozenModel, Model, load
from ngramdb.api.store import Store
from ngramdb.api.textbook import NgramLanguageModel
from ngramdb.common.errors import (
    EmptyModelError,
    InputError,
    MissingStoreError,
    NgramDBError,
    StoreError,
    UsageError,
)
from ngramdb.model.base import LanguageModel
from ngramdb.model.scorer import Scorer
from ngramdb.model.totals import Evaluation
from ngramdb.sources.report import IngestError
from ngramdb.text.arguments import Files

__all__ = [
    "Adapted",
    "EmptyModelError",
    "Evaluation",
    "Files",
    "FrozenModel",
    "IngestError",
    "InputError",
    "LanguageModel",
    "MissingStoreError",
    "Mixture",
    "Model",
    "NgramDBError",
    "NgramLanguageModel",
    "Scorer",
    "Store",
    "StoreError",
    "UsageError",
    "filter_lines",
    "filter_parquet",
    "load",
    "score_lines",
    "score_parquet",
]
