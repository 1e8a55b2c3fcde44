"""SQL, search, collocations, concordances and plots."""

import sqlite3
from collections import Counter
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

import pandas
import polars
import pytest
from corpora import zipfian
from nltk.metrics import BigramAssocMeasures
from reference import Reference, views_of

from ngramdb import Store, UsageError

HOSTILE = [
    "it's",
    '"',
    "100%",
    "a_b",
    "[bold]",
    "<script>",
    "$x$",
    "=1+1",
    "\x1b[31m",
    "*",
    "a\\",
    "?",
]


def test_sql_takes_parameters_and_streams(make):
    store = make("it's red\nit's blue")
    query = "select word2 from ngrams_2 where word1 = {} and word2 like 'r%' and word2 <> ':x?'"
    assert list(store.sql(query.format(":w"), {"w": "it's"})) == [("red",)]
    assert next(store.sql(query.format("?"), ["it's"])).word2 == "red"
    endless = "with recursive t(n) as (select 1 union all select n + 1 from t) select n from t"
    with closing(store.sql(endless)) as rows:
        assert [next(rows).n for _ in range(3)] == [1, 2, 3]
        store.add("red fox")


@pytest.mark.parametrize(
    "query",
    [
        "delete from _grams_1",
        "with gone as (delete from _grams_1 returning *) select * from gone",
        "select 1; delete from _grams_1",
        "drop view ngrams",
        "create temp table t (x int)",
        "attach 'other.db' as other",
        "vacuum into 'other.db'",
        "pragma journal_mode = delete",
        "pragma writable_schema = on",
        "select lo_export(lo_from_bytea(0, 'x'), 'other.db')",
        "select nope",
    ],
)
def test_sql_cannot_change_the_store_or_write_a_file(make, query):
    store = make("red fox")
    before = views_of(store)
    with pytest.raises(UsageError, match="query failed"):
        list(store.sql(query))
    assert views_of(store) == before
    assert not Path("other.db").exists()
    store.add("red fox")


@pytest.mark.parametrize("view", ["ngrams_1", "ngrams_2", "ngrams_3", "contexts_1", "contexts_2"])
def test_a_filter_on_leading_words_is_an_index_search(view):
    with Store("s.db") as store:
        store.add(zipfian(100))
    with closing(sqlite3.connect("s.db")) as plain:
        for size in range(1, int(view[-1]) + 1):
            words = " and ".join(f"word{place + 1} = 'a0'" for place in range(size))
            plan = [
                row[3]
                for row in plain.execute(f"explain query plan select * from {view} where {words}")
            ]
            assert any(step.startswith("SEARCH g USING") for step in plan)
            assert [step for step in plan if step.startswith("SCAN") and "_state" not in step] == []


@pytest.mark.parametrize(
    "pattern", ["*", "a0 *", "* b1", "a0 * a0", "b* *", "*1 c*2", "* * *", "<s> *", "zebu *"]
)
def test_search_equals_a_brute_force_one(make, pattern):
    sentences, parts = zipfian(1500), pattern.split()
    store = make(sentences)
    for limit, min_count, markers in [(5, 1, False), (200, 1, True), (None, 3, False)]:
        fitting = [
            (-count, ngram)
            for ngram, count in Reference(sentences, 3).counts.items()
            if len(ngram) == len(parts)
            and count >= min_count
            and all(map(fnmatchcase, ngram, parts))
            if markers or all(word in parts or word not in ("<s>", "</s>") for word in ngram)
        ]
        wanted = [(" ".join(ngram), -count) for count, ngram in sorted(fitting)[:limit]]
        assert store.search(pattern, limit, min_count=min_count, markers=markers) == wanted


def test_search_takes_the_stores_tokenizer_into_account(make):
    assert make("Alice, run.", tokenizer="prose", lowercase=True).search("ALICE, R*") == [
        ("alice , run", 1)
    ]
    assert make("the thy", tokenizer="chars").search("th*") == [("t h e", 1), ("t h y", 1)]


@pytest.mark.parametrize("word", HOSTILE)
def test_a_hostile_word_is_text_in_every_query(make, word):
    store = make([["say", word, "now"]] * 5 + [["say", other] for other in ("axb", "100x", "b")])
    escaped = word.replace("*", "\\*")
    assert store.count(word) == 5
    assert store.search(f"say {escaped}") == [(f"say {word}", 5)]
    if not word.endswith("\\"):
        assert store.search(f"{escaped}*") == [(word, 5)]
    assert [row.word for row in store.model().predict("say", prefix=word)] == [word]
    assert store.concordance(word, limit=1) == [("added", "say", word, "now")]
    assert len(store.collocations(word)) == 2
    for shown in (store.search("*"), store.model().explain(["say", word])):
        assert "\x1b" not in str(shown) + shown._repr_html_()
        assert "<script>" not in shown._repr_html_()


