"""`score` and `filter` on a pipe that stays open."""

import json
import subprocess
import sys

import pytest
from corpora import text_of
from test_scorers import SENTENCES, model_of

from ngramdb import Store


@pytest.mark.parametrize(
    ("command", "line", "headers"),
    [
        (["score"], "red {}\n", 1),
        (["score", "--format", "csv"], '{{"text": "red {}"}}\n\n', 1),
        (["score", "--format", "json"], "red {}\n", 1),
        (["score"], '{{"text": "red {}"}}\n', 0),
        (["filter", "--max", "1e9"], "red {}\n", 0),
    ],
)
def test_a_pipe_is_answered_line_by_line_from_the_store_as_it_is(command, line, headers):
    with Store("s.db") as store:
        store.add("red fox")
        arguments = [sys.executable, "-m", "ngramdb", *command, "s.db", "-"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(arguments, **pipes) as child:

            def answer(word, skipped=0):
                child.stdin.write(line.format(word))
                child.stdin.flush()
                return [child.stdout.readline() for _ in range(skipped + 1)][-1]

            assert "red fox" in answer("fox", headers)
            before = answer("hen")
            store.add("red hen")
            assert store.erase("fox")  # This waits for every reader.
            assert "red hen" in before
            assert (answer("hen") != before) == (command[0] == "score")
            child.stdin.close()
            assert child.stdout.read() == "]\n" * ("json" in command)
        assert child.returncode == 0


def test_a_flood_on_a_pipe_comes_back_whole():
    model_of("compiled")
    lines = text_of(SENTENCES * 20)
    arguments = [sys.executable, "-m", "ngramdb", "score", "m.lm", "-", "--format", "json"]
    result = subprocess.run(arguments, input=lines, text=True, capture_output=True, check=True)
    assert [row["text"] for row in json.loads(result.stdout)] == lines.splitlines()
