"""Counts and views equal the dictionary model's, however the text arrived."""

import math
import sqlite3
from contextlib import closing

import pytest
from corpora import corpus, text_of, zipfian
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference, views_of

import ngramdb
from ngramdb import NgramLanguageModel, Store

C = "red fox\nred hen\n"


@given(parts=st.lists(corpus, min_size=1, max_size=4), order=st.integers(1, 5))
def test_any_split_into_adds_gives_the_dictionary_model(place, parts, order):
    reference = Reference([sentence for part in parts for sentence in part], order)
    with Store(place(), order) as store:
        for part in parts:
            store.add(part)
        assert views_of(store) == reference.views()
        model = store.model()
        for context in list(reference.followers)[:12]:
            found = [model.probability(word, context) for word in reference.vocabulary]
            wanted = [reference.probability("kneser-ney", w, context) for w in reference.vocabulary]
            assert found == pytest.approx(wanted)
            assert sum(found) == pytest.approx(1, abs=1e-9)


def test_text_longer_than_a_segment_or_a_batch_counts_the_same(make, monkeypatch, write):
    monkeypatch.setattr("ngramdb.counting.change.SEGMENT", 30_000)
    monkeypatch.setattr("ngramdb.counting.running_text._BATCH", 1000)
    monkeypatch.setattr("ngramdb.counts.snapshot._PAGE", 700)
    sentences = zipfian(8000)
    for number in range(4):
        write(f"books/{number}.txt", text_of(sentences[number::4]))
    store = make(order=4)
    store.ingest("books")
    assert views_of(store) == Reference(sentences, 4).views()
    assert store.check().ok


@pytest.mark.parametrize("sizes", [(9000, 3000), (1000, 9000)], ids=["smaller", "larger"])
def test_a_large_change_to_a_filled_store_goes_in_and_out_exactly(make, write, sizes):
    first, second = zipfian(sizes[0]), zipfian(sizes[1], words=900, seed=1)
    store = make(first, order=4)
    store.ingest(write("second.txt", text_of(second)))
    assert views_of(store) == Reference(first + second, 4).views()
    store.ingest(write("second.txt", text_of(second[::2] + first[:50])), replace=True)
    assert views_of(store) == Reference(first + second[::2] + first[:50], 4).views()
    store.remove("second.txt")
    assert views_of(store) == Reference(first, 4).views()
    assert store.check().ok


def test_counts_too_large_to_share_a_parameter_add_up(make, write):
    store, words = make(order=1), [f"w{number}" for number in range(600)]
    for name, count in [("a", 1 << 20), ("b", 1 << 30), ("c", 1 << 40)]:
        lines = [f"{word}\t{count}\n" for word in ["<s>", "</s>", *words]]
        store.import_counts(write(name, "".join(lines)))
    assert {store.count(word) for word in words} == {(1 << 20) + (1 << 30) + (1 << 40)}
    assert store.check().ok


def test_order_ten_works(make):
    sentences = zipfian(300)
    assert views_of(make(sentences, 10)) == Reference(sentences, 10).views()


def test_the_textbook_example_through_the_textbook_class():
    model = NgramLanguageModel(n=2)
    model.train("the cat sat on the mat")
    assert model.ngram_counts.get(("the", "cat"), 0) == 1
    assert model.ngram_counts.get(("cat", "the"), 0) == 0
    assert model.ngram_counts["the cat"] == model.ngram_counts[["the", "cat"]] == 1
    assert (model.context_counts[("the",)], model.context_counts[("<s>",)]) == (2, 1)
    assert (len(model.ngram_counts), len(model.context_counts)) == (7, 6)
    assert model.probability("cat", ("the",)) == 0.5
    assert model.sentence_probability("the cat sat on the mat") == pytest.approx(0.25)
    assert round(model.sentence_log_probability("the cat sat on the mat"), 4) == -1.3863
    assert round(model.perplexity("the cat sat on the mat"), 4) == 1.2190
    model.train("the cat")
    assert model.ngram_counts[("the", "cat")] == 2


