"""Reading and changing the count tables. Knows nothing of where the text came from."""
