"""What is particular to PostgreSQL. The behaviour tests run on it as they do on SQLite."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import psycopg
import pytest
from conftest import unavailable
from corpora import zipfian
from reference import views_of

from ngramdb import Store, StoreError
from ngramdb.counts.update import CountUpdate


def test_merge_moves_a_store_there_and_back(postgres):
    with (
        Store("a.db") as first,
        Store(postgres + "&schema=There and back") as there,
        Store("b.db") as back,
    ):
        first.add([*zipfian(200), ["x".join(map(str, range(9000))), "tab\tand\\slash"]])
        there.merge(first)
        back.merge(there)
        assert views_of(first) == views_of(there) == views_of(back)
        assert first.sources() == back.sources()


def test_a_password_is_never_shown_or_stored(postgres, cli, tmp_path):
    url = postgres.replace("test@", "test:hunter2@") + "&schema=secret&password=hunter2"
    nowhere = f"postgresql://test:hunter2@/postgres?host={tmp_path}"
    results = [
        cli("info", url, fails="no store"),
        cli("ingest", url, "-", stdin="red fox"),
        cli("info", url),
        cli("compile", url, "m.lm"),
        cli("info", "m.lm"),
        cli("ingest", "s.db", url, fails="no such file"),
        cli("info", "s.db", url, fails="extra argument"),
        cli("info", nowhere, fails="check the server"),
    ]
    assert "hunter2" not in repr(results) + repr(Store(url)) + repr(Store(url).model())
    assert b"hunter2" not in (tmp_path / "m.lm").read_bytes()


def test_a_lost_connection_leaves_the_source_absent_and_the_store_usable(
    postgres, monkeypatch, write
):
    def cut_connections(*_):
        with psycopg.connect(postgres, autocommit=True) as other:
            other.execute(
                "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
                "where application_name = 'doomed'"
            )

    with Store(postgres + "&schema=lost&application_name=doomed") as store:
        store.add("red fox")
        before, finish = views_of(store), CountUpdate.finish
        with monkeypatch.context() as patch:
            patch.setattr(CountUpdate, "finish", lambda own: (cut_connections(), finish(own)))
            with pytest.raises(StoreError, match="no source is half stored"):
                store.ingest(write("a.txt", "red hen"))
        assert views_of(store) == before
        cut_connections()
        store.ingest("a.txt")
        assert (store.count("red"), store.check().ok) == (2, True)


@pytest.fixture
def pgbouncer(postgres):
    """The same database through a pooler whose clients all share one server process."""
    if not (program := shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")):
        unavailable("PgBouncer is not installed")
    folder = Path(postgres.rpartition("=")[2])
    (folder / "users").write_text('"test" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={folder}\n[pgbouncer]\npool_mode = transaction\n"
        f"unix_socket_dir = {folder}\nlisten_port = 6432\ndefault_pool_size = 1\n"
        f"auth_type = trust\nauth_file = {folder}/users\n"
    )
    command = [program, "-q", folder / "pgbouncer.ini"]
    with subprocess.Popen(command, user=folder.owner() if os.geteuid() == 0 else None) as pooler:
        try:
            while not (folder / ".s.PGSQL.6432").exists():
                assert pooler.poll() is None
                time.sleep(0.02)
            yield postgres + "&port=6432"
        finally:
            pooler.terminate()


def test_stores_behind_a_pooler_stay_apart_and_leave_nothing_in_the_session(pgbouncer):
    session = (
        "select (select count(*) from pg_settings where source = 'session' and name not in "
        "('client_encoding', 'DateStyle', 'TimeZone', 'application_name')), "
        "(select count(*) from pg_prepared_statements), (select count(*) from pg_cursors "
        "where name <> ''), (select count(*) from pg_locks where locktype = 'advisory')"
    )
    with Store(pgbouncer + "&schema=a") as a, Store(pgbouncer + "&schema=b") as b:
        b.add(zipfian(40_000, words=3000))
        for _ in range(8):
            a.add("red fox")
            b.add("red hen hunter2")
        b.erase("hunter2")
        assert [own.count(word) for own in (a, b) for word in ("fox", "hen")] == [8, 0, 0, 8]
        assert list(a.sql("select sentences from sources")) == [(8,)]
        assert a.model("mle").probability("fox", "red") == 1
        assert a.check().ok
        with psycopg.connect(pgbouncer) as client:
            assert client.execute(session).fetchone() == (0, 0, 0, 0)
