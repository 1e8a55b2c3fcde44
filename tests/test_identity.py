"""Which source is this? Logs, spools, moves and merges count each text once."""

import gzip
import os
import shutil
from itertools import permutations
from pathlib import Path

import pytest

from ngramdb import IngestError, InputError, Store
from ngramdb.sources.staging import Staging

LONG = "".join(f"long line {number}\n" for number in range(100))


def actions(report):
    return {Path(outcome.source).name: outcome.action for outcome in report}


def append(name, text):
    with open(name, "a") as file:
        file.write(text)


NAMES = {
    "numbered": lambda number: f"app.log.{number}",
    "numbered inside": lambda number: f"app.{number}.log",
}
DATES = ["app.log-202701{:02}", "app.log.2027-01-{:02}", "app-2027-01-{:02}T10-00-00.000.log"]


def rotate(naming, day, how, keep=3):
    if naming in NAMES:
        name, suffix = NAMES[naming], ".gz" * (how == "gzip")
        for number in range(keep - 1, 0, -1):
            if (older := Path("logs", name(number) + suffix)).exists():
                older.replace(Path("logs", name(number + 1) + suffix))
        target = Path("logs", name(1))
    else:
        target = Path("logs", naming.format(day))
    if how == "move":
        Path("logs/app.log").replace(target)
    elif how == "gzip":
        Path(f"{target}.gz").write_bytes(gzip.compress(Path("logs/app.log").read_bytes()))
    else:
        shutil.copyfile("logs/app.log", target)
    Path("logs/app.log").write_text("")


@pytest.mark.parametrize("lines", [1, 100])
@pytest.mark.parametrize("how", ["move", "gzip", "copy and truncate"])
@pytest.mark.parametrize("naming", [*NAMES, *DATES])
def test_a_log_counts_once_through_any_number_of_rotations(write, naming, how, lines):
    store, written = Store(), 0
    write("logs/app.log", "")
    for day in range(1, 9):
        for part in ("early", "late") if day != 4 else ():  # One day's log stays empty.
            append("logs/app.log", f"{part} on day {day}\n" * lines)
            written += lines
            if part == "early" and day != 6:  # One is rotated before it has been seen.
                store.ingest("logs")
                assert store.info().sentences == written
        rotate(naming, day, how)
    store.ingest("logs")
    assert store.info().sentences == written
    assert set(actions(store.ingest("logs")).values()) == {"unchanged"}
    assert store.check().problems == []


def test_a_rotation_exits_with_status_0_on_both_databases(cli, place, write):
    location = place()
    cli("ingest", location, write("logs/app.log", LONG).parent)
    rotate("numbered", 1, "gzip")
    write("logs/app.log", "new line\n" * 10)
    assert "(1 added, 1 moved)" in cli("ingest", location, "logs").err
    assert cli("count", location, "line", "--format", "json").json["count"] == 110


def test_the_live_log_alone_is_followed_by_a_look_at_its_rotations(write):
    store = Store()
    for day in range(3):
        append(write("logs/app.log", LONG.replace("long", f"day{day}")), "end\n")
        store.ingest("logs/app.log")
        rotate("numbered", day, "gzip")
    assert store.count("line") == 300
    store.ingest("logs")
    assert store.count("line") == 300


def test_a_run_between_the_copy_and_the_truncation_counts_once(write):
    store = Store()
    store.ingest(write("logs/app.log", LONG).parent)
    append("logs/app.log", "one more line\n")
    os.utime("logs/app.log", (1, 1))
    shutil.copyfile("logs/app.log", "logs/app.log.1")
    assert actions(store.ingest("logs")) == {"app.log": "grown", "app.log.1": "skipped"}
    write("logs/app.log", "next line\n")
    store.ingest("logs")
    assert store.count("line") == 102


def test_a_rotation_between_planning_and_reading_counts_once(write, monkeypatch):
    store, stage = Store(), Staging.write
    store.ingest(write("logs/app.log", LONG).parent)
    append("logs/app.log", "one more line\n")
    write("logs/a.txt", "read first")

    def rotate_and_stage(staging, parts):
        if not Path("logs/app.log.1").exists():
            rotate("numbered", 1, "copy and truncate")
            write("logs/app.log", "next line\n")
        return stage(staging, parts)

    monkeypatch.setattr(Staging, "write", rotate_and_stage)
    store.ingest("logs")
    store.ingest("logs")
    assert store.count("line") == 102


def test_nothing_of_an_ambiguous_log_or_its_kin_is_counted(write):
    store = Store()
    store.ingest(write("logs/app.log", LONG).parent)
    write("logs/app.log.1", "a header\n" + LONG), write("logs/app.log", "next line\n")
    write("logs/other.txt", "red fox")
    with pytest.raises(IngestError) as caught:
        store.ingest("logs")
    expected = {"app.log": "failed", "app.log.1": "failed", "other.txt": "added"}
    assert actions(caught.value.report) == expected
    assert store.count("line") == 100


