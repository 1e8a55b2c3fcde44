"""Scoring, prediction, generation, explanation, tuning and mixing. Knows no table layout."""
