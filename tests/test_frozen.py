"""ARPA files, compiled files, pruning and mixing."""

import gzip
import math
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from corpora import corpus, sentence, text_of, zipfian
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import RECURSIVE, Reference

from ngramdb import InputError, Mixture, NgramDBError, Store, UsageError, load

ARPA = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-1.0\t<unk>\t0
0\t<s>\t-0.5
-0.6\t</s>\t0
-0.3\tfox\t-0.12

\\2-grams:
-0.2\t<s> fox
-0.1\tfox </s>

\\end\\
"""


def arpa_rows(path):
    """Read strictly, and apart from the reader that is under test."""
    lines = Path(path).read_text("utf-8").split("\n")
    sizes = [int(line.split("=")[1]) for line in lines if line.startswith("ngram ")]
    rows = {}
    for log, ngram, *backoff in (line.split("\t") for line in lines if "\t" in line):
        words = tuple(ngram.split(" "))
        assert len(backoff) == (len(words) < len(sizes))
        assert len(words) == 1 or (words[:-1] in rows and words[1:] in rows)
        assert words not in rows
        rows[words] = float(log)
    assert sizes == [sum(len(words) == n + 1 for words in rows) for n in range(len(sizes))]
    return rows


def assert_sums_to_one(path):
    model, rows = load(path), arpa_rows(path)
    words = [ngram[0] for ngram in rows if len(ngram) == 1 and ngram != ("<s>",)]
    contexts = [ngram for ngram in rows if len(ngram) < model.order]
    for context in [(), ("zebu",), *contexts[:: len(contexts) // 25 + 1]]:
        assert sum(model.probability(word, context) for word in words) == pytest.approx(1, abs=1e-4)


@pytest.fixture(scope="module")
def store():
    with Store() as store:
        store.add(zipfian(2000, words=80))
        yield store


@given(
    kept=corpus,
    gone=corpus,
    order=st.integers(1, 4),
    tests=st.lists(sentence, min_size=1, max_size=4),
)
def test_frozen_models_score_as_the_live_one(place, kept, gone, order, tests):
    tests = [*tests, ["zebu", "a"]]
    with Store(place(), 4) as store:
        store.add([["first", "words"], *gone])
        store.add(kept)
        store.subtract([["first", "words"], *gone])
        for name in RECURSIVE:
            live = store.model(name, order)
            live.export_arpa("m.arpa")
            live.compile("m.lm")
            assert arpa_rows("m.arpa").keys() == {*Reference(kept, order).counts, ("<unk>",)}
            wanted = pytest.approx(live.log_probabilities(tests), abs=1e-4)
            assert load("m.arpa").log_probabilities(tests) == wanted, name
            assert load("m.lm").log_probabilities(text_of(tests).splitlines()) == wanted, name


@pytest.mark.parametrize("name", RECURSIVE)
def test_contexts_that_span_pages_export_correctly(store, name, monkeypatch):
    monkeypatch.setattr("ngramdb.counts.snapshot._PAGE", 50)
    live, tests = store.model(name), zipfian(200, seed=1)
    live.compile("m.lm")
    assert load("m.lm").log_probabilities(tests) == pytest.approx(
        live.log_probabilities(tests), abs=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": True},
        {"tokenizer": "verbatim"},
        {"tokenizer": "prose"},
        {"tokenizer": "chars"},
    ],
)
@given(
    items=st.lists(
        st.lists(
            st.sampled_from(
                [*"aBé. \t\n\r\x1c\xa0\u2003\ufeff", "e\u0301", " <s> ", " </s> ", "<unk>"]
            )
        ).map("".join)
    ),
    bos=st.booleans(),
    eos=st.booleans(),
)
def test_a_compiled_file_carries_its_tokenizer(options, items, bos, eos):
    store = Store(**options)
    store.add("a B é\na a\xa0B.\naB é a")
    store.model().compile("m.lm")
    live, frozen = (
        list(m.evaluations(items, bos=bos, eos=eos)) for m in (store.model(), load("m.lm"))
    )
    assert [result[:3] for result in frozen] == [result[:3] for result in live]
    assert [r.log_probability for r in frozen] == pytest.approx(
        [r.log_probability for r in live], abs=1e-4
    )


def test_threads_keep_the_order_of_many_batches(store):
    store.model().compile("m.lm")
    items = text_of(zipfian(300, seed=2)).splitlines() * 200
    found = load("m.lm", threads=3).log_probabilities(items)
    assert found == pytest.approx(store.model().log_probabilities(items), abs=1e-4)


@pytest.mark.parametrize("name", ["mle", "add-k"])
def test_what_arpa_cannot_express_is_refused(store, name):
    with pytest.raises(UsageError, match="does not back off"):
        store.model(name).export_arpa("m.arpa")
    assert not list(Path().iterdir())


def test_exported_scores_are_not_taken_for_probabilities(store):
    store.model("stupid-backoff").export_arpa("m.arpa")
    with pytest.raises(UsageError, match="no perplexity"):
        load("m.arpa").perplexity("a0 b1")


def test_a_token_with_a_space_cannot_be_exported():
    store = Store()
    store.add([["New York", "city"]])
    for export in (store.model().export_arpa, store.export_counts):
        with pytest.raises(UsageError, match="white space"):
            export("out")
    store.model().compile("m.lm")
    assert load("m.lm").evaluate([["New York"]]).unknown == 0


def test_an_export_never_overwrites_a_store_or_an_input(cli, write):
    cli("ingest", "s.db", write("a.txt", "red fox"))
    cli("backup", "s.db", "other.db")
    cli("export", "s.db", "m.arpa.gz")
    assert gzip.decompress(Path("m.arpa.gz").read_bytes()).startswith(b"\\data\\\n")
    for target in ("s.db", "other.db", "s.db-wal"):
        cli("export", "s.db", target, fails="never overwritten")
    cli("export", "s.db", "a.txt", "--as", "counts", fails="also an input")
    cli("compile", "s.db", "a.txt", fails="also an input")
    cli("export", "m.arpa.gz", "m.arpa.gz", fails="also an input")
    cli("filter", "s.db", "a.txt", "--max", 9, "-o", "a.txt", fails="also an input")
    cli("mix", "m.arpa.gz", "s.db", "other.db", fails="OUT comes first")
    cli("export", "s.db", "-", fails="not to standard output")
    assert Path("a.txt").read_text() == "red fox"


@pytest.mark.parametrize("name", ["kneser-ney", "katz", "witten-bell"])
@pytest.mark.parametrize(
    "pruning", [{"prune": [0, 1, 2]}, {"prune": [30]}, {"entropy": 1e-4}, {"max_ngrams": 900}]
)
def test_a_pruned_model_is_smaller_and_sums_to_one(store, name, pruning):
    sizes = store.model(name).export_arpa("m.arpa", **pruning)
    assert sum(sizes) == pruning.get("max_ngrams", sum(sizes)) < sum(store.info().ngrams) / 2
    assert_sums_to_one("m.arpa")


def relative_entropy_without(ngram, reference):
    """By brute force: drop the n-gram, mend its context's back-off, and sum over every word."""
    *context, dropped = ngram
    before = {
        word: reference.probability("kneser-ney", word, context) for word in reference.vocabulary
    }
    lower = {word: reference.probability("kneser-ney", word, context[1:]) for word in before}
    listed = reference.followers[tuple(context)].keys() - {dropped}
    backoff = (1 - sum(before[word] for word in listed)) / (1 - sum(lower[word] for word in listed))
    after = {word: before[word] if word in listed else backoff * lower[word] for word in before}
    weight = reference.counts[tuple(context)] / sum(reference.followers[()].values())
    return weight * sum(p * math.log(p / after[word]) for word, p in before.items())


