"""Tokens and sentences in real languages, and the choice of a tokenizer."""

import io
import json
import random
import textwrap
from pathlib import Path

import pytest
import sentencepiece
from reference import views_of

import ngramdb
from ngramdb import Files, IngestError, InputError, NgramLanguageModel, Store, UsageError

_chance = random.Random(0)
_WORDS = ["the", "keeper", "lamp", "ship", "saw", "cold", "wave", "and", "night", "came", "over"]


def _clause():
    return " ".join(_chance.choices(_WORDS, k=_chance.randint(4, 9)))


SENTENCES = [f"{_clause().capitalize()}, said Alice, {_clause()}." for _ in range(240)]
PARAGRAPHS = [" ".join(SENTENCES[at : at + 6]) for at in range(0, len(SENTENCES), 6)]
BOOK = "\n\n".join(PARAGRAPHS) + "\n"


def prose(text, **options):
    store = Store(order=2, tokenizer="prose", **options)
    store.add(text)
    return store


def sentences_of(text, **options):
    lines = prose(text, **options).concordance("<s>", width=99, limit=None)
    return [line.right for line in lines]


def wrapped(paragraphs, width, between="\n\n", **options):
    return between.join(textwrap.fill(own, width, **options) for own in paragraphs) + "\n"


@pytest.mark.parametrize("name", ["book.txt", "book.jsonl"])
def test_a_file_is_counted_the_same_through_every_door(write, name):
    records = "\n".join(json.dumps({"text": textwrap.fill(own)}) for own in PARAGRAPHS)
    path = write(name, records if "json" in name else wrapped(PARAGRAPHS, 70))
    ingested, added, trained = Store(order=2), Store(order=2), NgramLanguageModel(2)
    ingested.ingest(path)
    added.add(path)
    trained.train([path])
    assert views_of(ingested) == views_of(added) == views_of(trained.store) == views_of(prose(BOOK))
    added.subtract(path)
    assert added.info().tokens == 0


def test_strings_given_to_a_new_store_are_split_on_white_space():
    (store := Store()).add(BOOK)
    assert (store.info().tokenizer, store.count("Alice,")) == ("whitespace", 240)


@pytest.mark.parametrize("first", ["ingest", "add"])
def test_a_guessed_tokenizer_stops_at_a_file_that_it_misfits(write, first):
    book = write("book.txt", BOOK)
    with Store("s.db") as store:
        getattr(store, first)(write("hello.txt", "hello world"))
        with pytest.raises(IngestError, match=r"rebuild --tokenizer prose.*--tokenizer whitespace"):
            store.ingest(book)
        with pytest.raises(InputError, match="running text"):
            store.add(book)
        store.ingest(write("note.txt", "Well, that is short."))
        with store.rebuild("prose.db", tokenizer="prose") as rebuilt:
            rebuilt.ingest(book)
            assert (rebuilt.count("Alice"), rebuilt.count("Well")) == (240, 1)
    with Store("s.db", tokenizer="whitespace") as insisting:
        insisting.ingest(book)
        assert insisting.count("Alice,") == 240


def test_a_named_tokenizer_is_never_doubted(write):
    with Store("s.db", tokenizer="whitespace") as store:
        store.add("hello world")
    assert Store("s.db").ingest(write("book.txt", BOOK))[0].action == "added"


@pytest.mark.parametrize(
    ("training", "remedy"),
    [
        (BOOK.replace(",", " ,").replace(".", " ."), "punctuation clings"),
        (" ".join(f"▁{word}" for word in BOOK.split()), "has subwords"),
        (BOOK, None),
    ],
    ids=["tokens", "pieces", "alike"],
)
@pytest.mark.parametrize("command", [["score"], ["filter", "--max", 50], ["perplexity"]])
def test_scoring_says_when_text_is_not_tokenised_as_the_models(
    cli, write, training, remedy, command
):
    cli("ingest", "s.db", "-", "--tokenizer", "whitespace", stdin=training)
    notices = cli(*command, "s.db", write("raw.txt", PARAGRAPHS[0])).err
    assert ("not tokenised as the model's was" in notices) == bool(remedy)
    assert (remedy or "") in notices


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("यह घर है। वह पेड़ है।", "है"),
        ("هذا بيت، وذاك بيت؟", "بيت"),
        ("Սա տուն է։ Դա ծառ է։", "է"),
        ("ይህ ቤት ነው። ያ ዛፍ ነው።", "ነው"),
    ],
)
def test_every_scripts_punctuation_tells_prose(write, text, word):
    (store := Store()).ingest(write("a.txt", text))
    assert (store.info().tokenizer, store.count(word)) == ("prose", 2)


def test_the_hindi_treebank_is_split(data):
    (store := Store()).ingest(data / "languages" / "hi.txt")
    assert store.count("है") == 533


@pytest.mark.parametrize("capitals", [False, True])
@pytest.mark.parametrize("lengths", [range(50, 81), range(70, 81)])
def test_messages_of_like_length_are_a_sentence_a_line(write, lengths, capitals):
    lines = [own[:-1] if capitals else own[:-1].lower() for own in SENTENCES if len(own) in lengths]
    assert prose(write("a.txt", "\n".join(lines))).info().sentences == len(lines) > 20


@pytest.mark.parametrize("width", [28, 38, 72, 130])
@pytest.mark.parametrize("layout", [{}, {"between": "\n", "initial_indent": "    "}])
def test_wrapped_text_counts_as_when_unwrapped(write, width, layout):
    assert views_of(prose(write("a.txt", wrapped(PARAGRAPHS, width, **layout)))) == views_of(
        prose(BOOK)
    )


