"""Opening stores: what is refused, what is upgraded, and what is left untouched."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ngramdb import MissingStoreError, Store, StoreError


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def stored(cli, write):
    cli("ingest", "s.db", write("a.txt", "red fox\nred hen\n"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ingest", "new.db", "a.txt", "nope.txt"], "nope.txt: no such file"),
        (["ingest", "new.db", "a.txt", "--order", 11], "from 1 to 10"),
        (["ingest", "new.db", "a.txt", "--tokenizer", "nope"], "unknown tokenizer"),
        (["ingest", "new.db", "a.txt", "--encoding", "nope"], "unknown encoding"),
        (["ingest", "no/new.db", "a.txt"], "folder exists"),
        (["ingest", "a.txt", "s.db"], "a.txt is not an ngramdb store"),
        (["ingest", "a.txt", "new.db"], "a.txt is not an ngramdb store"),
        (["ingest", "long.txt", "s.db"], "long.txt is not an ngramdb store"),
        (["ingest", "one.txt", "a.txt"], "one.txt is not an ngramdb store"),
        (["ingest", "empty.txt", "s.db"], "is a store, not text"),
        (["ingest", "s.db", "s.db"], "is a store, not text"),
        (["ingest", "other.db", "a.txt"], "other.db is not an ngramdb store"),
        (["ingest", "s.db", "a.txt", "--order", 2], "has order 3, not 2"),
        (["ingest", "s.db", "a.txt", "--tokenizer", "chars"], "tokenizer whitespace, not chars"),
        (["ingest", "s.db", "a.txt", "--lowercase"], "keeps letter case"),
        (["ingest", "s.db"], "Missing argument"),
        (["info", "new.db"], "no store"),
        (["count", "new.db", "red"], "no store"),
        (["sql", "new.db", "select 1"], "no store"),
        (["remove", "new.db", "a.txt"], "no store"),
        (["merge", "new.db", "nope.db"], "no store"),
        (["backup", "nope.db", "new.db"], "no store"),
        (["prob", "new.db", "red"], "no store"),
        (["perplexity", "a.txt", "s.db"], "not a store, a compiled model or an ARPA file"),
        (["perplexity", "s.db", "empty.txt"], "no sentences"),
        (["count", "mysql://me:secret@host/db", "red"], "cannot live in mysql"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(cli, stored, write, arguments, message):
    write("long.txt", "red fox\n" * 500)
    write("one.txt", "x")
    write("empty.txt", "")
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("create table mine (x)")
    before = files()
    result = cli(*arguments, fails=message)
    assert result.err.count("\n") == 1
    assert not result.out
    assert files() == before


def test_reading_changes_no_byte(cli, stored):
    before = files()
    cli("perplexity", "s.db", "a.txt")
    cli("check", "s.db")
    cli("ingest", "s.db", "a.txt")
    cli("ingest", "new.db", "a.txt", "--dry-run")
    assert files() == before


def test_a_store_is_created_by_its_first_write(place):
    with Store(place()) as store:
        with pytest.raises(MissingStoreError):
            store.count("red")
        assert not files()
        store.add("red fox")
        assert store.count("red") == 1
    with pytest.raises(StoreError, match="closed"):
        store.count("red")


def test_blank_text_makes_an_empty_model(cli):
    assert "no sentences" in cli("ingest", "s.db", "-", stdin="\n  \n\n").err
    cli("generate", "s.db", fails="the model is empty")


@pytest.mark.parametrize("name", ["100% of ?#é.db", "sqlite:///by-url.db"])
def test_odd_names_and_urls_work(name):
    with Store(name) as store:
        store.add("red fox")
    assert list(files()) == [Path(name.removeprefix("sqlite:///"))]


def test_a_plain_query_imports_nothing_heavy(stored):
    program = (
        "import sys, ngramdb.cli; ngramdb.cli.run(['prob', 's.db', 'red']);"
        "heavy = {'alembic', 'numba', 'matplotlib', 'psycopg', 'pyspark', 'tqdm', 'regex'};"
        "sys.exit(str(heavy & set(sys.modules)) if heavy & set(sys.modules) else 0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_missing_extra_says_how_to_install_it(cli, stored, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    cli("plot", "s.db", "ranks", "-o", "a.png", fails="pip install '.[plot]'")
