import json
import tracemalloc

import pytest

from appliance.server.bodies import MOST_VALUES


def peak_of(box, path, body):
    box.client.status()
    tracemalloc.start()
    try:
        return box.http("POST", path, content=body), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/runs", "/mcp"])
def test_a_body_of_very_many_values_is_refused_before_it_is_parsed(box, path):
    reply, peak = peak_of(box, path, body := b'{"messages": [' + b"{}," * 4_000_000 + b"{}]}")
    assert reply.status_code == 413 and f"{MOST_VALUES:,}" in reply.text and peak < 4 * len(body)


def test_of_very_many_faults_the_first_is_named(box):
    reply = box.http("POST", "/v1/chat/completions", json={"messages": [{}] * 5000})
    assert reply.status_code == 400 and "messages.0" in reply.text


def test_brackets_inside_a_text_are_no_values(box):
    text = json.dumps([{}] * MOST_VALUES + ['"'])
    assert box.http("POST", "/v1/runs", json={"task": "Look.", "misspelt": text}).status_code == 400
