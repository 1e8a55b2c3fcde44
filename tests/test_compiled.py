"""Predicting from frozen models, compact files, damage, and word lists."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from corpora import text_of, zipfian
from hypothesis import given, settings
from hypothesis import strategies as st
from test_frozen import ARPA, arpa_rows, assert_sums_to_one
from test_prediction import brute_force, words_in
from test_scorers import KINDS, SENTENCES, model_of, stepped

from ngramdb import NgramDBError, load


@pytest.mark.parametrize("kind", ["compiled", "compact", "arpa"])
def test_predict_is_exact_on_frozen_models(kind):
    sentences = zipfian(12_000, words=9000)
    model, words = model_of(kind, sentences, 4), words_in(sentences)
    for before in ("", "<s>", "a0 a0", "b1 a0 a0", "zebu b1"):
        ranking = brute_force(model, words, before, k=None)
        for prefix, k in [("", 3), ("", 150), ("c", 2), ("e1", 40), ("d3", 2)]:
            wanted = [entry for entry in ranking if entry[0].startswith(prefix)][:k]
            assert model.predict(before, prefix, k) == [
                (word, pytest.approx(p)) for word, p in wanted
            ]


def test_a_compact_file_is_small_and_close(cli):
    sentences, tests = zipfian(20_000, words=3000), zipfian(500, words=3000, seed=1)
    exact = model_of("compiled", sentences, 4)
    cli("compile", "m.lm", "small.lm", "--compact")
    compact = load("small.lm")
    assert Path("small.lm").stat().st_size < Path("m.lm").stat().st_size / 7
    assert compact.perplexity(tests) == pytest.approx(exact.perplexity(tests), rel=0.002)
    assert compact.info()["compact"]
    for model, name in ((exact, "exact"), (compact, "rounded")):
        model.export_arpa(f"{name}.arpa")
    assert arpa_rows("rounded.arpa") == pytest.approx(arpa_rows("exact.arpa"), abs=0.2)


@pytest.mark.parametrize("kind", ["compiled", "compact"])
@settings(max_examples=150)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=40)), min_size=1, max_size=6
    )
)
def test_damage_that_the_checksum_misses_never_crashes(kind, edits):
    if not Path("m.lm").exists():
        model_of(kind, zipfian(60, words=2000))
    data = bytearray(Path("m.lm").read_bytes())
    arrays = 16 + int.from_bytes(data[12:16], "little")
    for place, junk in edits:
        at = arrays + int(place * (len(data) - arrays - 44))
        data[at : at + len(junk)] = junk
    data[-4:] = zlib.crc32(data[:-4]).to_bytes(4, "little")
    Path("damaged.lm").unlink(missing_ok=True)
    Path("damaged.lm").write_bytes(data)
    model = load("damaged.lm")
    assert len(model.log_probabilities(text_of(SENTENCES[:50]).splitlines())) == 50
    with model.scorer() as scorer:
        for own in SENTENCES[:20]:
            assert len(stepped(scorer, own)) == len(own) + 1
    with suppress(NgramDBError), np.errstate(all="ignore"):
        model.predict("a0 b1", k=3), model.distribution("a0")
        model.export_arpa("damaged.arpa")


@pytest.mark.parametrize("kind", KINDS)
def test_any_model_gives_its_vocabulary_and_can_be_restricted(kind, write):
    model = model_of(kind)
    model.export_vocabulary("all.vocab")
    words = Path("all.vocab").read_text().split()
    assert sorted(words) == sorted(set(model.vocabulary()) - {"</s>", "<unk>"})
    model.export_arpa("whole.arpa")
    model.export_arpa("part.arpa", vocabulary=write("some.txt", "\n".join([*words[:30], "zebu"])))
    allowed, whole = {*words[:30], "<s>", "</s>", "<unk>"}, arpa_rows("whole.arpa")
    part = arpa_rows("part.arpa")
    assert part.keys() == {ngram for ngram in whole if allowed.issuperset(ngram)}
    assert all(log == whole[ngram] for ngram, log in part.items() if len(ngram) > 1)
    assert_sums_to_one("part.arpa")


def test_export_takes_a_frozen_model_and_a_word_list(cli, write):
    write("m.arpa", ARPA)
    cli("export", "m.arpa", "m.vocab")
    cli("export", "m.arpa", "m.csv", "--as", "vocabulary")
    assert (Path("m.vocab").read_text(), Path("m.csv").read_text()) == ("fox\n", "word\nfox\n")
    cli("export", "m.arpa", "same.arpa", "--vocabulary", "m.csv")
    cli(
        "export",
        "m.arpa",
        "m.vocab",
        "--as",
        "arpa",
        "--vocabulary",
        "m.vocab",
        fails="also an input",
    )
    cli(
        "compile",
        "m.arpa",
        "m.lm",
        "--vocabulary",
        write("x.txt", "FOX"),
        fails="none of the listed",
    )
    cli("export", "m.arpa", "m.counts", fails="only a store has counts")
