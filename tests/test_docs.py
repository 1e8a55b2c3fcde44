"""The docs' examples run, and print what the docs say that they print."""

import doctest
import importlib
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from conftest import ROOT

from ngramdb import Store

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def texts():
    shutil.copytree(ROOT / "docs" / "texts", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, cli, monkeypatch):
    monkeypatch.setattr("ngramdb.cli.output.chosen_format", lambda style: style or "table")
    monkeypatch.setattr("ngramdb.cli.asking.chosen_format", lambda style: style or "table")
    names, checker = {}, doctest.OutputChecker()
    for language, text in blocks(page):
        if language == "pycon":
            example, report = (
                doctest.DocTestParser().get_doctest(text, names, page.name, None, 0),
                [],
            )
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(example, out=report.append, clear_globs=False).failed, "".join(
                report
            )
            names = example.globs
        for step in (
            re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else []
        ):
            command, _, shown = step.partition("\n")
            program, *arguments = shlex.split(command)
            assert program == "ngramdb"
            result = cli(*arguments)
            printed = result.out + result.err
            assert checker.check_output(shown, printed, doctest.ELLIPSIS), f"{command}\n{printed}"


def test_every_query_runs_on_a_plain_connection_and_agrees_with_the_model():
    sentence = "the cat sat on the rug"
    with Store("pets.db") as store:
        store.ingest("monday.txt", "tuesday.txt")
        mle, smoothed = store.model("mle", 2), store.model()
        figures = {
            "sentence_probability": mle.sentence_probability(sentence),
            "perplexity": mle.perplexity(sentence),
            "kneser_ney": smoothed.probability("sat", "the cat"),
        }
    queries = [text for page in PAGES for language, text in blocks(page) if language == "sql"]
    assert len(queries) >= 12
    with closing(sqlite3.connect("pets.db")) as plain:
        plain.row_factory = sqlite3.Row
        for query in queries:
            row = dict(plain.execute(query).fetchone())
            assert None not in row.values(), query
            for name in row.keys() & figures.keys():
                assert row[name] == pytest.approx(figures.pop(name))
    assert not figures


def test_the_references_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    for path, text in importlib.import_module("reference_pages").pages().items():
        assert path.read_text("utf-8") == text, "run scripts/reference_pages.py"
        assert not re.search(r"`  \n\n", text), "a public method has no docstring"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize("paths", [[], ["wednesday.txt"]])
def test_the_demo_runs(paths):
    command = [sys.executable, ROOT / "scripts" / "tour.py", *paths]
    result = subprocess.run(
        command, check=True, capture_output=True, env=os.environ | {"PYTHONUTF8": "1"}
    )
    assert result.stdout.count(b"== Ingest") == 2 - len(paths)
    assert b"perplexity" in result.stdout
