"""Replacing many weights by codes for a few values, with the least squared error.

Steps are narrow where weights are dense, by the cube root of the density (Panter and Dite). Each
code stands for the mean of its weights, so errors cancel over a text.
"""

from typing import NamedTuple

import numpy as np

from ngramdb.common.arrays import Floats, Ints

_FINE_STEPS = 1 << 20  # Weights closer than one of these are taken as equal.
_STEPS_A_DENSITY = 1 << 10


class Quantised(NamedTuple):
    codes: Ints
    values: Floats  # By code. Their number is a power of two.


def _padded(codes: Ints, values: Floats) -> Quantised:
    size = 1 << max(len(values) - 1, 0).bit_length()
    return Quantised(codes, np.pad(values.astype(np.float32), (0, size - len(values))))


def _codes_and_values(weights: Floats, most: int) -> tuple[Ints, Floats]:
    if not len(weights):
        return np.empty(0, np.int32), np.empty(0)
    low, high = float(weights.min()), float(weights.max())
    steps = ((weights - low) * np.float32((_FINE_STEPS - 1) / (high - low or 1))).astype(np.int32)
    tallies = np.bincount(steps)
    used = tallies.nonzero()[0]
    shares = np.ones(len(used))
    if len(used) > most:
        # Each stretch gets codes by its density, and spreads them over the steps in use there.
        stretches = used // _STEPS_A_DENSITY
        shares = (np.cbrt(np.bincount(stretches, tallies[used])) / np.bincount(stretches).clip(1))[
            stretches
        ]
    wanted = ((shares.cumsum() - shares / 2) * (most / shares.sum())).astype(np.int32)
    code_of_step = np.zeros(len(tallies), np.int32)
    code_of_step[used] = np.unique(wanted, return_inverse=True)[1]
    codes = code_of_step[steps]
    return codes, np.bincount(codes, weights) / np.bincount(codes)


def quantised(logs: Floats, bits: int) -> Quantised:
    return _padded(*_codes_and_values(logs, 1 << bits))


def quantised_backoffs(backoffs: Floats, bits: int) -> Quantised:
    """Code 0 is kept for the +0 of an n-gram that is no context."""
    contexts, codes = backoffs.view(np.int32) != 0, np.zeros(len(backoffs), np.int32)
    own, values = _codes_and_values(backoffs[contexts], (1 << bits) - 1)
    codes[contexts] = own + 1
    return _padded(codes, np.array([0.0, *np.where(values.astype(np.float32), values, -0.0)]))
