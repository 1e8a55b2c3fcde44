"""The real decoders, on made-up acoustics."""

import multiprocessing

import numpy as np
import pytest
from conftest import ROOT
from conftest import peer as peer_module

from ngramdb import Adapted, Mixture, Store, UsageError, load
from ngramdb.decoders import for_flashlight, for_pyctcdecode

LABELS = ["", " ", *"abcdefghijklmnopqrstuvwxyz"]
TEXT = (ROOT / "tests" / "fixtures" / "harbour.txt").read_text()
WORDS = sorted(set(TEXT.split()))
KINDS = ["live", "compiled", "mixture", "adapted"]

flashlight = peer_module("flashlight.lib.text.decoder")
KenLM = peer_module("flashlight.lib.text.decoder.kenlm").KenLM
Dictionary = peer_module("flashlight.lib.text.dictionary").Dictionary


@pytest.fixture
def pyctcdecode():
    peer_module("kenlm")
    return peer_module("pyctcdecode")


def heard(*versions, noise=0.0, seed=0):
    """A frame for each letter and a blank after it. The first version is the clearest."""
    logits = np.random.default_rng(seed).normal(0, noise, (2 * len(versions[0]) + 2, len(LABELS)))
    logits[1::2, 0] += 9
    for text, strength in reversed(list(zip(versions, (9, 8.5), strict=False))):
        logits[range(0, len(logits), 2), [*map(LABELS.index, text + " ")]] = strength
    return (logits - np.log(np.exp(logits).sum(1, keepdims=True))).astype(np.float32)


UTTERANCES = [heard(line, noise=3, seed=seed) for seed, line in enumerate(TEXT.splitlines()[:12])]


@pytest.fixture
def store(make):
    store = make(TEXT)
    store.model().export_arpa("m.arpa")
    store.model().compile("m.lm")
    return store


def model_of(kind, store):
    frozen = load("m.lm")
    models = store.model(), frozen, Mixture([frozen, store.model()]), Adapted(frozen, store)
    return models[KINDS.index(kind)]


def lexicon_decoder(model, dictionary):
    trie, start = flashlight.Trie(len(LABELS), 1), model.start(False)
    for index in range(1, dictionary.index_size()):
        spelling = [*map(LABELS.index, dictionary.get_entry(index)), 1]
        trie.insert(spelling, index, model.score(start, index)[1])
    trie.smear(flashlight.SmearingMode.MAX)
    options = flashlight.LexiconDecoderOptions(
        50, 28, 25, 1.5, 0, -np.inf, 0, False, flashlight.CriterionType.CTC
    )
    decoder = flashlight.LexiconDecoder(options, trie, model, 1, 0, 0, [], False)

    def decode(logits, _alive=model):
        best = decoder.decode(logits.ctypes.data, *logits.shape)[0]
        words = [dictionary.get_entry(index) for index in best.words if index >= 0]
        return " ".join(words), pytest.approx(best.score, abs=1e-3)

    return decode


@pytest.mark.parametrize("kind", KINDS[:2])
def test_flashlight_gives_kenlms_transcripts_and_scores(store, kind):
    dictionary = Dictionary(["<unk>", *WORDS, "zebu"])
    decode = lexicon_decoder(for_flashlight(model_of(kind, store), dictionary), dictionary)
    peer = lexicon_decoder(KenLM("m.arpa", dictionary), dictionary)
    for logits in UTTERANCES:
        (text, score), (wanted, wanted_score) = decode(logits), peer(logits)
        assert (text, score.expected) == (wanted, wanted_score)


@pytest.mark.parametrize("kind", ["live", "mixture", "adapted"])
def test_flashlight_hears_a_name_after_one_add(store, kind):
    dictionary = Dictionary(["<unk>", *WORDS, "nial", "niel"])
    decode = lexicon_decoder(for_flashlight(model_of(kind, store), dictionary), dictionary)
    logits = heard("the keeper saw niel", "the keeper saw nial")
    assert decode(logits)[0] == "the keeper saw niel"
    store.add("the keeper saw nial")
    assert decode(logits)[0] == "the keeper saw nial"
    assert store.erase("nial")  # No read was left open.


def test_flashlight_refuses_a_state_that_it_does_not_know(store):
    one, other = (for_flashlight(store, Dictionary(WORDS)) for _ in range(2))
    one.start(False)
    with pytest.raises(UsageError, match="another model"):
        one.finish(other.start(False))


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("options", [{}, {"alpha": 1.0, "beta": 0.0, "lm_score_boundary": False}])
def test_pyctcdecode_gives_kenlms_beams(pyctcdecode, store, kind, options):
    decoder = for_pyctcdecode(model_of(kind, store), LABELS, **options)
    peer = pyctcdecode.build_ctcdecoder(LABELS, "m.arpa", **options)
    for logits in UTTERANCES:
        beams, wanted = (own.decode_beams(logits)[:3] for own in (decoder, peer))
        assert [(own[0], own[4]) for own in beams] == [
            (own[0], pytest.approx(own[4], abs=1e-3)) for own in wanted
        ]


@pytest.mark.parametrize("kind", ["live", "mixture", "adapted"])
def test_pyctcdecode_hears_a_name_after_one_add(pyctcdecode, store, kind):
    decoder = for_pyctcdecode(model_of(kind, store), LABELS)
    logits = heard("the keeper saw shiobhan", "the keeper saw siiobhan")
    first = decoder.decode_beams(logits, beam_width=4)[0]
    assert first[0] == "the keeper saw shiobhan"
    store.add("the keeper saw siiobhan")
    assert decoder.decode(logits, beam_width=4) == "the keeper saw siiobhan"
    assert decoder.decode_beams(heard("the boat"), lm_start_state=first[1])[0][0] == "the boat"
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert decoder.decode_batch(pool, [logits] * 2) == ["the keeper saw siiobhan"] * 2


def test_pyctcdecode_needs_a_model_of_words():
    with pytest.raises(UsageError, match="whole words"):
        for_pyctcdecode(Store(tokenizer="chars"), LABELS)
