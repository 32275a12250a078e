"""The newer routes on the embedded engine."""

import re

import pytest

from tests.box import Box
from tests.real_models import small_gguf
from tests.server.wire.requests import MESSAGES, OLLAMA, post


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("embedded"))
    box.configure(model=f'path = "{small_gguf()}"\nthreads = 1', context=512)
    yield box
    box.stop()
    box.model.close()


def test_plain_text_is_continued_with_no_template(embedded):
    reply = post(embedded, "/v1/completions", prompt="1, 2, 3, 4,", max_tokens=3, temperature=0).json()
    assert reply["choices"][0]["text"] == " 5,"


def test_a_suffix_is_refused_by_a_model_that_cannot_fill_in_the_middle(embedded):
    assert post(embedded, "/v1/completions", suffix=")").status_code == 400


def test_ollamas_format_holds_the_reply_to_a_schema(embedded):
    reply = post(embedded, OLLAMA, format={"enum": ["on"]}, options={"repeat_penalty": 1.1}).json()
    assert reply["message"]["content"] == '"on"'
    assert reply["eval_duration"] > 0


def test_a_token_limit_beyond_the_window_is_no_fault(embedded):
    assert post(embedded, MESSAGES, max_tokens=32_000, stop_sequences=[" "]).is_success


def test_an_overflow_is_told_with_the_engines_count(embedded):
    response = post(embedded, MESSAGES, messages=[{"role": "user", "content": "word " * 600}])
    assert re.match(r"prompt is too long: 6\d\d tokens > 512 maximum", response.json()["error"]["message"])
