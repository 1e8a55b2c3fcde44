"""Text from a database: each row counts once, however often the query is run."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

from ngramdb import InputError, Store, UsageError

QUERY = "select id, text from posts"


@pytest.fixture(params=["sqlite", "postgres"])
def posts(request):
    """A table, and a function that adds rows to it."""
    url = "sqlite:///posts.db" if request.param == "sqlite" else request.getfixturevalue("postgres")
    engine = sa.create_engine(url)
    columns = sa.Column("id", sa.Integer), sa.Column("at", sa.DateTime), sa.Column("text", sa.Text)
    table = sa.Table("posts", sa.MetaData(), *columns)
    table.create(engine)

    def post(*rows, delete=False):
        with engine.begin() as connection:
            if delete:
                connection.execute(table.delete())
            for key, text in rows:
                day = datetime(2020, 1, 1 + (key or 0) % 28)
                connection.execute(table.insert().values(id=key, at=day, text=text))

    post.url, post.engine, post.table = url, engine, table
    yield post
    table.drop(engine)
    engine.dispose()


@pytest.mark.parametrize("key", ["id", "at"])
def test_a_key_brings_only_new_rows(posts, key):
    query, store = f"select {key}, text from posts where text not like '%:%' -- all", Store()
    posts((2, "red hen"), (1, "red fox"), (2, "red hen"))
    assert store.ingest_query(posts.url, query, key=key)[0][1:4] == ("added", 3, 6)
    assert store.ingest_query(posts.engine, f" {query}", key=key)[0].action == "unchanged"
    posts((2, "red hen"), (2, "red jay"), (10, "red owl"), (11, None))
    assert store.ingest_query(posts.url, query, key=key)[0][1:4] == ("grown", 3, 6)
    posts((12, "red ant"), delete=True)
    store.ingest_query(posts.url, query, key=key)
    assert (store.count("red"), store.count("hen"), len(store.sources())) == (7, 3, 1)
    assert store.check().ok


def test_without_a_key_rows_may_only_be_appended(posts):
    query, store = sa.select(posts.table.c.text).order_by(posts.table.c.id), Store()
    posts((1, "red fox"))
    store.ingest_query(posts.url, query)
    posts((2, "red hen"))
    assert [store.ingest_query(posts.url, query)[0].action for _ in "12"] == ["grown", "unchanged"]
    posts((3, "red jay"), delete=True)
    with pytest.raises(InputError, match=r"have changed.*--replace"):
        store.ingest_query(posts.url, query)
    store.ingest_query(posts.url, query, keep_both=True)
    assert store.count("red") == 3
    store.ingest_query(posts.url, query, replace=True)
    assert (store.count("red"), store.count("jay"), store.check().ok) == (1, 1, True)


def test_a_failed_run_moves_the_key_no_more_than_the_counts(posts):
    posts((1, "red fox"), (None, "red hen"))
    with pytest.raises(InputError, match="never null"):
        (store := Store()).ingest_query(posts.url, QUERY, key="id")
    posts((1, "red fox"), delete=True)
    store.ingest_query(posts.url, QUERY, key="id")
    assert store.count("red") == 1


def test_runs_at_once_and_merged_copies_count_each_row_once(posts, make):
    posts(*((number, f"red w{number}") for number in range(300)))
    store = make("first text")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.ingest_query(posts.url, QUERY, key="id"), range(4)))
    store.backup("copy.db")
    store.merge("copy.db")
    assert store.count("red") == 300
    with Store("copy.db") as copy:
        assert copy.ingest_query(posts.url, QUERY, key="id")[0].action == "unchanged"


@pytest.mark.parametrize("posts", ["postgres"], indirect=True)
@pytest.mark.parametrize("form", ["test:hunter2@/postgres?", "test@/postgres?password=hunter2&"])
def test_no_password_is_stored_or_shown(posts, cli, form):
    posts((1, "red fox"))
    url = posts.url.replace("test@/postgres?", form)
    results = [
        cli("ingest", "s.db", "--from", url, "--query", QUERY, "--key", "id", "--format", "tsv"),
        cli("ingest", "s.db", "--from", url, "--query", "select * from no", fails="does not exist"),
    ]
    assert "hunter2" not in str(results) and b"hunter2" not in Path("s.db").read_bytes()


def test_a_query_only_reads_and_its_slips_are_named(posts):
    posts((1, "red fox"))
    store = Store("s.db")
    with pytest.raises(InputError, match=r"the query on .* failed"):
        store.ingest_query(posts.url, "delete from posts")
    with pytest.raises(UsageError, match=r"no column 'n'.*\['id', 'text'\] as --key"):
        store.ingest_query(posts.url, QUERY, key="n")
    with pytest.raises(InputError, match="holds int, not text"):
        store.ingest_query(posts.url, QUERY, field="id")
    with pytest.raises(InputError, match="no database at"):
        store.ingest_query("sqlite:///missing.db", QUERY)
    assert not Path("s.db").exists() and not Path("missing.db").exists()
    assert store.ingest_query(posts.url, QUERY, name="posts").tokens == 2
    with pytest.raises(UsageError, match="with no key"):
        store.ingest_query(posts.url, QUERY, key="id", name="posts")
