"""Responses, Messages, log probabilities, the judge and `agent:NAME`, through the official clients."""

import math
import socket

import anthropic
import openai
import pytest

from tests.box import until
from tests.real_models import small_gguf
from tests.scripted import Raw, call, delta, shell

LIGHT = {"type": "object", "properties": {"on": {"type": "boolean"}}}
HI = [{"role": "user", "content": "Hi."}]
THOUGHTFUL = Raw(
    delta(reasoning_content="Hm."),
    delta(content="On it."),
    delta(tool_calls=[{"index": 0, "id": "a", "function": call("light", on=True)}]),
    delta("tool_calls", tool_calls=[{"index": 1, "id": "b", "function": call("light", on=False)}]),
)


@pytest.fixture
def clients(box):
    opened = []

    def connect(library, kind, path, key=None):
        http = library.DefaultHttpxClient(trust_env=False, verify=False)
        opened.append(
            kind(base_url=box.client.url + path, api_key=key or box.owner_key, max_retries=0, http_client=http)
        )
        return opened[-1]

    yield (
        lambda key=None: connect(openai, openai.OpenAI, "/v1", key),
        lambda key=None: connect(anthropic, anthropic.Anthropic, "", key),
    )
    for client in opened:
        client.close()


def test_responses_carry_reasoning_text_and_calls_there_and_back(box, clients):
    client, tools = clients[0](), [{"type": "function", "name": "light", "parameters": LIGHT, "strict": False}]
    box.model.always(THOUGHTFUL)
    whole = client.responses.create(model="main", input="Hi.", instructions="Be kind.", tools=tools)
    with client.responses.stream(model="main", input="Hi.", tools=tools) as stream:
        assert [event.sequence_number for event in stream] == list(range(23))
        streamed = stream.get_final_response()
    for response in (whole, streamed):
        assert [item.type for item in response.output] == ["reasoning", "message", "function_call", "function_call"]
        assert (response.output_text, response.output[3].arguments) == ("On it.", '{"on": false}')
    results = [{"type": "function_call_output", "call_id": id_, "output": "ok"} for id_ in "ab"]
    client.responses.create(model="main", input=[*HI, *whole.output, *results], tools=tools, max_output_tokens=7)
    sent = box.model.requests[-1]
    assert [message["role"] for message in sent["messages"]] == ["user", "assistant", "tool", "tool"]
    assert sent["messages"][1]["content"] == "On it." and len(sent["messages"][1]["tool_calls"]) == 2
    assert sent["max_tokens"] == 7 and box.model.requests[0]["messages"][0] == {"role": "system", "content": "Be kind."}
    box.model.says(Raw(delta(content="Half"), done=False))
    assert list(client.responses.create(model="main", input="Hi.", stream=True))[-1].type == "response.failed"


def test_messages_carry_thinking_text_and_calls_there_and_back(box, clients):
    client, ask = clients[1](), {"model": "main", "max_tokens": 9, "tools": [{"name": "light", "input_schema": LIGHT}]}
    box.model.always(THOUGHTFUL)
    whole = client.messages.create(**ask, messages=HI, system=[{"type": "text", "text": "Be kind."}])
    with client.messages.stream(**ask, messages=HI, tool_choice={"type": "tool", "name": "light"}) as stream:
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        assert [block.type for block in message.content] == ["thinking", "text", "tool_use", "tool_use"]
        assert (message.stop_reason, message.content[3].input) == ("tool_use", {"on": False})
        assert message.usage.input_tokens > 0
    assert box.model.requests[-1]["tool_choice"] == "required"
    results = [{"type": "tool_result", "tool_use_id": id_, "content": "no", "is_error": True} for id_ in "ab"]
    turns = [
        {"role": "assistant", "content": whole.content},
        {"role": "user", "content": [*results, {"type": "text", "text": "?"}]},
    ]
    client.messages.create(**ask, messages=[*HI, *turns])
    sent = box.model.requests[-1]["messages"]
    assert [(m["role"], m["content"]) for m in sent[2:]] == [
        ("tool", "Error: no"),
        ("tool", "Error: no"),
        ("user", "?"),
    ]
    assert client.messages.count_tokens(model="main", messages=HI).input_tokens > 0
    assert next(iter(client.models.list())).id == "main"


