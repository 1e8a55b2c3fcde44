"""What the command line prints, and the commands that clean data."""

import csv
import json
import math
import os
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pytest
from corpora import text_of, zipfian
from reference import SMOOTHINGS

COMMAND = [sys.executable, "-m", "ngramdb"]


@pytest.fixture(autouse=True)
def stored(cli, write):
    cli("ingest", "s.db", write("a.txt", 'red fox\nred hen\n=1+1 " \x1b[31m a\\b\n'))


def test_tsv_and_json_are_exact_and_csv_is_safe_for_spreadsheets(cli):
    words = {"red", "fox", "hen", "=1+1", '"', "\x1b[31m", "a\\b"}
    header, *lines = cli("search", "s.db", "*").out.splitlines()
    assert header == "ngram\tcount"
    assert {row[0] for row in csv.reader(lines, delimiter="\t")} == words
    assert {row["ngram"] for row in cli("search", "s.db", "*", "--format", "json").json} == words
    rows = csv.DictReader(StringIO(cli("search", "s.db", "*", "--format", "csv").out))
    assert {row["ngram"] for row in rows} == words - {"=1+1"} | {"'=1+1"}
    assert cli("search", "s.db", "zebu", "--format", "json").json == []


def test_json_stays_valid_for_impossible_events(cli):
    record = cli("prob", "s.db", "zebu", "--smoothing", "mle", "--format", "json").json
    assert (record["probability"], record["log_probability"]) == (0, None)
    result = cli(
        "perplexity", "s.db", "-", "--smoothing", "mle", "--format", "json", stdin="fox red"
    )
    names = ["sentences", "tokens", "unknown", "log_probability", "perplexity", "perplexity_known"]
    assert list(result.json.items()) == list(zip(names, [1, 3, 0, None, None, None], strict=True))


def test_a_table_names_smoothing_order_and_base(cli):
    options = [
        "--smoothing",
        "add-k",
        "-p",
        "k=0.5",
        "--order",
        2,
        "--base",
        2,
        "--format",
        "table",
    ]
    out = cli("prob", "s.db", "fox", "--context", "red", *options).out
    assert out.startswith("add-k, order 2, base 2\n")
    assert f"{math.log2(1.5 / 6.5):.4f}" in out


def test_sql_parameters_are_text_unless_marked(cli):
    result = cli(
        "sql", "s.db", "select :a as a, :b as b", "-p", "a=007", "-p", "b:=7", "--format", "json"
    )
    assert result.json == [{"a": "007", "b": 7}]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("style", [[], ["--format", "tsv"]])
def test_a_terminal_never_gets_a_words_escapes(style):
    ours, theirs = os.openpty()
    subprocess.run([*COMMAND, "search", "s.db", "*", *style], stdout=theirs, check=True)
    shown = os.read(ours, 10_000).decode()
    assert "\\x1b[31m" in shown
    assert "\x1b" not in shown
    assert ("-----" in shown) == (not style)


def test_a_closed_pipe_ends_quietly():
    endless = "with recursive t(n) as (select 1 union all select n + 1 from t) select n from t"
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "sql", "s.db", endless], stdout=pipe, stderr=pipe) as process:
        assert process.stdout.readline() == b"n\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_score_gives_a_row_for_each_line(cli):
    rows = cli("score", "s.db", "-", "--format", "json", stdin="red fox\n\nzebu\n").json
    assert [(row["text"], row["tokens"], row["unknown"]) for row in rows] == [
        ("red fox", 3, 0),
        ("", 0, 0),
        ("zebu", 2, 1),
    ]
    assert rows[1]["perplexity"] is None


def test_score_adds_one_field_to_json_lines_and_overwrites_none(cli):
    lines = '{"n": 1.10, "text": "red fox", "é": [1]}\n{"text": ""}\n'
    first, second = cli("score", "s.db", "-", stdin=lines).out.splitlines()
    assert first.startswith('{"n": 1.10, "text": "red fox", "é": [1], "perplexity": ')
    alone = cli("perplexity", "s.db", "-", "--format", "json", stdin="red fox").json
    assert json.loads(first)["perplexity"] == alone["perplexity"]
    assert json.loads(second) == {"text": "", "perplexity": None}
    cli("score", "s.db", "-", stdin=first, fails="--score-field")
    assert "again" in json.loads(
        cli("score", "s.db", "-", "--score-field", "again", stdin=first).out
    )
    cli("score", "s.db", "-", stdin=lines + "{oops", fails="line 3: not JSON")


def test_filter_accounts_for_every_line(cli, write):
    lines = [
        '{"text": "red fox"}',
        '{"text": "zebu zebu"}',
        '{"text": " "}',
        "{oops",
        '{"text": "red hen"}',
        '{"id": 1}',
    ]
    path = write("in.jsonl", "\n".join(lines))
    result = cli("filter", "s.db", path, "--max", 5, "--rest", "rest.jsonl")
    assert result.out.splitlines() == [lines[0], lines[4]]
    assert Path("rest.jsonl").read_text().splitlines() == [*lines[1:4], lines[5]]
    assert "2 kept, 1 dropped, 1 empty, 2 malformed" in result.err
    cli("filter", "s.db", "-", "--min", 5, "-o", "odd.txt", stdin="red fox\nzebu zebu\n")
    assert Path("odd.txt").read_text() == "zebu zebu\n"


def test_a_changed_file_fails_the_run_but_not_the_others(cli, write):
    write("a.txt", "blue jay\n")
    cli("ingest", "s.db", "a.txt", write("b.txt", "blue tit\n"), fails="--replace")
    assert [
        row["count"] for row in cli("count", "s.db", "blue", "--by-source", "--format", "json").json
    ] == [0, 1]


def test_every_command_works_on_both_databases(cli, place, write):
    store, other, merged = place(), place(), place()
    train, dev = (
        write("train.txt", text_of(zipfian(300))),
        write("dev.txt", text_of(zipfian(30, seed=1))),
    )

    def rows(*arguments):
        return cli(*arguments, "--format", "json").json

    assert rows("ingest", store, train)[0]["sentences"] == 300
    assert rows("tune", store, dev, "--smoothing", "add-k")["name"] == "tuned"
    assert len(rows("compare", store, dev, "--order", 3)) == len(SMOOTHINGS)
    assert len(rows("predict", store, "a0", "-k", 3, "--smoothing", "tuned")) == 3
    assert (
        len(rows("explain", store, "a0 b1", "--steps")) > len(rows("explain", store, "a0 b1")) == 3
    )
    assert len(cli("generate", store, "a0", "-n", 4, "--seed", 1).out.splitlines()) == 4
    assert (
        len(rows("collocations", store, "--limit", 2))
        == len(rows("concordance", store, "a0", "--limit", 2))
        == 2
    )
    assert rows("collocations", store, "--against", "s.db")[0]["ngram"] == "a0"
    cli("export", store, "all.counts")
    cli("import", other, "all.counts")
    cli("merge", merged, store, other, "s.db")
    assert rows("info", merged)["sentences"] == 603
    assert rows("remove", merged, "all.counts")[0]["action"] == "removed"
    assert rows("erase", merged, "fox") == [{"token": "fox", "occurrences": 1}]
    cli("rebuild", merged, "small.db", "--order", 2, "--vocabulary-size", 10)
    assert rows("info", "small.db")["vocabulary"] == 12
    assert len(rows("sources", merged)) == 2
    assert cli("check", merged).out == "ok\n"
