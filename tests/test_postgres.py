"""What is particular to PostgreSQL. The behaviour tests run on it as they do on SQLite."""

import psycopg
import pytest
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


def test_erase_says_that_it_promises_the_rows_only(postgres, caplog):
    with Store(postgres + "&schema=erased") as store:
        store.add("my hunter2")
        store.erase("hunter2")
    assert "only the rows are erased" in caplog.text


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
