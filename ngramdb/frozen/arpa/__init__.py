"""ARPA files, the text format in which toolkits exchange back-off models."""
