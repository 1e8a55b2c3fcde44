"""Each format gives its text alone, wherever text is read, or is refused as what it is."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import docx
import pyarrow
import pyarrow.parquet
import pytest
from reference import views_of

import ngramdb
from ngramdb import Files, InputError, Store

SENTENCES = ["The café shut, at last.", "Nobody came & nobody went."]
ONE, TWO = SENTENCES
ESCAPED = TWO.replace("&", "&amp;")


def parquet_of(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), data := io.BytesIO())
    return data.getvalue()


def docx_of():
    document = docx.Document()
    paragraph = document.add_paragraph("The caf")
    paragraph.add_run("é shut").bold = True
    paragraph.add_run(",\tat last.")
    document.add_table(1, 1).cell(0, 0).text = TWO
    document.save(data := io.BytesIO())
    return data.getvalue()


def conllu_of(*sentences):
    def lines(words):
        for number, word in enumerate(words, 1):
            yield f"{number}\t{word}\t{word.lower()}\tX\t_\t_\t0\tdep\t_\t_\n"

    return "".join(f"# text = {own}\n{''.join(lines(own.split()))}\n" for own in sentences)


PAGE = (
    "<!DOCTYPE html><html><head><meta charset='{}'><title>Home</title><style>p {{ top: 0 }}</style>"
    "<script>if (a < b) write('<p>no</p>')</script></head><body><!-- no --><p>The <b>caf</b>é\n"
    f"   shut, at last.<div>{ESCAPED}</div></body></html>"
)
TEI = f"""<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE TEI SYSTEM "tei.dtd">
<TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader><title>No</title></teiHeader>
<text><body><p><hi>T</hi>he caf&eacute; <choice><sic>shot</sic><corr>shut</corr></choice>, at
la-<lb break="no"/>st.</p><p>{ESCAPED}</p></body></text></TEI>"""
SRT = f"""1
00:00:01,000 --> 00:00:02,000
<i>The café
shut,</i>

2
00:00:02,100 --> 00:00:03,000
{{\\an8}}at last.

3
00:00:04,000 --> 00:00:05,000
- {TWO}
"""
VTT = f"""WEBVTT
Kind: captions

NOTE made
by a program

opening
00:01.000 --> 00:02.000 align:start
<v Ann>The café shut,

STYLE
::cue {{ color: red }}

2
00:02.000 --> 00:03.000
at <00:02.500>last.

