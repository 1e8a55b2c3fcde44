"""What was stored with a released version opens whole, and is upgraded wholly or not at all."""

import gzip
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from corpora import text_of, zipfian
from reference import Reference, views_of

import ngramdb
from ngramdb import Store, StoreError
from ngramdb.database import migrate
from ngramdb.text.tokenizers.rules import Rules

FIXTURES = Path(__file__).parent / "fixtures"
FIXTURE_TAIL = [["red", "fox"], ["red", "hen"], ["a", "blue", "jay"]]
# The log probability of "the red fox ran" in the fixtures, from the dictionary model.
GOLDEN = Reference(
    [["the", "red", f"w{at}"] for at in range(20)] + FIXTURE_TAIL, 3
).log_probability("kneser-ney", ["the", "red", "fox", "ran"])


def test_a_store_from_a_newer_version_is_refused(cli):
    cli("ingest", "s.db", "-", stdin="red fox")
    with closing(sqlite3.connect("s.db")) as plain, plain:
        plain.execute("update _ngramdb_version set version_num = '9999'")
    cli("count", "s.db", "red", fails="from a newer ngramdb")


def test_the_code_expects_the_last_migration():
    assert ScriptDirectory(str(migrate.FOLDER)).get_current_head() == migrate.HEAD


@pytest.mark.parametrize("fails", [False, True])
def test_an_older_store_is_upgraded_on_opening_wholly_or_not_at_all(
    make, monkeypatch, write, fails
):
    address, head = make("red fox").database.backend.address, migrate.HEAD
    shutil.copytree(migrate.FOLDER, "100% later")
    write(
        "100% later/versions/next.py",
        f"from alembic import op\nrevision, down_revision = 'next', {head!r}\n"
        "def upgrade():\n    op.execute('create view later as select 7')\n"
        f"    assert not {fails}\n",
    )
    monkeypatch.setattr(migrate, "FOLDER", Path("100% later").resolve())
    monkeypatch.setattr(migrate, "HEAD", "next")
    if fails:
        with pytest.raises(AssertionError):
            Store(address)
        monkeypatch.setattr(migrate, "HEAD", head)
    with Store(address) as store:
        assert store.count("red fox") == 1
        if fails:
            with pytest.raises(ngramdb.UsageError, match="later"):
                store.sql("select * from later")
        else:
            assert list(store.sql("select * from later")) == [(7,)]


def test_the_first_format_of_store_still_opens_whole():
    with Store(shutil.copy(FIXTURES / "format-1.db", "old.db")) as store:
        assert store.check().ok
        assert [source[:3] for source in store.sources()] == [("added", 22, 64), ("chat", 1, 3)]
        assert store.count("the red") == 20
        assert store.model().sentence_log_probability("the red fox ran") == pytest.approx(GOLDEN)
        assert store.model("tuned").smoothing == "add-k"
        assert store.concordance("hen") == [("added", "red", "hen", "")]
        store.subtract("a blue jay", "chat")
        store.remove("added")
        assert not any(views_of(store).values())


def test_the_first_format_of_compiled_file_still_scores():
    model = ngramdb.load(FIXTURES / "format-1.lm")
    assert model.sentence_log_probability("The red fox ran") == pytest.approx(GOLDEN)


def in_format_1(path, location):
    """Copy the rows of an SQLite store into tables that the first migration alone has made."""
    url, _, schema = location.partition("&schema=")
    url = url.replace("postgresql:", "postgresql+psycopg:") if schema else f"sqlite:///{location}"
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as target, closing(sqlite3.connect(path)) as origin:
        if schema:
            target.exec_driver_sql(f"create schema {schema}; set search_path = {schema}")
        config = Config(attributes={"connection": target, "order": 3})
        config.set_main_option("script_location", str(migrate.FOLDER))
        command.upgrade(config, "0001")
        (tables := sa.MetaData()).reflect(target)
        for name, table in tables.tables.items():
            columns = table.c.keys()
            rows = origin.execute(f"select {', '.join(columns)} from {name}").fetchall()
            if rows and name != "_ngramdb_version":
                target.execute(
                    table.insert(), [dict(zip(columns, row, strict=True)) for row in rows]
                )
    return location


def assert_answers_as_the_fixture(store):
    assert store.check().problems == []
    assert [source[:3] for source in store.sources()] == [("added", 22, 64), ("chat", 1, 3)]
    assert store.model().sentence_log_probability("the red fox ran") == pytest.approx(GOLDEN)
    assert store.concordance("hen") == [("added", "red", "hen", "")]
    assert store.info().tuned == ["tuned"]


@pytest.fixture
def old(place):
    return in_format_1(shutil.copy(FIXTURES / "format-1.db", "fixture.db"), place())


def test_format_1_upgrades_on_either_database(old, caplog):
    with Store(old) as store:
        assert "from format 0001 to 0002" in caplog.text
        assert_answers_as_the_fixture(store)
        query = "select probability from kneser_ney_2 where word1 = 'red' and word2 = 'fox'"
        assert next(store.sql(query))[0] == pytest.approx(store.model().probability("fox", "red"))


def test_a_closed_vocabulary_of_format_1_becomes_its_whole_list(place):
    with closing(sqlite3.connect(shutil.copy(FIXTURES / "format-1.db", "a.db"))) as plain, plain:
        plain.execute("update _settings set closed = 1")
        plain.execute("insert into _allowed_words select id, word from _words where id > 2")
        plain.execute("insert into _allowed_words values (0, 'yak'), (1, 'zebu')")
    with Store(in_format_1("a.db", place())) as store:
        assert store.check().problems == []
        assert store.count("the red") == 20
        assert store.model().vocabulary()[-3:] == ["yak", "zebu", "<unk>"]
        assert store.model().distribution("red").sum() == pytest.approx(1)


