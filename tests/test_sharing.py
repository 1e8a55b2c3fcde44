"""Threads, processes, read-only folders and crashes."""

import multiprocessing
import os
import pickle
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest
from conftest import ROOT
from corpora import zipfian
from reference import views_of

from ngramdb import Store, StoreError, load


def add_often(location):
    with Store(location) as store:
        for _ in range(25):
            store.add("red fox\nred hen")


def test_four_processes_add_while_a_reader_sees_whole_adds_only(place):
    location = place()
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        writers = [pool.submit(add_often, location) for _ in range(4)]
        with Store(location) as store:
            store.add("red fox\nred hen")
            model = store.model("mle")
            while not all(writer.done() for writer in writers):
                assert model.probability("fox", "red") == 0.5
            for writer in writers:
                writer.result()
            assert (store.count("red fox"), store.check().ok) == (101, True)


def test_two_ingests_of_one_folder_count_it_once(place, write):
    location, start = place(), threading.Barrier(2)
    for number in range(40):
        write(f"books/{number}.txt", f"red fox {number}\n" * 200)

    def ingest(_):
        with Store(location) as store:
            start.wait()
            store.ingest("books")
            return store.count("red fox")

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ingest, range(2))) == [8000, 8000]


@pytest.mark.parametrize("in_memory", [False, True])
def test_threads_share_one_store(make, in_memory):
    store = Store() if in_memory else make()
    model = store.model("mle")

    def work(_):
        store.add("red fox\nred hen")
        return model.probability("fox", "red")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(60))) == {0.5}
    assert store.count("red") == 120


def test_a_writer_waits_its_turn_and_says_so(make, caplog):
    store = make("red fox")
    with ThreadPoolExecutor(1) as pool:
        with store.database.write():
            waiting = pool.submit(store.add, "red fox")
            for _ in range(600):
                if "waiting for another writer" in caplog.text:
                    break
                threading.Event().wait(0.05)
            assert "waiting for another writer" in caplog.text
            assert store.count("red") == 1
        waiting.result()
    assert store.count("red") == 2


def test_one_call_reads_one_state(make):
    store = make("red fox\nred hen")

    def items():
        yield "red fox"
        store.add("red jay")
        yield "red jay"

    assert store.model("mle").log_probabilities(items())[1] == float("-inf")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_models_travel_into_process_pools(make, method):
    store, in_memory = make("red fox\nred hen"), Store()
    in_memory.add("red fox\nred hen")
    store.model().compile("m.lm")
    expected = store.model().probability("fox", "red")
    with multiprocessing.get_context(method).Pool(2) as pool:
        for model in (store.model(), in_memory.model(), load("m.lm")):
            assert pool.starmap(model.probability, [("fox", "red")] * 2) == pytest.approx(
                [expected] * 2
            )
    assert len(pickle.dumps(load("m.lm"))) < 500
    store.add("red jay")
    assert store.check().ok


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_in_the_middle_of_a_read_refuses_the_file():
    with Store("s.db") as store:
        store.add(zipfian(500))
        with (
            closing(store.sql("select * from ngrams")),
            multiprocessing.get_context("fork").Pool(1) as pool,
        ):
            result = pool.apply_async(add_often, ["s.db"])
            with pytest.raises(StoreError, match="use spawn"):
                result.get()


def test_a_closed_store_is_one_file_that_opens_in_a_read_only_folder(monkeypatch):
    with Store("s.db") as store:
        store.add("red fox")
        store.add("red hen")
    assert os.listdir() == ["s.db"]
    # Permissions do not bind root, so the answer is put in the system's mouth.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    with Store("s.db") as store:
        assert store.count("red") == 2
        assert os.listdir() == ["s.db"]
        with closing(sqlite3.connect("s.db")) as owner, owner:
            owner.execute("update _grams_1 set count = 7")
        assert store.count("red") == 7


def test_ctrl_c_while_the_writing_thread_starts_stores_nothing(make, monkeypatch):
    store, start, threads = make("red fox"), threading.Thread.start, []
    before = views_of(store)

    def interrupted(thread):
        threads.append(thread)
        start(thread)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        store.add([[f"w{number}" for number in range(200_000)]])
    threads[0].join()
    assert views_of(store) == before
    assert store.check().ok


