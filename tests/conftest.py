import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from io import BytesIO, TextIOWrapper
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import ngramdb
from ngramdb.cli import run

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("NGRAMDB_DATA", ROOT.parent / "shared" / "data"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("NGRAMDB_EXAMPLES", 25)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_numbers = count()


def unavailable(reason):
    if os.environ.get("NGRAMDB_REQUIRE_SERVERS"):
        pytest.fail(reason)
    pytest.skip(reason)


def peer(module):
    """KenLM needs a compiler and pyctcdecode an old NumPy, so CI has one environment for them."""
    if os.environ.get("NGRAMDB_REQUIRE_PEERS"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real corpora are absent; set NGRAMDB_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server of our own, which listens on a private socket only."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not programs[-1]:
        unavailable("no PostgreSQL server is installed")
    binaries, folder = Path(programs[-1]).parent, Path(tempfile.mkdtemp(prefix="pg"))
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    if user:
        shutil.chown(folder, user)

    def call(program, *arguments):
        command = [binaries / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

    # A locale that does not sort by bytes, so that the tests show that the store does.
    locale = ["--locale=C", "--locale-provider=icu", "--icu-locale=en"]
    call("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync", *locale)
    options = f"-k {folder} -c listen_addresses= -c fsync=off"
    call("pg_ctl", "-w", "-l", folder / "log", "-o", options, "start")
    yield f"postgresql://test@/postgres?host={folder}"
    call("pg_ctl", "-m", "immediate", "stop")
    shutil.rmtree(folder)


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """Gives a fresh location for a store, on each database in turn."""
    if request.param == "sqlite":
        return lambda: str(tmp_path / f"store-{next(_numbers)}.db")
    url = request.getfixturevalue("postgres")
    return lambda: f"{url}&schema=s{next(_numbers)}"


@pytest.fixture
def make(place):
    """Makes stores, optionally with some text, and closes them afterwards."""
    with ExitStack() as stack:

        def make_store(text=None, order=3, **options):
            store = stack.enter_context(ngramdb.Store(place(), order, **options))
            if text is not None:
                store.add(text)
            return store

        yield make_store


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command, which must succeed unless `fails` has a part of its one-line error."""

    def call(*arguments, stdin="", fails=None):
        monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(stdin.encode())))
        capsys.readouterr()
        result = Result(run(list(map(str, arguments))), *capsys.readouterr())
        if fails is None:
            assert result.status == 0, result.err
        else:
            errors = [line for line in result.err.splitlines() if line.startswith("error: ")]
            assert result.status != 0
            assert len(errors) == 1, result.err
            assert fails in errors[0]
        return result

    return call