def test_a_killed_upgrade_loses_nothing(old):
    program = """
import os, sys, sqlalchemy, ngramdb
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith(sys.argv[2]):
        os.kill(os.getpid(), 9)
ngramdb.Store(sys.argv[1])
"""
    for statement in ("ALTER TABLE", "CREATE VIEW kneser_ney_2", "UPDATE _ngramdb_version"):
        result = subprocess.run([sys.executable, "-c", program, old, statement])
        assert result.returncode == -signal.SIGKILL
    with Store(old) as store:
        assert_answers_as_the_fixture(store)


def test_format_1_in_a_read_only_folder_still_answers(monkeypatch, write):
    before = Path(shutil.copy(FIXTURES / "format-1.db", "old.db")).read_bytes()
    # Permissions do not bind root, so the answer is put in the system's mouth.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    with Store("old.db") as store:
        assert_answers_as_the_fixture(store)
        assert store.model().perplexity(write("a.txt", "red fox")) > 1
        with pytest.raises(StoreError, match="folder that you may write to"):
            store.add("red fox")
        merged = Store(lowercase=True)
        merged.merge(store)
        assert views_of(merged) == views_of(store)
    assert Path("old.db").read_bytes() == before


def test_format_1_answers_a_role_that_may_only_read(postgres):
    url = in_format_1(shutil.copy(FIXTURES / "format-1.db", "old.db"), postgres + "&schema=ro")
    with psycopg.connect(postgres) as owner:
        owner.execute(
            "create role reader login; grant usage on schema ro to reader; "
            "grant select on all tables in schema ro to reader"
        )
    with Store(url.replace("test@", "reader@")) as store:
        assert_answers_as_the_fixture(store)
        Store(url).close()  # The owner upgrades it meanwhile.
        assert_answers_as_the_fixture(store)
        assert len(list(store.sql("select * from sources"))) == 2


def test_the_files_of_a_format_1_store_are_still_known(place, write):
    book = text_of(zipfian(300))
    write("in/book.txt", book), write("in/app.log", "red fox\n"), write("in/b.txt", "a b\n")
    with Store("new.db") as store:
        store.ingest("in")
        store.import_counts(write("t.counts", "jay\t2\n"))
    with Store(in_format_1("new.db", place())) as store:
        Path("in/book.txt").unlink()
        write("in/novel.txt", book + "red jay\n")
        write("in/app.log.1.gz", gzip.compress(b"red fox\n")), write("in/app.log", "red hen\n")
        actions = [outcome.action for outcome in store.ingest("in")]
        assert actions == ["added", "moved", "unchanged", "grown"]
        assert store.import_counts("t.counts")[0].action == "unchanged"
        assert (store.count("red"), store.count("jay"), store.check().problems) == (3, 3, [])


@pytest.fixture
def old_prose():
    """The letter, and three adds whose sentences were found otherwise then."""
    with Store(shutil.copy(FIXTURES / "format-1-prose.db", "old.db")) as store:
        yield store


def test_an_old_prose_store_splits_queries_as_it_split_its_text(old_prose):
    assert old_prose.tokenize("U.S.") == ["U", ".", "S", "."]
    assert old_prose.count_by_source("U.S.")[0].count == 1
    old_prose.model().compile("old.lm")
    assert ngramdb.load("old.lm").evaluate("U.S.").tokens == 5
    assert old_prose.database.settings.tokenizer.rules == Rules()


def test_an_old_prose_store_takes_back_what_was_added(old_prose):
    old_prose.add("Yes.")
    old_prose.subtract(["La Sra. Ruiz llegó tarde. Nadie la vio.", "Yes."])
    with pytest.raises(ngramdb.UsageError, match="nothing was subtracted"):
        old_prose.subtract("La Sra. Ruiz llegó tarde. Nadie la vio.")
    old_prose.subtract(["Brook et al. [1999] saw it. Yes.", "Yes."])
    assert [source.name for source in old_prose.sources()] == ["/letter.txt"]
    assert (old_prose.count("Nadie"), old_prose.check().ok) == (0, True)


@pytest.mark.parametrize("more", ["salt. It sank.\n", "\nA new page.\n"])
def test_an_old_prose_store_takes_a_grown_file(old_prose, write, more):
    text = (FIXTURES / "letter.txt").read_text() + more
    before = old_prose.info().tokens
    assert old_prose.ingest(write("letter.txt", text))[0].action == "grown"
    assert old_prose.info().tokens == before + len(old_prose.tokenize(more))
    assert (old_prose.count("dis -"), old_prose.count("cargo"), old_prose.check().ok) == (
        1,
        1,
        True,
    )


def test_new_prose_joins_an_old_store_by_taking_its_rules(old_prose):
    with Store("new.db", 2, tokenizer="prose") as new:
        new.add("Back in the U.S. at last.")
        with pytest.raises(ngramdb.UsageError, match="--tokenizer OLDER"):
            old_prose.merge(new)
        new.rebuild("alike.db", tokenizer="old.db").close()
    old_prose.merge("alike.db")
    assert sum(row.count for row in old_prose.count_by_source("U.S.")) == 2
    with pytest.raises(StoreError, match="not there to read again"):
        old_prose.rebuild("other.db", tokenizer="whitespace")
    with old_prose.rebuild("lower.db", lowercase=True) as lowered:
        assert (lowered.count("la"), lowered.check().ok) == (3, True)
