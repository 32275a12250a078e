import itertools

import pytest

from tests.box import tree, until
from tests.scripted import Raw, call, delta, shell


def counting(make):
    numbers = itertools.count()
    return lambda _: make(next(numbers))


@pytest.mark.parametrize(
    ("reply", "options", "cap"),
    [
        (counting(lambda n: call("note", text=f"{n}")), {"max_steps": 3}, "max_steps"),
        (counting(lambda n: call("note", text=f"{n}")), {"max_tokens": 2000}, "max_tokens"),
        (shell("touch x; sleep 60"), {"max_seconds": 1}, "max_seconds"),
        (call("list_files"), {}, "max_repeats"),
        (counting(lambda n: call("list_files", path=[".", "./"][n % 2])), {}, "max_repeats"),
        ({"name": "shell", "arguments": '{"command": "touch'}, {}, "max_malformed"),
        (counting(lambda n: call(f"tool{n}")), {}, "max_malformed"),
        (counting(lambda n: call("shell", colour=n)), {}, "max_malformed"),
        (Raw(delta("stop")), {}, "max_malformed"),
        (counting(lambda n: shell(f"curl {n}")), {}, "max_denials"),
        ("All done.", {"check": "false"}, "max_checks"),
    ],
)
def test_a_run_that_hits_a_cap_fails_says_which_and_changes_nothing(box, reply, options, cap):
    box.configure('[permissions]\ndeny = ["shell(curl *)"]')
    box.model.always(reply)
    run = box.run(**options)
    assert run.status == "failed" and run.reason.startswith(cap)
    assert tree(box.workspace) == {}


def test_half_a_call_never_enters_the_history(box):
    run = box.run({"name": "shell", "arguments": '{"command": "touch'}, "Sorry.")
    messages = box.model.requests[-1]["messages"]
    assert run.status == "done" and "not valid JSON" in messages[-1]["content"]
    assert not any("tool_calls" in message for message in messages)


def test_one_failed_command_does_not_fail_the_run_and_is_in_the_evidence(box):
    run = box.run(shell("exit 7"), shell("true"), "Done.")
    assert run.status == "done"
    assert [(ran.command, ran.exit_code) for ran in run.evidence.commands] == [("exit 7", 7), ("true", 0)]


def test_cancelling_stops_the_command_and_leaves_the_workspace(box):
    box.model.says(shell("touch x; sleep 600"))
    run = box.client.start("Work.", workspace="files", mode="auto")
    until(lambda: box.events(run, "tool_started"))
    assert box.client.cancel(run.id).status == "cancelled"
    assert tree(box.workspace) == {}
    box.run("Fine.", continues=run.id)
    assert "Outcome unknown" in box.model.results()[0]
