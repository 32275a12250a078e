"""What other makers' clients send unasked."""

import json
import logging
import re

import pytest

from appliance.server.wire.ignored import HEADER
from tests.scripted import Raw
from tests.server.wire.requests import CHAT, HI, LEAST, MESSAGES, OLLAMA, RESPONSES, post


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", LEAST)
def test_an_unknown_field_is_ignored_and_named(daemon, path, stream):
    response = post(daemon, path, new_this_month={"on": True}, stream=stream)
    assert (response.status_code, response.headers[HEADER]) == (200, "new_this_month")


def test_a_request_with_nothing_unknown_has_no_such_header(daemon):
    assert HEADER not in post(daemon, CHAT, user="someone", temperature=None).headers


def test_an_unknown_field_is_logged_once(daemon, caplog):
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            post(daemon, CHAT, seen_three_times=1)
    assert caplog.text.count("seen_three_times") == 1


def test_the_name_of_an_unknown_field_cannot_add_a_header(daemon):
    response = post(daemon, CHAT, **{"a\r\nSet-Cookie: é": 1})
    assert response.headers[HEADER] == "a%0D%0ASet-Cookie%3A%20%C3%A9"


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        (
            MESSAGES,
            {"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}},
            "context_management",
        ),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools.web_search_20250305"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "tools.web_search"),
        (RESPONSES, {"text": {"verbosity": "low"}}, "text.verbosity"),
        (RESPONSES, {"input": [*HI, {"type": "web_search_call"}]}, "input.web_search_call"),
        (OLLAMA, {"options": {"num_ctx": 4096}, "keep_alive": "5m"}, "options.num_ctx"),
    ],
)
def test_hosted_tools_and_inner_settings_are_passed_over_by_name(daemon, path, fields, named):
    assert post(daemon, path, **fields).headers[HEADER] == named
    assert "tools" not in daemon.model.requests[0]


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"top_k": -1}, {"top_k": 0}),
        ({"max_tokens": -1, "seed": -1}, {"max_tokens": None, "seed": None}),
        ({"n_predict": 5}, {"max_tokens": 5}),
        ({"repeat_penalty": 1.1}, {"repeat_penalty": 1.1, "repetition_penalty": 1.1}),
        ({"repetition_penalty": 1.2}, {"repeat_penalty": 1.2}),
        ({"chat_template_kwargs": {"tone": "dry"}}, {"chat_template_kwargs": {"tone": "dry"}}),
        ({"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}),
        ({"reasoning_effort": "max"}, {"reasoning_effort": "xhigh"}),
    ],
)
def test_other_servers_spellings_are_honoured(daemon, given, sent):
    assert post(daemon, CHAT, **given).is_success
    assert {name: daemon.model.requests[0].get(name) for name in sent} == sent


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        (CHAT, {"logit_bias": {"50256": -100}}, "logit_bias"),
        (CHAT, {"guided_regex": "a+"}, "guided_regex"),
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "input_audio"),
        (RESPONSES, {"conversation": "conv_1"}, "conversation"),
        (RESPONSES, {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        ("/api/generate", {"context": [1, 2]}, "context"),
        ("/v1/completions", {"prompt": ["a", "b"]}, "one text"),
        ("/v1/completions", {"prompt": [1, 2]}, "token ids"),
        ("/v1/embeddings", {"input": [[9906, 1917]]}, "token ids are not taken.*send text"),
    ],
)
def test_what_would_change_the_result_and_cannot_be_honoured_is_refused(daemon, path, fields, cause):
    response = post(daemon, path, **fields)
    assert response.status_code == 400
    assert re.search(cause, response.text)


def test_an_overflow_is_told_in_the_words_on_which_claude_code_compacts(daemon):
    response = post(daemon, MESSAGES, messages=[{"role": "user", "content": "word " * 9000}], stream=True)
    assert re.match(r"prompt is too long: \d+ tokens > 8192 maximum", response.json()["error"]["message"])


def test_a_servers_own_counts_go_into_those_words(daemon):
    overflow = {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 5000, "n_ctx": 4096}}
    daemon.model.always(Raw(overflow, status=400))
    assert "prompt is too long: 5000 tokens > 4096 maximum" in post(daemon, MESSAGES).text


def test_claude_codes_changing_first_line_stays_out_of_the_prompt(daemon):
    system = [{"type": "text", "text": "x-anthropic-billing-header: cch=1f3;"}, {"type": "text", "text": "Be kind."}]
    post(daemon, MESSAGES, system=system)
    assert daemon.model.requests[0]["messages"][0] == {"role": "system", "content": "Be kind."}


def test_a_tool_that_claude_code_has_looked_up_is_named_to_the_model(daemon):
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "Cron"}]}
    post(daemon, MESSAGES, messages=[{"role": "user", "content": [result]}])
    assert daemon.model.results() == ["Cron"]


def test_a_body_saved_with_a_byte_order_mark_is_read(daemon):
    assert daemon.http("POST", CHAT, content=json.dumps({"messages": HI}).encode("utf-8-sig")).is_success


def test_the_routes_are_described_in_openapi(daemon):
    assert LEAST.keys() <= daemon.http("GET", "/openapi.json").json()["paths"].keys()


def test_every_model_and_agent_is_listed_with_its_window(daemon):
    listed = daemon.http("GET", "/v1/models").json()["data"]
    assert {model["id"]: model["context_length"] for model in listed} == {"main": 8192, "agent:default": 8192}


def test_a_servers_retry_after_reaches_the_client(daemon):
    daemon.model.says(Raw(status=429, headers={"Retry-After": "7"}))
    response = post(daemon, CHAT)
    assert (response.status_code, response.headers["Retry-After"]) == (429, "7")
