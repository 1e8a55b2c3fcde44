"""Counting and scoring on a cluster of two executor processes, on loopback."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import unavailable
from corpora import text_of, zipfian
from reference import views_of

import ngramdb.spark
from ngramdb import NgramDBError, Store, UsageError

pytestmark = pytest.mark.xdist_group("spark")

SENTENCES = zipfian(3000)
LINES = text_of(SENTENCES).splitlines()


@pytest.fixture(scope="module")
def spark():
    if not (importlib.util.find_spec("pyspark") and shutil.which("java")):
        unavailable("PySpark or Java is not installed")
    import pyspark

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", os.path.dirname(pyspark.__file__))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = pyspark.sql.SparkSession.builder.master("local-cluster[2,1,1024]")
        session = builder.config("spark.ui.enabled", "false").getOrCreate()
        yield session
        session.stop()


def frame(spark, lines):
    return spark.createDataFrame(list(enumerate(lines)), "id long, text string").repartition(3)


def test_a_job_counts_as_a_local_ingest_and_never_twice(spark, make, monkeypatch):
    monkeypatch.setattr("ngramdb.spark.counting._TOKENS_A_RANGE", 10_000)
    store = make()
    ngramdb.spark.ingest(frame(spark, [*LINES[:2000], None, ""]), store, name="first")
    assert views_of(store) == views_of(make(SENTENCES[:2000]))
    ngramdb.spark.ingest(frame(spark, LINES[2000:]), store)
    assert ngramdb.spark.ingest(frame(spark, LINES[:1999:-1]), store)[0].action == "unchanged"
    assert views_of(store) == views_of(make(SENTENCES))
    assert store.check().ok
    bare = make("red fox", counts_only=True)
    ngramdb.spark.ingest(frame(spark, LINES[:50]), bare)
    assert views_of(bare) == views_of(make([["red", "fox"], *SENTENCES[:50]]))
    store.remove("first")
    assert views_of(store) == views_of(make(SENTENCES[2000:]))


def test_a_killed_executor_changes_nothing(spark, tmp_path, monkeypatch):
    marker = str(tmp_path / "killed")

    def die_once(pieces):
        if not os.path.exists(marker):
            Path(marker).touch()
            # A worker's parent is its daemon, whose parent is the executor.
            daemon = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()
            assert (
                b"CoarseGrainedExecutorBackend" in Path(f"/proc/{daemon[1]}/cmdline").read_bytes()
            )
            os.kill(int(daemon[1]), signal.SIGKILL)
            Path(marker).write_text("done")
        from ngramdb.spark.counting import _sum_range

        return _sum_range(pieces)

    monkeypatch.setattr("ngramdb.spark.counting._sum_range", die_once)
    store, local = Store(), Store()
    ngramdb.spark.ingest(frame(spark, LINES), store)
    local.add(SENTENCES)
    assert Path(marker).read_text() == "done"
    assert views_of(store) == views_of(local)


def test_jobs_and_ingests_know_each_others_files(spark, write):
    def job(path, **options):
        return ngramdb.spark.ingest_files(spark, store, [path], **options)[0].action

    store, merged = Store(), Store()
    store.ingest(write("logs/local.txt", "blue jay\n"))
    write("logs/app.log", "red fox\n")
    assert job("logs/app.log") == "added"
    Path("logs/app.log").rename("logs/app.log.1")
    write("logs/app.log", "red hen\n")
    assert [job("logs"), job("logs")] == ["added", "unchanged"]
    assert {outcome.action for outcome in store.ingest("logs")} == {"unchanged"}
    assert [store.count(word) for word in ("jay", "fox", "hen")] == [1, 1, 1]
    assert len(store.sources()) == len(list(store.sql("select * from sources"))) == 3
    merged.merge(store, store.rebuild("copy.db"))
    assert views_of(merged) == views_of(store)
    write("logs/app.log", "red hen\nred tit\n")
    with pytest.raises(NgramDBError, match="since Spark counted it"):
        store.ingest("logs")
    assert job("logs/app.log", replace=True) == "replaced"
    assert [store.count(word) for word in ("fox", "hen", "tit")] == [1, 1, 1]
    write("pair/a.txt", "owl")
    write("pair/b.txt", "emu")
    job("pair")
    with pytest.raises(NgramDBError, match="whose counts would go too"):
        job(write("pair/a.txt", "auk"), replace=True)
    assert store.check().problems == merged.check().problems == []


def test_a_bad_file_is_one_line_and_stores_nothing(spark, write):
    write("books/a.txt", b"caf\xe9")
    with pytest.raises(NgramDBError, match=r"^\S+a.txt, line 1: byte 0xe9[^\n]*$"):
        ngramdb.spark.ingest_files(spark, Store("s.db"), ["books"])
    assert not Path("s.db").exists()


def test_score_adds_a_perplexity_column(spark):
    store = Store()
    for text in (SENTENCES[:100], SENTENCES[100:]):  # The file is compiled again under its name.
        store.add(text)
        store.model().compile("m.lm")
        scored = ngramdb.spark.score(frame(spark, [*LINES[:5], None, ""]), "m.lm")
        expected = [pytest.approx(store.model().perplexity(line), rel=1e-5) for line in LINES[:5]]
        assert [row.perplexity for row in sorted(scored.collect())] == [*expected, None, None]
    with pytest.raises(UsageError, match="never overwritten"):
        ngramdb.spark.score(scored, "m.lm")


def test_the_command_line_counts_on_spark(spark, write):
    write("books/a.txt", text_of(SENTENCES))
    command = [sys.executable, "-m", "ngramdb", "ingest", "s.db", "books", "--spark", "local[2]"]
    subprocess.run(command, check=True, capture_output=True)
    local = Store()
    local.ingest("books")
    with Store("s.db") as store:
        assert views_of(store) == views_of(local)
