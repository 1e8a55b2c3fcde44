"""Scores that nothing flatters: unknown words, empty items, closed vocabularies and filters."""

import csv
import json
import logging
import sqlite3
from contextlib import closing
from io import StringIO
from pathlib import Path, PureWindowsPath
from statistics import median

import pandas as pd
import pytest
from corpora import text_of, zipfian
from reference import NORMALISED, RECURSIVE, SMOOTHINGS
from test_adapting import stored
from test_frozen import arpa_rows, assert_sums_to_one
from test_prediction import brute_force
from test_scorers import KINDS, model_of

from ngramdb import Adapted, Files, Mixture, Store, filter_lines, load
from ngramdb.common.sqlite_files import file_uri

TEXT, TESTS = zipfian(3000, words=900), zipfian(101, words=900, seed=1)
GIBBERISH = "xq zzv qqj wkx vvb"


@pytest.mark.parametrize("name", NORMALISED)
def test_gibberish_scores_worse_than_the_median_sentence(name):
    base, small = stored(TEXT).model(name), stored("call Siobhan Okonkwo")
    for model in (base, Mixture([small.model(name), base], [1, 9]), Adapted(base, small)):
        usual = median(own.perplexity for own in model.evaluations(TESTS))
        assert model.perplexity(GIBBERISH) > usual
        assert model.perplexity(GIBBERISH, eos=False) >= base.perplexity(GIBBERISH, eos=False)


def test_a_mixed_file_gives_gibberish_what_its_base_does(cli, write):
    cli("ingest", "base.db", write("a.txt", text_of(TEXT)))
    cli("add", "small.db", "call Siobhan Okonkwo")
    cli("mix", "m.arpa", "small.db", "base.db", "--weights", "1,9")
    wanted = load("base.db").perplexity(GIBBERISH)
    assert load("m.arpa").perplexity(GIBBERISH) == pytest.approx(wanted, rel=0.2)
    assert_sums_to_one("m.arpa")


def test_erased_words_do_not_make_gibberish_likely():
    base, personal = stored(TEXT).model(), stored("secret secret secret\n" * 200)
    personal.erase("secret")
    for model in (Adapted(base, personal), Mixture([base, personal.model()])):
        assert model.probability("zebu", "zebu zebu") <= base.probability("zebu", "zebu zebu")


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_item_scores_the_end_after_the_start(kind, write):
    model = model_of(kind)
    wanted, other = model.log_probability("</s>", "<s>"), model.sentence_log_probability("a0")
    items = ["", "a0", " ", [], "<s> </s>", "\n"]
    assert model.log_probabilities(items) == pytest.approx([wanted, other, *[wanted] * 4])
    assert model.sentence_log_probability("") == pytest.approx(wanted)
    assert model.sentence_log_probability("", bos=False) == pytest.approx(
        model.log_probability("</s>")
    )
    assert model.sentence_log_probability("", eos=False) == 0
    assert model.log_probabilities(write("a.txt", "\na0\n")) == pytest.approx([0, other])
    assert model.evaluate(["", "a0 b1"]).sentences == 1


@pytest.mark.parametrize("tokenizer", ["whitespace", "verbatim", "prose"])
def test_a_capital_unk_is_the_unknown_word(tokenizer):
    store = stored("a <UNK> b\n\n<UNK> b é <UNK>", tokenizer=tokenizer)
    store.add([["b", "<UNK>"]])
    store.model().export_arpa("m.arpa")
    assert store.count("<UNK>") == store.count("<unk>") == 4
    assert "<UNK>" not in Path("m.arpa").read_text()
    assert load("m.arpa").probability("zebu", "a") == pytest.approx(
        store.model().probability("zebu", "a")
    )


def test_an_arpa_file_with_both_unknowns_keeps_them_apart(write):
    from test_frozen import ARPA

    both = ARPA.replace("1=4", "1=5").replace("-1.0\t<unk>", "-2.0\t<UNK>\t0\n-1.0\t<unk>")
    assert load(write("m.arpa", both)).log_probability("zebu", base=10) == pytest.approx(-1)