@pytest.mark.parametrize("threshold", [1e-5, 3e-4, 2e-3])
def test_entropy_pruning_drops_exactly_what_brute_force_finds_harmless(threshold):
    store, reference = Store(), Reference(sentences := zipfian(300, words=40), 3)
    store.add(sentences)
    store.model().export_arpa("m.arpa", entropy=threshold)
    harms = {
        own: relative_entropy_without(own, reference) for own in reference.counts if len(own) > 1
    }
    found = {ngram for ngram in arpa_rows("m.arpa") if len(ngram) > 1}

    def needed(least):
        harmful = {ngram for ngram, harm in harms.items() if harm >= least}
        return harmful | {part for own in harmful if len(own) == 3 for part in (own[1:], own[:-1])}

    # The margin is for the 32-bit floats of a frozen model.
    assert needed(1.01 * math.log1p(threshold)) <= found <= needed(0.99 * math.log1p(threshold))
    assert 10 < len(found) < len(harms)


def test_count_pruning_drops_exactly_the_rare_ngrams(store):
    store.model().export_arpa("m.arpa", prune=[0, 1])
    counts = Reference(zipfian(2000, words=80), 3).counts
    assert arpa_rows("m.arpa").keys() == {g for g, c in counts.items() if c > 1 or len(g) == 1} | {
        ("<unk>",)
    }
    with pytest.raises(UsageError, match="never falling"):
        store.model().export_arpa("m.arpa", prune=[0, 2, 1])


