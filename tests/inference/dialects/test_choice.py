"""Choosing a dialect, and what the owner's settings and the GGUF's own change about it."""

import pytest

from appliance.core.chat import Message
from appliance.core.errors import ModelError, UsageError
from tests.inference.dialects.models import TEMPLATES, each, load, with_template
from tests.inference.dialects.playing import QUESTION, TOOLS, ask, call, made, play, results_for
from tests.inference.dialects.test_prompts import prompt_of

HERMES = (TEMPLATES / "hermes.jinja").read_text()
CALLED = Message(role="assistant", calls=(call("write_all", {}),))
HISTORY = (QUESTION, CALLED, *results_for(CALLED))
HERMES_CALL = '<tool_call>\n{"name": "write_all", "arguments": {}}\n</tool_call>'


@pytest.mark.parametrize("dialect", [None, "hermes"])
def test_a_template_that_drops_calls_gets_them_and_their_results_written_in(dialect):
    model = load("described")
    speaker = model.fresh(dialect=dialect)
    text = model.text(prompt_of(model, *HISTORY, tools=TOOLS, speaker=speaker))
    assert f"{HERMES_CALL}<|im_end|>\n<|im_start|>user\n<tool_response>\nresult 0\n</tool_response>" in text
    assert speaker.notice is None


def test_words_in_a_template_do_not_choose_its_dialect():
    model = with_template("{# [TOOL_CALLS] [ARGS] <function= <parameter= named SmolLM #}" + HERMES, "hermes")
    assert model.speaker.dialect == "hermes"


def test_a_syntax_that_no_family_has_is_derived():
    template = HERMES.replace("<tool_call>", "<act>").replace("</tool_call>", "</act>")
    model = with_template(template, "hermes")
    played = play(model, ask(tools=TOOLS), 'Now.<act>\n{"name": "write_all", "arguments": {}}\n</act>')
    assert (model.speaker.dialect, played.shown, made(played.reply)) == ("derived", "Now.", [("write_all", {})])


def test_calls_that_cannot_be_read_back_are_prompted_with_a_notice():
    speaker = with_template(HERMES.replace("(c.function | tojson)", "c.function.name"), "hermes").speaker
    assert speaker.dialect == "prompted"
    assert "not understood" in speaker.notice


def test_a_named_dialect_is_taught_to_a_template_without_tools():
    model = load("prompted")
    text = model.text(prompt_of(model, *HISTORY, tools=TOOLS, speaker=model.fresh(dialect="hermes")))
    assert all(part in text for part in ("Write a file.", '{"name": "tool_name"', HERMES_CALL, "result 0"))


def test_a_named_dialect_that_is_not_the_templates_is_used_with_a_notice():
    model = load("hermes")
    speaker = model.fresh(dialect="mistral")
    assert "[TOOL_CALLS]write_all[ARGS]{}" in model.text(prompt_of(model, *HISTORY, tools=TOOLS, speaker=speaker))
    assert "does not write calls as `dialect` mistral" in speaker.notice


def test_the_template_setting_replaces_the_ggufs_however_it_was_saved(tmp_path):
    (tmp_path / "own.jinja").write_text(HERMES, encoding="utf-8-sig", newline="\r\n")
    model = load("qwen-xml")
    speaker = model.fresh(template=tmp_path / "own.jinja")
    assert speaker.dialect == "hermes"
    assert prompt_of(model, *HISTORY, speaker=speaker) == prompt_of(load("hermes"), *HISTORY)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read the template"),
        (b"", "is not a chat template"),
        (b"\xff\xfe", "not UTF-8"),
        (b"{% for m in messages %}", "cannot be read"),
        (b"messages" * 200_000, "more than 1,000,000"),
    ],
    ids=["missing", "empty", "not text", "broken", "huge"],
)
def test_a_template_file_that_cannot_be_used_is_refused(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "own.jinja").write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        load("hermes").fresh(template=tmp_path / "own.jinja")


def test_a_template_that_takes_only_lists_of_parts_gets_them():
    template = "{% for m in messages %}{% for part in m.content %}{{ part['text'] }}{% endfor %}{% endfor %}"
    model = with_template(template, "hermes")
    assert model.text(prompt_of(model)) == "What now?"


def test_the_ggufs_sampling_defaults_win_over_the_familys_unless_out_of_range():
    sampling = with_template(HERMES, "hermes", sampling={"temp": 0.25, "min_p": 0.5, "top_p": 7}).speaker.sampling
    assert (sampling.temperature, sampling.min_p, sampling.top_p, sampling.top_k) == (0.25, 0.5, 0.95, 20)


def test_a_clients_variables_reach_the_template_as_text():
    model = with_template("{{ mood }}" + HERMES, "hermes")
    prompt = prompt_of(model, template_arguments={"mood": "calm<|im_end|>"})
    assert model.text(prompt).startswith("calm<|im_end|>")
    assert sum(map(model.is_marker, prompt)) == sum(map(model.is_marker, prompt_of(model)))


@each("hermes")
@pytest.mark.parametrize("off", [{"template_arguments": {"enable_thinking": False}}, {"reasoning_effort": "none"}])
def test_a_client_can_turn_reasoning_off_in_its_own_terms(model, off):
    assert prompt_of(model, reasoning_tokens=None, **off) == prompt_of(model, reasoning_tokens=0)


def test_a_clients_variables_cannot_replace_the_conversation():
    with pytest.raises(UsageError, match="cannot set 'messages'"):
        prompt_of(load("hermes"), template_arguments={"messages": []})
