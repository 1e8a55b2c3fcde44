"""`ngramdb.kenlm` beside the real module, which CI builds."""

import copy
import lzma
import pickle

import pytest
from conftest import ROOT
from conftest import peer as peer_module

import ngramdb.kenlm as ours
from ngramdb import Store, UsageError, load

FIXTURES = ROOT / "tests" / "fixtures"
LINES = [
    *(FIXTURES / "harbour.txt").read_text().splitlines()[:40],
    *("a zebu saw the keeper again", "harbour the by", "", " the\tboat\nwaited\x0b", "the\xa0boat"),
    *("the <unk> boat", "the boat </s>", "<s> the boat", "the boat </s> the <s> boat", "THE é"),
]


@pytest.fixture
def kenlm():
    return peer_module("kenlm")


def approximately(scores):
    return [(pytest.approx(log, abs=2e-5), length, oov) for log, length, oov in scores]


@pytest.fixture(params=["arpa", "pruned", "compiled", "store"])
def paths(request):
    """Ours, and KenLM's."""
    arpa = FIXTURES / ("harbour-pruned.arpa" if request.param == "pruned" else "harbour.arpa")
    with Store("s.db") as store:
        store.ingest(FIXTURES / "harbour.txt")
    load(arpa).compile("m.lm")
    return {"compiled": "m.lm", "store": "s.db"}.get(request.param, arpa), str(arpa)


def test_sentences_score_as_in_kenlm(kenlm, paths):
    model, peer = ours.Model(paths[0]), kenlm.Model(paths[1])
    for line in LINES:
        assert model.perplexity(line) == pytest.approx(peer.perplexity(line), rel=1e-4)
        for markers in ((True, True), (True, False), (False, True), (False, False)):
            wanted = approximately(peer.full_scores(line, *markers))
            assert list(model.full_scores(line, *markers)) == wanted, line
            assert model.score(line.encode(), *markers) == pytest.approx(
                peer.score(line, *markers), abs=1e-4
            )
    for word in ("boat", b"boat", "zebu", "", "<s>", "</s>", "<unk>", b"\xff", "the boat"):
        assert (word in model) == (word in peer), word
    assert model.order == peer.order


def test_states_work_as_in_kenlm(kenlm, paths):
    def walk(module, path):
        model, states, scores = module.LanguageModel(path), [], []
        for number, line in enumerate(LINES):
            state = module.State()
            (model.BeginSentenceWrite if number % 2 else model.NullContextWrite)(state)
            for word in line.split():
                following, twin = module.State(), module.State()
                full = model.BaseFullScore(state, word, following)
                assert model.BaseScore(state, word, twin) == pytest.approx(full.log_prob)
                assert (twin, hash(twin)) == (following, hash(following))
                scores.append((full.log_prob, full.ngram_length, full.oov))
                states.append(state := copy.copy(following))
        return scores, [states.index(state) for state in states]

    (scores, sames), (wanted, wanted_sames) = walk(ours, paths[0]), walk(kenlm, paths[1])
    assert scores == approximately(wanted)
    assert sames == wanted_sames


def test_a_state_goes_on_after_the_store_has_changed(make):
    store = make("the red fox")
    model, state = ours.Model(store.model()), ours.State()
    model.BeginSentenceWrite(state)
    for word in ("a", "red"):
        model.BaseScore(state, word, state)
    store.add("a red hen")
    wanted = store.model().log_probability("hen", "a red", base=10)
    assert model.BaseScore(state, "hen", ours.State()) == pytest.approx(wanted)


def test_paths_pickles_and_errors(tmp_path):
    load(FIXTURES / "harbour.arpa").compile("m.lm")
    config = ours.Config()
    config.load_method = ours.LoadMethod.LAZY
    model, other = ours.Model(b"m.lm", config), ours.Model(FIXTURES / "harbour-pruned.arpa")
    again, state = pickle.loads(pickle.dumps(model)), ours.State()
    assert again.path == model.path == bytes(tmp_path / "m.lm")
    assert again.score("the boat") == model.score("the boat")
    other.BeginSentenceWrite(state)
    with pytest.raises(UsageError, match="another model"):
        model.BaseScore(state, "the", ours.State())
    with pytest.raises(OSError, match="Cannot read model"):
        ours.Model("absent.arpa")
    with pytest.raises(TypeError):
        model.score(["the"])


def test_other_tools_files_score_as_in_kenlm(kenlm, data):
    for path in sorted((data / "arpa" / "kenlm").glob("*.arpa")):
        load(path).compile("m.lm")
        model, peer = ours.Model(path), kenlm.Model(str(path))
        assert ours.Model("m.lm").score("<s> a") == pytest.approx(peer.score("<s> a"))
        for line in (
            "looking on a little more loin",
            "also would consider higher to look",
            "a zebu .",
        ):
            logs = [log for log, _, _ in peer.full_scores(line)]
            assert [log for log, _, _ in model.full_scores(line)] == pytest.approx(logs, abs=1e-4)


def test_real_text_scores_as_in_kenlm_on_every_token(kenlm, data):
    with Store("s.db", 4) as store:
        store.ingest(data / "books" / "dev.txt.xz")
        store.model().export_arpa("m.arpa")
    lines = (
        lzma.decompress((data / "books" / "test.txt.xz").read_bytes()).decode().split("\n")[:600]
    )
    peer = kenlm.Model("m.arpa")
    wanted = approximately(score for line in lines for score in peer.full_scores(line))
    for model in map(ours.Model, ("m.arpa", "s.db")):
        assert [score for line in lines for score in model.full_scores(line)] == wanted
