"""Searches, association measures, concordances and plots. Knows no table layout."""
