"""Adapted models, forgetting, and suggestions."""

import pytest
from corpora import context, corpus, sentence, text_of, zipfian
from hypothesis import given
from hypothesis import strategies as st
from reference import NORMALISED, Reference, adapted_probability, views_of
from test_frozen import arpa_rows, assert_sums_to_one
from test_prediction import brute_force, words_in

from ngramdb import Adapted, Mixture, Store, StoreError, UsageError, load

BASE_TEXT = zipfian(1500, words=300)


def stored(text, order=3, **options):
    store = Store(order=order, **options)
    store.add(text)
    return store


def words_of(rows):
    return [row.word for row in rows]


@given(
    general=corpus,
    own=corpus,
    before=context,
    orders=st.tuples(st.integers(1, 3), st.integers(1, 4)),
    name=st.sampled_from(NORMALISED),
)
def test_an_adapted_model_follows_its_formula_and_sums_to_one(
    place, general, own, before, orders, name
):
    own = [*own, ["only", "mine"]]
    base = Reference(general, orders[0])
    with Store(place(), orders[1]) as personal:
        model = Adapted(stored(general, orders[0]).model(name), personal)
        assert model.probability("a", before) == pytest.approx(base.probability(name, "a", before))
        personal.add(own)
        words, probabilities = model.vocabulary(), model.distribution(before)
        assert probabilities.sum() == pytest.approx(1, abs=1e-9)
        assert probabilities == pytest.approx([model.probability(word, before) for word in words])
        known = words_in([*general, *own])
        assert model.predict(before, k=3) == brute_force(model, known, before, k=3)
        test = ["only", "a", "b", "zebu", "mine"]
        log = pytest.approx(model.sentence_log_probability(test))
        assert model.log_probabilities([test])[0] == log
        assert model.explain(test).log_probability == log
    if not any("<unk>" in tokens for tokens in own):
        mine = Reference(own, orders[1])
        assert probabilities == pytest.approx(
            [adapted_probability(base, name, mine, word, before) for word in words]
        )


def test_a_small_store_lifts_its_own_phrase_and_nothing_else():
    base, personal, tests = stored(BASE_TEXT).model(), Store(), zipfian(300, words=300, seed=1)
    model = Adapted(base, personal)
    personal.add("buy oat milk")
    assert words_of(model.predict("a0 b1", k=3)) == words_of(base.predict("a0 b1", k=3))
    assert words_of(model.predict("buy oat", k=2)).count("milk") == 1
    assert model.perplexity(tests) == pytest.approx(base.perplexity(tests), rel=0.02)
    assert "milk" in {
        model.generate("buy oat", seed=seed, max_words=1).split()[-1] for seed in range(60)
    }


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("combine", [Adapted, lambda base, store: Mixture([base, store.model()])])
def test_min_count_is_judged_in_each_store_by_itself(frozen, combine):
    base = stored([*BASE_TEXT, *[["a", "dragon"]] * 5]).model()
    base.compile("m.lm")
    base, personal = load("m.lm") if frozen else base, stored("my password is dragon")
    model = combine(base, personal)
    assert "dragon" in words_of(model.predict("password is", k=3))
    assert words_of(model.predict("password is", k=90, min_count=2)) == words_of(
        base.predict("is", k=90)
    )
    assert words_of(model.suggest("my pass", min_count=2)) == []
    personal.add("my password is dragon")
    assert "dragon" in words_of(model.predict("password is", k=3, min_count=2))


@pytest.mark.parametrize("already", [[], zipfian(30, words=40, seed=5)])
def test_fit_maximises_the_likelihood_of_learning_on_the_way(already):
    base, text = stored(BASE_TEXT).model(), [own[::-1] for own in zipfian(120, words=500, seed=2)]

    def log_likelihood(**parameters):
        personal, total = stored(already), 0
        model = Adapted(base, personal, **parameters)
        for own in text:
            total += model.sentence_log_probability(own)
            personal.add([own])
        return total

    personal = stored(already)
    fitted = Adapted(base, personal).fit(text)
    assert personal.info().sentences == len(already)
    best = log_likelihood(weights=fitted.weights, priors=fitted.priors)
    assert best > log_likelihood()
    for a, b in ((0.9, 1), (1.01, 1.3), (1, 0.7)):
        weights, priors = [a * own for own in fitted.weights], [b * own for own in fitted.priors]
        assert best > log_likelihood(weights=weights, priors=priors)