def test_a_frozen_model_converts_and_prunes(store):
    tests = zipfian(50, seed=3)
    store.model().export_arpa("m.arpa")
    load("m.arpa").compile("m.lm")
    load("m.lm").export_arpa("again.arpa")
    assert load("again.arpa").perplexity(tests) == pytest.approx(store.model().perplexity(tests))
    assert sum(load("m.lm").export_arpa("small.arpa", max_ngrams=500)) == 500
    assert_sums_to_one("small.arpa")


def test_a_mix_lists_every_ngram_with_its_mixed_probability(store, cli, write):
    write("other.arpa", ARPA)
    store.backup("s.db")
    cli("mix", "m.arpa", "other.arpa", "s.db", "--weights", "1,3")
    cli("mix", "fit.arpa", "other.arpa", "s.db", "--fit", write("dev.txt", "fox\nfox\nfox\na0"))
    assert_sums_to_one("m.arpa")
    mixture = Mixture([load("other.arpa", tokenizer="whitespace"), store.model()], [1, 3])
    for ngram, log in list(arpa_rows("m.arpa").items())[100::97]:
        assert log == pytest.approx(
            mixture.log_probability(ngram[-1], ngram[:-1], base=10), abs=1e-5
        )
    assert load("fit.arpa").probability("fox", "<s>") > load("m.arpa").probability("fox", "<s>")


@pytest.mark.parametrize(
    "text",
    [
        ARPA,
        ARPA.replace("\t", " ")
        .replace("1=", "1=\t")
        .replace("\n\n", "\n")
        .replace("-0.12", "-1.2e-1"),
        ARPA.replace("\n", "\r\n").replace("<unk>", "<UNK>").replace("\t0\r", "\r"),
        "Made by hand\n\n" + ARPA.replace("0\t<s>", "-99\t<s>").replace("2=", "2 =   ").rstrip(),
        gzip.compress(ARPA.encode("utf-8-sig"), mtime=0),
    ],
)
def test_irregular_arpa_loads_like_the_regular_form(write, text):
    logs = load(write("m.arpa", text)).log_probabilities(["fox", "fox fox", "zebu"], base=10)
    assert logs == pytest.approx([-0.3, -0.72, -2.1])


def test_arpa_without_unk_has_a_floor(write):
    model = load(write("m.arpa", ARPA.replace("1=4", "1=3").replace("-1.0\t<unk>\t0\n", "")))
    result = model.evaluate("zebu", base=10)
    assert (result.unknown, result.log_probability) == (1, pytest.approx(-101.1))


