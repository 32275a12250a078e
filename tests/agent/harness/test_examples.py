import json
import os
import re
from pathlib import Path

import pytest

from appliance.agent.harness.examples import example_turns
from appliance.agent.harness.general import example_opening
from appliance.agent.harness.profile import load_profile
from appliance.core.chat import ToolSpec
from tests.scripted import call

EXAMPLES = [each for name in ("examples", "small") for each in load_profile(name, Path("/absent")).examples]
DISKS = {
    "df": "echo sdb 1000000000 950000000 50000000 95% /tank",
    "du": r"printf '%s\t%s\0' 800000000 /tank/games 950000000 /tank",
}


def read_order(request):
    sender, day, amount = re.search(r"(.+), (\S+), (\S+)", request["messages"][-1]["content"]).groups()
    return json.dumps({"sender": sender, "date": day, "amount": amount})


def with_calls():
    """An example that calls only tools of earlier ones is slow."""
    called = set()
    for example in (each for each in EXAMPLES if each.calls):
        tools = {each.tool for each in example.calls}
        yield pytest.param(example, id=example.task[:20], marks=[pytest.mark.slow] if tools <= called else [])
        called |= tools


@pytest.mark.parametrize("example", list(with_calls()))
def test_an_example_shows_the_results_that_the_real_tools_give(box, example, tmp_path, monkeypatch):
    box.write({name: f"#!/bin/sh\n{script}\n" for name, script in DISKS.items()}, tmp_path / "bin")
    for name in DISKS:
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    box.run("Prenez le Fjell.", task="Un hôtel à Bergen ?")
    box.write(example.files)
    steps = [*(call(each.tool, **each.arguments) for each in example.calls), example.answer]
    box.model.always(lambda request: steps.pop(0) if "tools" in request else read_order(request))
    box.run(task=example.task)
    for shown, told in zip(example.calls, box.model.told(), strict=True):
        day = re.compile(r"(?<=A chat on )[\d-]+")
        assert day.sub("", told).startswith(day.sub("", shown.result))


def test_an_example_that_calls_a_tool_which_the_run_lacks_is_left_out():
    turns = example_turns(EXAMPLES, [ToolSpec(name="grep")], example_opening, 8192)
    assert {each.name for turn in turns for each in turn.calls} == {"grep"}


@pytest.mark.parametrize(("window", "count"), [(2048, 0), (4096, 5), (5000, 8)])
def test_a_small_window_gets_only_the_first_examples(window, count):
    tools = [ToolSpec(name=each.tool) for example in EXAMPLES for each in example.calls]
    turns = example_turns(EXAMPLES, tools, lambda example: example.task, window)
    assert [turn.content for turn in turns if turn.role == "user"] == [each.task for each in EXAMPLES[:count]]
