"""The default model in plain SQL: through the views alone, on a stock connection."""

import re
import sqlite3
from contextlib import closing

import psycopg
import pytest
from corpora import WORDS, context, corpus, zipfian
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference

from ngramdb import Store


def stock_connection(location):
    url, _, schema = location.partition("&schema=")
    if not schema:
        return closing(sqlite3.connect(location))
    return psycopg.connect(url, options=f"-c search_path={schema}")


def model_in_views(location, order):
    """Each n-gram's probability and, below the top order, its back-off weight."""
    with stock_connection(location) as plain:
        return {
            row[:n]: row[n:]
            for n in range(1, order + 1)
            for row in plain.execute(f"select * from kneser_ney_{n}").fetchall()
        }


def backed_off(rows, word, history):
    """As any reader of ARPA files does it."""
    ngram = tuple(token if (token,) in rows else "<unk>" for token in (*history, word))
    if ngram in rows:
        return rows[ngram][0]
    return rows.get(ngram[:-1], (0, 1))[1] * backed_off(rows, word, history[1:])


@given(kept=corpus, gone=corpus, order=st.integers(1, 5), erased=st.booleans(), history=context)
def test_every_probability_equals_the_models_after_any_history(
    place, kept, gone, order, erased, history
):
    with Store(location := place(), order) as store:
        store.add(gone, "gone")
        store.add(kept)
        store.remove("gone")
        if erased:
            store.erase("b")
            kept = [["<unk>" if word == "b" else word for word in own] for own in kept]
        rows, reference = model_in_views(location, order), Reference(kept, order)
        assert rows.keys() == {*reference.counts, ("<unk>",)}
        assert rows["<s>",][0] == 0
        for *before, word in rows.keys() - {("<s>",)}:
            wanted = reference.probability("kneser-ney", word, before)
            assert rows[*before, word][0] == pytest.approx(wanted, rel=1e-12)
        history = history[max(len(history) - order + 1, 0) :]
        for word in [*WORDS, "zebu", "</s>"]:
            wanted = store.model().probability(word, history)
            assert backed_off(rows, word, history) == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("order", [3, 10])
def test_estimated_discounts_and_backoffs_are_those_of_the_arpa_file(place, order):
    with Store(location := place(), order) as store:
        store.add(zipfian(400 if order == 3 else 60))
        store.model().export_arpa("m.arpa")
        discounts = [row[1:] for row in store.sql("select * from discounts order by n")]
        assert discounts == [pytest.approx(own) for own in store.info().discounts]
    assert (0.5, 1, 1.5) not in discounts or order == 10
    rows = model_in_views(location, order)
    with open("m.arpa") as file:
        listed = [line.split("\t") for line in file if "\t" in line]
    assert len(listed) == len(rows)
    for log, ngram, *backoff in listed:
        wanted = [0 if ngram == "<s>" else 10 ** float(log), *(10 ** float(own) for own in backoff)]
        assert rows[tuple(ngram.split())] == pytest.approx(wanted, rel=1e-5)


def test_a_store_without_a_kneser_ney_model_has_no_rows(place, write):
    with Store(location := place(), 2) as store:
        store.add("")
        assert model_in_views(location, 2) == {}
        store.import_counts(write("cut.counts", "red fox\t3\nred\t9\n"))
        assert model_in_views(location, 2) == {}
        assert list(store.sql("select * from discounts")) == []


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_a_filter_on_the_words_reads_no_whole_table(place, n):
    with Store(location := place(), 5) as store:
        store.add(zipfian(40_000, words=3000))
    words = " and ".join(f"word{place} = 'a0'" for place in range(1, n + 1))
    with stock_connection(location) as plain:
        explain = "explain query plan" if isinstance(plain, sqlite3.Connection) else "explain"
        plan = plain.execute(f"{explain} select * from kneser_ney_{n} where {words}").fetchall()
    steps = [row[-1].lower() for row in plan]
    assert any("search g" in step or "index scan using _grams" in step for step in steps)
    small = ("_totals", "_state", "estimates", "discounts", "scan d", "constant")
    # PostgreSQL rightly scans a table of a page or two.
    scans = [step for step in steps if re.search(r"^scan|seq scan.*\.\.\d{2,}\.", step)]
    assert [step for step in scans if not any(name in step for name in small)] == []
