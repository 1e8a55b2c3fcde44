"""One word or sentence a call, on every kind of model, and their pickles."""

import math
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT
from corpora import context, corpus, sentence, text_of, zipfian
from hypothesis import given
from hypothesis import strategies as st
from reference import RECURSIVE, SMOOTHINGS, Reference
from test_frozen import ARPA
from test_prediction import brute_force, words_in

import ngramdb
from ngramdb import Adapted, Mixture, NgramDBError, Store, UsageError, load

KINDS = ["live", "compiled", "compact", "arpa", "mixture", "adapted"]
SENTENCES = zipfian(1500, words=300)


def model_of(kind, sentences=SENTENCES, order=3, name="m", **options):
    store = Store(order=order, **options)
    store.add(sentences)
    if kind in ("mixture", "adapted"):
        other = Store(order=2, **options)
        other.add("a0 b1 yak\nyak a0")
        return (
            Mixture([other.model(), store.model()])
            if kind == "mixture"
            else Adapted(store.model(), other)
        )
    if kind == "live":
        return store.model()
    if kind == "arpa":
        store.model().export_arpa(f"{name}.arpa")
        return load(f"{name}.arpa", tokenizer=store.model().tokenizer)
    store.model().compile(f"{name}.lm", compact=kind == "compact")
    return load(f"{name}.lm")


def state_after(scorer, tokens):
    state = scorer.empty
    for token in tokens:
        _, state = scorer.step(state, token)
    return state


def stepped(scorer, tokens):
    logs, state = [], scorer.start
    for token in [*tokens, "</s>"]:
        log, state = scorer.step(state, token)
        logs.append(log)
    return logs


@given(sentences=corpus, order=st.integers(1, 4), before=context, test=sentence)
def test_steps_equal_the_dictionary_model(place, sentences, order, before, test):
    reference = Reference(sentences, order)
    with Store(place(), order) as store:
        store.add(sentences)
        for name in SMOOTHINGS:
            models = [store.model(name)]
            for compact in (False, True) * (name in RECURSIVE):
                models[0].compile(f"{compact}.lm", compact=compact)
                models.append(load(f"{compact}.lm"))
            for model in models:
                with model.scorer(base=2) as scorer:
                    state, history = state_after(scorer, before), list(before)
                    for token in [*test, "zebu", "a", "</s>"]:
                        log, state = scorer.step(state, token)
                        wanted = reference.probability(name, token, history)
                        assert 2**log == pytest.approx(wanted, rel=1e-3), (name, model)
                        history.append(token)


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_to_ask_agrees(kind):
    model, tests = model_of(kind, order=4), [*zipfian(40, seed=1), ["yak", "zebu", "a0"]]
    batch = model.log_probabilities(tests)
    assert [model.sentence_log_probability(own) for own in tests] == pytest.approx(batch)
    assert list(map(model.sentence_log_probability, text_of(tests).splitlines())) == pytest.approx(
        batch
    )
    with model.scorer() as scorer:
        assert [sum(stepped(scorer, own)) for own in tests] == pytest.approx(batch)
        state = state_after(scorer, ["<s>", "a0"])
        assert scorer.distribution(state).tolist() == model.distribution("<s> a0").tolist()
        assert scorer.vocabulary() == model.vocabulary()
        assert scorer.step(state, "<s>") == (-math.inf, scorer.start)
        assert [scorer.has_prefix(own) for own in ("", "a", "a1", "a2x", "<u")] == [True] * 3 + [
            False
        ] * 2
    words, probabilities = model.vocabulary(), model.distribution("b1 a0")
    assert probabilities == pytest.approx([model.probability(word, "b1 a0") for word in words])
    assert probabilities.sum() == pytest.approx(1, abs=0.01 if kind == "compact" else 1e-4)
    assert set(words) - {"yak"} == {*words_in(SENTENCES), "</s>", "<unk>"}
    assert all(word in model for word in words)
    assert not any(word in model for word in ("zebu", "", "<s>", "a0 b1", 7))


@pytest.mark.parametrize("kind", KINDS)
def test_states_with_equal_futures_are_equal(kind):
    with model_of(kind, [["p", "q", "r"], ["s", "q", "t"], ["u", "v"]]).scorer() as scorer:
        after = {
            text: state_after(scorer, text.split())
            for text in ("q", "u q", "zebu q", "p q", "u p q", "p zebu", "r </s>")
        }
        assert len({after["q"], after["u q"], after["zebu q"]}) == 1
        assert after["p q"] == after["u p q"] != after["q"]
        assert after["p zebu"] == after["r </s>"] == scorer.empty != scorer.start
        assert len(pickle.dumps(after["p q"])) < 150


def test_a_context_without_a_backoff_weight_stays_in_the_state(write):
    model = load(write("m.arpa", ARPA.replace("fox\t-0.12", "fox")))
    model.compile("m.lm", compact=True)
    for own in (model, load("m.lm")):
        with own.scorer(base=10) as scorer:
            assert stepped(scorer, ["fox"]) == pytest.approx([-0.2, -0.1])


