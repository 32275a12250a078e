"""A model behind a `url`, against what llama-server, vLLM and Ollama really answer."""

import asyncio
import socket
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from appliance.core.chat import ChatRequest, Completion, Image, Message, ToolSpec, whole_reply
from appliance.core.config.models import ModelConfig
from appliance.core.documents import Document
from appliance.core.errors import ContextError, ModelError, UsageError
from appliance.inference.image_text import ImagesAsText
from appliance.inference.upstream import Upstream
from appliance.inference.upstream_refusal import Refusal
from tests.scripted import Raw, ScriptedModel, call, delta

HI = (Message(role="user", content="Hi."),)
TOOLS = (ToolSpec(name="light"), ToolSpec(name="door", parameters={"properties": {"state": {"type": "string"}}}))
PHOTO = (Message(role="user", content="What?", images=(Image.of("image/png", b"png"),)),)
WRITTEN = '<tool_call>{"name": "light", "arguments": {}}</tool_call>'


@pytest.fixture
def server():
    model = ScriptedModel()
    yield model
    model.close()


def using(url, work, **config):
    async def main():
        upstream = Upstream("big", ModelConfig(url=url, **config), Path())
        try:
            return await work(upstream)
        finally:
            await upstream.close()

    return asyncio.run(main())


def reply(server, config=None, **fields):
    request = ChatRequest(**{"messages": HI} | fields)
    return using(server.url, lambda upstream: whole_reply(upstream.generate(request)), **config or {})


async def probed_status(upstream):
    await upstream.probe()
    return upstream.status()


def refusal(text, status=400):
    return Raw({"error": {"message": text}}, status=status)


def test_only_the_first_message_is_a_system_message(server):
    roles = ["system", "system", "user", "system", "assistant", "system"]
    reply(server, messages=tuple(Message(role=role, content=str(at)) for at, role in enumerate(roles)))
    sent = [(message["role"], message["content"]) for message in server.requests[0]["messages"]]
    assert sent == [("system", "0\n\n1"), ("user", "2\n\n3"), ("assistant", "4"), ("user", "5")]


def test_a_named_tool_is_required_and_offered_alone(server):
    reply(server, tools=TOOLS, tool_choice="required", only_tool="door")
    assert server.requests[0]["tool_choice"] == "required"
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["door"]


def test_thinking_is_turned_off_in_the_way_of_each_server(server):
    reply(server, {"reasoning_tokens": 0})
    assert server.requests[0]["reasoning_effort"] == "none"
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_budget_for_reasoning_is_sent_in_the_way_of_each_server(server):
    reply(server, {"reasoning_tokens": 200})
    sent = server.requests[0]
    assert (sent["thinking_budget_tokens"], sent["thinking_token_budget"], sent["reasoning_effort"]) == (
        200,
        200,
        "low",
    )


def test_a_server_keeps_its_own_budget_unless_one_is_set(server):
    reply(server)
    assert not {"thinking_budget_tokens", "reasoning_effort", "chat_template_kwargs"} & server.requests[0].keys()


def test_past_reasoning_is_sent_under_both_names(server):
    reply(server, messages=(*HI, Message(role="assistant", reasoning="Hm."), *HI))
    past = server.requests[0]["messages"][1]
    assert past["reasoning"] == past["reasoning_content"] == "Hm."


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("thinking_token_budget is set but reasoning_config is not configured.", "thinking_token_budget"),
        ('"llama3" does not support thinking', "reasoning_effort"),
    ],
)
def test_a_setting_meant_for_another_server_is_dropped_when_this_one_objects(server, text, field):
    server.says(refusal(text), "Hello.")
    assert reply(server, reasoning_tokens=200).message.content == "Hello."
    assert server.requests[0].keys() - server.requests[1].keys() == {field}


def test_a_limit_that_the_window_has_no_room_for_is_lowered(server):
    server.says(refusal("'max_tokens' is too large: 32000. This model's maximum context length is 8192"), "Hello.")
    assert reply(server, max_tokens=32000).message.content == "Hello."
    assert 8000 < server.requests[1]["max_tokens"] < 8192


@pytest.mark.parametrize(
    "text",
    [
        "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "This model's maximum context length is 8192 tokens. However, your request has 9000 input tokens.",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "the input length exceeds the context length",
        "prompt is too long: 9000 tokens > 8192 maximum",
    ],
)
def test_an_overflow_is_known_for_one(server, text):
    server.always(refusal(text))
    with pytest.raises(ContextError):
        reply(server)


def test_a_name_that_is_too_long_is_no_overflow(server):
    server.says(refusal("tool name is too long"))
    with pytest.raises(UsageError) as caught:
        reply(server)
    assert not isinstance(caught.value, ContextError)


def test_a_reply_that_vllm_aborted_is_no_answer(server):
    server.says(Raw(delta("abort", content="Half")))
    with pytest.raises(ModelError, match="broke off"):
        reply(server)


def test_a_calls_id_may_be_a_number(server):
    server.says(Raw(delta("tool_calls", tool_calls=[{"id": 7, "function": call("light")}])))
    assert reply(server, tools=TOOLS).message.calls[0].id == "7"


def test_a_call_whose_name_is_no_text_is_the_servers_failure(server):
    server.says(Raw(delta("tool_calls", tool_calls=[{"function": {"name": ["light"]}}])))
    with pytest.raises(ModelError, match="not in OpenAI's format"):
        reply(server, tools=TOOLS)


def test_retry_after_may_be_a_date():
    assert Refusal(503, "", formatdate(time.time() + 600, usegmt=True)).retry_after == pytest.approx(600, abs=30)


