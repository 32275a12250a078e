import json

import openai
import pytest

from tests.real_models import small_gguf
from tests.scripted import Raw, call, delta

HI = [{"role": "user", "content": "Say hello."}]
LIGHT = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"], "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": "light", "description": None, "parameters": LIGHT}}]


@pytest.fixture
def ask(box):
    def create(**options):
        http = openai.DefaultHttpxClient(trust_env=False)
        key = box.home.owner_key.read_text().strip() if box.client else None
        with openai.OpenAI(base_url=f"{box.client.url}/v1", api_key=key, max_retries=0, http_client=http) as client:
            reply = client.chat.completions.create(**{"model": "main", "messages": HI} | options)
            return list(reply) if options.get("stream") else reply

    return create


def streamed_text(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_a_real_model_streams_reuses_its_prefix_calls_tools_and_refuses_what_cannot_fit(box, ask):
    box.configure(model=f'path = "{small_gguf()}"\nthreads = 1', context=1024)
    whole = ask(temperature=0, max_tokens=8)
    chunks = ask(temperature=0, max_completion_tokens=8, stream=True, stream_options={"include_usage": True})
    assert streamed_text(chunks) == whole.choices[0].message.content != ""
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens >= whole.usage.prompt_tokens - 1
    (made,) = (
        ask(tools=TOOLS, tool_choice="required", parallel_tool_calls=False, temperature=0).choices[0].message.tool_calls
    )
    assert isinstance(json.loads(made.function.arguments)["on"], bool)
    shaped = ask(response_format={"type": "json_schema", "json_schema": {"name": "x", "schema": LIGHT}})
    assert json.loads(shaped.choices[0].message.content).keys() == {"on"}
    with pytest.raises(openai.BadRequestError, match="1024"):
        ask(messages=[{"role": "user", "content": "word " * 2000}], stream=True)
    assert box.client.status()["models"][0]["device"].startswith("CPU")


def test_streamed_calls_each_have_their_own_index_even_if_the_server_shared_one(box, ask):
    fragments = [{"index": 0, "id": name, "function": call("light", on=True)} for name in "ab"]
    box.model.says(Raw(*(delta(tool_calls=[fragment]) for fragment in fragments), delta("tool_calls")))
    calls = [one for chunk in ask(tools=TOOLS, stream=True) for one in chunk.choices[0].delta.tool_calls or ()]
    assert [(one.index, one.id) for one in calls] == [(0, "a"), (1, "b")]


def test_a_call_written_as_text_is_recovered_and_never_shown(box, ask):
    box.model.says('<tool_call>{"name": "light", "arguments": {"on": true}}</tool_call>')
    chunks = ask(tools=TOOLS, stream=True)
    assert not streamed_text(chunks) and chunks[-1].choices[0].finish_reason == "tool_calls"


def test_history_as_clients_really_send_it_is_accepted(box, ask):
    cut_off = {"id": "1", "type": "function", "function": {"name": "light", "arguments": '{"on": tr'}}
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    ask(
        messages=[
            {"role": "developer", "content": parts},
            {"role": "assistant", "content": None, "tool_calls": [cut_off], "refusal": None},
            {"role": "tool", "tool_call_id": "1", "content": parts},
        ],
        n=1,
        user="someone",
        reasoning_effort="low",
    )
    assert box.model.requests[0]["reasoning_effort"] == "low"
    system, assistant, _ = box.model.requests[0]["messages"]
    assert system == {"role": "system", "content": "one\ntwo"}
    assert assistant["tool_calls"][0]["function"]["arguments"] == "{}"


def test_a_parameter_that_cannot_be_honoured_is_refused(ask):
    for options in ({"n": 2}, {"logprobs": True}, {"extra_body": {"grammar": "x"}}, {"tool_choice": "required"}):
        with pytest.raises(openai.BadRequestError):
            ask(**options)


def test_a_stream_that_breaks_off_is_an_error_and_not_an_answer(box, ask):
    box.model.says(Raw(delta(content="Half"), done=False))
    with pytest.raises(openai.APIError, match="broke off"):
        ask(stream=True)


def test_the_fallback_answers_for_a_server_that_is_down_and_keys_stay_apart(box, ask):
    box.write({"big.key": "theirs\r\n"}, box.home.config)
    box.configure(f'[models.big]\nurl = "{box.model.url}"\nmodel = "far"\napi_key_file = "big.key"\nfallback = "main"')
    box.model.says(Raw(status=503), "From the fallback.")
    assert ask(model="big").choices[0].message.content == "From the fallback."
    assert [request["model"] for request in box.model.requests] == ["far", "main"]
    assert [headers["Authorization"] for headers in box.model.headers] == ["Bearer theirs", None]


def test_a_prompt_beyond_a_servers_window_is_refused_rather_than_left_to_be_cut(box, ask):
    with pytest.raises(openai.BadRequestError, match=r"at least 9000 tokens.* 8192"):
        ask(messages=[{"role": "user", "content": "word " * 9000}])
    assert not box.model.requests and box.http("GET", "/v1/models/main").json()["context"] == 8192


def test_what_a_server_ignores_is_held_or_told(box, ask):
    box.model.says([call("light", on=True), call("light", on=False)], "I would rather not.")
    assert len(ask(tools=TOOLS, parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    assert "required" in ask(tools=TOOLS, tool_choice="required").choices[0].malformed
