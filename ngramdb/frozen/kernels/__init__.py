"""The inner loops of frozen models, compiled by Numba on first use.

A damaged file must not crash them. So every search is bounded, and every number that comes from
a file is checked or clamped before it is used as an index.
"""

from ngramdb.frozen.kernels import arpa_lines, backoff, hashing, leaders, packing, stepping, text
from ngramdb.frozen.kernels.machine import entry_point

__all__ = [
    "arpa_lines",
    "backoff",
    "entry_point",
    "hashing",
    "leaders",
    "packing",
    "stepping",
    "text",
]