def test_arpa_may_lack_a_prefix(write):
    text = ARPA.replace("2=2\n", "2=2\nngram 3=1\n").replace(
        "\\end", "\\3-grams:\n-0.01 fox fox </s>\n\\end"
    )
    load(write("m.arpa", text)).export_arpa("again.arpa")
    for path in ("m.arpa", "again.arpa"):
        assert load(path).sentence_log_probability("fox fox", base=10) == pytest.approx(-0.63)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARPA[:-8], "line 13: the file is cut off"),
        (ARPA[:45], "line 6"),
        (ARPA.replace("2=2", "2=9000000000"), "line 15: the header promises 9,000,000,000"),
        (ARPA.replace("-0.2", "x"), "line 12: the line does not start with a log"),
        (ARPA.replace("-0.2", "0.2"), "line 12: the log probability is above 0"),
        (ARPA.replace("<s> fox", "fox"), "line 12: fewer than 2 words"),
        (ARPA.replace("<s> fox", "<s> fox fox"), "line 12: more than 2 words"),
        (ARPA.replace("<s> fox", "<s> hen"), "line 12: a word here is not among the unigrams"),
        (ARPA.replace("<s>", "<b>"), "lack <s>"),
    ],
)
def test_malformed_arpa_is_refused_with_its_place(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write("m.arpa", text))


def test_info_says_what_a_compiled_file_is_a_snapshot_of(cli):
    cli("ingest", "s.db", "-", stdin="red fox")
    cli("compile", "s.db", "m.lm", "--smoothing", "katz")
    cli("ingest", "s.db", "-", stdin="red hen")
    info = cli("info", "m.lm", "--format", "json").json
    assert (info["snapshot_of"], info["tokens"], info["smoothing"]) == ("s.db", 2, "katz")
    cli("prob", "m.lm", "red", "--smoothing", "mle", fails="frozen")
    Path("m.lm").write_bytes(Path("m.lm").read_bytes()[:-9])
    cli("check", "m.lm", fails="cut off")


@pytest.mark.parametrize("name", ["m.arpa", "m.lm", "unchecked.lm", "m.counts", "m.csv"])
@settings(max_examples=120)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=9), st.booleans()),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_file_loads_or_raises_our_error(name, edits):
    if not Path(name).exists():
        store = Store()
        store.add("red fox ran\nred hen")
        writers = {"arpa": store.model().export_arpa, "lm": store.model().compile}
        writers.get(name.partition(".")[2], store.export_counts)(name)
    data = bytearray(Path(name).read_bytes())
    for place, size, junk, in_place in edits:
        at = int(place * len(data))
        data[at : at + (len(junk) if in_place else size)] = junk
    if name == "unchecked.lm":  # As from a faulty writer, whose checksum is right.
        data[-4:] = zlib.crc32(data[:-4]).to_bytes(4, "little")
    damaged = Path("damaged-" + name)
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(data)
    with suppress(NgramDBError):
        if name.endswith(("arpa", "lm")):
            model = load(damaged)
        else:
            store = Store()
            store.import_counts(damaged)
            assert store.check().ok
            model = store.model()
        result = model.evaluate("red fox zebu ran\nred hen")
        assert result.tokens == 8
        assert name == "unchecked.lm" or not math.isnan(result.log_probability)


def test_a_zeroed_block_is_refused_in_a_file_of_any_size(cli):
    store = Store(order=5)
    store.add(np.random.default_rng(0).integers(0, 3000, (400, 1000)).astype(str).tolist())
    store.model().compile("m.lm")
    size = Path("m.lm").stat().st_size
    assert size > 32 << 20
    assert cli("check", "m.lm").out == "ok\n"
    for share in (0.1, 0.5, 0.99):
        with open(shutil.copy("m.lm", f"{share}.lm"), "r+b") as file:
            file.seek(int(share * size))
            file.write(bytes(4096))
        cli("prob", f"{share}.lm", "7", fails="the checksum does not match")
