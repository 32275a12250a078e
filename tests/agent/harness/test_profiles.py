import pytest

from appliance.agent.harness.general import example_turns
from appliance.agent.harness.profile import load_profile
from appliance.core.chat import ToolSpec
from appliance.core.io.package_data import MODELS
from appliance.inference.upstream import Upstream
from tests.scripted import call

EXAMPLES = load_profile("small", MODELS / "profiles").examples


@pytest.mark.parametrize("example", [each for each in EXAMPLES if each.calls], ids=lambda each: each.task[:20])
def test_an_example_shows_the_results_that_the_real_tools_give(box, example):
    box.write(example.files)
    box.run(*(call(each.tool, **each.arguments) for each in example.calls), example.answer, task=example.task)
    for shown, told in zip(example.calls, box.model.told(), strict=True):
        assert told.startswith(shown.result)


def test_an_example_that_calls_a_tool_which_the_run_lacks_is_left_out():
    turns = example_turns(EXAMPLES, [ToolSpec(name="grep")])
    assert {each.name for turn in turns for each in turn.calls} == {"grep"}


def test_a_profile_of_the_owners_sets_instructions_tools_and_sampling(box):
    mine = 'extends = "standard"\ninstructions = "Be a pirate."\ntools = ["grep"]\nsampling = { temperature = 0.5 }'
    box.write({"profiles/mine.toml": mine}, box.home.config)
    box.run("Arr.", profile="mine")
    (sent,) = box.model.requests
    tools = [tool["function"]["name"] for tool in sent["tools"]]
    assert (sent["messages"][0]["content"], tools, sent["temperature"]) == ("Be a pirate.", ["grep"], 0.5)


@pytest.mark.parametrize(
    ("profile", "setting", "tokens"),
    [("standard", "", None), ("small", "", 0), ("small", "reasoning_tokens = 50", None)],
)
def test_a_profile_budgets_thinking_only_where_the_owner_has_not(box, monkeypatch, profile, setting, tokens):
    requests, generate = [], Upstream.generate
    monkeypatch.setattr(Upstream, "generate", lambda self, request: requests.append(request) or generate(self, request))
    box.configure(setting)
    box.run("Hello.", profile=profile)
    assert requests[0].reasoning_tokens == tokens
