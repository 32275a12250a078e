import json

from tests.scripted import Raw
from tests.server.wire.requests import post

WRITTEN = Raw({"choices": [{"text": "a, "}]}, {"choices": [{"text": "b", "finish_reason": "length"}]})


def test_plain_text_is_continued(daemon):
    daemon.model.says(WRITTEN)
    (choice,) = post(daemon, "/v1/completions", prompt="def f(").json()["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("a, b", "length")
    assert (daemon.model.paths[-1], daemon.model.requests[0]["prompt"]) == ("/v1/completions", "def f(")


def test_a_completion_streams(daemon):
    daemon.model.says(WRITTEN)
    *events, last = post(daemon, "/v1/completions", stream=True).text.strip().split("\n\n")
    assert [json.loads(event.removeprefix("data: "))["choices"][0]["text"] for event in events] == ["a, ", "b", ""]
    assert last == "data: [DONE]"


def test_reranking_without_a_reranker_names_the_setting(daemon):
    assert "`embedding.reranker`" in post(daemon, "/v1/rerank", query="a", documents=["b"]).text
