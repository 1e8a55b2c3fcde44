"""Files as people really save them, and the tokenizers."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pytest
from reference import views_of
from xopen import xopen

from ngramdb import IngestError, InputError, Store

C = "red fox\nred hen\n"


def sentences_in(store):
    """Each stored sentence's tokens, through the public concordance."""
    return [store.tokenize(line.right) for line in store.concordance("<s>", width=99, limit=None)]


def ingested(path, **options):
    store = Store(
        **{name: options.pop(name) for name in ("tokenizer", "lowercase") if name in options}
    )
    store.ingest(path, **options)
    return store


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", C.rstrip()),
        ("a.txt", C.replace("\n", "\r\n")),
        ("a.txt", C.replace("\n", "\r")),
        ("a.txt", C.encode("utf-8-sig")),
        ("a.txt", "\ufeffred fox\n\ufeffred hen\n"),
        ("a.txt", C.encode("utf-16")),
        ("a.txt", ("\ufeff" + C).encode("utf-16-be")),
        ("a.gz", gzip.compress(C.encode(), mtime=0)),
        ("a", gzip.compress(C.encode("utf-16"), mtime=0)),
        ("a.bz2", bz2.compress(C.encode())),
        ("a.xz", lzma.compress(C.encode())),
        ("a.jsonl", '{"id": 1, "text": "red fox"}\n\n{"text": null}\n{"text": "red hen"}'),
        ("a.txt", '{"text": "red fox\\r\\nred hen"}\n'),
        ("a.csv", 'id,text\n1,red fox\n,\n2,"red hen"\n'),
        ("a.csv", 'Export of today\n\nid;Text\n1;"red fox\r\nred hen"\n'),
        ("a.tsv", 'note\ttext\n"odd\tred fox\nfine\tred hen\n'),
    ],
)
def test_the_same_text_in_any_form_gives_the_same_counts(write, name, content):
    assert views_of(ingested(write(name, content))) == views_of(ingested(write("clean.txt", C)))


def test_zstd_is_read():
    with xopen("a.txt.zst", "w") as file:
        file.write(C)
    assert ingested("a.txt.zst").count("red") == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "red\ncafé\n".encode("cp1252"), "a.txt, line 2: byte 0xe9.*--encoding"),
        ("a.txt", C.encode("utf-16-le"), "binary data.*utf-16-le"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0", "a.png is a PNG file"),
        ("a.gz", gzip.compress(C.encode() * 99, mtime=0)[:-9], "a.gz: it is damaged or cut off"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "a.jsonl, line 2: not JSON"),
        ("a.jsonl", '{"body": "a"}', r"no field 'text'.*\['body'\].*--field"),
        ("a.jsonl", '{"text": 5}', "not a string"),
        ("a.json", '[{"text": "a"},\n[1]]', "a.json, line 2: not an object"),
        ("a.json", '[{"text": "a"},\n{"text" 1}]', "a.json, line 2: not JSON"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "the array does not end"),
        ("a.csv", "id,body\n1,a\n", "no header names 'text'.*--field"),
        ("a.csv", "id,text\n1,a\n2,a, b\n", "a.csv, line 3: 3 cells"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "a.csv, line 2: unexpected end"),
        ("a.dat", bytes(range(1, 256)), "a.dat, line 1: binary"),
        ("a.txt", "a " + "x" * 70_000, "a.txt: the token.*limit"),
    ],
)
def test_a_bad_file_is_named_with_place_and_cause_and_leaves_nothing(write, name, content, message):
    with pytest.raises(InputError, match=message):
        Store("s.db").ingest(write(name, content))
    assert not list(Path().glob("s.db*"))


def test_options_say_how_to_read(write):
    assert ingested(write("a.txt", "café".encode("cp1252")), encoding="cp1252").count("café") == 1
    assert ingested(write("a.csv", "id,body\n1,fox\n"), field="body").count("fox") == 1
    assert ingested(write("a.dat", "id,body\n1,fox\n"), field="body").count("fox") == 1
    late = write("a.tsv", "text\n" + "red\n" * 1500 + '"say ""hi"""\ntext\n')
    assert ingested(late).count('say "hi"') == ingested(late).count("text") == 1
    assert ingested(write("b.csv", "a,b c\n"), input_format="text").count("a,b") == 1


def test_a_line_over_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr("ngramdb.text.formats.decoding.MAX_LINE_LENGTH", 200_000)
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        ingested(write("a.txt", "a\n" + "b " * 300_000))


@pytest.mark.parametrize("tokenizer", ["whitespace", "verbatim", "prose"])
def test_a_very_long_line_is_one_sentence(write, tokenizer):
    store = ingested(write("a.txt", "red fox hen " * 60_000), tokenizer=tokenizer)
    assert (store.count("hen red fox"), store.count("<s>")) == (59_999, 1)