00:09.000 --> 00:10.000
{ESCAPED}
"""
RECORDS = [{"id": 1, "text": ONE}, {"id": 2, "text": None}, {"id": 3, "text": TWO}]
NESTED = [{"doc": {"body": own}} for own in SENTENCES]
FILES = {
    "page.html": PAGE.format("utf-8"),
    "word.htm": PAGE.format("windows-1252").encode("cp1252"),
    "page-with-no-suffix": PAGE.format("utf-8"),
    "book.xml": TEI,
    "book.txt": TEI.encode("utf-16"),
    "rows.xml": f"<r><row><id>1</id><text>{ONE}</text></row><row><text>{ESCAPED}</text></row></r>",
    "feed.xml": f"<rss><item><![CDATA[<p>{ONE}</p><p>{ESCAPED}</p>]]></item></rss>",
    "film.srt": SRT,
    "film.txt": SRT.replace("\n", "\r\n").encode("utf-8-sig"),
    "film.vtt": VTT,
    "array.json": json.dumps(RECORDS),
    "pretty.json": json.dumps(RECORDS, indent=2),
    "objects.json": "".join(json.dumps(own, indent=2) for own in RECORDS),
    "strings.json.gz": gzip.compress(json.dumps(SENTENCES).encode()),
    "table.parquet": parquet_of(id=[1, 2, 3], text=[ONE, None, TWO]),
    "part-0000": parquet_of(text=SENTENCES),
    "table.parquet.gz": gzip.compress(parquet_of(text=SENTENCES)),
    "letter.docx": docx_of(),
    "tree.conllu": conllu_of("The café shut , at last .", "Nobody came & nobody went ."),
    "tree.txt": conllu_of("The café shut , at last .", "Nobody came & nobody went ."),
}


def prose(text=""):
    store = Store(tokenizer="prose")
    store.add(text)
    return store


@pytest.mark.parametrize("name", FILES)
def test_a_format_gives_its_text_alone_through_every_door(write, cli, name):
    path, clean = write(f"folder/{name}", FILES[name]), prose(SENTENCES)
    (ingested := prose()).ingest("folder")
    assert views_of(ingested) == views_of(prose(path)) == views_of(clean)
    assert ingested.ingest("folder")[0].action == "unchanged"
    assert clean.model().evaluate(path) == pytest.approx(clean.model().evaluate(SENTENCES))
    clean.backup("s.db")
    rows = cli("score", "s.db", path, "--format", "json").json
    assert [row["tokens"] for row in rows if row["tokens"]] == [8, 7]


@pytest.mark.parametrize(
    ("name", "content", "field"),
    [
        ("a.json", json.dumps(NESTED, indent=1), "doc.body"),
        ("a.jsonl", "\n".join(map(json.dumps, NESTED)), "doc.body"),
        ("a.json", json.dumps({"data": NESTED}), "data.doc.body"),
        ("a.jsonl", "\n".join(json.dumps({"a.b": own}) for own in SENTENCES), "a.b"),
        ("a.parquet", parquet_of(doc=[own["doc"] for own in NESTED]), "doc.body"),
        ("a.xml", f"<a><t>no</t><body>{ONE}</body><body>{ESCAPED}</body></a>", "body"),
    ],
)
def test_a_field_may_be_nested(write, name, content, field):
    assert views_of(prose(Files(write(name, content), field=field))) == views_of(prose(SENTENCES))


def test_a_json_array_streams_past_the_longest_line(write, monkeypatch):
    monkeypatch.setattr("ngramdb.text.formats.decoding.MAX_LINE_LENGTH", 1000)
    records = [{"n": -1.5e3, "text": f"é w{number}"} for number in range(40_000)]
    (store := Store()).ingest(write("a.json", json.dumps([*records, {"text": "long " * 200_000}])))
    assert (store.count("é"), store.count("w39999"), store.count("long")) == (40_000, 1, 200_000)


def test_a_treebank_gives_its_words_or_another_column(write):
    text = conllu_of("Vámonos a el mar", "do n't").replace(
        "2\ta\t", "2-3\tal" + "\t_" * 8 + "\n2\ta\t"
    )
    path = write("a.conllu", text.replace("\tmar\tmar", "\tMar Rojo\tmar"))
    (store := prose()).ingest(path)
    assert (store.info().sentences, store.info().tokens) == (2, 6)
    assert (store.count(["n't"]), store.count("Mar_Rojo"), store.count("al")) == (1, 1, 0)
    assert prose(Files(path, field="lemma")).count("vámonos") == 1
    assert prose(Files(path, field="upos")).count("X X") == 4


def test_the_sample_treebank_has_its_published_size(data):
    (store := Store()).ingest(data / "documents" / "pronouns.conllu")
    assert (store.info().sentences, store.info().tokens) == (285, 1705)


def test_captions_with_no_punctuation_are_a_sentence_a_line_and_roll_once(write):
    cues = ["so<c> we</c> went", "so we went\nover<c> the</c> hill", "over the hill"]
    text = "".join(f"\n00:0{at}.000 --> 00:0{at + 1}.000\n{cue}\n" for at, cue in enumerate(cues))
    store = prose(write("a.vtt", "WEBVTT\n" + text))
    assert views_of(store) == views_of(prose(["so we went", "over the hill"]))


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nCall\n911\n\n", "Call\n911"),
        (
            "a.vtt",
            "WEBVTT\n\n00:01.000 --> 00:02.000\nI <3 you, a < b > c.",
            "I <3 you, a < b > c.",
        ),
        (
            "a.xml",
            "<p>Ask <name><first>Jo</first> <last>Li</last></name> now.</p>",
            "Ask Jo Li now.",
        ),
        ("a.xml", "<a><para><command>ls</command> lists.</para><b1>So</b1></a>", "ls lists.\nSo"),
        ("a.xml", "<feed><p>Real text</p><svg><text>label</text></svg></feed>", "Real text"),
        ("a.html", "<p>see <my-tag>this</my-tag> now", "see this now"),
        ("irc.txt", "<p> hi all\n<bob> hello", "<p> hi all\n<bob> hello"),
        ("a.log", "<html> tag was missing\nnext", "<html> tag was missing\nnext"),
        ("a.md", "<p>Logo</p>\n\nList<String>", "<p>Logo</p>\n\nList<String>"),
    ],
)
def test_what_only_looks_like_markup_is_kept_and_inline_tags_end_nothing(
    write, name, content, text
):
    assert views_of(prose(write(name, content))) == views_of(prose(text))


def test_half_a_json_line_at_the_end_of_a_log_waits(write):
    text, store = "".join(f'{{"text": "red w{number}"}}\n' for number in range(3)), Store()
    for end, records in [(19, 1), (45, 2), (50, 2), (len(text), 3)]:
        store.ingest(write("a.jsonl", text[:end]))
        assert store.count("red") == records


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY x SYSTEM "secret.txt">]>\n<a>&x;</a>',
            "line 2: an entity",
        ),
        ("a.xml", '<!DOCTYPE a SYSTEM "secret.txt">\n<a>&x;</a>', "line 2: the entity &x;"),
        ("a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a>&e10;</a>', "amplification"),
        ("a.xml", "<a>\n<p>red & fox</p></a>", "a.xml, line 2: not XML"),
        ("wiki_00", '<doc id="1">\nred\n</doc>\n<doc id="2">\nfox\n</doc>', "--input-format html"),
        ("a.conllu", conllu_of("red") + "1 fox fox\n", "a.conllu, line 4: not CoNLL-U"),
        ("a.srt", "red fox\n", "no subtitles"),
        ("a.parquet", parquet_of(body=["a"]), r"no column 'text'.*\['body'\]"),
        ("a.parquet", parquet_of(text=[1]), "row 1: the field 'text' is not a string"),
        ("a.parquet", parquet_of(text=["a"])[:-9], "not Parquet, or cut off"),
        ("a.docx", docx_of()[:-200], "damaged or locked"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_bad_file_is_refused_with_its_place(write, name, content, message):
    write("secret.txt", '<!ENTITY x "leak">')
    with pytest.raises(InputError, match=message):
        Store("s.db").ingest(write(name, content))
    assert not Path("s.db").exists()


def archive_of(kind):
    data = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(data, "w") as archive:
            archive.writestr("a.txt", "red fox")
    else:
        with tarfile.open(fileobj=data, mode=kind) as archive:
            archive.addfile(tarfile.TarInfo("a.txt"))
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%PDF-1.7\n1 0 obj", "a PDF file.*pdftotext"),
        (b"{\\rtf1\\ansi red fox}", "a RTF file.*save it"),
        (archive_of("zip"), "a ZIP file.*unpack"),
        (archive_of("w"), "a TAR file.*unpack"),
        (archive_of("w:gz"), "a TAR file.*unpack"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0", "KenLM binary.*ARPA"),
        (b"\x11\0\0\0Darpa Trigram LM\0", "Sphinx.*sphinx_lm_convert"),
        (b"Trie Language Model\x03\0\0", "Sphinx.*sphinx_lm_convert"),
        (b"\\documentclass{article}", "LaTeX.*pandoc"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_refused_as_what_it_is(write, content, message):
    with pytest.raises(InputError, match=message):
        Store().ingest(write("file", content))


@pytest.mark.parametrize("name", ["m.arpa", "m.arpa.gz", "m.counts", "m.csv", "m.tsv", "m.vocab"])
def test_an_export_into_an_ingested_folder_is_skipped(cli, write, name):
    write("folder/a.txt", "red fox\nred hen\n")
    cli("ingest", "s.db", "folder")
    cli("export", "s.db", f"folder/{name}")
    assert f"skipped {Path.cwd()}/folder/{name} is " in cli("ingest", "s.db", "folder").err
    assert Store("s.db").info().tokens == 4


@pytest.mark.parametrize("between", [1, 1500])
def test_stray_quotes_in_a_tsv_file_swallow_no_rows(write, between):
    rows = [
        'a.mp3\t"Stop there\t2',
        *["b.mp3\tthe sky is blue\t3"] * between,
        'c.mp3\tcome back"\t1',
    ]
    (store := Store()).ingest(
        write("a.tsv", "\n".join(["path\tsentence\tup", *rows])), field="sentence"
    )
    assert (store.info().sentences, store.count("b.mp3")) == (between + 2, 0)


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("teapot\t1950\t40\t7\nteapot\t1951\t60\t9\n", {"teapot": 100}),
        ("teapot\t1950,40,7\t1951,60,9\nteapot_NOUN\t1950,40,7\n", {"teapot": 100}),
        ("_START_ tea\t1950\t4\t3\t2\nthe _NOUN_\t1950\t4\t3\t2\n", {"<s> tea": 4}),
        ("<S> the\t50\ncat </S>\t4\n", {"<s> the": 50, "cat </s>": 4}),
        ("<UNK>\t5\ntea\t1.2000E+04\npot\t3e2\n", {"<unk>": 5, "tea": 12_000, "pot": 300}),
        ("word\tfreq\trank\nTotal\t3\t1\ntea\t3\t2\n", {"tea": 3, "Total": 3}),
    ],
)
def test_other_tools_counts_are_imported(write, text, counts):
    (store := Store(order=2)).import_counts(write("counts.txt", text))
    assert {phrase: store.count(phrase) for phrase in counts} == counts
    words = {word for phrase in counts for word in phrase.split()}
    assert {word for (word,) in store.sql("select word1 from ngrams_1")} == words


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("teapot\tNOUN\t40\n", "line 1: more than two columns"),
        ("teapot\t1950\t40\t7\nteapot\t3\n", "line 2: not an n-gram with years"),
        ("tea\t1\npot\t2\nTotal\t4\n", "line 3: a table may not end with a total"),
        ("teapot\t1.25E+01\n", "not a whole number"),
    ],
)
def test_a_table_with_other_columns_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        Store().import_counts(write("counts.txt", text))


def test_parquet_is_scored_and_filtered_as_parquet(cli, write):
    cli("ingest", "s.db", "-", stdin="red fox\n" * 9)
    write("a.parquet", parquet_of(id=[1, 2, 3], text=["red fox", None, "fox fox zebu"]))
    cli("score", "s.db", "a.parquet", "-o", "scored.parquet")
    scored = pyarrow.parquet.read_table("scored.parquet").to_pydict()
    wanted = [ngramdb.load("s.db").perplexity(text) for text in ("red fox", "fox fox zebu")]
    assert (scored["id"], scored["perplexity"]) == ([1, 2, 3], [wanted[0], None, wanted[1]])
    cli("filter", "s.db", "a.parquet", "--max", 5, "-o", "kept.parquet", "--rest", "rest.parquet")
    assert pyarrow.parquet.read_table("kept.parquet").to_pylist() == [{"id": 1, "text": "red fox"}]
    assert pyarrow.parquet.read_table("rest.parquet")["id"].to_pylist() == [2, 3]
    cli("score", "s.db", "scored.parquet", "-o", "again.parquet", fails="there already")
    assert not Path("again.parquet").exists()


def test_other_formats_are_filtered_a_record_a_line(cli, write):
    cli("ingest", "s.db", "-", stdin="red fox\n" * 9)
    write("a.json", json.dumps([{"id": 1, "text": "red fox"}, {"text": "fox zebu"}], indent=1))
    write("a.html", "<p>fox zebu</p><p>red <b>fox</b></p>")
    kept = cli("filter", "s.db", "a.json", "a.html", "--max", 5).out
    assert kept == '{"id": 1, "text": "red fox"}\nred fox\n'