def test_a_mixture_fits_with_an_empty_store(make):
    mixture = Mixture([stored(BASE_TEXT).model(), stored("a0").model(), make().model()], [1, 1, 2])
    assert mixture.fit(zipfian(50, seed=1)).weights == pytest.approx([0.45, 0.05, 0.5], abs=0.03)
    mixture.export_arpa("m.arpa")


def test_a_store_that_is_yet_to_be_made_takes_the_bases_tokenizer(place):
    base = stored("It rained. We stayed in.", tokenizer="prose", lowercase=True).model()
    with Store(place()) as personal:
        model = Adapted(base, personal)
        assert words_of(model.suggest("It r")) == ["rained"]
        personal.add("We met Siobhan, at last.")
        assert words_of(model.suggest("we met Si", k=1)) == ["Siobhan"]
    with pytest.raises(UsageError, match="different tokenizers"):
        Adapted(base, stored("a b"))
    with pytest.raises(UsageError, match="below 1"):
        Adapted(base, Store(), weights=[0.1, 1])
    with pytest.raises(UsageError, match="stupid-backoff"):
        Adapted(stored("a b").model("stupid-backoff"), Store())


def test_adapt_works_on_the_command_line(cli, write):
    cli("ingest", "base.db", write("a.txt", text_of(BASE_TEXT)))
    cli("export", "base.db", "base.arpa")
    cli("add", "my.db", "a0 old", "a0 yak", "a0 yak b1", "--keep-last", 2)
    cli("add", "my.db", "a.txt", fails="use ingest")
    model, adapt = Adapted(load("base.db"), "my.db"), ["--adapt", "my.db", "--format", "json"]
    assert "old" not in model
    wanted = pytest.approx(model.probability("yak", "a0"))
    assert cli("prob", "base.arpa", "yak", "--context", "a0", *adapt).json["probability"] == wanted
    assert cli("suggest", "base.db", "a0 y", *adapt).json[0]["word"] == "yak"
    assert cli("explain", "base.db", "a0 yak", *adapt).json[1]["count"] == 2
    fitted = cli("tune", "base.db", write("dev.txt", "a0 yak\n" * 9), *adapt).json
    stronger = cli(
        "prob", "base.db", "yak", "-p", f"adapt_weights={fitted['adapt_weights']}", *adapt
    )
    assert stronger.json["probability"] != pytest.approx(model.probability("yak"))
    cli("prob", "base.db", "yak", "--adapt", "absent.db", fails="no store")
    cli("export", "base.db", "both.arpa", "--adapt", "my.db")
    assert_sums_to_one("both.arpa")
    for ngram, log in arpa_rows("both.arpa").items():
        if "yak" in ngram:
            assert log == pytest.approx(
                model.log_probability(ngram[-1], ngram[:-1], base=10), abs=1e-5
            )


@pytest.mark.parametrize("tokenizer", ["whitespace", "prose"])
@given(
    adds=st.lists(
        st.tuples(st.lists(sentence, max_size=5), st.none() | st.integers(1, 6)), max_size=6
    )
)
def test_keep_last_leaves_the_counts_of_the_latest_sentences(place, tokenizer, adds):
    latest = []
    with Store(place(), tokenizer=tokenizer) as store:
        store.add("a b", "other")
        for sentences, keep_last in adds:
            store.add(text_of(sentences).replace("\n", "\n\n"), "recent", keep_last=keep_last)
            latest = (latest + sentences)[-(keep_last or 99) :]
        assert views_of(store) == Reference([["a", "b"], *latest], 3).views()
        assert store.check().ok
        store.subtract(latest, "recent")
        assert [source.name for source in store.sources()] == ["other"]


def test_keep_last_works_across_chunks_and_refuses_what_it_cannot_do(make, write):
    store = make()
    store.add(BASE_TEXT * 2, keep_last=700)
    assert views_of(store) == Reference(BASE_TEXT[-700:], 3).views()
    with pytest.raises(UsageError, match="keep_last"):
        store.add("a", keep_last=0)
    with pytest.raises(StoreError, match="counts only"):
        make(counts_only=True).add("a", keep_last=1)


PROSE = """I went to London. I went to London by train. I went to lunch. We went to the café.
We saw the cat. We saw the car. We saw the car. The cat saw NASA. I don't know. Mr. Straße came.
They said, "We know." They like zebras."""


