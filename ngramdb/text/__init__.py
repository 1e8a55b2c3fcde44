"""From paths, streams and strings to sentences of tokens. Knows nothing of counts."""
