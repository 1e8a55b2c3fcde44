"""A job that is stopped leaves no hidden copy of the text."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# Stops itself when the draft is complete, just before it gets its name.
PROGRAM = """
import os, sys, ngramdb.cli
sys.addaudithook(lambda event, arguments: event == "os.rename" and "ngramdb-draft" in str(arguments)
                 and os.kill(os.getpid(), int(sys.argv[1])))
ngramdb.cli.run(sys.argv[2:])
"""
JOBS = [
    ["rebuild", "s.db", "out/new.db"],
    ["backup", "s.db", "out/new.db"],
    ["compile", "s.db", "out/m.lm"],
    ["ingest", "out/new.db", "a.txt"],
]


@pytest.fixture(autouse=True)
def store(cli, write, tmp_path, monkeypatch):
    cli("ingest", "s.db", write("a.txt", "my hunter2"))
    Path("out").mkdir()
    # Jobs of other tests would sweep these drafts up.
    (private := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(private))
    monkeypatch.setattr("tempfile.tempdir", str(private))


def stopped(number, job):
    result = subprocess.run([sys.executable, "-c", PROGRAM, str(int(number)), *job])
    assert result.returncode == -number


def left():
    return [path.name for path in Path("out").iterdir()]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job[0])
def test_sigterm_cleans_up(job):
    stopped(signal.SIGTERM, job)
    assert left() == []


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job[0])
def test_a_killed_jobs_draft_goes_with_the_next_run(cli, job):
    stopped(signal.SIGKILL, job)
    assert left()[0].endswith(".ngramdb-draft")
    cli(*job)
    assert len(left()) == 1
    assert not left()[0].startswith(".")


def test_erase_removes_a_killed_jobs_draft_from_any_folder_and_spares_a_live_ones(cli):
    stopped(signal.SIGKILL, JOBS[1])
    assert len(left()) == 1
    command = [sys.executable, "-c", PROGRAM, str(int(signal.SIGSTOP)), "export", "s.db", "out/m"]
    cli("erase", "s.db", "hunter2")
    assert left() == []
    with subprocess.Popen(command) as live:
        os.waitid(os.P_PID, live.pid, os.WSTOPPED)
        cli("erase", "s.db", "my")
        live.send_signal(signal.SIGCONT)
    assert (live.returncode, left()) == (0, ["m"])