@pytest.mark.parametrize("header", ["", "soon", "-1", "nan"])
def test_a_retry_after_that_means_nothing_is_left_aside(header):
    assert Refusal(503, "", header).retry_after is None


@pytest.mark.parametrize(
    "said",
    [
        [call("light"), {"name": "door", "arguments": '{"op'}],
        f'{WRITTEN}\n<tool_call>{{"name": "door", "argu',
        Raw(delta(tool_calls=[{"function": call("light")}]), delta("stop", content='<tool_call>{"name": door')),
    ],
    ids=["parsed", "written", "mixed"],
)
def test_a_dropped_call_is_reported_beside_a_whole_one(server, said):
    server.says(said)
    got = reply(server, tools=TOOLS)
    assert [made.name for made in got.message.calls] == ["light"]
    assert got.malformed


def test_a_written_call_is_recovered_beside_one_that_the_server_parsed(server):
    server.says(Raw(delta(tool_calls=[{"function": call("door")}]), delta("stop", content=WRITTEN)))
    got = reply(server, tools=TOOLS)
    assert ([made.name for made in got.message.calls], got.malformed) == (["door", "light"], None)


@pytest.mark.parametrize("prose", ['door(state="open")', '{"tool": "door", "args": {"state": "open"}}'])
def test_a_call_written_as_prose_is_recovered_and_never_shown(server, prose):
    async def work(upstream):
        return [piece async for piece in upstream.generate(ChatRequest(messages=HI, tools=TOOLS))]

    server.says(prose)
    _, *deltas, got = using(server.url, work)
    assert [(made.name, made.arguments) for made in got.message.calls] == [("door", {"state": "open"})]
    assert not deltas


def test_a_call_beside_prose_stays_the_answer_and_is_reported(server):
    server.says(said := f"You could write {WRITTEN} for that.")
    got = reply(server, tools=TOOLS)
    assert (got.message.content, got.message.calls, got.written_call) == (said, (), "light")


def test_a_tagged_call_that_ends_a_reply_is_made_after_its_sentence(server):
    server.says(f"I will switch it.\n{WRITTEN}")
    got = reply(server, tools=TOOLS)
    assert (got.message.content.strip(), [made.name for made in got.message.calls]) == ("I will switch it.", ["light"])


def test_cheap_probabilities_are_not_demanded_of_a_server(server):
    server.says("Yes")
    assert reply(server, top_logprobs=0, cheap_logprobs=True).message.content == "Yes"


@pytest.mark.parametrize("body", ['{"error": {"message": "No such\\nmodel", "code": 404}}', "No such model\n"])
def test_a_refusal_is_told_in_the_servers_sentence(body):
    assert Refusal(404, body).message == "No such model"


def test_a_call_whose_arguments_go_round_in_a_circle_is_cut_off_if_asked_to(server):
    opening = delta(tool_calls=[{"function": {"name": "door", "arguments": '{"state": "'}}])
    server.says(
        Raw(opening, *[delta(tool_calls=[{"function": {"arguments": "open and shut " * 5}}])] * 140, done=False)
    )
    assert "kept repeating" in reply(server, tools=TOOLS, distinct_calls=True).malformed


def test_a_tag_in_a_block_of_code_is_no_broken_call(server):
    server.says("It looks like this:\n```\n<tool_call>...\n```\nThat is all.")
    assert reply(server, tools=TOOLS).malformed is None


def test_llama_server_fills_in_the_middle_on_its_own_route(server):
    server.listing = [{"id": "x", "owned_by": "llamacpp"}]
    last = {"content": "", "stop": True, "stop_type": "limit", "tokens_evaluated": 9, "tokens_predicted": 1}
    server.says(Raw({"content": "x", "stop": False}, last, done=False))
    got = reply(server, messages=(), completion=Completion(prompt="f(", suffix=")"))
    assert (got.message.content, got.finish, got.usage.prompt_tokens) == ("x", "length", 9)
    assert (server.paths, server.requests[0]["input_suffix"]) == (["/infill"], ")")


def test_status_shows_the_speed(server):
    async def work(upstream):
        await whole_reply(upstream.generate(ChatRequest(messages=HI)))
        return upstream.status()

    status = using(server.url, work)
    assert status.tokens_per_second > 0
    assert status.prompt_tokens_per_second > 0


def test_a_probe_finds_a_server_down_before_any_request():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status = using(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", probed_status)
    assert not status.loaded
    assert status.notice


@pytest.mark.parametrize("entry", [{"meta": {"n_ctx": 4096}}, {"max_model_len": 4096}], ids=["llama-server", "vLLM"])
def test_a_probe_notices_a_window_that_is_not_the_configured_one(server, entry):
    server.listing = [entry]
    assert "a window of 4096 tokens" in using(server.url, probed_status).notice


class KnownText:
    """The real reader is used in the tests of the routes."""

    async def read(self, name, content):
        return Document("TOTAL 9.50")


def ask_about_photo(times):
    async def work(upstream):
        for _ in range(times):
            await whole_reply(ImagesAsText(upstream, KnownText()).generate(ChatRequest(messages=PHOTO)))

    return work


def test_a_server_that_refuses_an_image_gets_its_text_from_then_on(server):
    server.says(refusal("image input is not supported - hint: you may need to provide the mmproj", status=500))
    using(server.url, ask_about_photo(times=2))
    assert ["TOTAL 9.50" in request["messages"][0]["content"] for request in server.requests] == [False, True, True]


def test_a_model_configured_as_blind_is_never_sent_an_image(server):
    using(server.url, ask_about_photo(times=1), vision=False)
    assert ["TOTAL 9.50" in request["messages"][0]["content"] for request in server.requests] == [True]