def test_a_folder_is_walked_in_order_without_hidden_files_or_the_store(write, caplog):
    for name in ("b.txt", "a/z.txt", "a/y.md", ".hidden", ".git/x.txt", "old/c.txt"):
        write(f"books/{name}", f"the {name}")
    write("books/photo.jpg", b"\xff\xd8\xff\0")
    Path("books/a/loop").symlink_to("..")
    Path("books/knot").symlink_to("knot")
    with Store("books/s.db") as store:
        store.add("red fox")
        planned = store.ingest("books", exclude=["old"], dry_run=True)
        assert len(store.sources()) == 1
        report = store.ingest("books", exclude=["old"])
        assert [row[:2] for row in planned] == [row[:2] for row in report]
        names = [(Path(outcome.source).name, outcome.action) for outcome in report]
        assert names == [
            ("y.md", "added"),
            ("z.txt", "added"),
            ("b.txt", "added"),
            ("photo.jpg", "skipped"),
        ]
        assert [Path(row.source).name for row in store.ingest("books", include="*.md")] == ["y.md"]
    assert "skipped" in caplog.text


def test_one_bad_file_does_not_hold_back_the_others(write):
    write("books/a.txt", b"red fox\n" * 40_000 + b"\xff")
    write("books/b.txt", "red hen")
    store = Store()
    with pytest.raises(IngestError, match="line 40001"):
        store.ingest("books")
    assert (store.count("red"), store.count("fox"), store.check().ok) == (1, 0, True)


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ("Alice, who sat, rose. Then she ran.", "prose"),
        ("Alice , who sat , rose . Then Mr. Fox ran .", "whitespace"),
        ("the cat sat on the mat", "whitespace"),
        ("大多數的禮車則是公司的財產。", "prose"),
    ],
)
def test_the_default_tokenizer_follows_the_text_and_is_announced(cli, text, tokenizer):
    assert f"tokenizer: {tokenizer}" in cli("ingest", "s.db", "-", stdin=text).err


def test_whitespace_splits_on_unicode_spaces_and_verbatim_does_not():
    text = "voil\u00e0 10\u00a0km"
    assert Store().tokenize(text) == ["voilà", "10", "km"]
    assert Store(tokenizer="verbatim").tokenize(text + " e\u0301") == [
        "voilà",
        "10\u00a0km",
        "e\u0301",
    ]
    assert Store(lowercase=True).tokenize("ÉCOLE") == ["école"]


def test_chars_has_a_visible_space(write):
    store = ingested(write("a.txt", "a b\n  \n<s> c<unk> </s>\n"), tokenizer="chars")
    assert sentences_in(store) == [["a", "▁", "b"], ["c", "<unk>"]]
    assert store.model("mle").probability(" ", "<s>a") == 1


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        (
            "“Don’t,” said Mr. Darcy. It cost 3.50!",
            ["“ Don't , ” said Mr . Darcy .", "It cost 3.50 !"],
        ),
        ('"Go away now. I am busy," he said.', ['" Go away now .', 'I am busy , " he said .']),
        (
            "He is come--Mr. Darcy. I saw--Jane. She ran.",
            ["He is come -- Mr . Darcy .", "I saw -- Jane .", "She ran ."],
        ),
        ("A title\nhello there\nbye", ["A title", "hello there", "bye"]),
        (
            "It is a truth that a line which is wrapped at a fixed\nwidth goes on. So does _this_.",
            [
                "It is a truth that a line which is wrapped at a fixed width goes on .",
                "So does _ this _ .",
            ],
        ),
        ("Das ist am 3. Mai passiert. Gut so.", ["Das ist am 3 . Mai passiert .", "Gut so ."]),
        ("Он жил на ул. Ленина. Потом уехал.", ["Он жил на ул . Ленина .", "Потом уехал ."]),
        ("你好。再見！", ["你 好 。", "再 見 ！"]),
    ],
)
def test_prose_finds_sentences_and_words(write, text, sentences):
    store = ingested(write("a.txt", text), tokenizer="prose")
    assert store.info().sentences == len(sentences)
    for sentence in sentences:
        assert store.count_by_source(["<s>", *sentence.split(), "</s>"])[0].count == 1, sentence
    added = Store(tokenizer="prose")
    added.add(text)
    assert views_of(added) == views_of(store)


def test_a_subword_tokenizer_is_embedded_in_the_store(make, write):
    vocabulary = ["[UNK]", "red", "fox", "##es"]
    definition = {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 1,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: at for at, token in enumerate(vocabulary)},
        },
    }
    expected, path = vocabulary[1:], write("tokenizer.json", json.dumps(definition))
    address = make("red foxes\n \n", 5, tokenizer=path).database.backend.address
    path.unlink()
    with Store(address) as store:
        assert store.tokenize("red foxes") == expected
        assert store.info().sentences == 1
        model = store.model("mle")
        assert model.generate() == "red foxes"
        assert store.search("red foxes *", markers=True) == [("red fox ##es </s>", 1)]
        assert store.search("fox ##es") == [("fox ##es", 1)]
        assert model.probability("##es", "red fox") == 1
    with pytest.raises(InputError, match="not a Hugging Face"):
        Store(tokenizer=write("bad.json", json.dumps({"a": 1})))