def test_wrapping_is_undone_across_blocks_and_in_an_endless_paragraph(write):
    text = wrapped([" ".join(PARAGRAPHS * 40)], 60)
    assert prose(write("a.txt", text)).info().sentences == 40 * len(SENTENCES)


def test_an_option_says_outright_whether_text_is_wrapped(write):
    verse = write("verse.txt", "The sea\nWas calm.\n\nA ship\nCame in.")
    assert [prose(Files(verse, wrapped=own)).info().sentences for own in (None, True)] == [4, 2]
    lines = write("a.txt", "It is a truth that a line which is wrapped at a fixed\nwidth goes on.")
    assert [prose(Files(lines, wrapped=own)).info().sentences for own in (None, False)] == [1, 2]


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("We met in the hall at noon in order to dis-\ncuss the matter.", "to discuss the"),
        ("A well-known man came to the hall, and a well-\nknown woman.", "a well-known woman"),
        ("We met in the hall at noon with an Anglo-\nSaxon scholar.", "an Anglo-Saxon scholar"),
        ("We met in the hall at noon in order to dis\xad\ncuss the matter.", "to discuss the"),
        ("a \x1b[1;31mgarden\x1b[0m gate", "a garden gate"),
        ("a gar\xadden gate", "a garden gate"),
        ("a \u200bgarden\u200e gate\u200b", "a garden gate"),
        ("a \u202bgar\u2060den\u202c gate", "a garden gate"),
    ],
)
def test_hyphens_and_invisible_characters_make_no_other_words(text, clean):
    store = Store(tokenizer="prose")
    store.add(text)
    assert store.count(clean.split()) == 1
    assert all(word.isprintable() for (word,) in store.sql("select word1 from ngrams_1"))


@pytest.mark.parametrize(
    "token",
    [
        *["U.S.", "e.g.", "т.д."],
        *["https://example.org/login?Next=home", "www.example.org/a_(b)"],
        *["help@example.org", "a.b+c@mail.example.co.uk", "#tag", "@name_1"],
        *["col·lecció", "paral·lel"],
    ],
)
def test_these_are_one_token_within_a_sentence(token):
    store = prose(f"I saw ({token}), and {token} too.")
    assert (store.count([token]), store.info().tokens, store.info().sentences) == (2, 10, 1)


@pytest.mark.parametrize(
    "sentences",
    [
        ["La Sra. Ruiz llegó tarde.", "Nadie la vio."],
        ["Nous avons vu Mme. Li au marché hier.", "Elle était très contente."],
        ["Brook et al. [1999] measured it.", "It was high."],
        ["Brook et al. [3, 4] measured it.", "It was high."],
        ["Go to https://example.org/ab.", "Then wait."],
    ],
)
def test_an_abbreviation_or_a_citation_ends_no_sentence(sentences):
    assert prose(" ".join(sentences)).info().sentences == len(sentences)


def test_a_language_may_be_named_for_a_store_or_for_one_opening():
    text = "Am 3. Mai. Ja."
    with Store("s.db", tokenizer="prose", language="de-AT") as store:
        store.add(text)
        assert (store.info().language, store.info().sentences) == ("de", 2)
        store.model().compile("m.lm")
        with store.rebuild("english.db", language="en") as english:
            assert english.info().sentences == 3
    for path in ("s.db", "m.lm"):
        found = [ngramdb.load(path, language=own).evaluate(text).sentences for own in (None, "en")]
        assert found == [2, 3]
    with pytest.raises(UsageError, match="by its code"):
        Store(language="German")


@pytest.mark.parametrize("tokenizer", ["whitespace", "prose"])
def test_lowercasing_knows_the_turkish_i(tokenizer):
    store = Store(tokenizer=tokenizer, lowercase=True)
    assert store.tokenize("İzmir I\u0307ZMİR izmir IT") == ["izmir"] * 3 + ["it"]
    with Store("tr.db", tokenizer=tokenizer, lowercase=True, language="tr") as turkish:
        turkish.add("IŞIK ışık İzmir ILIK")
        assert (turkish.count("ışık"), turkish.count("izmir")) == (2, 1)
        turkish.model().compile("tr.lm")
    assert ngramdb.load("tr.lm").evaluate("ILIK").unknown == 0


@pytest.mark.parametrize(
    "text",
    [
        "She said 'go home' and left.",
        "„Komm her“ und geh.",
        "Er rief »Halt« laut.",
        "Dijo «ven» y “yes” luego.",
        'It is the dogs\' bone, _really_ ("so").',
    ],
)
def test_generated_quotes_are_as_written(text):
    (store := Store(order=4, tokenizer="prose")).add(text)
    assert store.model("mle").generate() == text


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_a_sentencepiece_model_is_embedded(make, write, kind):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=(model := io.BytesIO()),
        model_type=kind,
        vocab_size=48,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    address = make(SENTENCES, tokenizer=write("m.model", model.getvalue())).database.backend.address
    Path("m.model").unlink()
    with Store(address) as store:
        assert store.tokenize(SENTENCES[0]) == pieces.encode(SENTENCES[0], out_type=str)
        assert store.model().evaluate("the Ω").unknown == 1
        assert store.model().generate("the keeper", seed=1).startswith("the keeper")
    with pytest.raises(InputError, match=r"neither a tokenizer.json nor"):
        Store(tokenizer=write("other.model", b"\x08\x01junk"))


@pytest.mark.parametrize("unknown", ["[UNK]", "<|unknown|>"])
def test_a_tokenizers_own_unknown_token_is_unknown(write, unknown):
    model = {
        "type": "WordPiece",
        "unk_token": unknown,
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {unknown: 0, "red": 1},
    }
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": model,
    }
    (store := Store(tokenizer=write("t.json", json.dumps(definition)))).add("red zebu")
    assert (store.count("<unk>"), store.model().evaluate("red yak").unknown) == (1, 1)
