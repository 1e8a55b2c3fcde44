"""What the counts were made from: putting sources in, taking them out, and checking them."""