def test_anthropics_clients_get_errors_in_their_own_shape(box, clients):
    ask = {"model": "main", "max_tokens": 9, "messages": HI}
    for key, change, kind in [
        ("wrong", {}, "authentication_error"),
        (box.key("run"), {}, "permission_error"),
        (None, {"model": "nope"}, "not_found_error"),
        (None, {"messages": [*HI, {"role": "assistant", "content": "{"}]}, "invalid_request_error"),
    ]:
        with pytest.raises(anthropic.APIStatusError) as refusal:
            clients[1](key).messages.create(**ask | change)
        assert (refusal.value.body["type"], refusal.value.body["error"]["type"]) == ("error", kind)
    box.model.says(Raw(delta(content="Half"), done=False))
    with pytest.raises(anthropic.APIError, match="broke off"):
        list(clients[1]().messages.create(**ask, stream=True))


def test_a_real_model_gives_log_probabilities_seeds_stops_and_judgements(box, clients):
    box.configure(model=f'path = "{small_gguf()}"\nthreads = 1', context=512)
    create, question = clients[0]().chat.completions.create, "What is the capital of France?"
    ask = {"model": "main", "messages": [{"role": "user", "content": question}], "max_tokens": 12}
    choice = create(**ask, temperature=0, logprobs=True, top_logprobs=3).choices[0]
    assert "".join(token.token for token in choice.logprobs.content) == choice.message.content
    for token in choice.logprobs.content:
        assert (
            token.token == token.top_logprobs[0].token
            and 0 < sum(math.exp(t.logprob) for t in token.top_logprobs) < 1.001
        )
    assert len({create(**ask, temperature=1.5, seed=4).choices[0].message.content for _ in range(2)}) == 1
    stopped = clients[1]().messages.create(**ask, stop_sequences=["Paris"], extra_body={"temperature": 0})
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "Paris")

    options = ["The capital is Oslo", "The capital is Paris", "The capital is Paris, Texas", "The capital is Lima"]
    judged = box.client.judge(question, options)
    assert "Paris" in judged.choice and math.isclose(sum(judged.probabilities.values()), 1)
    assert len(set(judged.probabilities.values())) == 4
    assert box.client.judge(question, options, threshold=1).status == "needs_person"


def test_an_agent_behind_a_chat_app_keeps_its_run_and_says_what_waits(box, clients):
    box.write({"agents/clerk.md": "---\nworkspace: files\n---\nYou file things."}, box.home.config)
    client = clients[0](box.key("run"))
    assert [model.id for model in client.models.list()] == ["agent:clerk", "agent:default"]
    box.model.says(shell("echo x > a.txt"), "Filed.", "Welcome.", "Fresh.")
    said = client.chat.completions.create(model="agent:clerk", messages=HI, temperature=0.3).choices[0].message.content
    assert said.startswith("Filed.") and "waits in the inbox" in said and "added a.txt" in said
    assert box.model.requests[0]["temperature"] == 0.3 and not (box.workspace / "a.txt").exists()
    more = [*HI, {"role": "assistant", "content": said}, {"role": "user", "content": "Thanks."}]
    chunks = list(client.chat.completions.create(model="agent:clerk", messages=more, stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks).startswith("Welcome.")
    assert len(box.client.runs()) == 1
    client.chat.completions.create(model="agent:clerk", messages=more)
    assert len(box.client.runs()) == 2 and "Filed." in box.model.requests[-1]["messages"][-1]["content"]
    with pytest.raises(openai.PermissionDeniedError):
        clients[0](box.key("chat")).chat.completions.create(model="agent:clerk", messages=HI)


def test_a_chat_app_that_hangs_up_stops_its_agent(box, clients):
    box.model.says(shell("sleep 60"))
    with clients[0]().chat.completions.create(model="agent:default", messages=HI, stream=True) as stream:
        next(stream)
    until(lambda: box.client.runs("cancelled"))


def test_a_client_that_stops_reading_holds_up_no_run(box):
    box.model.says(*[shell(f"seq {n} 2000") for n in range(6)], "Done.")
    run = box.client.start("Work.")
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect(("127.0.0.1", int(box.client.url.rpartition(":")[2])))
        stuck.sendall(
            f"GET /v1/runs/{run.id}/events HTTP/1.1\r\nHost: box\r\nx-api-key: {box.owner_key}\r\n\r\n".encode()
        )
        assert box.client.wait(run.id).status == "done"
