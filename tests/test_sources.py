"""Running ingest again, and taking things out."""

import gzip
import sys
from pathlib import Path

import pytest
from corpora import text_of, zipfian
from hypothesis import given
from hypothesis import strategies as st
from reference import views_of

from ngramdb import IngestError, InputError, Store, StoreError, UsageError


def actions(report):
    return [(Path(outcome.source).name, outcome.action) for outcome in report]


def test_a_second_run_does_only_the_new_work(make, write):
    store = make()
    write("books/a.txt", "red fox\n")
    store.ingest("books")
    write("books/b.txt", "red hen\n")
    assert actions(store.ingest("books", "books/a.txt")) == [
        ("a.txt", "unchanged"),
        ("b.txt", "added"),
    ]
    assert store.count("red") == 2
    assert [row[1:3] for row in store.sql("select * from sources")] == [(1, 2), (1, 2)]


def test_content_under_a_new_path_is_a_move_only_if_the_old_path_is_gone(make, write, caplog):
    store, old = make(), write("a.txt", "red fox\n")
    store.ingest(old)
    old.unlink()
    assert actions(store.ingest(write("a.txt.gz", gzip.compress(b"red fox\n")))) == [
        ("a.txt.gz", "moved")
    ]
    assert store.count("red") == 1
    store.ingest(write("c.txt", "red fox\n"))
    assert store.count("red") == 2
    assert "same content as" in caplog.text
    assert [Path(source.name).name for source in store.sources()] == ["a.txt.gz", "c.txt"]


GROWING = (
    "It was a long and rather dull afternoon, and Mr.\nBrown had nothing at all to do with "
    "his own two\nhands. He sat down.\r\n\r\nThen he rose. It rained\n"
)


@pytest.mark.parametrize("tokenizer", ["whitespace", "prose", "chars"])
@given(cuts=st.lists(st.integers(0, len(GROWING)), max_size=3), counts_only=st.booleans())
def test_a_file_that_grew_counts_exactly_wherever_it_had_stopped(
    write, tokenizer, cuts, counts_only
):
    grown, whole = Store(tokenizer=tokenizer, counts_only=counts_only), Store(tokenizer=tokenizer)
    for cut in [*sorted(cuts), None]:
        grown.ingest(write("log.txt", GROWING[:cut]))
    whole.ingest("log.txt")
    assert views_of(grown) == views_of(whole)
    assert grown.sources()[0][:3] == whole.sources()[0][:3]


def test_a_large_file_that_grew_reports_its_new_part_only(make, write):
    text, store = text_of(zipfian(12_000)), make(order=1)
    store.ingest(write("log.txt", text + "red f"))
    assert store.ingest(write("log.txt", text + "red fox\nred hen"))[0][1:4] == ("grown", 1, 2)
    assert (store.count("f"), store.count("fox"), store.check().ok) == (0, 1, True)


