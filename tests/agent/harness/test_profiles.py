import pytest

from appliance.inference.upstream import Upstream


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
