"""From documents to sentences of token ids."""