@pytest.mark.parametrize("name", SMOOTHINGS)
def test_a_closed_vocabulary_is_the_whole_list(make, place, name):
    listed = ["red", "fox", "hen", "yak", "zebu"]
    with make("red fox\nred hen owl\nowl").rebuild(place(), vocabulary=listed) as store:
        store.add("zebu"), store.subtract("zebu")
        model = store.model(name)
        assert model.vocabulary() == ["</s>", *sorted(listed), "<unk>"]
        assert store.info().vocabulary == 7
        assert next(model.evaluations("yak owl zebu")).unknown == 1
        assert (
            model.probability("yak", "red")
            == model.probability("zebu", "red")
            != model.probability("owl")
            or name == "add-k"
        )
        assert model.predict("red", k=9) == brute_force(model, listed, "red", k=9)
        if name in NORMALISED:
            assert model.distribution("red").sum() == pytest.approx(1)
        if name in RECURSIVE:
            model.export_arpa("m.arpa")
            assert arpa_rows("m.arpa")["yak",] == pytest.approx(
                model.log_probability("yak", base=10), abs=1e-5
            )
        ((in_view,),) = store.sql("select probability from kneser_ney_1 where word1 = 'yak'")
        assert in_view == pytest.approx(store.model().probability("yak"))
        store.erase("yak", "hen")
        assert store.model().vocabulary() == ["</s>", "fox", "red", "zebu", "<unk>"]
        assert store.info().vocabulary == 5
        assert store.check().ok


def test_filter_drops_and_counts_what_is_mostly_unknown(cli, write):
    cli("ingest", "open.db", write("a.txt", text_of(TEXT)))
    cli("rebuild", "open.db", "s.db", "--vocabulary-size", 20)
    write("in.txt", f"{GIBBERISH}\na0 b1 a0\na0 xq\n")
    result = cli("filter", "s.db", "in.txt", "--max", 50)
    assert result.out == "a0 b1 a0\na0 xq\n"
    assert "2 kept, 1 dropped" in result.err
    assert "6 of 10 words unknown (60.0%); 1 of the dropped had too many" in result.err
    assert cli("filter", "s.db", "in.txt", "--max", 50, "--max-unknown", 1).out.count("\n") == 3
    assert cli("filter", "s.db", "in.txt", "--max-unknown", 0).out == "a0 b1 a0\n"
    cli("filter", "s.db", "in.txt", "--max-unknown", 50, fails="from 0 to 1")
    counts = filter_lines(load("s.db"), Files("in.txt"), [].append, highest=50)
    assert (counts, counts.words, counts.unknown, counts.mostly_unknown) == ((2, 1, 0, 0), 10, 6, 1)


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_records_can_carry_their_share_of_unknown_words(cli, name):
    cli("add", "s.db", "red fox")
    frame, read = pd.DataFrame({"text": ["red owl fox fox", ""]}), pd.read_parquet
    frame.to_parquet("in.parquet"), frame.to_json("in.jsonl", orient="records", lines=True)
    if name.endswith("jsonl"):
        read = lambda path: pd.read_json(path, lines=True)  # noqa: E731
    result = cli("score", "s.db", name, "--unknown-field", "oov", "-o", "out")
    assert "1 of 4 words unknown" in result.err
    assert read("out")["oov"].fillna(-1).tolist() == [0.25, -1]
    cli("filter", "s.db", name, "--percentiles", "0,100", "--unknown-field", "oov", "-o", "kept")
    assert read("kept").to_dict("records") == [{"text": "red owl fox fox", "oov": 0.25}]
    cli("score", "s.db", name, "--unknown-field", "text", "-o", "out", fails="--unknown-field")


