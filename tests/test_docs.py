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
from conftest import ROOT, peer

import ngramdb.cli
from ngramdb import Store

SOURCE = ROOT / "ngramdb"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def texts():
    shutil.copytree(ROOT / "docs" / "texts", ".", dirs_exist_ok=True)


def has_examples(page):
    return any(language in ("console", "pycon") for language, _ in blocks(page))


def code_spans(page):
    return set(re.findall(r"`([^`\n]+)`", re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))))


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, cli, monkeypatch):
    monkeypatch.setattr("ngramdb.cli.output.chosen_format", lambda style: style or "table")
    monkeypatch.setattr("ngramdb.cli.asking.chosen_format", lambda style: style or "table")
    if page.name == "decoders.md":
        peer("pyctcdecode")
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
            "log_probability": smoothed.sentence_log_probability("the fox sat on the rug"),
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


def test_every_page_is_checked_by_something():
    checked_below = {"architecture.md", "benchmarks.md", "commands.md", "limits.md", "python.md"}
    assert {page.name for page in PAGES if not has_examples(page)} == {*checked_below, "scaling.md"}


def test_every_option_that_a_page_names_exists():
    options = {
        name
        for command in ngramdb.cli.cli.commands.values()
        for parameter in command.params
        for name in (*parameter.opts, *parameter.secondary_opts)
    }
    spans = {span for page in PAGES for span in code_spans(page) if not span.startswith("lmplz")}
    named = {name for span in spans for name in re.findall(r"(?<![\w-])--[a-z][\w-]*", span)}
    scripts = "".join(path.read_text() for path in (ROOT / "scripts").glob("*.py"))
    assert len(named) > 30
    assert {name for name in named - options if f'"{name}"' not in scripts} == set()


def test_the_architecture_page_names_real_files_and_code():
    spans = code_spans(ROOT / "docs" / "architecture.md")
    paths = {span for span in spans if re.fullmatch(r"[\w/]+(\.py|/)", span)}
    assert len(paths) > 30
    assert [own for own in paths if not any((top / own).exists() for top in (ROOT, SOURCE))] == []
    assert {f"{own.parent.name}/" for own in SOURCE.glob("*/__init__.py")} <= paths
    code = "".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    names = {span for span in spans if re.fullmatch(r"[A-Z][a-z]\w+|[a-z]+_[a-z_]+", span)}
    assert [name for name in names if not re.search(rf"\b{name}\b", code)] == []


def test_the_limits_page_gives_the_codes_limits():
    text = (ROOT / "docs" / "limits.md").read_text("utf-8")
    limits = {
        name: getattr(importlib.import_module(".".join(path.relative_to(ROOT).parts)[:-3]), name)
        for path in SOURCE.rglob("*.py")
        for name in re.findall(r"(?m)^MAX_\w+", path.read_text("utf-8"))
    }
    assert len(limits) > 10
    assert [name for name, limit in limits.items() if not re.search(rf"\| {limit:,}\b", text)] == []


def test_the_benchmark_page_times_every_command():
    timed = {span.split()[0] for span in code_spans(ROOT / "docs" / "benchmarks.md")}
    assert set(ngramdb.cli.cli.commands) <= timed


def test_the_postgres_examples_run(postgres, cli, write):
    write("news/a.txt", "red fox")
    lines = [text for language, text in blocks(ROOT / "docs" / "scaling.md") if language == "sh"]
    for line in lines[0].splitlines():
        cli(*shlex.split(line.replace("postgresql://me@db.example/corpora?", postgres + "&"))[1:])
    assert cli("count", "local.db", "red fox", "--format", "json").json["count"] == 1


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
