"""Through Ollama's own Python client."""

import ollama
import pytest

from tests.scripted import Raw, call, delta
from tests.server.wire.requests import HI, LIGHT

TOOLS = [{"type": "function", "function": LIGHT}]


@pytest.fixture(scope="module")
def client(shared_box):
    headers = {"Authorization": f"Bearer {shared_box.owner_key}"}
    with ollama.Client(shared_box.client.url, headers=headers, trust_env=False, verify=False) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
def test_an_exchange_of_two_turns_with_a_tool(daemon, client, stream):
    def said(messages):
        reply = client.chat("main:latest", messages, tools=TOOLS, stream=stream)
        return [piece.message for piece in (reply if stream else [reply])]

    daemon.model.says(call("light", on=True), "The light is on now.")
    asking = said(HI)[0]
    assert asking.tool_calls[0].function.arguments == {"on": True}
    answer = said([*HI, asking, {"role": "tool", "tool_name": "light", "content": "lit"}])
    assert "".join(piece.content for piece in answer) == "The light is on now."
    _, assistant, result = daemon.model.requests[-1]["messages"]
    assert result["tool_call_id"] == assistant["tool_calls"][0]["id"]


def test_results_out_of_order_find_their_calls_by_name(daemon, client):
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("door", "light")]
    results = [{"role": "tool", "tool_name": name, "content": name} for name in ("light", "door")]
    client.chat("main", [*HI, {"role": "assistant", "tool_calls": calls}, *results])
    _, assistant, *sent = daemon.model.requests[0]["messages"]
    names = {each["id"]: each["function"]["name"] for each in assistant["tool_calls"]}
    assert [names[result["tool_call_id"]] for result in sent] == ["light", "door"]


def test_thinking_comes_apart_from_the_answer(daemon, client):
    daemon.model.says(Raw(delta(reasoning_content="Hm."), delta("stop", content="Yes.")))
    reply = client.generate("main", "Well?", think="high")
    assert (reply.thinking, reply.response, reply.done_reason) == ("Hm.", "Yes.", "stop")
    assert daemon.model.requests[0]["reasoning_effort"] == "high"


def test_format_and_options_reach_the_model(daemon, client):
    options = {"num_predict": 9, "temperature": 0.1, "stop": ["END"]}
    client.chat("main", HI, format=LIGHT["parameters"], options=options, think=False)
    sent = daemon.model.requests[0]
    assert sent["response_format"]["json_schema"]["schema"] == LIGHT["parameters"]
    assert (sent["max_tokens"], sent["temperature"], sent["stop"]) == (9, 0.1, ["END"])
    assert sent["reasoning_effort"] == "none"


def test_a_suffix_asks_for_the_middle(daemon, client):
    client.generate("main", "def f(", suffix="): pass")
    assert (daemon.model.requests[0]["prompt"], daemon.model.requests[0]["suffix"]) == ("def f(", "): pass")


def test_a_request_only_to_load_asks_the_model_nothing(daemon, client):
    assert client.generate("main").done_reason == "load"
    assert daemon.model.requests == []


def test_models_are_listed_and_shown_with_their_windows(daemon, client):
    client.chat("main", HI)
    assert [model.model for model in client.list().models] == ["main", "agent:default"]
    assert [(model.model, model.context_length) for model in client.ps().models] == [("main", 8192)]
    assert client.show("main").modelinfo["appliance.context_length"] == 8192


def test_an_error_has_ollamas_shape(client):
    with pytest.raises(ollama.ResponseError, match=r"^there is no model 'nope'.*404"):
        client.chat("nope", HI)


def test_a_stream_that_breaks_off_is_an_error(daemon, client):
    daemon.model.says(Raw(delta(content="Half"), done=False))
    with pytest.raises(ollama.ResponseError, match="broke off"):
        list(client.chat("main", HI, stream=True))


@pytest.mark.parametrize("path", ["/api/version", "/api/tags", "/api/ps"])
def test_the_routes_need_a_key(daemon, path):
    assert daemon.http("GET", path, headers={}).status_code == 401
    assert daemon.http("GET", path).status_code == 200