def test_filter_keeps_a_range_of_percentiles_in_order(cli, write):
    cli("ingest", "s.db", write("a.txt", text_of(TEXT)))
    model = load("s.db")
    lines = list({model.perplexity(line): line for line in text_of(TEXT).splitlines()}.values())[
        :600
    ]
    ranked, text = sorted(lines, key=model.perplexity), "\n".join([*lines, "", GIBBERISH])
    for bounds, wanted in (
        ("0,30", ranked[:180]),
        ("30,100", ranked[180:]),
        ("10,10.1", ranked[60:61]),
    ):
        out = cli("filter", "s.db", "-", "--percentiles", bounds, "--rest", "rest", stdin=text).out
        assert out.splitlines() == [line for line in lines if line in wanted]
        assert len(Path("rest").read_text().splitlines()) == 602 - len(wanted)
    highest = model.perplexity(ranked[9]) * (1 + 1e-9)
    assert (
        cli("filter", "s.db", "-", "--percentiles", "0,30", "--max", highest, stdin=text).out.count(
            "\n"
        )
        == 10
    )
    assert cli("filter", "s.db", "-", "--percentiles", "0,30", stdin="").out == ""
    assert cli("filter", "s.db", "-", "--percentiles", "0,30", stdin="a0\n" * 10).out == "a0\n" * 3
    cli("filter", "s.db", "-", "--percentiles", "30", fails="two rising percentiles")


def test_compare_leaves_out_a_tuned_model_that_an_import_rules_out(make, write):
    store = make(TEXT[:200])
    store.tune(TESTS), store.tune(TESTS, "add-k", name="plain")
    store.import_counts(write("cut.counts", "a0 b1 c2\t9\n"))
    names = {row.smoothing for row in store.compare(TESTS)}
    assert "plain" in names
    assert not names & {"tuned", "kneser-ney"}


def test_tsv_with_quotes_reads_back_whole(cli):
    words = ['"', '"so', 'he"', '""', "said"]
    cli("add", "s.db", " ".join(words))
    out = cli("search", "s.db", "*").out
    assert sorted(pd.read_csv(StringIO(out), sep="\t")["ngram"]) == sorted(words)
    assert len(list(csv.reader(StringIO(out), delimiter="\t"))) == 6


def test_sums_are_numbers_and_floor_takes_a_null(cli, place):
    cli("add", location := place(), "red fox", "red")
    floors = "floor(null + 0.5) as none, floor(-0.5) as low"
    query = f"select sum(count) as total, avg(count) as mean, {floors} from ngrams_2"
    out = cli("sql", location, query, "--format", "json").out
    assert json.loads(out) == [{"total": 5, "mean": 1.25, "none": None, "low": -1}]
    assert '"total": 5,' in out


def test_a_url_means_what_it_does_to_libpq(postgres):
    folder = postgres.partition("host=")[2].replace("/", "%2F")
    with Store(postgres + "&options=-csearch_path%3Dby_path") as store:
        store.add("red fox")
    for hosts in (folder, f"%2Fno%2Fsuch:5433,{folder}:5432", f"%2Fno%2Fsuch,{folder}"):
        with Store(f"postgresql://test@{hosts}/postgres?schema=by_path") as store:
            assert store.count("red fox") == 1


@pytest.mark.parametrize(("order", "notice"), [(1, True), (2, False), (6, False), (7, True)])
def test_export_says_which_tools_will_not_read_it(caplog, order, notice):
    store = stored("play ##ing", order)
    with caplog.at_level(logging.WARNING):
        store.model().export_arpa("m.arpa")
        assert ("KenLM" in caplog.text) == notice
        store.export_counts("m.counts")
        assert "SRILM" in caplog.text


def test_patterns_and_shares_work_as_on_windows(monkeypatch, write):
    monkeypatch.setattr("ngramdb.text.formats.folders._SHELL_LEAVES_PATTERNS", True)
    write("a.txt", "red"), write("b.txt", "fox"), write("c.md", "hen")
    assert len(Store().ingest("*.txt")) == 2
    assert file_uri(PureWindowsPath(r"\\host\share\a b.db")) == "file:////host/share/a%20b.db"
    assert file_uri(PureWindowsPath(r"C:\a?.db")) == "file:///C:/a%3F.db"
    with closing(sqlite3.connect(file_uri(Path(f"/{Path.cwd()}/x#.db")), uri=True)) as plain:
        plain.execute("create table t (a)")
    assert Path("x#.db").exists()
