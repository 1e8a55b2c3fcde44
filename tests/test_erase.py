"""Erasing a secret takes all of it, nothing else, and leaves no byte behind."""

import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from corpora import zipfian
from reference import views_of

from ngramdb import Store, StoreError


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path().glob("s.db*"))


@pytest.fixture
def careless():
    """A store on an SQLite that leaves deleted bytes where they are, as most builds do."""
    engine = sa.create_engine("sqlite:///s.db")
    sa.event.listen(engine, "connect", lambda own, _: own.execute("PRAGMA secure_delete = OFF"))
    with Store(engine) as store:
        yield store
    engine.dispose()


def test_erase_takes_whole_words_in_any_case(make):
    store = make("my Hunter2, is hunter2\npw=HUNTER2 hunter22 xhunter2")
    assert store.erase("hunter2") == [("Hunter2,", 1), ("hunter2", 1), ("pw=HUNTER2", 1)]
    assert views_of(store) == views_of(make("my <unk> is <unk>\n<unk> hunter22 xhunter2"))
    assert store.erase("my", "hunter2") == [("my", 1)]


def test_erase_takes_a_combining_mark_as_part_of_a_word(make):
    assert make("राम रामायण").erase("राम") == [("राम", 1)]


def test_a_character_store_refuses_erase(make):
    with pytest.raises(StoreError, match="many tokens"):
        make("secret", tokenizer="chars").erase("s")


@pytest.mark.parametrize("counts_only", [False, True])
def test_growth_does_not_bring_an_erased_word_back(write, counts_only):
    with Store("first.db") as first:
        first.ingest(write("log.txt", "a hunter2\nmy hunter2 is"))
        first.erase("hunter2")
        first.backup("s.db", counts_only=counts_only)
    with Store("s.db") as store, Store() as fresh:
        store.ingest(write("log.txt", "a hunter2\nmy hunter2 is long\nmy fox\n"))
        fresh.add("a <unk>\nmy <unk> is long\nmy fox")
        assert views_of(store) == views_of(fresh)
    assert b"hunter2" not in Path("s.db").read_bytes()


@pytest.mark.parametrize(
    ("tokenizer", "secret", "text", "left"),
    [
        (
            "prose",
            "jane.doe@example.com",
            "Mail Jane.Doe@example.com now. Jane is an example.",
            "Mail <unk> now. Jane is an example.",
        ),
        (
            "prose",
            "John Smith",
            "John Smith's hat. John met Smith.",
            "<unk> <unk> hat. John met Smith.",
        ),
        ("prose", "张伟", "张伟说，张三很伟大。", "<unk><unk>说，张三很伟大。"),
        ("prose", "(555) 0100", "Call (555) 0100 (or 555).", "Call <unk><unk><unk><unk> (or 555)."),
        (
            "prose",
            "sk-abc123",
            "Bearer%20sk-abc123 密码是sk-abc123请",
            "Bearer%<unk> 密码是<unk>请",
        ),
        ("whitespace", "sk-abc123", "a Bearer%20sk-abc123 密码是sk-abc123请保密", "a <unk> <unk>"),
        ("whitespace", "sk-abc123", r"key:\nsk-abc123 sk-abc1234", "<unk> sk-abc1234"),
        ("whitespace", "John Smith", "(john  SMITH, John Smithy", "<unk> <unk> John Smithy"),
        ("whitespace", "no no", "no no no yes no", "<unk> <unk> <unk> yes no"),
        ("whitespace", "John\nSmith", "see John\nSmith there", "see <unk>\n<unk> there"),
    ],
)
def test_erase_takes_a_run_of_tokens_and_leaves_its_parts(make, tokenizer, secret, text, left):
    store = make(text, tokenizer=tokenizer)
    assert store.erase(secret)
    assert views_of(store) == views_of(make(left, tokenizer=tokenizer))
    assert store.check().problems == []


def test_a_run_is_found_where_a_long_text_was_cut_into_chunks(make):
    store = make([["Mr", "."], ["Kim", "left"]] * 3000 + [["Kim"]], tokenizer="prose")
    assert store.erase("Mr. Kim") == [("Mr. Kim", 3000)]
    assert (store.count("Kim"), store.count("left"), store.check().ok) == (1, 3000, True)


def test_whatever_still_holds_the_text_is_listed_with_a_remedy_that_works(make, write, caplog):
    store = make("my sk-abc123 xsk-abc123\nsee John\nSmith there")
    store.ingest(write("John_Smith.txt", "red fox"))
    store.tune("my red fox", "add-k", name="for-sk-abc123")
    remaining = store.erase("sk-abc123", "John Smith").remaining
    assert [(row.kind, row.name) for row in remaining] == [
        ("source", str(Path("John_Smith.txt").resolve())),
        ("tuned model", "for-sk-abc123"),
        ("phrase", "John\nSmith"),
        ("token", "xsk-abc123"),
    ]
    assert "`erase xsk-abc123`" in caplog.text
    store.remove(*(row.name for row in remaining[:2]))
    store.erase(*(row.name for row in remaining[2:]))
    assert store.erase("sk-abc123", "John Smith").remaining == []
    assert views_of(store) == views_of(make("my <unk> <unk>\nsee <unk>\n<unk> there"))


@pytest.mark.parametrize("before", [None, "remove", "subtract"])
def test_erased_bytes_are_in_neither_the_file_nor_its_log(careless, before):
    careless.add(zipfian(500))
    careless.add("my hunter2 is secret", "chat")
    careless.add(zipfian(500, words=3000, seed=1))
    if before:
        getattr(careless, before)("chat" if before == "remove" else "my hunter2 is secret")
    with Store("s.db") as reader:
        assert reader.count("hunter2") == (not before)
        assert b"hunter2" in stored_bytes()
        careless.erase("hunter2")
        assert b"hunter2" not in stored_bytes()
        assert reader.count("my <unk> is") == (not before)