@pytest.mark.parametrize("names", [["1.txt", "2.txt", "3.txt"], ["msg.1", "msg.2", "msg.3"]])
@pytest.mark.parametrize("texts", [["no", "nothing works", "no"], ["thanks"] * 3])
def test_small_files_that_pass_through_a_spool_all_count(write, names, texts):
    store = Store()
    for name, text in zip(names, texts, strict=True):
        path = write(f"in/{name}", text)
        assert actions(store.ingest("in")) == {name: "added"}
        path.unlink()
    assert [source.tokens for source in store.sources()] == [len(own.split()) for own in texts]


def test_a_spool_may_be_empty_and_use_a_name_again(cli, write):
    for text in ("thanks", "thanks", "hello"):
        path = write("in/message.txt", text)
        cli("ingest", "s.db", "in")
        path.unlink()
        cli("ingest", "s.db", "in")
    assert cli("info", "s.db", "--format", "json").json["sentences"] == 3


def test_small_tables_that_pass_through_a_spool_all_count_and_a_moved_one_does_not(write):
    store = Store()
    for number in range(3):
        store.import_counts(path := write(f"{number}.counts", "thanks\t1\n"))
        store.import_counts(path := path.rename(f"done-{number}.counts"))
        path.unlink()
    assert store.count("thanks") == 3


@pytest.mark.parametrize(
    ("text", "new", "move"),
    [
        ("thanks", "in/b.txt", os.rename),
        ("thanks", "in/b.txt", shutil.copy2),
        ("thanks", "in/done/a.txt", shutil.copyfile),
        (LONG, "in/b.txt", shutil.copyfile),
    ],
    ids=["inode", "time", "name", "length"],
)
def test_a_move_is_known_by_any_one_piece_of_evidence(write, text, new, move):
    store = Store()
    store.ingest(write("in/a.txt", text))
    Path("in/done").mkdir()
    move("in/a.txt", new)
    Path("in/a.txt").unlink(missing_ok=True)
    assert [outcome.action for outcome in store.ingest("in")] == ["moved"]


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_the_order_of_the_files_does_not_matter(write, order):
    store = Store()
    store.ingest(write("a", LONG), write("b", "thanks\n"), write("c", "old " + LONG))
    os.replace("b", "c"), os.replace("a", "b"), write("a", "thanks\n")
    assert actions(store.ingest(*order)) == {"a": "added", "b": "moved", "c": "moved"}
    assert (store.count("thanks"), store.count("line")) == (2, 200)
    assert "c (version 1)" in [Path(source.name).name for source in store.sources()]


@pytest.mark.parametrize("linked", ["data", "data/a.txt"])
def test_paths_are_compared_as_they_resolve_now(make, write, linked):
    store = make()
    store.ingest(write("data/a.txt", "red fox\n").parent)
    os.rename(linked, "elsewhere")
    os.symlink(os.path.abspath("elsewhere"), linked)
    append("data/a.txt", "red hen\n")
    assert [outcome[1:3] for outcome in store.ingest("data")] == [("grown", 1)]
    assert store.count("red") == 2


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("unpacked", [False, True])
def test_a_merge_keeps_every_small_source(make, write, direction, unpacked):
    paths = [write(f"{'b' if number else 'a'}/{number}.txt", "thanks") for number in range(51)]
    for path in paths if unpacked else []:  # As from an archive, which gives them one time.
        os.utime(path, (1e9, 1e9))
    one, fifty, out = make(), make(), make()
    one.ingest("a"), fifty.ingest("b")
    shutil.rmtree("a"), shutil.rmtree("b")
    out.merge(*[one, fifty][::direction])
    assert (out.count("thanks"), len(out.sources())) == (51, 51)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("text", ["first line\n", LONG])
def test_a_merge_follows_a_log_that_grew_and_was_rotated(make, write, direction, text):
    early, late, out = make(), make(), make()
    early.ingest(write("logs/app.log", text + "unfini").parent)
    append("logs/app.log", "shed line\n")
    rotate("numbered", 1, "gzip")
    write("logs/app.log", "next line\n")
    late.ingest("logs")
    for store in [early, late][::direction]:
        out.merge(store)
    assert (out.count("line"), out.count("unfini")) == (text.count("line") + 2, 0)
    assert set(actions(out.ingest("logs")).values()) == {"unchanged"}
    assert out.check().problems == []


def test_an_empty_folder_that_was_never_read_is_a_mistake(write):
    Path("in").mkdir()
    with pytest.raises(InputError, match="found no text files"):
        Store().ingest("in")


@pytest.mark.parametrize("lines", [1, 40_000])
def test_a_log_truncated_under_a_writer_that_does_not_append_counts_once(write, lines):
    log, store = write("logs/app.log", ""), Store(order=1)
    with open(log, "w", buffering=1) as program:
        for day in range(3):
            for part in "ab":
                program.write(f"day{day}{part} line\n" * lines)
                store.ingest("logs")
            shutil.copy(log, f"logs/app.log-2020010{day + 1}")
            os.truncate(log, 0)
    store.ingest("logs")
    assert (store.count("line"), store.count("day1a")) == (6 * lines, lines)
