"""Threads, processes, read-only folders and crashes."""

import multiprocessing
import os
import pickle
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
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
        store.add("red fox")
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


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
def test_kills_interrupts_and_a_full_disk_leave_each_source_whole_or_absent():
    command = [sys.executable, ROOT / "scripts" / "stress.py", "--kills", "9", "--seconds", "2"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
