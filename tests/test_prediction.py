"""Prediction, generation, tuning and mixtures."""

import logging
from collections import Counter

import pytest
from corpora import context, corpus, text_of, zipfian
from hypothesis import given
from hypothesis import strategies as st
from reference import SMOOTHINGS, Reference
from scipy.stats import chisquare

from ngramdb import Mixture, Store, UsageError, load


def brute_force(model, words, context, prefix="", k=5):
    scored = [(word, model.probability(word, context)) for word in words if word.startswith(prefix)]
    return sorted((entry for entry in scored if entry[1]), key=lambda e: (-e[1], e[0]))[:k]


def words_in(sentences, min_count=1):
    counts = Counter(word for sentence in sentences for word in sentence if word != "<unk>")
    return sorted(word for word, count in counts.items() if count >= min_count)


@given(
    sentences=corpus,
    context=context,
    prefix=st.sampled_from(["", "a", "w", "w1", "%", "<"]),
    k=st.integers(1, 6),
    min_count=st.integers(1, 3),
    end=st.booleans(),
)
def test_predict_equals_a_brute_force_ranking(place, sentences, context, prefix, k, min_count, end):
    words = words_in(sentences, min_count) + ["</s>"] * end
    with Store(place()) as store:
        store.add(sentences)
        for model in map(store.model, SMOOTHINGS):
            found = model.predict(context, prefix, k, min_count=min_count, include_end=end)
            assert found == brute_force(model, words, context, prefix, k), model


@pytest.mark.parametrize("name", SMOOTHINGS)
def test_predict_is_exact_where_contexts_are_too_large_to_list(make, name):
    sentences = zipfian(6000, words=700)
    model, words = make(sentences).model(name), words_in(sentences)
    for context_ in ("", "<s>", "a0 a0", "b1", "zebu zebu"):
        ranking = brute_force(model, words, context_, k=None)
        for prefix, k in [("", 3), ("", 150), ("c", 2), ("e", 40), ("d3", 2)]:
            wanted = [entry for entry in ranking if entry[0].startswith(prefix)][:k]
            assert model.predict(context_, prefix, k) == wanted, (context_, prefix, k)


@given(first=corpus, second=corpus, context=context, name=st.sampled_from(SMOOTHINGS[1:6]))
def test_a_mixture_sums_to_one_and_predicts_exactly(first, second, context, name):
    stores = Store(order=3), Store(order=2)
    stores[0].add(first)
    stores[1].add([*second, ["only", "here"]])
    mixture = Mixture([stores[0].model(), stores[1].model(name)], [3, 1])
    words = words_in([*first, *second, ["only", "here"]])
    total = sum(mixture.probability(word, context) for word in [*words, "</s>", "<unk>"])
    assert total == pytest.approx(1, abs=1e-9)
    assert mixture.predict(context, k=3) == brute_force(mixture, words, context, k=3)
    tokens = ["<s>", "a", "only", "zebu", "</s>"]
    stepwise = sum(mixture.log_probability(tokens[at], tokens[:at]) for at in range(1, 5))
    assert mixture.sentence_log_probability(tokens[1:-1]) == pytest.approx(stepwise)


def test_a_prefix_may_end_in_a_curly_apostrophe(make):
    assert make("I don’t", tokenizer="prose").model().predict("I", "don’")[0].word == "don't"


def test_a_compiled_base_mixes_with_a_personal_store_that_starts_empty():
    sentences, base, personal = zipfian(500), Store(), Store()
    base.add(sentences)
    base.model().compile("base.lm")
    mixture = Mixture([load("base.lm"), personal.model()])
    assert mixture.probability("b1", "a0") == pytest.approx(base.model().probability("b1", "a0"))
    personal.add("a0 zebu")
    wanted = brute_force(mixture, [*words_in(sentences), "zebu"], "<s> a0", k=8)
    # A compiled file holds logs, and NumPy's exp may differ from Python's in the last bit.
    assert mixture.predict("<s> a0", k=8) == [
        (word, pytest.approx(probability, rel=1e-12)) for word, probability in wanted
    ]
    assert mixture.generate("a0", temperature=0, max_words=1) == "a0 zebu"


def test_fitted_weights_beat_their_neighbours():
    near, far = Store(), Store()
    near.add(zipfian(300))
    far.add([sentence[::-1] for sentence in zipfian(900, seed=1)])
    models, held_out = [near.model(), far.model()], zipfian(200, seed=2)
    fitted = Mixture(models).fit(held_out)
    for shift in (-0.02, 0.02):
        other = Mixture(models, [fitted.weights[0] + shift, fitted.weights[1] - shift])
        assert fitted.perplexity(held_out) < other.perplexity(held_out)


