"""Counting and scoring on Spark. Executors need ngramdb installed."""

from ngramdb.spark.counting import ingest, ingest_files
from ngramdb.spark.scoring import score

__all__ = ["ingest", "ingest_files", "score"]
