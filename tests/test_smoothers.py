"""Every smoother against the dictionary model, on every path."""

import math

import numpy as np
import pytest
from corpora import context, corpus, sentence, zipfian
from hypothesis import given
from hypothesis import strategies as st
from reference import NORMALISED, SMOOTHINGS, Reference

from ngramdb import EmptyModelError, Store, UsageError
from ngramdb.smoothing import SMOOTHERS

C = "red fox\nred hen\n"


@given(
    kept=corpus,
    gone=corpus,
    order=st.integers(1, 4),
    context=context,
    tests=st.lists(sentence, min_size=1, max_size=3),
    bos=st.booleans(),
    eos=st.booleans(),
)
def test_each_smoother_equals_the_dictionary_model(
    place, kept, gone, order, context, tests, bos, eos
):
    reference, tests = Reference(kept, order), [*tests, ["a", "zebu", "b"]]
    with Store(place(), 4) as store:
        store.add(gone + kept)
        store.subtract(gone)
        for name in SMOOTHINGS:
            model = store.model(name, order)
            found = [model.probability(word, context) for word in reference.vocabulary]
            wanted = [reference.probability(name, word, context) for word in reference.vocabulary]
            assert found == pytest.approx(wanted, abs=1e-12), name
            if name in NORMALISED:
                assert sum(found) == pytest.approx(1, abs=1e-9), name
                assert min(found) > 0
            logs = [reference.log_probability(name, test, bos, eos) for test in tests]
            assert model.log_probabilities(tests, bos=bos, eos=eos) == pytest.approx(logs), name
            explained = model.explain(tests[0], bos=bos, eos=eos)
            assert explained.log_probability == pytest.approx(logs[0]), name


@pytest.mark.parametrize("name", SMOOTHINGS)
def test_estimated_discounts_equal_the_dictionary_models(make, name):
    sentences, tests = zipfian(5000, seed=2), zipfian(12, seed=1)
    reference, model = Reference(sentences, 3), make(sentences).model(name)
    assert [reference.katz_count(n, 9) for n in (1, 2, 3)] == [9, 9, 8.5], "both kinds of discount"
    assert reference.discounts(3) != [0, 0.5, 1, 1.5]
    logs = [reference.log_probability(name, test) for test in tests]
    assert model.log_probabilities(tests) == pytest.approx(logs)
    assert model.probability("b1", "a0 a0") == pytest.approx(
        reference.probability(name, "b1", ["a0", "a0"])
    )


def test_a_tiny_corpus_uses_fallback_discounts_and_says_so(make):
    store = make(C)
    assert store.info().discounts[2] == [0.5, 1, 1.5]
    assert "fallback" in store.info().notes[0]
    assert "fallback" in str(store.model().explain("red fox"))


def test_an_unseen_context_is_skipped(make):
    model = make(C).model()
    assert model.probability("fox", "hen red") == model.probability("fox", "red")
    assert model.probability("<s>", "red") == 0


def test_unknown_words_are_counted_and_scored(make):
    result = make(C).model().evaluate("red zebu\n<unk>")
    assert (result.sentences, result.tokens, result.unknown) == (2, 5, 2)
    assert result.perplexity_known < result.perplexity < math.inf


def test_maximum_likelihood_gives_minus_infinity_and_never_nan(make):
    model = make(C, 2).model("mle")
    assert model.perplexity("red fox") == pytest.approx(1.259921)
    assert model.log_probability("zebu", "red") == -math.inf
    assert model.evaluate("red zebu")[3:] == (-math.inf, math.inf, math.inf)


def test_batch_scoring_gives_one_value_an_item(make):
    model = make(C).model()
    fox, hen = (model.sentence_log_probability(text, base=2) for text in ("red fox", "hen"))
    items = ["red fox", "", "red fox\r\nhen", " ", "hen"]
    end = model.log_probability("</s>", "<s>", base=2)
    assert model.log_probabilities(items, base=2) == pytest.approx([fox, end, fox + hen, end, hen])
    assert [each.perplexity is None for each in model.evaluations(items)] == [0, 1, 0, 1, 0]
    assert model.log_probabilities([]).shape == (0,)
    assert model.log_probabilities([""], base=2) == pytest.approx([end])


def test_written_markers_count_in_a_fragment(make):
    model = make(C).model()
    fragment = model.sentence_log_probability("<s> red fox </s>", bos=False, eos=False)
    assert fragment == model.sentence_log_probability("red fox")


def test_a_model_sees_later_adds_from_any_connection(place):
    location = place()
    with Store(location, 2) as reader, Store(location, 2) as writer:
        model = reader.model("mle")
        writer.add(C)
        assert model.probability("fox", "red") == 0.5
        writer.add("red fox\nred fox")
        assert model.probability("fox", "red") == 0.75


@pytest.mark.parametrize("text", [None, "\n  \n\n"])
def test_an_empty_model_says_so(text):
    store = Store()
    if text:
        store.add(text)
    model = store.model()
    for ask in (model.generate, model.predict, lambda: model.perplexity("red fox")):
        with pytest.raises(EmptyModelError, match="empty"):
            ask()
    assert store.count("red") == 0


def test_parameters_reach_the_formulas(make):
    store = make(C, 2)
    assert store.model("add-k", k=0.5).probability("fox", "red") == pytest.approx(1.5 / 4.5)
    interpolated = store.model("interpolation", weights=[0, 0.5]).probability("fox", "red")
    assert interpolated == pytest.approx(0.5 * 0.5 + 0.5 / 5)
    assert store.model("stupid-backoff", alpha=0.1).probability("red", "red") == pytest.approx(
        0.1 / 3
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"smoothing": "laplace"}, "unknown smoothing.*add-k"),
        ({"smoothing": "add-k", "k": 0}, "k must be above 0"),
        ({"smoothing": "add-k", "k": np.nan}, "k must be above 0"),
        ({"smoothing": "interpolation", "weights": 1}, "below 1"),
        ({"smoothing": "interpolation", "weights": [0.5, 0.5]}, "each of the 3 orders"),
        ({"smoothing": "absolute", "discount": 2}, "up to 1"),
        ({"discounts": [1.5, 1, 1]}, "up to 1, 2 and 3"),
        ({"k": 1}, "kneser-ney has no parameter 'k'"),
        ({"order": 4}, "cannot answer at order 4"),
        ({"order": 0}, "at least 1"),
    ],
)
def test_a_bad_choice_of_model_is_refused_at_once(arguments, message):
    with pytest.raises(UsageError, match=message):
        Store().model(**arguments)


def test_stupid_backoff_has_no_perplexity(make):
    with pytest.raises(UsageError, match="no perplexity"):
        make(C).model("stupid-backoff").perplexity("red fox")


@pytest.mark.parametrize("name", SMOOTHINGS)
def test_each_explained_step_can_be_followed_by_hand(make, name):
    explanation = make(C).model(name).explain("red fox zebu")
    for step in explanation.steps:
        own, inherited = (step.count - step.discount) / step.divisor, step.backoff * step.lower
        backs_off = name == "stupid-backoff" or (name == "katz" and step.order > 1)
        assert step.probability == pytest.approx(
            (own or inherited) if backs_off else own + inherited
        )
    assert [row.context for row in explanation.tokens] == ["<s>", "<s> red", "red fox", "fox zebu"]
    assert [row.order for row in explanation.tokens][:3] == [2, 3, 0]
    assert explanation.probability == pytest.approx(
        math.prod(r.probability for r in explanation.tokens)
    )


def test_the_dictionary_model_has_every_smoother():
    assert set(SMOOTHINGS) == set(SMOOTHERS)