@pytest.mark.parametrize("dies_in", ["VACUUM", "PRAGMA wal_checkpoint"])
def test_an_interrupted_erase_is_finished_by_the_next(careless, cli, dies_in):
    careless.add([*zipfian(300), ["my", "hunter2"]])
    program = """
import os, sys, sqlalchemy, ngramdb
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
def watch(connection, _):
    connection.set_trace_callback(lambda sql: sys.argv[1] in sql and os.kill(os.getpid(), 9))
ngramdb.Store("s.db").erase("hunter2")
"""
    assert subprocess.run([sys.executable, "-c", program, dies_in]).returncode == -signal.SIGKILL
    assert careless.count("hunter2") == 0
    assert b"hunter2" in stored_bytes()
    assert "erase was interrupted" in cli("check", "s.db").err
    assert "erase was interrupted" in careless.info().notes[-1]
    cli("erase", "s.db", "hunter2")
    assert b"hunter2" not in stored_bytes()
    assert cli("check", "s.db").err == ""


@pytest.mark.parametrize(
    ("tokenizer", "start", "more", "left"),
    [
        ("whitespace", "pw hunter2zz", ", ok", "pw <unk> ok"),
        ("whitespace", "pw hunter2zz", "9\nhunter2zz", "pw <unk>\nhunter2zz"),
        ("prose", "The pw hunter2zz", "'s gone.", "The pw <unk> gone."),
    ],
)
def test_an_erased_last_token_stays_erased_as_it_goes_on(make, write, tokenizer, start, more, left):
    store = make(tokenizer=tokenizer)
    store.ingest(write("log.txt", start))
    store.erase("hunter2zz")
    store.ingest(write("log.txt", start + more))
    assert views_of(store) == views_of(make(left, tokenizer=tokenizer))


def test_an_unfinished_word_outside_a_closed_vocabulary_is_not_taken_for_erased(make, place, write):
    with make("red fox").rebuild(place(), vocabulary=["red", "fox"]) as store:
        store.ingest(write("log.txt", "red f"))
        store.ingest(write("log.txt", "red fox"))
        assert store.count("red fox") == 2


@pytest.mark.parametrize("kind", ["counts only", "imported"])
def test_without_tokens_a_word_is_erased_and_a_phrase_refused(make, kind):
    text = "John Smith has hunter2\nJohn met Smith"
    store = make(text, counts_only=True)
    if kind == "imported":
        store.export_counts("c.counts")
        (store := make()).import_counts("c.counts")
    with pytest.raises(StoreError, match="exactly, so nothing was erased"):
        store.erase("hunter2", "John Smith")
    assert views_of(store) == views_of(make(text))
    assert store.erase("hunter2", "Smith John") == [("hunter2", 1)]
    assert views_of(store) == views_of(make(text.replace("hunter2", "<unk>")))
    assert store.check().problems == []


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("kind", ["same", "grown", "imported"])
def test_a_merge_keeps_the_erasures_of_both_copies(make, write, careless, direction, kind):
    left, right, text = make(), make(), "my hunter2 and swordfish"
    if kind == "imported":
        make(text).export_counts("c.counts")
        left.import_counts("c.counts"), right.import_counts("c.counts")
    else:
        left.ingest(write("a.txt", text))
        right.ingest(write("a.txt", text := text + "es too" * (kind == "grown")))
    left.erase("swordfish")
    right.erase("hunter2")
    careless.merge(*[left, right][::direction])
    assert views_of(careless) == views_of(make("my <unk> and <unk>" + " too" * (kind == "grown")))
    assert b"hunter2" not in stored_bytes()
    assert b"swordfish" not in stored_bytes()
    assert careless.check().problems == []


def test_erase_does_not_wait_for_the_callers_own_rows(careless):
    careless.add([*zipfian(500), ["my", "hunter2"]])
    expected = list(careless.sql("select * from ngrams"))
    rows = careless.sql("select * from ngrams")
    first = next(rows)
    careless.erase("hunter2")
    assert b"hunter2" not in stored_bytes()
    assert [first, *rows] == expected


def test_erase_copies_no_page_while_another_program_has_the_write_lock():
    """It takes the lock just as erase starts to empty the log."""
    engine, statements = sa.create_engine("sqlite:///s.db"), []
    other = sqlite3.connect("s.db", check_same_thread=False, isolation_level=None)

    def trace(sql):
        statements.append((sql, other.in_transaction))
        if sql == "PRAGMA busy_timeout = 0":
            other.execute("begin immediate")
            pool.submit(lambda: (time.sleep(0.3), other.execute("commit")))

    sa.event.listen(engine, "connect", lambda own, _: own.set_trace_callback(trace))
    with ThreadPoolExecutor(1) as pool, Store(engine) as store, closing(other):
        store.add("my hunter2")
        store.erase("hunter2")
        assert b"hunter2" not in stored_bytes()
    engine.dispose()
    assert "PRAGMA busy_timeout = 0" in dict(statements)
    assert {locked for sql, locked in statements if "wal_checkpoint" in sql} == {False}


def test_on_postgres_the_word_leaves_the_planners_statistics_too(postgres, caplog):
    query = "select histogram_bounds::text from pg_stats where schemaname = 'erased'"
    with (
        Store(postgres + "&schema=erased") as store,
        psycopg.connect(postgres, autocommit=True) as other,
    ):
        store.add("my hunter2")
        other.execute("analyze erased._words")
        assert "hunter2" in str(other.execute(query).fetchall())
        store.erase("hunter2")
        assert "hunter2" not in str(other.execute(query).fetchall())
    assert "only the rows are erased" in caplog.text
