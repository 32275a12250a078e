"""The own loop's aids for a small model. The scripted server passes for one that is embedded, on a CPU."""

import pytest

from appliance.inference.upstream import Upstream
from tests.box import tree
from tests.scripted import call, shell

RUNS = "day,km\n" + "".join(f"{day},{20 + day}\n" for day in range(1, 16))
APPEND = call("write_file", path="runs.csv", content="16,7\n", append=True)


@pytest.fixture
def small(box, sized):
    sized(3 * 10**9)
    box.write({"runs.csv": RUNS})
    return box


def opening(box, request=0):
    return box.model.requests[request]["messages"][-1]["content"]


def test_new_lines_that_are_written_alone_are_added(small):
    small.run(call("write_file", path="runs.csv", content="16,7"), "I added it.", task="Add day 16 to runs.csv: 7 km")
    assert tree(small.workspace)["runs.csv"].decode().splitlines() == [*RUNS.splitlines(), "16,7"]


@pytest.mark.parametrize(
    ("slip", "fault"),
    [("echo 16,7 > runs.csv", "lost most of its lines"), ("echo 'day 16: 7 km' >> runs.csv", "each column of day,km")],
)
def test_a_bad_edit_is_taken_back_and_the_next_attempt_is_told_why(small, slip, fault):
    small.run(shell(slip), "Done.", APPEND, "Done.", task="runs.csv needs day 16, with 7 km")
    assert fault in opening(small, 2)
    assert tree(small.workspace) == {"runs.csv": f"{RUNS}16,7\n".encode()}


def test_a_file_that_is_emptied_twice_fails_the_run(small):
    run = small.run(*[shell("echo 16,7 > runs.csv"), "Done."] * 2, task="runs.csv needs day 16, with 7 km")
    assert (run.status, run.reason_code, run.changes) == ("failed", "not_done", ())


@pytest.mark.parametrize("task", ["Remove all the rows of runs.csv", "Keep only the header of runs.csv"])
def test_a_file_may_be_emptied_on_request(small, task):
    small.run(shell("sed -i '2,$d' runs.csv"), "Done.", task=task)
    assert tree(small.workspace) == {"runs.csv": b"day,km\n"}


def test_a_false_claim_is_caught_after_an_attempt_was_taken_back(small):
    replies = [shell("echo 16,7 > runs.csv"), "Done.", "I have added it.", APPEND, "I have added it."]
    assert small.run(*replies, task="runs.csv needs day 16, with 7 km").account == "Applied: modified runs.csv."


def test_a_claim_that_shows_the_new_text_must_be_followed_by_a_write(small, monkeypatch):
    requests, generate = [], Upstream.generate
    monkeypatch.setattr(Upstream, "generate", lambda self, request: requests.append(request) or generate(self, request))
    small.run("I have added:\n```\n16,7\n```", APPEND, "Done.", task="Add day 16 to runs.csv: 7 km")
    assert {tool.name for tool in requests[1].tools} - {*requests[1].barred_tools} == {
        "write_file",
        "edit_file",
        "move",
    }


def test_a_figure_from_a_long_table_needs_a_query_that_succeeds(small):
    wrong, right = (call("query_table", path="runs.csv", sql=f"select sum({name}) from t") for name in ("kms", "km"))
    run = small.run("It is 35.", wrong, "It is 35.", right, "It is 420.", task="What is the total in runs.csv?")
    assert run.answer == "It is 420."


def test_of_a_long_log_the_unusual_lines_are_shown(small):
    lines = [f"{minute} online" for minute in range(100)]
    small.write({"ups.log": "\n".join([*lines[:60], "60 mains lost", *lines[61:]])})
    small.run("At 60.", task="When was there a power cut, by ups.log?")
    assert "60 mains lost" in opening(small)
    assert "59 online" not in opening(small)


def test_a_long_file_that_is_no_log_is_shown_whole(small):
    words = [first + second for first in "abcdefghij" for second in "klmnopqrst"]
    small.write({"words.txt": "\n".join(words)})
    small.run("None.", task="Which are nouns in words.txt?")
    assert "\n".join(words) in opening(small)
