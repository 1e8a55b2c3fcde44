"""The formulas, each written once, over arrays. Knows nothing of where the counts come from.

To add a smoother, subclass `Smoother` and list it here.
"""

from ngramdb.smoothing.base import Smoother
from ngramdb.smoothing.classic import (
    Absolute,
    AddK,
    Interpolation,
    MaximumLikelihood,
    StupidBackoff,
    WittenBell,
)
from ngramdb.smoothing.katz import Katz
from ngramdb.smoothing.kneser_ney import KneserNey

SMOOTHERS: dict[str, type[Smoother]] = {
    smoother.name: smoother
    for smoother in (
        MaximumLikelihood,
        AddK,
        Interpolation,
        WittenBell,
        Absolute,
        Katz,
        StupidBackoff,
        KneserNey,
    )
}