def test_the_textbook_example_through_the_command_line_and_plain_sqlite(cli, write):
    text = write("cat.txt", "the cat sat on the mat")
    cli("ingest", "cat.db", text, "--order", 2)
    row = cli("score", "cat.db", text, "--smoothing", "mle", "--format", "json").json[0]
    figures = [round(row[name], 4) for name in ("probability", "log_probability", "perplexity")]
    assert figures == [0.25, -1.3863, 1.2190]
    with closing(sqlite3.connect("cat.db")) as plain:
        steps = [p for (p,) in plain.execute("select probability from ngrams_2")]
    assert (math.prod(steps), len(steps)) == (0.25, 7)


def test_a_trigram_model_answers_for_two_start_markers():
    with NgramLanguageModel(n=3, path="kept.db") as model:
        model.train(C)
    with NgramLanguageModel(path="kept.db") as model:
        assert model.probability("red", ("<s>", "<s>")) == 1
        assert model.context_counts[("<s>", "<s>")] == 2
        assert dict(model.ngram_counts)[("<s>", "<s>", "red")] == 2


def test_a_unigram_model_has_one_empty_context():
    model = NgramLanguageModel(n=1)
    model.train(C)
    assert dict(model.context_counts) == {(): 6}
    assert ("<s>",) not in model.ngram_counts


@pytest.mark.parametrize("lines", [["a b\nb a\na c\na c"], ["a c", "b a\na c", "a b"]])
def test_adjusted_counts_do_not_depend_on_the_order_of_the_text(make, lines):
    store = make(order=2)
    for text in lines:
        store.add(text)
    adjusted = dict(store.sql("select word1, adjusted_count from ngrams_1 where word1 <> '<s>'"))
    assert adjusted == {"a": 2, "b": 2, "c": 1, "</s>": 3}
    assert store.info().discounts[0] == pytest.approx([0.2, 1.7, 3])


@pytest.mark.parametrize(
    "text",
    [
        "<s> red fox </s>\n<s> <s> red hen",
        "red fox </s> <s> red hen",
        "red fox <s> red hen\n \n",
        "red fox\r\nred hen\r",
        [["red", "fox"], "red hen", ""],
    ],
)
def test_markers_and_line_ends_are_boundaries(make, text):
    assert views_of(make(text)) == views_of(make(C))


def test_a_literal_unk_is_counted_like_any_word(make):
    store = make("red <unk> ran\n")
    assert (store.count("red <unk>"), store.count("red ran")) == (1, 0)


def test_a_word_is_found_by_either_unicode_spelling(make):
    store = make("caf\u00e9\ncafe\u0301\n")
    assert store.count("caf\u00e9") == store.count(["cafe\u0301"]) == 2


def test_ready_tokens_are_never_split(make):
    store = make([["New York", "is", "big"]])
    assert store.count(["New York", "is"]) == 1
    assert store.model("mle").probability(["New York"], "<s>") == 1


def test_the_ngrams_view_lists_every_order(make):
    rows = set(make("red fox", 2).sql("select n, ngram, count from ngrams"))
    assert {(1, "red", 1), (2, "fox </s>", 1)} < rows
    assert len(rows) == 7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.count("a b c d"), "counts 1 to 3"),
        (lambda s: s.count(" "), "empty"),
        (lambda s: s.add(["red", "fox"]), r"add\(\[tokens\]\)"),
        (lambda s: s.add(b"red fox"), "not bytes"),
        (lambda s: s.add([["red", ""]]), "non-empty string"),
        (lambda s: s.add(["red fox", None]), "not NoneType"),
        (lambda s: s.add("red\0fox"), "NUL"),
        (lambda s: s.add("red \ud800"), "surrogate"),
        (lambda s: s.add("x" * 70_000), "limit is 65,536"),
        (lambda s: s.model().probability("red fox"), r"probability\('fox', \['red'\]\)"),
        (lambda s: s.model().perplexity("test.txt"), r"Path\('test.txt'\)"),
        (lambda s: s.model().perplexity(["red", "fox"]), r"perplexity\(\[tokens\]\)"),
        (lambda s: s.model().perplexity("\n"), "no sentences"),
        (lambda s: s.model().predict("red", 5), "prefix is a string"),
    ],
)
def test_a_likely_slip_is_an_error_that_shows_the_right_call(call, message):
    with Store() as store:
        store.add(C)
        with pytest.raises(ngramdb.NgramDBError, match=message):
            call(store)
        assert store.count("red") == 2