def test_words_sort_by_their_bytes(make):
    words = ["B", "Z", "a", "z", "é"]
    assert [row.ngram for row in make([words]).search("*")] == words


def test_association_scores_agree_with_nltk(make):
    sentences = zipfian(800)
    pairs = {ngram: c for ngram, c in Reference(sentences, 2).counts.items() if len(ngram) == 2}
    left, right = Counter(), Counter()
    for (first, second), count in pairs.items():
        left[first] += count
        right[second] += count
    store = make(sentences)
    rows = store.collocations(min_count=2, limit=None)
    assert len(rows) > 300
    for row in rows:
        table = row.count, (left[row.word1], right[row.word2]), left.total()
        assert row.pmi == pytest.approx(BigramAssocMeasures.pmi(*table))
        assert row.t_score == pytest.approx(BigramAssocMeasures.student_t(*table))
        assert row.log_likelihood == pytest.approx(
            BigramAssocMeasures.likelihood_ratio(*table), abs=1e-9
        )
        assert 2 ** (row.log_dice - 14) == pytest.approx(BigramAssocMeasures.dice(*table))
    best = sorted((row for row in rows if "a0" in row[:2]), key=lambda row: (-row.pmi, row))
    assert store.collocations("a0", measure="pmi", min_count=2, limit=3) == best[:3]


def test_keywords_are_what_one_store_overuses(make):
    sea, land = make("the whale\n" * 9 + "the cow"), make("the cow\n" * 9 + "the whale\nthe hen")
    (row,) = (row for row in sea.keywords(land, min_count=1) if row.ngram != "the")
    assert row[:3] == ("whale", 9, 1)
    assert row.log_likelihood == pytest.approx(
        BigramAssocMeasures.likelihood_ratio(9, (10, 30), 63)
    )
    assert sea.keywords(land, 2, limit=1)[0].ngram == "the whale"


def test_concordance_and_counts_name_their_sources(make):
    store = make("a b the red fox ran c d\nthe red fox ran")
    store.add("no fox\nthe red fox ran off", source="chat")
    assert store.concordance("the red fox ran", width=1) == [
        ("added", "b", "the red fox ran", "c"),
        ("added", "", "the red fox ran", ""),
        ("chat", "", "the red fox ran", "off"),
    ]
    assert [row[:3] for row in store.count_by_source("fox")] == [("added", 2, 12), ("chat", 2, 7)]
    assert store.concordance("zebu") == []


@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame])
def test_data_frames_take_results_as_they_are(frame):
    store = Store()
    store.add(zipfian(200))
    model = store.model()
    for rows in (
        store.search("a0 *"),
        store.collocations(),
        store.concordance("a0"),
        store.sources(),
        model.predict("a0"),
        model.explain("a0 zebu").tokens,
    ):
        table = frame(rows)
        assert (tuple(table.columns), len(table)) == (rows.columns, len(rows))
    assert list(frame(store.sql("select n, count(*) from ngrams group by n")).columns) == [
        "n",
        "count(*)",
    ]


def test_plots_show_words_as_text(cli, write):
    words = ["$x$", "<script>", "\\frac{", "привет", "\x1b[31m"]
    cli("ingest", "s.db", write("a.txt", " ".join(words)), "--tokenizer", "whitespace")
    for kind in ("bigrams", "surprisal"):
        cli("plot", "s.db", kind, *words, "-o", "a.svg")
        texts = {element.text for element in ElementTree.parse("a.svg").iter()}
        assert {*words[:4], "\\x1b[31m"} <= texts
    for arguments in (["ranks"], ["perplexity", "a.txt"]):
        cli("plot", "s.db", *arguments, "-o", "a.png")
        assert Path("a.png").read_bytes().startswith(b"\x89PNG")
        Path("a.png").unlink()
    cli("plot", "s.db", "ranks", "-o", "a.txt", fails=".png or .svg")


@pytest.mark.parametrize("sentences", [3, 400])
def test_the_plot_of_ranks_has_each_count_at_its_ranks(make, sentences):
    text = zipfian(sentences)
    lines = make(text).plot_ranks().axes[0].lines
    for n, line in enumerate(lines, 1):
        ngrams = Counter(tuple(s[at : at + n]) for s in text for at in range(len(s) - n + 1))
        ranked = sorted(ngrams.values(), reverse=True)
        ranks, counts = line.get_data()
        assert [ranked[rank - 1] for rank in ranks] == counts.tolist()
        assert (ranks[-1], len(counts)) == (len(ranked), 2 * len(set(ranked)))
    assert len(lines) == 3
