"""Exporting and importing counts."""

from pathlib import Path

import pytest
from corpora import zipfian
from reference import views_of

from ngramdb import InputError, Store, StoreError, UsageError, load

UNIGRAMS = "of\t10000000000\nthe\t9000000000\nin\t10\n"
BIGRAMS = "of the\t2500000000\nin the\t40\nin a\t10\n"


@pytest.mark.parametrize("name", ["c.counts", "c.csv", "c.tsv.gz"])
def test_exported_counts_import_to_the_same_model(make, name):
    awkward = ["=1+1", "'=1", '"', ",", "-", "5", "count", "ngram", "a\xa0b"]
    original, copy = (make(tokenizer="verbatim") for _ in range(2))
    original.add([*zipfian(200), awkward])
    original.export_counts(name)
    copy.import_counts(name)
    assert views_of(copy) == views_of(original)
    assert copy.model().perplexity([awkward]) == original.model().perplexity([awkward])
    assert copy.sources()[0][1:3] == original.sources()[0][1:3]
    assert copy.import_counts(name)[0].action == "unchanged"
    assert copy.count_by_source("a0 b1")[0].count == original.count("a0 b1")
    with pytest.raises(StoreError, match="needs text"):
        copy.concordance("a0")
    assert copy.check().ok
    copy.remove(name)
    assert not any(views_of(copy).values())


def test_the_vocabulary_is_exported_by_frequency(make):
    make("red fox\nred =hen <unk>").export_vocabulary("words.txt")
    assert Path("words.txt").read_text() == "red\t2\n=hen\t1\nfox\t1\n"
    make("=hen").export_vocabulary("words.csv")
    assert Path("words.csv").read_text() == "word,count\n'=hen,1\n"


def test_a_cut_off_table_gives_what_is_missing_to_back_off(make, write):
    store = make(order=2)
    store.import_counts(write("1.txt", UNIGRAMS), write("2.txt", BIGRAMS))
    assert store.model("mle").probability("the", "of") == 0.25
    assert store.model("mle").probability("the", "in") == 0.8
    assert dict(store.sql("select word1, count from contexts_1"))["in"] == 50
    assert store.model().smoothing == "witten-bell"
    for name in ("add-k", "interpolation", "witten-bell", "absolute", "stupid-backoff"):
        model = store.model(name)
        for context in ("", "of", "in", "the", "zebu"):
            words = ["of", "the", "in", "a", "</s>", "<unk>"]
            found = [model.probability(word, context) for word in words]
            assert name == "stupid-backoff" or sum(found) == pytest.approx(1, abs=1e-9)
        if name != "add-k":
            model.compile("m.lm")
            text = "of the in a of of"
            assert load("m.lm").sentence_log_probability(text) == pytest.approx(
                model.sentence_log_probability(text)
            )
    for name in ("kneser-ney", "katz"):
        with pytest.raises(UsageError, match="needs complete counts"):
            store.model(name).probability("the")


def test_cut_off_tables_give_one_result_in_any_order_and_leave_no_trace(make, write, place):
    files = write("1.txt", UNIGRAMS), write("2.txt", BIGRAMS), write("3.txt", "one of us\t7\n")
    together, apart = make("of the fox"), make()
    together.import_counts(*files)
    for path in reversed(files):
        apart.import_counts(path)
    apart.add("of the fox")
    assert views_of(apart) == views_of(together)
    assert (apart.count("one of"), apart.check().ok) == (7, True)
    apart.backup(copy := place(), counts_only=True)
    with Store(copy) as backup:
        assert (views_of(backup), backup.check().ok) == (views_of(together), True)
    apart.erase("us")
    apart.remove(*files)
    assert views_of(apart) == views_of(make("of the fox"))
    assert apart.model().smoothing == "kneser-ney"


@pytest.mark.parametrize(
    "text",
    [
        "of the 1200\r\n",
        "ngram;freq\nof the;1 200\n",
        'count,ngram\n"1,200",of the\n',
        "of the\t200\nof  the\t1000.0\nx\t0",
    ],
)
def test_counts_are_read_as_people_write_them(write, text):
    store = Store()
    store.import_counts(write("c.csv" if "," in text else "c.txt", text))
    assert (store.count("of the"), store.order) == (1200, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\t1\nb\tmany\n", "line 2: the count 'many'"),
        ("a\t-1\n", "line 1: the count"),
        ("a\t1.200\n", "line 1: the count"),
        ("a\t" + "9" * 30, "line 1: the count"),
        ("a\t1\na b", "line 2: the count 'b'"),
        ("a b c\t1\n", "line 1: 3 words"),
        ("a\t1\n</s> a\t1\n", "line 2: this n-gram crosses"),
        ("a\t1\nb\t2\t3\n", "line 2: more than two columns"),
        ("\n", "no counts"),
    ],
)
def test_a_bad_count_file_is_refused_with_its_place(write, text, message):
    with pytest.raises(InputError, match=message):
        Store("s.db", 2).import_counts(write("c.txt", text))
    assert not Path("s.db").exists()


def test_a_context_with_more_followers_than_its_count_keeps_its_sums_in_a_large_add(write):
    rows = [f"of w{number}\t5\n" for number in range(20)]
    (store := Store(order=2)).import_counts(write("c.txt", "".join(["of\t1\n", *rows])))
    store.add(["of the", *(f"v{number} ." for number in range(300))])
    assert store.check().problems == []
