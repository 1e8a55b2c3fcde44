"""A store on the caller's own engine, and queries built with SQLAlchemy."""

import pickle

import pytest
import sqlalchemy as sa
from corpora import zipfian
from reference import Reference, views_of

from ngramdb import Store, UsageError


@pytest.fixture(
    params=["file", "no pool", "own begin", "memory", "static", "search path", "translated"]
)
def engine(request):
    url, options = "sqlite:///s.db", {}
    if request.param in ("search path", "translated"):
        url = request.getfixturevalue("postgres").replace("postgresql:", "postgresql+psycopg:")
        options = {"connect_args": {"options": f"-c search_path=s{id(request)}"}}
        if request.param == "translated":
            options = {"execution_options": {"schema_translate_map": {None: f"t{id(request)}"}}}
    elif request.param == "no pool":
        options = {"poolclass": sa.NullPool}
    elif request.param in ("memory", "static"):
        url, options = (
            "sqlite://",
            {"poolclass": sa.StaticPool} if request.param == "static" else {},
        )
    engine = sa.create_engine(url, **options)
    if request.param == "own begin":  # The recipe in SQLAlchemy's manual.
        sa.event.listen(engine, "connect", lambda own, _: setattr(own, "isolation_level", None))
        sa.event.listen(engine, "begin", lambda own: own.exec_driver_sql("BEGIN"))
    yield engine
    engine.dispose()


def test_a_store_runs_on_the_callers_engine_and_leaves_it_usable(engine, write):
    statements, text = [], zipfian(4000)
    sa.event.listen(engine, "before_cursor_execute", lambda *own: statements.append(own[2]))
    with Store(engine) as store:
        store.add(text)
        store.add("red fox")
        store.ingest(write("a.txt", "\n"), write("b.txt", "\n\n"))
        store.erase("fox")
        assert views_of(store) == Reference([*text, ["red", "<unk>"]], 3).views()
        assert store.model().export_arpa("m.arpa")[1] == store.info().ngrams[1]
        with pickle.loads(pickle.dumps(store)) as copy:
            assert copy.count("red") == 1
        unigrams = store.views["ngrams_1"]
    assert any(own.startswith("INSERT") and "_sources" in own for own in statements)
    with engine.connect() as own:
        assert own.scalar(sa.select(unigrams.c.count).where(unigrams.c.word1 == "red")) == 1
        assert own.get_isolation_level() != "AUTOCOMMIT"
    with Store(engine) as store:
        assert store.check().ok


def test_views_has_a_table_for_each_view(make):
    store = make("red fox\nred hen", order=2)
    assert sorted(store.views) == [
        *("contexts_1", "discounts", "kneser_ney_1", "kneser_ney_2"),
        *("ngrams", "ngrams_1", "ngrams_2", "sources"),
    ]
    for name, table in store.views.items():
        rows = store.sql(f"select * from {name}")
        assert rows.columns == tuple(table.c.keys())
        assert sorted(store.sql(sa.select(table))) == sorted(rows)
        first = next(store.sql(sa.select(table)))
        assert [type(value) for value in first] == [own.type.python_type for own in table.c]


def test_sql_takes_a_select_and_nothing_that_writes(make):
    store = make("red fox\nred hen\nred fox\n100% it's")
    bigrams = store.views["ngrams_2"]
    query = sa.select(bigrams.c.word2, bigrams.c.count).order_by(bigrams.c.word2)
    assert list(store.sql(query.where(bigrams.c.word1.in_(["red", "100%"])))) == [
        *(("fox", 2), ("hen", 1), ("it's", 1))
    ]
    named = query.where(bigrams.c.word1 == sa.bindparam("word"))
    assert next(store.sql(named, {"word": "100%"})).word2 == "it's"
    for mistake in (
        sa.delete(sa.table("_words")),
        sa.text("BEGIN EXCLUSIVE"),
        "BEGIN EXCLUSIVE",
        named,
        7,
    ):
        with pytest.raises(UsageError):
            store.sql(mistake)
    assert store.check().ok


def test_ctrl_c_inside_sqlalchemy_does_not_cost_a_store_in_memory():
    def interrupt(*_):
        raise KeyboardInterrupt

    store = Store()
    store.add("red fox")
    sa.event.listen(store.database.backend.engine, "after_cursor_execute", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store.add("red hen")
    sa.event.remove(store.database.backend.engine, "after_cursor_execute", interrupt)
    assert store.count("red") == 1
