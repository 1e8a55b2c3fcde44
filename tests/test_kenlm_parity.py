"""KenLM's own numbers, for a small text that was generated from a made-up grammar.

The ARPA files are from KenLM 0.3.0: `lmplz -o 3 < harbour.txt`, and the same with `--prune 0 0 1`.
"""

from pathlib import Path

import pytest

from ngramdb import load

FIXTURES = Path(__file__).parent / "fixtures"
# From KenLM's `query -v sentence harbour.arpa`.
SCORES = {
    "the old boat waited by the harbour": -4.0905976,
    "a zebu saw the keeper again": -8.754235,
    "harbour the by": -8.165819,
}


def values(path):
    rows = (line.split("\t") for line in Path(path).read_text().splitlines() if "\t" in line)
    return {ngram: [float(log), *map(float, backoff)] for log, ngram, *backoff in rows}


@pytest.fixture
def store(make):
    store = make(tokenizer="verbatim")
    store.ingest(FIXTURES / "harbour.txt")
    return store


@pytest.mark.parametrize(("name", "prune"), [("harbour", None), ("harbour-pruned", [0, 0, 1])])
def test_every_value_of_the_arpa_file_is_lmplzs(store, name, prune):
    store.model().export_arpa("m.arpa", prune=prune)
    wanted = values(FIXTURES / f"{name}.arpa")
    assert values("m.arpa") == {
        ngram: pytest.approx(own, abs=2e-6) for ngram, own in wanted.items()
    }
    assert store.info().notes == []  # No order fell back to fixed discounts.


def test_sentences_score_as_in_kenlm(store):
    store.model().compile("m.lm")
    for model in (store.model(), load("m.lm"), load(FIXTURES / "harbour.arpa")):
        found = model.log_probabilities(list(SCORES), base=10)
        assert found == pytest.approx(list(SCORES.values()), abs=1e-5)
