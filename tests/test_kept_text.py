"""Where tokens lose the text, a store keeps it: `rebuild` reads it again, and it never leaks."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import views_of
from test_tokenizers import PARAGRAPHS, wrapped

from ngramdb import Store, StoreError, UsageError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXT = (
    wrapped(PARAGRAPHS[:4], 50)
    + "\nWe met in the U.S. at noon, in order to dis-\ncuss the “Hunter2,” affair. 你好。再見！\n"
)
SETTINGS = [
    {"tokenizer": "prose"},
    {"tokenizer": "prose", "lowercase": True},
    {"tokenizer": "whitespace", "lowercase": True},
    {"tokenizer": "whitespace"},
    {"tokenizer": "chars", "lowercase": True},
]


def kept_text(path):
    with closing(sqlite3.connect(path)) as plain:
        rows = plain.execute("select text from _chunks where length(text) order by id").fetchall()
    return "".join(zstd.decompress(text).decode() for (text,) in rows)


@pytest.mark.parametrize("new", SETTINGS, ids=str)
@pytest.mark.parametrize("old", SETTINGS[:3] + SETTINGS[4:], ids=str)
def test_rebuilding_with_another_tokenizer_equals_a_fresh_ingest(write, monkeypatch, old, new):
    monkeypatch.setattr("ngramdb.sources.staging._CHARACTERS_A_CHUNK", 150)
    store, fresh = Store(**old), Store(**new)
    for own in (store, fresh):
        own.ingest(write("a.txt", TEXT))
        own.add(["Mr. Fox ran. He hid.", "So, there."])
    with store.rebuild("new.db", **{"lowercase": False} | new) as rebuilt:
        assert views_of(rebuilt) == views_of(fresh)
        for own in (rebuilt, fresh):
            assert own.ingest(write("a.txt", TEXT + "\nAnd More."))[0].action == "grown"
            own.subtract("So, there.")
        assert (views_of(rebuilt), rebuilt.check().problems) == (views_of(fresh), [])


def test_kept_text_goes_through_merge_and_between_databases(make, write):
    (first := Store(tokenizer="prose", lowercase=True)).ingest(write("a.txt", TEXT))
    (second := make(tokenizer="prose", lowercase=True)).merge(first)
    with second.rebuild("cased.db", lowercase=False) as cased:
        assert (cased.count("Hunter2"), cased.count("Alice")) == (1, 24)


def test_counts_can_be_lowercased_but_not_split_anew(write):
    (store := Store(counts_only=True)).add("Red fox red")
    with store.rebuild("lower.db", lowercase=True) as lowered:
        assert (lowered.count("red"), lowered.info().vocabulary, lowered.check().ok) == (2, 4, True)
    with pytest.raises(StoreError, match="not there to read again"):
        store.rebuild("prose.db", tokenizer="prose")
    with pytest.raises(UsageError, match="rebuild with it first"):
        store.rebuild("prose.db", tokenizer="prose", min_count=2)
    assert not Path("prose.db").exists()


def test_text_is_not_kept_where_tokens_tell_it_or_are_meant_to_hide_it(write):
    with (
        Store("plain.db", tokenizer="whitespace") as plain,
        Store("s.db", tokenizer="prose") as store,
    ):
        plain.add(TEXT)
        store.add(TEXT)
        store.backup("counts.db", counts_only=True)
        store.rebuild("closed.db", min_count=2).close()
    assert "Hunter2" in kept_text("s.db")
    assert [kept_text(name) for name in ("plain.db", "counts.db", "closed.db")] == [""] * 3


@pytest.mark.parametrize("settings", SETTINGS[:3], ids=str)
@pytest.mark.parametrize(
    ("secret", "written"),
    [
        ("hunter2", "“Hunter2,”"),
        ("hunter2", "HUN\xadTER2"),
        ("jane.doe@example.com", "<Jane.Doe@example.com>"),
        ("John Smith", "John\nSmith's"),
        ("张伟", "我是张伟。他"),
    ],
)
def test_erase_leaves_the_secret_in_neither_tokens_nor_text(write, settings, secret, written):
    if "\n" in written and settings["tokenizer"] == "whitespace":
        written = written.replace("\n", " ")
    text = f"It was late in the day, and the word was then {written} or so they say. The End"
    with Store("s.db", **settings) as store, Store("twin.db", **settings) as twin:
        store.ingest(write("a.txt", text))
        twin.merge(store)
        store.add([text, ["given", *store.tokenize(secret)]])
        store.erase(secret)
        store.ingest(write("a.txt", text + " came."))
        twin.merge(store)
        assert store.check().ok and twin.check().ok
    for name in ("s.db", "twin.db"):
        kept = kept_text(name)
        assert "The End came." in kept and "<unk>" in kept
        assert not any(part in kept.lower() for part in ("ter2", "jane", "smith", "john", "张"))
        with Store(name) as store, store.rebuild(f"new-{name}", tokenizer="verbatim") as rebuilt:
            assert not rebuilt.search(f"*{secret.split()[-1]}*")


@pytest.mark.parametrize("secret", ["swordfish", "sword-fish"])
@pytest.mark.parametrize("end", ["fish", "Fish"])
def test_a_secret_divided_at_a_lines_end_is_erased(secret, end):
    with Store("s.db", tokenizer="prose") as store:
        store.add(f"It was late in the day, and the word was sword-\n{end}, or so they say.")
        assert [row.occurrences for row in store.erase(secret)] == [1]
        assert store.check().ok
    assert "sword" not in kept_text("s.db") and end not in kept_text("s.db")


def test_a_secret_is_found_whichever_i_it_is_written_with():
    (store := Store(tokenizer="prose")).add("Ask İbrahim and Yılmaz, or YILMAZ.")
    assert sum(row.occurrences for row in store.erase("ibrahim", "Yılmaz")) == 3


PIECES = [
    "Ann",
    "ran",
    "dis-",
    "cuss",
    ".",
    ",",
    " ",
    " ",
    " ",
    "\n",
    "\n\n",
    "好。",
    "<s>",
    "’",
    "İ",
]
texts = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@given(st.lists(texts, min_size=2, max_size=4), st.sampled_from(SETTINGS), st.booleans())
def test_the_text_follows_growth_and_subtraction(tmp_path_factory, parts, settings, is_wrapped):
    folder = tmp_path_factory.mktemp("growing")
    store, fresh, path = Store(**settings), Store(tokenizer="verbatim"), folder / "a.txt"
    for grown in range(1, len(parts) + 1):
        path.write_text("Start " + "".join(parts[:grown]))
        store.ingest(path, wrapped=is_wrapped)
    store.add([f"a {part} b" for part in parts])
    store.subtract([f"a {part} b" for part in parts])
    assert store.check().problems == []
    fresh.ingest(path)
    with store.rebuild(folder / "new.db", tokenizer="verbatim", lowercase=False) as rebuilt:
        if settings["tokenizer"] != "whitespace" or settings.get("lowercase"):
            assert views_of(rebuilt) == views_of(fresh)
    (direct := Store(**settings)).ingest(path, wrapped=is_wrapped)
    assert views_of(store) == views_of(direct)


def test_check_finds_kept_text_that_was_changed():
    with Store("s.db", tokenizer="prose") as store:
        store.add(TEXT)
    with closing(sqlite3.connect("s.db")) as plain, plain:
        plain.execute("update _chunks set text = ?", [zstd.compress(b"Another text.")])
    assert Store("s.db").check().problems == ["the kept text of added does not give its tokens"]
