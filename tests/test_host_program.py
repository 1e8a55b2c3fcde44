"""Whatever the program around ngramdb does with a store's file, no write that returned is lost."""

import hashlib
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import ngramdb
from ngramdb import NgramDBError, Store, StoreError


def elsewhere(*arguments, stdin=""):
    command = [sys.executable, "-m", "ngramdb", *arguments]
    subprocess.run(command, input=stdin, text=True, check=True, capture_output=True)


def plain_reader_elsewhere():
    program = "import sqlite3; sqlite3.connect('in/s.db').execute('select * from sources')"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture(autouse=True)
def store_of_one_word():
    Path("in").mkdir()
    with Store("in/s.db") as store:
        store.add("one")


def assert_nothing_is_lost(store):
    elsewhere("count", "in/s.db", "one")
    plain_reader_elsewhere()
    store.add("three")
    elsewhere("ingest", "in/s.db", "-", stdin="four")
    store.add("five")
    store.close()
    with Store("in/s.db") as again:
        assert [again.count(word) for word in ("one", "two", "three", "four", "five")] == [1] * 5
        assert again.check().ok


@pytest.mark.parametrize(
    "meddle",
    [
        lambda: shutil.copy("in/s.db", "copy.db"),
        lambda: hashlib.sha256(Path("in/s.db").read_bytes()),
        lambda: shutil.copytree("in", "copy"),
        lambda: (Store("in/s.db").close(), Path("in/s.db").read_bytes()),
    ],
    ids=["copy", "hash", "copy the folder", "close a second store"],
)
def test_an_open_store_may_be_read_as_a_file(meddle):
    store = Store("in/s.db")
    store.add("two")
    meddle()
    assert_nothing_is_lost(store)
    assert [path.name for path in Path("in").iterdir()] == ["s.db"]


def test_ngramdb_leaves_the_locks_of_the_programs_own_connection_alone(write):
    write("in/a.txt", "red fox")
    with closing(sqlite3.connect("in/s.db")) as own:
        own.execute("select * from sources").fetchall()
        ngramdb.load("in/s.db").database.close()
        other = Store()
        other.ingest("in")
        Store(tokenizer="in/s.db")
        for mistake in (
            lambda: other.ingest("in/s.db"),
            lambda: other.ingest("in/s.db-shm"),
            lambda: other.import_counts("in/s.db"),
            lambda: other.export_counts("in/s.db"),
            lambda: Store(tokenizer="in/s.db-shm"),
        ):
            with pytest.raises(NgramDBError):
                mistake()
        plain_reader_elsewhere()
        assert Path("in/s.db-wal").exists()
        store = Store("in/s.db")
        store.add("two")
        assert_nothing_is_lost(store)


def test_a_connection_that_lost_its_log_earlier_makes_writes_fail_and_not_vanish():
    with closing(sqlite3.connect("in/s.db")) as own:
        own.execute("select * from sources").fetchall()
        Path("in/s.db").read_bytes()
        plain_reader_elsewhere()
        with pytest.raises(StoreError, match="close every connection"):
            Store("in/s.db").add("two")
    store = Store("in/s.db")
    store.add("two")
    assert_nothing_is_lost(store)


def test_a_write_to_a_deleted_log_does_not_return():
    with Store("in/s.db") as store:
        Path("in/s.db-wal").unlink()
        with pytest.raises(StoreError, match="was deleted"):
            store.add("two")


def test_a_first_load_is_not_there_to_be_meddled_with_until_it_is_whole(monkeypatch):
    def look(update):
        assert not Path("new.db").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr("ngramdb.counts.update.CountUpdate.finish", look)
    with Store("new.db") as store, pytest.raises(KeyboardInterrupt):
        store.add("red fox")
    assert [path.name for path in Path().iterdir()] == ["in"]


def test_commits_ask_for_a_full_flush():
    with Store("in/s.db") as store, store.database.write() as transaction:
        run = transaction.connection.direct.run
        assert (run("PRAGMA fullfsync"), run("PRAGMA synchronous")) == ([(1,)], [(3,)])