def test_models_that_cannot_mix_are_refused():
    words, chars = Store(), Store(tokenizer="chars")
    with pytest.raises(UsageError, match="different tokenizers"):
        Mixture([words.model(), chars.model()])
    with pytest.raises(UsageError, match="none negative"):
        Mixture([words.model()] * 2, [2, -1])
    with pytest.raises(UsageError, match="stupid-backoff"):
        Mixture([words.model("stupid-backoff")])


@pytest.mark.parametrize("name", [*SMOOTHINGS, "mixture"])
@pytest.mark.parametrize(("temperature", "top_k"), [(1, None), (2, 3)])
def test_samples_fit_the_distribution(name, temperature, top_k):
    store, other = Store(), Store()
    store.add("a b\na b c\na c\na <unk>\nb a\na a\na d")
    other.add("a e\na b")
    model = Mixture([store.model(), other.model()]) if name == "mixture" else store.model(name)
    ranking = model.predict("<s> a", k=top_k or 99, include_end=True)
    weights = {f"a {word}".removesuffix(" </s>"): p ** (1 / temperature) for word, p in ranking}
    options = {"max_words": 1, "temperature": temperature, "top_k": top_k}
    drawn = Counter(model.generate("a", seed=seed, **options) for seed in range(1500))
    assert drawn.keys() == weights.keys()
    expected = [1500 * weight / sum(weights.values()) for weight in weights.values()]
    assert chisquare([drawn[text] for text in weights], expected).pvalue > 0.001


def test_a_seed_gives_the_same_text_whatever_the_history(make):
    sentences = zipfian(200)
    forwards, backwards = make(sentences), make(sentences[:99:-1])
    backwards.add(sentences[:100])
    texts = [
        [store.model().generate(seed=seed) for seed in range(5)] for store in (forwards, backwards)
    ]
    assert texts[0] == texts[1]
    assert len(set(texts[0])) > 1


def test_generation_stops_at_its_limit_and_joins_as_the_tokenizer_writes(make):
    assert make("a b c d e\n").model("mle").generate(max_words=3) == "a b c"
    sentence = 'She said, "It\'s (almost) done!"'
    assert make(sentence, 5, tokenizer="prose").model("mle").generate() == sentence
    assert make("ab cd", tokenizer="chars").model("mle").generate("ab ") == "ab cd"
    with pytest.raises(UsageError, match="no word a chance"):
        make("a b").model("mle").generate("zebu")


@pytest.mark.parametrize("name", ["add-k", "interpolation", "kneser-ney"])
def test_tuning_improves_held_out_perplexity_and_is_saved(place, name):
    location, held_out = place(), zipfian(300, seed=3)
    with Store(location) as store:
        store.add(zipfian(600))
        result = store.tune(held_out, name, name="mine")
        assert result.perplexity_before == pytest.approx(store.model(name).perplexity(held_out))
    with Store(location) as store:
        assert store.model("mine").perplexity(held_out) == pytest.approx(result.perplexity)
        assert result.perplexity < result.perplexity_before
        assert store.compare(held_out)[-1][:3] == ("mine", 3, pytest.approx(result.perplexity))
        with pytest.raises(UsageError, match="tuned at order 3"):
            store.model("mine", order=2)


def test_compare_gives_each_models_own_perplexity(make):
    store, held_out = make(zipfian(300)), zipfian(30, seed=4)
    rows = store.compare(held_out)
    assert len(rows) == 7 * 3
    for name, order, perplexity, _ in rows:
        assert perplexity == pytest.approx(store.model(name, order).perplexity(held_out))
    reference = Reference(zipfian(300), 1)
    assert rows[3].smoothing == "add-k"
    assert store.model("add-k", 1).probability("a0") == reference.probability("add-k", "a0")


def test_judging_on_a_stored_source_is_pointed_out(make, write, caplog):
    store, text = make(), text_of(zipfian(50))
    store.ingest(write("train.txt", text))
    with caplog.at_level(logging.WARNING):
        store.model().perplexity(write("other.txt", "a0 b1"))
        assert not caplog.text
        for judge in (store.model().perplexity, store.compare, store.tune):
            judge(write("copy.txt", text))
    assert caplog.text.count("is a stored source") == 3
