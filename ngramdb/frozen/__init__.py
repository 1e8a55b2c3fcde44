"""A frozen model in arrays: estimating, pruning, mixing, ARPA files and compiled scoring."""
