"""From bytes to documents: files, folders, and a small module for each format."""