def test_a_compiled_file_of_format_1_steps_and_predicts():
    path = next((ROOT / "tests" / "fixtures").glob("format-1*.lm"))
    before, model = path.read_bytes(), load(path)
    words = model.vocabulary()[1:4]
    with model.scorer() as scorer:
        assert sum(stepped(scorer, words)) == pytest.approx(model.sentence_log_probability(words))
        assert scorer.step(scorer.start, "no-such-word")[1] == scorer.empty
    known = set(model.vocabulary()) - {"</s>", "<unk>"}
    assert [word for word, _ in model.predict("<s>", k=2)] == [
        w for w, _ in brute_force(model, known, "<s>", k=2)
    ]
    assert path.read_bytes() == before


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_scorer_keeps_its_state_and_the_next_sees_what_was_added(make, in_memory):
    store = Store() if in_memory else make()
    store.add("red fox")
    model = store.model()
    first, second = model.scorer(), model.scorer()
    first.close()
    wanted = model.sentence_log_probability("red hen fox")
    store.add("red hen")
    assert sum(stepped(second, ["red", "hen", "fox"])) == pytest.approx(wanted)
    assert "hen" not in second
    with model.scorer() as third:
        assert "hen" in third
        with pytest.raises(UsageError, match="before it changed"):
            third.step(second.start, "red")
    second.close()
    with pytest.raises(UsageError, match="closed"):
        second.step(second.start, "red")
    assert store.check().ok


@pytest.mark.parametrize("kind", KINDS)
def test_bad_states_and_words_get_clear_errors(kind):
    others = [model_of(own, [["x", "y"]], name=own).scorer() for own in KINDS]
    with model_of(kind).scorer() as scorer:
        for state in [*(own.start for own in others), None, "a0", -1, 1 << 200, (), 0.5]:
            with pytest.raises(UsageError, match="another model"):
                scorer.step(state, "a0")
        for word in ("", None, b"a0", ["a0"], "a\0", "\ud800"):
            with pytest.raises(NgramDBError):
                scorer.step(scorer.start, word)
        assert scorer.step(scorer.start, "é" * 3_000_000) == scorer.step(scorer.start, "<unk>")
    with pytest.raises(UsageError, match="closed"):
        scorer.step(scorer.start, "a0")


@pytest.mark.parametrize("kind", ["compiled", "compact"])
def test_a_step_outlives_its_scorer_and_leaks_nothing(kind):
    scorer = model_of(kind).scorer()
    step, start, word = scorer.step, scorer.start, "Not known é"
    wanted = step(start, "a0")
    del scorer
    step(start, word)
    references = sys.getrefcount(word), sys.getrefcount(start)
    assert {step(start, "a0") for _ in range(100) if step(start, word)} == {wanted}
    assert (sys.getrefcount(word), sys.getrefcount(start)) == references


@pytest.mark.parametrize("kind", KINDS)
def test_words_are_normalised_as_the_tokenizer_does(kind):
    model = model_of(kind, "café straße\ncafé au lait", lowercase=True)
    with model.scorer() as scorer:
        assert stepped(scorer, ["CAFE\u0301", "Au"]) == stepped(scorer, ["café", "au"])
    assert model.sentence_log_probability("CAFE\u0301\xa0Au") == model.sentence_log_probability(
        "café au"
    )
    assert "CAFÉ" in model


@pytest.mark.parametrize("kind", ["live", "compiled", "compact"])
def test_a_sentence_of_a_million_words(kind):
    model, words = model_of(kind), ["a0", "b1", "zebu", "c2"]
    once, twice = (model.sentence_log_probability(words * times) for times in (1, 2))
    wanted = pytest.approx(once + 249_999 * (twice - once))
    assert model.sentence_log_probability(" ".join(words * 250_000)) == wanted
    assert model.log_probabilities([words * 250_000])[0] == wanted


@given(
    items=st.lists(
        st.lists(st.sampled_from([*"aB \n\r\xa0é>", "e\u0301", " <s> ", " </s> ", "a " * 70])).map(
            "".join
        )
    ),
    bos=st.booleans(),
    eos=st.booleans(),
)
def test_plain_text_and_the_long_way_agree(items, bos, eos):
    live, frozen = (model_of(kind, "a B é\na a a B\n> é a") for kind in ("live", "compiled"))
    wanted = pytest.approx(live.log_probabilities(items, bos=bos, eos=eos), abs=1e-3)
    assert frozen.log_probabilities(items, bos=bos, eos=eos) == wanted
    for model in (live, frozen):
        assert [model.sentence_log_probability(own, bos=bos, eos=eos) for own in items] == wanted


def test_a_pickle_differs_once_the_model_does(make):
    store, memory = make("red fox"), Store()
    memory.add("red fox")
    store.model().compile("m.lm")

    def pickles():
        models = [store.model(), memory.model(), load("m.lm")]
        models += [Mixture(models), Adapted(models[2], store), ngramdb.kenlm.Model("m.lm")]
        before = list(map(pickle.dumps, models))
        for model in models[:-1]:
            model.suggest("red f"), model.generate()
        assert list(map(pickle.dumps, models)) == before  # Use alone must not spoil a cache.
        return before

    first = pickles()
    assert pickles() == first
    store.add("red hen"), memory.add("red hen"), store.model().compile("m.lm")
    assert not set(first) & set(second := pickles())
    assert all("hen" in pickle.loads(own) for own in second)


def test_errors_cross_processes(write):
    with pytest.raises(ngramdb.IngestError) as failure:
        Store().ingest(write("a.txt", b"caf\xe9"))
    errors = [own("why") for own in (UsageError, ngramdb.MissingStoreError, ngramdb.InputError)]
    for error in [*errors, failure.value]:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy)) == (type(error), str(error))


def test_threads_may_share_a_scorer_and_a_child_process_may_not(make):
    model, tests = make(SENTENCES).model(), zipfian(200, seed=1)
    with model.scorer() as scorer:
        with ThreadPoolExecutor(4) as pool:
            logs = list(pool.map(lambda own: sum(stepped(scorer, own)), tests))
        if not (child := os.fork()):
            try:
                scorer.step(scorer.start, "a0")
            except UsageError:
                scorer.close()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert sum(stepped(scorer, tests[0])) == logs[0]
    assert logs == pytest.approx(model.log_probabilities(tests))