def test_the_log_does_not_grow_without_end():
    with Store("s.db") as store:
        store.add("red fox")
        store.add(zipfian(40_000, words=3000))
        for _ in range(300):
            store.add("red fox")
        assert Path("s.db-wal").stat().st_size < 5 << 20


def log_size():
    return Path("s.db-wal").stat().st_size


def test_overlapping_short_readers_do_not_let_the_log_grow():
    def read_until_done():
        with closing(sqlite3.connect("s.db")) as plain:
            while not done.is_set():
                plain.execute("begin").execute("select * from sources").fetchall()
                time.sleep(0.01)
                plain.rollback()

    done, largest = threading.Event(), 0
    with Store("s.db") as store, ThreadPoolExecutor(4) as pool:
        store.add(zipfian(20_000, words=3000))
        readers = [pool.submit(read_until_done) for _ in range(4)]
        try:
            for sentence in zipfian(600, words=3000, seed=1):
                store.add([sentence])
                largest = max(largest, log_size())
        finally:
            done.set()
        assert not any(reader.exception() for reader in readers)
    assert largest < 17 << 20


def test_a_stalled_sql_pipe_does_not_let_the_log_grow_and_loses_no_row():
    command = [sys.executable, "-m", "ngramdb", "sql", "s.db", "select * from ngrams"]
    with Store("s.db") as store:
        store.add(zipfian(20_000, words=3000))
        rows, largest = sum(store.info().ngrams), 0
        with subprocess.Popen(command, stdout=subprocess.PIPE) as stalled:
            stalled.stdout.readline()
            for sentence in zipfian(600, words=3000, seed=1):
                store.add([sentence])
                largest = max(largest, log_size())
            assert len(stalled.stdout.readlines()) == rows
    assert largest < 33 << 20


def test_another_programs_long_reader_gets_a_notice(caplog):
    with Store("s.db") as store, closing(sqlite3.connect("s.db")) as plain:
        store.add(zipfian(20_000, words=3000))
        plain.execute("begin").execute("select * from sources").fetchall()
        while log_size() < 17 << 20:
            store.add(zipfian(30, words=3000))
        assert caplog.text.count("a long read of s.db") == 1
        plain.rollback()
        for _ in range(20):
            store.add(zipfian(30, words=3000))
        assert log_size() < 9 << 20


@pytest.mark.parametrize(
    "reading",
    [
        lambda store: store.sql("select * from sources"),
        lambda store: store.sql("select * from ngrams"),
        lambda store: store.model().evaluations(["a0 b1"] * 3),
    ],
)
def test_a_backup_takes_writes_inside_a_loop_over_its_own_rows(reading):
    with Store("s.db") as store:
        store.add(zipfian(100))
        store.backup("copy.db")
    with Store("copy.db") as copy:
        for _ in islice(reading(copy), 1):
            copy.add("red fox")
        assert copy.count("red fox") == 1


def test_reading_a_backup_leaves_it_as_it_was(cli, write):
    with Store("s.db") as store:
        store.add(zipfian(100))
        store.backup("copy.db")
    before = Path("copy.db").read_bytes()
    cli("check", "copy.db")
    cli("perplexity", "copy.db", write("a.txt", "a0 b1"))
    cli("sql", "copy.db", "select * from sources")
    assert Path("copy.db").read_bytes() == before


def test_writers_are_served_in_order_of_arrival(make):
    store = make("first")
    with ThreadPoolExecutor(6) as pool, store.database.write():
        for number in range(6):
            pool.submit(store.add, "red fox", str(number))
            time.sleep(0.15)
    assert [source.name for source in store.sources()] == ["added", *"012345"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
def test_kills_interrupts_and_a_full_disk_leave_each_source_whole_or_absent():
    command = [
        sys.executable,
        ROOT / "scripts" / "stress.py",
        "--kills",
        "9",
        "--seconds",
        "3",
        "--crowd",
        "4",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