def test_a_log_that_grew_and_was_renamed_adds_its_new_part(make, write):
    store = make()
    store.ingest(write("app.log", "red fox\nred"))
    Path("app.log").unlink()
    assert actions(store.ingest(write("app.log.1", "red fox\nred hen\n"))) == [
        ("app.log.1", "grown")
    ]
    assert views_of(store) == views_of(make("red fox\nred hen"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_does_not_look_vanished(make, write):
    store = make()
    store.ingest(write("caf\udce9.txt", "red fox"))
    assert actions(store.ingest(write("copy.txt", "red fox"))) == [("copy.txt", "added")]


@pytest.mark.parametrize(("option", "foxes"), [("replace", 0), ("keep_both", 1)])
def test_a_changed_file_waits_for_a_decision(make, write, option, foxes):
    store = make()
    store.ingest(write("books/a.txt", "red fox\n"))
    write("books/a.txt", "red hen\n")
    write("books/b.txt", "blue jay\n")
    with pytest.raises(IngestError, match=r"a\.txt has changed.*--replace.*--keep-both") as caught:
        store.ingest("books")
    assert actions(caught.value.report) == [("a.txt", "failed"), ("b.txt", "added")]
    assert (store.count("fox"), store.count("hen"), store.count("jay")) == (1, 0, 1)
    store.ingest("books", **{option: True})
    assert (store.count("fox"), store.count("hen"), store.check().ok) == (foxes, 1, True)
    assert {outcome.action for outcome in store.ingest("books")} == {"unchanged"}


def test_a_file_read_with_the_wrong_option_can_be_replaced(make, write):
    store, path = make(), write("a.jsonl", '{"text": "red fox", "title": "blue jay"}')
    store.ingest(path)
    store.ingest(path, field="title", replace=True)
    assert views_of(store) == views_of(make("blue jay"))
    store.ingest(write("a.jsonl", '{"text": "red fox", "title": "blue tit"}'), replace=True)
    assert views_of(store) == views_of(make("blue tit"))


def test_standard_input_always_counts(cli):
    for _ in range(2):
        cli("ingest", "s.db", "-", stdin="red fox\n")
    assert cli("count", "s.db", "red fox", "--format", "json").json["count"] == 2


def test_remove_takes_a_name_or_a_folder_and_all_or_nothing(make, write):
    store = make("red fox")
    store.add("red hen", source="chat")
    store.ingest(write("books/a.txt", "blue jay"), write("books/b.txt", "blue tit"))
    with pytest.raises(UsageError, match="no source 'nope'"):
        store.remove("chat", "nope")
    assert store.count("hen") == 1
    assert store.remove("chat", "books").tokens == 6
    assert views_of(store) == views_of(make("red fox"))


def test_subtract_refuses_what_only_looks_added(make, write):
    store = make("a b\nb c", order=2)
    store.ingest(write("a.txt", "red fox"))
    for text, source in [("a b c", None), ("red fox", None), ("a b\na b", None), ("a b", "chat")]:
        with pytest.raises(UsageError, match="was not given to add"):
            store.subtract(text, source)
    store.subtract("b c\na b")
    assert [Path(source.name).name for source in store.sources()] == ["a.txt"]


def test_a_counts_only_store_says_what_it_cannot_do(make, write, place):
    store = make("red fox", counts_only=True)
    store.ingest(write("a.txt", "red hen"))
    for call in (
        lambda: store.remove("a.txt"),
        lambda: store.subtract("red fox"),
        lambda: store.erase("red fox"),
        lambda: store.concordance("red"),
        lambda: store.count_by_source("red"),
        lambda: store.rebuild(place(), order=4),
    ):
        with pytest.raises(StoreError, match="--counts-only"):
            call()
    assert views_of(store) == views_of(make("red fox\nred hen"))
    assert (store.check().ok, store.check().recounted) == (True, False)


def test_merge_counts_a_shared_file_once_and_refuses_disagreement(make, write):
    shared, left, right, out = write("a.txt", "red fox"), make("red hen"), make("red hen"), make()
    left.ingest(shared)
    right.ingest(shared)
    out.merge(left, right)
    assert views_of(out) == views_of(make("red fox\nred hen\nred hen"))
    for other, message in [
        (make("a b", 2), "order 2"),
        (make("a b", lowercase=True), "lowercases"),
        (make("a b", counts_only=True), "counts only"),
        (out, "named twice"),
    ]:
        with pytest.raises(UsageError, match=message):
            out.merge(other)


@pytest.mark.parametrize("direction", [1, -1])
def test_merge_follows_a_moved_file_and_undoes_no_erasure(make, write, direction):
    old, new, out = make(), make(), make()
    old.ingest(write("a.txt", "my hunter2"))
    new.ingest(Path("a.txt").rename("b.txt"))
    new.erase("hunter2")
    out.merge(*[old, new][::direction])
    assert views_of(out) == views_of(make("my <unk>"))
    assert out.check().ok


def test_a_failed_merge_leaves_nothing_and_can_be_run_again(write):
    left, right = Store(), Store()
    left.ingest(write("a.txt", "red fox"))
    right.ingest(write("a.txt", "red hen"))
    right.ingest(write("a.txt", "red jay"), keep_both=True)
    with Store("out.db") as out:
        with pytest.raises(InputError, match="--keep-both"):
            out.merge(left, right)
        assert not list(Path().glob("*out.db*"))
        out.merge(left, right, keep_both=True)
        assert (out.count("red"), len(out.sources()), out.check().ok) == (3, 3, True)


def test_a_copy_is_as_private_as_its_store_and_never_meets_a_stale_log(write):
    with Store("s.db") as store:
        store.add("red fox")
        Path("s.db").chmod(0o600)
        store.backup("copy.db")
        assert Path("copy.db").stat().st_mode == Path("s.db").stat().st_mode
        write("crashed.db-wal", "old pages")
        with pytest.raises(StoreError, match="left from another store"):
            store.backup("crashed.db")


def test_counts_only_stores_merge(make):
    out = make()
    out.merge(make(zipfian(100), counts_only=True), make(zipfian(100, seed=1)))
    assert views_of(out) == views_of(make(zipfian(100) + zipfian(100, seed=1)))
    assert (out.info().counts_only, out.info().sentences, out.check().ok) == (True, 200, True)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_rebuild_equals_a_fresh_store_of_that_order(make, place, order):
    with make(zipfian(100)).rebuild(place(), order) as rebuilt:
        assert views_of(rebuilt) == views_of(make(zipfian(100), order))


@pytest.mark.parametrize(
    "choice",
    [
        {"vocabulary": ["red", "fox"]},
        {"vocabulary": "words.txt"},
        {"vocabulary_size": 2},
        {"min_count": 2},
    ],
)
def test_a_closed_vocabulary_stays_closed(make, place, write, choice):
    write("words.txt", "red\t3\r\n\r\nfox\r\n")
    with make("red fox\nred hen\nred fox").rebuild(place(), **choice) as closed:
        closed.add("blue fox\nblue jay")
        closed.subtract("blue jay")
        assert views_of(closed) == views_of(make("red fox\nred <unk>\nred fox\n<unk> fox"))
        closed.erase("fox")
        closed.add("red fox")
        assert (closed.count("fox"), closed.check().ok) == (0, True)


@pytest.mark.parametrize("counts_only", [False, True])
def test_a_backup_is_one_whole_file_and_overwrites_nothing(make, write, counts_only):
    store = make(zipfian(100))
    store.tune(zipfian(20, seed=1))
    store.backup("copy.db", counts_only=counts_only)
    assert [path.name for path in Path().glob("*copy*")] == ["copy.db"]
    with Store("copy.db") as copy:
        assert views_of(copy) == views_of(store)
        assert (copy.info().counts_only, copy.info().tuned) == (counts_only, ["tuned"])
    with pytest.raises(UsageError, match="exists"):
        store.backup("copy.db")
    with pytest.raises(StoreError, match="not an ngramdb store"):
        store.backup(write("notes.txt", "mine"))
