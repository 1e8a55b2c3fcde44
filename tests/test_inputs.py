"""Encodings, options, pipes, tables and other tools' conventions, as text comes in."""

import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
import sqlalchemy as sa
from reference import views_of

import ngramdb
from ngramdb import IngestError, Store, UsageError


def prose(text=""):
    store = Store(tokenizer="prose")
    store.add(text)
    return store


@pytest.mark.parametrize("tokenizer", ["whitespace", "prose"])
@pytest.mark.parametrize(
    "text", ["<s>red fox</s>\n", "<s> red fox </s> (utt-01)\n", "<s>red fox</s>\t(a/b_1) \n"]
)
def test_written_markers_and_utterance_names_are_no_words(write, text, tokenizer):
    store, clean = Store(tokenizer=tokenizer), Store(tokenizer=tokenizer)
    store.ingest(write("a.txt", text))
    clean.add("red fox")
    assert views_of(store) == views_of(clean)
    store.model().compile("m.lm")
    assert ngramdb.load("m.lm").evaluate(text) == pytest.approx(clean.model().evaluate("red fox"))


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "café"), ("cp1251", "кафе")])
def test_an_encoding_is_not_forced_on_a_utf8_file(write, encoding, word):
    write("folder/old.txt", word.encode(encoding))
    write("folder/new.txt", "a\n" * 200_000 + word)
    with pytest.raises(IngestError, match=f"new.txt is in UTF-8.*{encoding}"):
        (store := Store()).ingest("folder", encoding=encoding)
    store.ingest("folder/new.txt")
    store.ingest("folder", encoding=encoding)
    assert (store.count(word), store.info().vocabulary) == (2, 4)


@pytest.mark.parametrize("start", ["red fox\n", "red caf"])
def test_a_plain_log_may_go_on_in_a_named_encoding(write, start):
    (store := Store()).ingest(write("a.log", start))
    write("a.log", (start + "é au lait\n").encode("cp1252"))
    assert store.ingest("a.log", encoding="cp1252")[0].action == "grown"
    write("a.log", (start + "é au lait\nthé\n").encode("cp1252"))
    store.ingest("a.log")
    assert (store.count("au lait"), store.count("thé"), store.check().ok) == (1, 1, True)


@pytest.mark.parametrize("options", [{"field": "title"}, {"input_format": "text"}])
def test_other_options_for_a_stored_file_need_replace(write, options):
    write("folder/a.csv", "title,text\nred,fox\n")
    write("folder/b.txt", "hen")
    (store := Store()).ingest("folder")
    with pytest.raises(IngestError, match=r"options differ.*a.csv.*--replace") as raised:
        store.ingest("folder", **options)
    assert [row.action for row in raised.value.report] == ["failed", "unchanged"]
    store.ingest("folder", replace=True, **options)
    assert (store.count("fox"), store.count("hen")) == (0, 1)


ARPA = "\\data\\\nngram 1=3\n\n\\1-grams:\n-1\t<s>\n-1\t</s>\n-0.5\t{}\n\n\\end\\\n"


@pytest.mark.parametrize(("encoding", "word"), [("latin-1", "café"), ("koi8-r", "кафе")])
def test_an_arpa_file_in_another_encoding_opens_with_an_option(cli, write, encoding, word):
    write("m.arpa", ARPA.format(word).encode(encoding))
    cli("prob", "m.arpa", word, fails="--arpa-encoding")
    assert "0.316" in cli("prob", "m.arpa", word, "--arpa-encoding", encoding).out


@pytest.mark.parametrize("first_line", ["iARPA", "qARPA 1 256"])
def test_irstlms_own_formats_are_refused(cli, write, first_line):
    cli("info", write("m.lm", f"{first_line}\n\n{ARPA.format('a')}"), fails="compile-lm")


@pytest.mark.parametrize("pipes", [2, 3])
def test_named_pipes_may_be_fed_in_turn(pipes):
    names = [f"pipe{number}" for number in range(pipes)]
    for name in names:
        os.mkfifo(name)
    feeding = threading.Thread(
        target=lambda: [Path(name).write_text("red fox\n" * 50_000) for name in names], daemon=True
    )
    feeding.start()
    command = [sys.executable, "-m", "ngramdb", "ingest", "s.db", *names]
    subprocess.run(command, check=True, timeout=60)
    assert Store("s.db").count("fox") == 50_000 * pipes


@pytest.mark.parametrize("name", ["/dev/stdin", "/dev/fd/0"])
def test_standard_input_by_name_may_be_a_deleted_file(write, name):
    with open(write("here", "red fox")) as here:
        os.remove("here")
        subprocess.run(
            [sys.executable, "-m", "ngramdb", "ingest", "s.db", name], stdin=here, check=True
        )
    assert Store("s.db").count("red fox") == 1


TEXTS = ["red fox", None, "red hen"]
QUERY = "select column1 from (values ('red fox'), (null), ('red hen'))"


@pytest.mark.parametrize(
    "table",
    [
        lambda: sqlite3.connect(":memory:").execute(QUERY),
        lambda: sqlite3.connect(":memory:").execute(QUERY).fetchall(),
        lambda: sa.create_engine("sqlite://").connect().exec_driver_sql(QUERY),
        lambda: pandas.DataFrame({"text": TEXTS}),
        lambda: pandas.Series(TEXTS, [7, 8, 9]),
        lambda: pandas.Series(TEXTS, dtype="string"),
        lambda: polars.DataFrame({"text": TEXTS}),
        lambda: pyarrow.table({"text": TEXTS}),
    ],
)
def test_a_table_of_one_column_gives_its_texts(table):
    store = prose(table())
    assert views_of(store) == views_of(prose(["red fox", "red hen"]))
    assert len(store.model().log_probabilities(table())) == 3


def test_a_table_of_several_columns_shows_the_right_call():
    with pytest.raises(UsageError, match=r"frame\['text'\]"):
        prose(pandas.DataFrame({"title": ["a b"], "text": ["c d"]}))
    with pytest.raises(UsageError, match="select only the text's column"):
        Store().add(sqlite3.connect(":memory:").execute("select 'a b', 'c d'"))
    with pytest.raises(UsageError, match="for row in rows"):
        Store().add([(1, "a b")])


@pytest.mark.parametrize("inside", ["\f", "\v"])
def test_verbatim_keeps_in_a_word_what_lmplz_does(inside):
    (store := Store(tokenizer="verbatim")).add(f"red{inside}fox hen")
    store.model().export_arpa("m.arpa")
    assert store.info().tokens == 2
    assert ngramdb.load("m.arpa").evaluate(f"red{inside}fox")[1:3] == (2, 0)
