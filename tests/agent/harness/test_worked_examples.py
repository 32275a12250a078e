import pytest

from appliance.agent.harness.profile import load_profile
from appliance.agent.harness.worked_examples import example_turns
from appliance.core.chat import ToolSpec
from appliance.core.io.package_data import MODELS
from tests.scripted import call

EXAMPLES = load_profile("standard", MODELS / "profiles").worked_examples


@pytest.mark.parametrize("example", [each for each in EXAMPLES if each.steps], ids=lambda each: each.task[:20])
def test_a_worked_example_shows_the_results_that_the_real_tools_give(box, example):
    box.write(example.files)
    calls = [each for step in example.steps for each in step.calls]
    run = box.run(*(call(each.tool, **each.arguments) for each in calls), example.answer, task=example.task)
    assert run.status == "done"
    for shown, told in zip(calls, box.model.told(), strict=True):
        assert told.startswith(shown.result)


def test_an_example_that_calls_a_tool_which_the_run_lacks_is_left_out():
    turns = example_turns(EXAMPLES, [ToolSpec(name="move", description="", parameters={})])
    assert {each.name for turn in turns for each in turn.calls} == {"move"}
