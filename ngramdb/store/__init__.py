"""Schema, transactions, sources and lookups: all of the SQL. Knows nothing of smoothing."""
