"""`check` finds damage in every table."""

import sqlite3
from contextlib import closing

import pytest
from corpora import zipfian

from ngramdb import Store


@pytest.mark.parametrize("counts_only", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        "update _grams_3 set count = count + 1 where w1 = 3 and w2 = 3 and w3 = 3",
        "update _grams_2 set adjusted = 99 where w1 = 3 and w2 = 4",
        "delete from _grams_2 where w1 = 3 and w2 = 4",
        "update _contexts_1 set count_once = count_once + 1",
        "update _totals set seen_1 = 1",
        "delete from _words where id = 7",
        "update _words set word = 'x' where id = 1",
        "insert into _allowed_words values (0, 'a0')",
        "delete from _totals where n = 3",
        "update _sources set tokens = tokens + 1",
        "update _sources set kind = 'file'",
        "delete from _sources",
        "insert into _chunks values (99, 99, 0, x'00', null)",
        "insert into _sentences values (-5, 99)",
        "update _tuned set recipe = '{'",
        "update _settings set max_order = 2",
        "update _settings set counts_only = 1 - counts_only",
        "update _settings set closed = 1",
        "delete from _settings",
        "update _state set cut_off = 1",
        "delete from _state",
        "delete from _ngramdb_version",
        "drop table _sentences",
        "drop view kneser_ney_2",
    ],
)
def test_check_finds_an_edit_by_hand(cli, edit, counts_only):
    with Store("s.db", counts_only=counts_only) as store:
        store.add(zipfian(300))
        store.tune(zipfian(5, seed=1), "add-k")
    assert cli("check", "s.db").out == "ok\n"
    with closing(sqlite3.connect("s.db")) as plain, plain:
        assert plain.execute(edit).rowcount
    cli("check", "s.db", fails="is damaged")


@pytest.mark.parametrize(
    "edit",
    [
        "delete from _sentences",
        "update _sentences set chunk = chunk + 1",
        "delete from _chunks",
        "update _chunks set data = x'00'",
    ],
)
def test_check_finds_an_edit_to_the_stored_text(cli, edit):
    with Store("s.db") as store:
        store.add(zipfian(300))
    with closing(sqlite3.connect("s.db")) as plain, plain:
        assert plain.execute(edit).rowcount
    cli("check", "s.db", fails="is damaged")
