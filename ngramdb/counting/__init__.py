"""From token ids to sorted batches of n-gram counts, in NumPy. Knows nothing of SQL."""
