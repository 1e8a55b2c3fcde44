"""Real corpora against the figures that KenLM 0.3.0 gives. Skipped where the data is absent."""

import lzma
import math
from itertools import islice

import pytest

from ngramdb import Adapted, IngestError, InputError, Store, load

pytestmark = pytest.mark.xdist_group("books")


def assert_figures(model, data, perplexity, known, unknown=20_907):
    result = model.evaluate(data / "books" / "test.txt.xz")
    assert (result.tokens, result.unknown) == (1_041_526, unknown)
    assert result[4:] == pytest.approx((perplexity, known), rel=1e-5)


@pytest.fixture(scope="module")
def books(data, tmp_path_factory):
    with Store(tmp_path_factory.mktemp("books") / "books.db", 5) as store:
        store.ingest(data / "books" / "train-00.txt.xz")
        yield store


def test_an_order_five_store_gives_kenlms_numbers_at_each_order(books, data):
    # KenLM lists one unigram more: <unk>, which this text never has.
    assert books.info().ngrams == [91_619, 1_039_228, 2_734_683, 3_872_820, 4_183_631]
    assert_figures(books.model(order=2), data, 254.1621, 205.7602)
    assert_figures(books.model(order=3), data, 217.2045, 175.0714)
    assert_figures(books.model(), data, 212.8276, 171.5156)


def test_a_second_shard_goes_in_and_comes_out(make, data):
    store, second = make(), data / "books" / "train-01.txt.xz"
    store.ingest(data / "books" / "train-00.txt.xz")
    store.ingest(second)
    assert store.info().ngrams == [146_145, 1_825_703, 5_163_089]
    assert_figures(store.model(), data, 194.7075, 163.2653, 15_845)
    store.remove(second)
    assert store.info().ngrams == [91_619, 1_039_228, 2_734_683]
    assert_figures(store.model(), data, 217.2045, 175.0714)
    assert store.check().ok


@pytest.mark.parametrize(
    ("lines", "keep_last", "wanted"), [(1000, None, 138.62), (4000, 20, 204.61)]
)
def test_a_model_that_learns_as_it_reads_has_the_reference_perplexity(
    books, data, lines, keep_last, wanted
):
    with lzma.open(data / "books" / "test.txt.xz", "rt", encoding="utf-8") as text:
        sentences = [line.split() for line in islice(text, lines)]
    model, log = Adapted(books.model(order=3), personal := Store()), 0
    for sentence in sentences:
        log += model.sentence_log_probability(sentence)
        personal.add([sentence], keep_last=keep_last)
    tokens = sum(map(len, sentences)) + lines
    assert math.exp(-log / tokens) == pytest.approx(wanted, rel=1e-4)


def test_count_pruning_gives_kenlms_model(books, data):
    sizes = books.model(order=3).export_arpa("counts.arpa", prune=[0, 0, 1])
    assert sizes == [91_620, 1_039_228, 490_202]
    assert_figures(load("counts.arpa"), data, 219.1621, 177.0186)


def test_tuned_discounts_beat_kenlms(books, data):
    books.tune(data / "books" / "dev.txt.xz")
    assert books.model("tuned").perplexity(data / "books" / "test.txt.xz") < 208


def test_raw_books_ingest_sensibly_with_no_options(data):
    store = Store()
    store.ingest(data / "raw")
    assert store.info().tokenizer == "prose"
    assert store.count(["Alice,"]) == 0
    assert store.count(["Alice", ","]) > 50
    assert store.count(["Mr", ".", "Darcy"]) > 230
    assert store.count(["Mr", ".", "</s>"]) == 0
    assert store.count(["the", "</s>"]) < 10
    assert 15 < store.info().tokens / store.info().sentences < 30


@pytest.mark.parametrize(("language", "word"), [("de", "und"), ("ru", "и"), ("zh", "的")])
def test_other_languages_ingest_sensibly_with_no_options(data, language, word):
    path, store = data / "languages" / f"{language}.txt", Store()
    store.ingest(path)
    assert store.info().sentences == pytest.approx(
        len(path.read_text("utf-8").splitlines()), rel=0.08
    )
    assert word in [row.ngram for row in store.search("*", 6)]


def test_google_books_counts_import(make, data):
    store = make()
    store.import_counts(data / "counts")
    assert round(store.model("mle").probability("the", "of"), 3) == 0.238
    assert math.isfinite(store.model().perplexity("one of the best"))
    assert store.check().ok


def test_other_tools_arpa_files_load_or_are_refused_with_the_cause(data):
    refused = {}
    paths = [path for path in (data / "arpa").glob("*/*") if path.suffix]
    for path in paths:
        try:
            assert math.isfinite(load(path).sentence_log_probability("a b the"))
        except InputError as error:
            refused[path.name] = str(error)
    assert len(paths) == 15
    assert "lack <s>" in refused.pop("missing_bos.arpa")
    assert refused == {}


def test_a_book_is_counted_alike_through_add_and_after_a_wrong_guess(data, write):
    (store := Store()).add(data / "raw" / "alice.txt")
    assert store.count("Alice") == 386
    (store := Store()).ingest(write("hello.txt", "hello world"))
    with pytest.raises(IngestError, match="rebuild --tokenizer"):
        store.ingest(book := data / "raw" / "pride-and-prejudice.txt")
    with store.rebuild("prose.db", tokenizer="prose") as rebuilt:
        rebuilt.ingest(book)
        assert rebuilt.count("Darcy") == 373