@pytest.fixture(params=["prose", "tokenised", "compiled", "adapted"])
def keyboard(request):
    store = stored(PROSE.replace("\n", " "), tokenizer="prose", language="en")
    if request.param == "tokenised":
        lines = (
            PROSE.replace("\n", " ")
            .replace("Mr. ", "Mr~")
            .replace(". ", ".\n")
            .replace('" T', '"\nT')
        )
        return stored(
            [store.tokenize(line.replace("~", " ")) for line in lines.split("\n")]
        ).model()
    store.model().compile("m.lm")
    return {"prose": store.model(), "compiled": load("m.lm")}.get(request.param) or Adapted(
        load("m.lm"), Store()
    )


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("I went to lond", "London"),
        ("I went to ", "London"),
        ("I went to LON", "LONDON"),
        ("I went to Lun", "Lunch"),
        ("I went to lu", "lunch"),
        ("We went to the cafe", "café"),
        ("We went to the cafe\u0301", "café"),
        ("strass", "Straße"),
        ("The cat saw na", "NASA"),
        ("I don’", "don't"),
        ("I went to lnod", "London"),
        ("I went to ondo", "London"),
        ("I went to lonsd", "London"),
        ("I went to kond", "London"),
        ("We saw the cat", "cat"),
        ("We saw the ca", "car"),
        ("We saw the cat. z", "Zebras"),
        ("a line before\nz", "Zebras"),
        ("They like z", "zebras"),
        ("then i ", "went"),
        ('They said, "kn', "know"),
        ("They said,kn", "know"),
        ("so " * 100_000 + "I went to lo", "London"),
    ],
    ids=lambda own: own[-24:],
)
def test_suggest_gives_the_word_as_it_is_written_there(keyboard, typed, wanted):
    assert words_of(keyboard.suggest(typed))[0] == wanted


def test_suggest_gives_words_once_each_and_best_first(keyboard):
    rows = keyboard.suggest("I went to London", 30) + keyboard.suggest("I went to London ", 30)
    assert all(any(map(str.isalpha, row.word)) for row in rows)
    rows = keyboard.suggest("We saw t", 30)
    assert sorted(words_of(rows)) == ["They", "the", "to", "train"]
    assert [row.probability for row in rows] == sorted(
        (row.probability for row in rows), reverse=True
    )
    assert keyboard.suggest("We saw qqqq") == []


def test_suggest_ranks_an_exact_prefix_as_predict_does():
    model = stored(zipfian(6000, words=700)).model()
    for before, prefix in [("a0", ""), ("a0 a0", "b"), ("b1", "c1"), ("zebu", "e")]:
        assert model.suggest(f"{before} {prefix}", 7) == model.predict(f"<s> {before}", prefix, 7)


def test_suggest_follows_a_store_through_adds_and_removals(make):
    store = make([[f"word{number}" for number in range(500)]])
    model = store.model()
    for names in (
        ["Siobhan"],
        ["Zoë", "Siobhan"],
        [f"Zo{'e' * n}" for n in range(2, 600)],
        ["Åsa"],
    ):
        store.add([names], "names")
        assert words_of(model.suggest(f"call {names[0].lower().replace('å', 'a')}", 1)) == names[:1]
        store.remove("names")
        assert model.suggest(f"call {names[0]}") == []


@pytest.mark.parametrize("tokenizer", ["whitespace", "prose"])
def test_learned_words_come_back_whole_and_without_what_clung_to_them(tokenizer):
    model = Adapted(stored("we met Mr. Hall", tokenizer=tokenizer).model(), personal := Store())
    personal.add("Hello Siobhan, mail bob@example.com at 10:30 (or ask Niamh). I met Oisin.")
    wanted = {"Hello Sio": "Siobhan", "ask Nia": "Niamh", "I met O": "Oisin", "at 10:": "10:30"}
    wanted |= dict.fromkeys(["mail bo", "mail bob@", "mail bob@exam"], "bob@example.com")
    assert {typed: model.suggest(typed)[0].word for typed in wanted} == wanted
    assert model.suggest("we met M")[0].word == ("Mr." if tokenizer == "whitespace" else "Mr")


@pytest.mark.parametrize("text", ["foo bar", "a foo", "a b foo"])
def test_undoing_what_was_forgotten_or_never_added_is_refused(text):
    store = stored("foo bar", tokenizer="prose")
    store.add([["a", "b"]], keep_last=1)
    with pytest.raises(UsageError, match="not given to add"):
        store.subtract(text)
    assert store.count("a b") == 1


def test_suggest_refuses_what_it_cannot_serve():
    with pytest.raises(UsageError, match="model of words"):
        stored("ab", tokenizer="chars").model().suggest("a")
    with pytest.raises(UsageError, match="as a string"):
        stored("ab").model().suggest(["a"])
