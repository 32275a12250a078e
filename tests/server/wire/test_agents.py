"""An agent behind a chat app."""

import json

import pytest

from appliance.core import events as e
from appliance.core.stage import INPUTS
from appliance.server.wire.agent_stream import AgentStream
from appliance.server.wire.agents import SIDE_TASK_HEADER
from appliance.server.wire.ignored import HEADER
from tests.scripted import shell
from tests.server.wire.requests import CHAT, HI, LIGHT, OLLAMA, PNG, post

AGENT = "agent:default"
TOOLS = [{"type": "function", "function": LIGHT}]


def streamed(box, field, **fields):
    lines = post(box, OLLAMA, model=AGENT, stream=True, **fields).text.splitlines()
    return [text for line in lines if (text := json.loads(line)["message"].get(field))]


def test_the_tools_that_an_app_attaches_are_passed_over(daemon):
    response = post(daemon, CHAT, model=AGENT, tools=TOOLS)
    assert (response.status_code, response.headers[HEADER]) == (200, "tools")
    assert "light" not in [tool["function"]["name"] for tool in daemon.model.requests[0]["tools"]]


def test_a_demand_to_call_the_apps_tool_is_refused(daemon):
    assert post(daemon, CHAT, model=AGENT, tools=TOOLS, tool_choice="required").status_code == 400


@pytest.mark.parametrize(
    ("text", "header"),
    [("### Task:\nGive a title.\n<chat_history>\nUSER: Hi.\n</chat_history>", ""), ("Name it.", "title_generation")],
)
def test_an_apps_request_for_a_title_starts_no_run(daemon, text, header):
    runs, messages = daemon.client.runs(), [{"role": "user", "content": text}]
    headers = {"x-api-key": daemon.owner_key, SIDE_TASK_HEADER: header}
    assert daemon.http("POST", CHAT, json={"model": AGENT, "messages": messages}, headers=headers).is_success
    assert daemon.model.requests[0]["messages"] == messages
    assert len(daemon.client.runs()) == len(runs)


def test_the_answer_streams_and_the_conversation_stays_one_run(daemon):
    daemon.model.says("The bins go out on Monday.")
    pieces = streamed(daemon, "content")
    assert len(pieces) > 1
    assert "".join(pieces) == "The bins go out on Monday."
    runs = daemon.client.runs()
    streamed(daemon, "content", messages=[*HI, {"role": "assistant", "content": "".join(pieces)}, *HI])
    assert len(daemon.client.runs()) == len(runs)


def test_calls_show_as_progress(daemon):
    daemon.model.says(shell("date"), "Monday.")
    assert [text.strip() for text in streamed(daemon, "thinking")] == ['`shell {"command": "date"}`']


def test_an_image_becomes_an_input_of_the_run(daemon):
    daemon.model.says(shell(f"head -c 4 {INPUTS}/image-*.png"), "A PNG.")
    post(daemon, OLLAMA, model=AGENT, messages=[{"role": "user", "images": [PNG]}])
    assert "PNG" in daemon.model.results()[0]


def prose_stream(*events):
    stream = AgentStream(live=True)
    for event in (e.Briefed(profile="plain", head=(), tools=(), opening=""), *events):
        stream.take(event)
    return stream


def test_a_reply_that_was_turned_back_is_marked_so():
    stream = prose_stream(e.Delta(text="Done."), e.Nudged(cause="hook", text=""), e.Delta(text="Now it is."))
    stream.end("Now it is.")
    assert stream.shown == "Done.\n\n[That reply was not accepted, and the agent goes on.]\n\nNow it is."


def test_an_answer_that_the_program_corrected_is_given_whole():
    stream = prose_stream(e.Delta(text="Monday [2]."))
    stream.end("Monday [1].")
    assert stream.shown.endswith("\n\nMonday [1].")
