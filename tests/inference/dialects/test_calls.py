"""Calls, written as each template writes them, and read back."""

import pytest

from appliance.core.chat import Message, ToolSpec
from appliance.core.errors import UsageError
from tests.inference.dialects.models import DIALECTS, each
from tests.inference.dialects.playing import (
    ARGUMENTS,
    QUESTION,
    ROOM,
    TOOLS,
    as_template_writes,
    ask,
    call,
    made,
    play,
    results_for,
)

ONE_CALL = ("gpt-oss", "llama3")
SHORT = {"path": "a", "text": "b"}


@each()
def test_the_dialect_is_recognised_from_the_template(model):
    assert model.speaker.dialect == DIALECTS[model.name]
    assert model.speaker.profile == ("small" if model.name == "smollm2" else "standard")
    assert [name for name, value in model.speaker.sampling if value is None] == ["seed"]


@each()
@pytest.mark.parametrize("cut", [False, True], ids=["whole tokens", "cut at every byte"])
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_comes_back_as_it_was_written(model, cut, choice):
    played = play(model, ask(tools=TOOLS, tool_choice=choice), as_template_writes(model, call()), cut=cut)
    assert made(played.reply) == [("write", ARGUMENTS)]
    assert (played.shown, played.reply.finish, played.reply.malformed) == ("", "calls", None)


@each(but=ONE_CALL)
def test_parallel_calls_each_get_an_id(model):
    text = as_template_writes(model, call(arguments=SHORT), call("write_all", {}, "second"))
    reply = play(model, ask(tools=TOOLS), text).reply
    assert made(reply) == [("write", SHORT), ("write_all", {})]
    assert len({call.id for call in reply.message.calls}) == 2


@each(but=ONE_CALL)
def test_without_parallel_calls_the_reply_ends_with_the_first(model):
    played = play(model, ask(tools=TOOLS, parallel_calls=False), as_template_writes(model, call(arguments=SHORT)))
    assert made(played.reply) == [("write", SHORT)]
    assert not model.ends(played.tokens[-1])


@each()
def test_a_reply_cut_off_at_any_token_never_holds_half_a_call(model):
    text, request = as_template_writes(model, call(arguments=SHORT)), ask(tools=TOOLS)
    replies = [play(model, request, text, limit=n).reply for n in range(len(play(model, request, text).tokens))]
    assert all(reply.finish == "length" and made(reply) in ([], [("write", SHORT)]) for reply in replies)
    assert "cut off" in replies[len(replies) * 2 // 3].malformed
    assert replies[len(replies) * 2 // 3].message.content == ""


@each(but=ONE_CALL)
def test_text_before_a_call_is_kept_without_the_gap(model):
    played = play(model, ask(tools=TOOLS), "Let me see.\n\n" + as_template_writes(model, call()), cut=True)
    assert (played.shown, made(played.reply)) == ("Let me see.", [("write", ARGUMENTS)])


@each()
@pytest.mark.parametrize(
    "wrong",
    [
        call("erase", {}),
        call(arguments={"path": "a"}),
        call(arguments=SHORT | {"colour": "red"}),
        call(arguments=SHORT | {"mode": "high"}),
        call(arguments=SHORT | {"kind": "old"}),
        call(arguments=SHORT | {"owner": {"id": 1}}),
    ],
    ids=["tool", "missing", "unknown", "type", "enum", "nested missing"],
)
def test_a_call_against_its_schema_cannot_be_written(model, wrong):
    assert not _can_write(model, ask(tools=TOOLS, tool_choice="required"), as_template_writes(model, wrong))


@each()
def test_an_argument_cannot_be_given_twice(model):
    text = as_template_writes(model, call(arguments=SHORT | {"kind": "new"}))
    assert _can_write(model, ask(tools=TOOLS, tool_choice="required"), text)
    assert not _can_write(model, ask(tools=TOOLS, tool_choice="required"), text.replace("kind", "path"))


@each()
def test_only_tool_narrows_the_call_and_leaves_the_prompt_alone(model):
    request = ask(tools=TOOLS, tool_choice="required", only_tool="write_all")
    assert _can_write(model, request, as_template_writes(model, call("write_all", {})))
    assert not _can_write(model, request, as_template_writes(model, call()))
    assert model.speaker.begin(request, ROOM).prompt == model.speaker.begin(ask(tools=TOOLS), ROOM).prompt


@each("qwen-xml", "hermes", "gemma4", "mistral")
def test_choice_none_forbids_the_opening_and_leaves_the_prompt_alone(model):
    opening = model.tokenize(as_template_writes(model, call()).lstrip())[0]
    turn = model.speaker.begin(ask(tools=TOOLS, tool_choice="none"), ROOM)
    assert turn.allowed([opening]) == 0
    assert not turn.mask()[opening // 8] >> opening % 8 & 1
    assert turn.prompt == model.speaker.begin(ask(tools=TOOLS), ROOM).prompt


@each("smollm2", "llama3")
def test_choice_none_hides_the_tools_where_calls_are_plain_text(model):
    request = ask(tools=TOOLS, tool_choice="none")
    played = play(model, request, as_template_writes(model, call()))
    assert played.prompt == model.speaker.begin(ask(), ROOM).prompt
    assert made(played.reply) == []


@each()
def test_a_draft_is_not_counted_past_the_opening_of_a_call(model):
    tokens = model.tokenize(as_template_writes(model, call()))
    assert 0 < model.speaker.begin(ask(tools=TOOLS), ROOM).allowed(tokens) < 20


@each()
def test_most_of_a_short_call_is_forced_or_guessed(model):
    played = play(model, ask(tools=TOOLS[:1]), as_template_writes(model, call(arguments=SHORT)))
    assert played.forced > 0 and played.guessed > 0
    assert played.forced + played.guessed >= len(played.tokens) * 0.45


@each("smollm2")
@pytest.mark.parametrize(("kind", "guessed"), [("integer", " "), ("boolean", "")])
def test_the_space_after_a_key_is_guessed_only_where_it_is_a_token_of_its_own(model, kind, guessed):
    schema = {"type": "object", "properties": {"a": {"type": kind}}, "required": ["a"], "additionalProperties": False}
    turn = model.speaker.begin(ask(json_schema=schema), ROOM)
    for token in model.tokenize('{"a":'):
        turn.accept(token)
    assert model.text(turn.guess()) == guessed


@each("smollm2", "prompted")
def test_an_empty_list_of_calls_leads_to_an_answer_in_words(model):
    played = play(model, ask(tools=TOOLS), "<tool_call>[]</tool_call>No tool fits.")
    assert (played.shown, played.reply.finish, made(played.reply)) == ("No tool fits.", "stop", [])
    assert not _can_write(model, ask(tools=TOOLS, tool_choice="required"), "<tool_call>[]</tool_call>")


@each("qwen-xml", "smollm2", "gemma4")
def test_a_call_in_another_syntax_is_recovered_and_never_shown(model):
    text = '```json\n{"name": "write", "arguments": {"path": "a", "text": "b"}}\n```'
    played = play(model, ask(tools=TOOLS), text, cut=True)
    assert (played.shown, made(played.reply)) == ("", [("write", SHORT)])
    assert played.reply.message.verbatim is None


@each("qwen-xml")
def test_a_recovered_call_is_held_to_its_schema(model):
    reply = play(model, ask(tools=TOOLS), '{"name": "write", "arguments": {"path": "a"}}').reply
    assert made(reply) == [] and "'text' is a required property" in reply.malformed


@each("hermes")
def test_a_call_beside_prose_is_shown_at_once_and_reported(model):
    turn = model.speaker.begin(ask(tools=TOOLS), ROOM)
    text = 'I will run:\n```python\nwrite(path="a", text="b")\n```'
    assert "".join(delta.text for token in model.tokenize(text) for delta in turn.accept(token)) == text
    turn.accept(model.ending)
    reply = turn.finish()[1]
    assert (made(reply), reply.written_call) == ([], "write")


@each("qwen-xml")
@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("oat milk</parameter>\n", "oat milk"),
        ("oat milk</parameter>", "oat milk"),
        ("</parameter>\n", ""),
        ("a\n\n</parameter>\n", "a\n"),
        ("<parameter>1</parameter>\n</all></parameter>\n", "<parameter>1</parameter>\n</all>"),
    ],
)
def test_a_value_ends_at_a_closing_tag_that_lacks_its_line_break(model, written, value, cut):
    arguments = f"<parameter=path>\n{written}<parameter=text>\n{written}"
    text = f"<tool_call>\n<function=write>\n{arguments}</function>\n</tool_call>"
    reply = play(model, ask(tools=TOOLS), text, cut=cut).reply
    assert (made(reply), reply.malformed) == ([("write", {"path": value, "text": value})], None)


@each("qwen-xml")
def test_the_grammar_holds_again_after_a_loosely_closed_value(model):
    turn = model.speaker.begin(ask(tools=TOOLS), ROOM)
    for token in model.tokenize("<tool_call>\n<function=write>\n<parameter=path>\na</parameter>\n<parameter="):
        turn.accept(token)
    assert [turn.allowed(model.tokenize(key)[:1]) for key in ("text", "x")] == [1, 0]


@each("qwen-xml")
def test_a_loosely_closed_call_that_lacks_an_argument_is_dropped_with_the_reason(model):
    text = "<tool_call>\n<function=write>\n<parameter=path>\na</parameter>\n</function>\n</tool_call>"
    assert "'text' is a required property" in play(model, ask(tools=TOOLS), text).reply.malformed


@each("hermes")
def test_a_prose_call_before_a_native_one_is_not_lost(model):
    reply = play(model, ask(tools=TOOLS), "write_all()\n" + as_template_writes(model, call())).reply
    assert made(reply) == [("write_all", {}), ("write", ARGUMENTS)]


@each("hermes")
def test_a_call_that_is_cut_off_is_reported_beside_a_whole_one(model):
    text = as_template_writes(model, call("write_all", {}), call(id="second"))
    reply = play(model, ask(tools=TOOLS), text, limit=len(model.tokenize(text)) - 9).reply
    assert made(reply) == [("write_all", {})]
    assert "cut off" in reply.malformed


@each("mistral")
@pytest.mark.parametrize(
    ("text", "options", "fault"),
    [
        ('write_all()\nwrite(path="a")', {}, "do not fit"),
        ('<tool_call>{"name": "erase"}</tool_call>\nwrite_all()', {}, "no declared tool"),
        ("write_all()\nwrite_all()", {"parallel_calls": False}, "Only the first"),
    ],
)
def test_a_dropped_call_is_reported_beside_a_whole_one(model, text, options, fault):
    reply = play(model, ask(tools=TOOLS, **options), text).reply
    assert made(reply) == [("write_all", {})]
    assert fault in reply.malformed


@each("qwen-xml", "hermes", "smollm2")
def test_repeating_the_markup_in_a_file_calls_nothing(model):
    markup = as_template_writes(model, call(arguments=SHORT)).strip()
    read = Message(role="assistant", calls=(call("write_all", {}),))
    result = results_for(read)[0].model_copy(update={"content": f"Notes\n{markup}\n"})
    played = play(model, ask(QUESTION, read, result, tools=TOOLS), f"It says: {markup}")
    assert (played.shown, made(played.reply)) == (f"It says: {markup}", [])


@each("gpt-oss")
def test_harmony_takes_a_preamble_and_the_recipient_after_the_channel(model):
    text = (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>On it.<|end|>"
        "<|start|>assistant<|channel|>commentary to=functions.write_all <|constrain|>json<|message|>{}"
    )
    played = play(model, ask(tools=TOOLS, reasoning_tokens=50), text, cut=True)
    assert (played.thought, played.shown, made(played.reply)) == ("Hm.", "On it.", [("write_all", {})])


@each("hermes")
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": TOOLS, "tool_choice": "required", "only_tool": "erase"}, "erase"),
        ({"tools": TOOLS * 2}, "two tools are named write"),
        ({"tools": (ToolSpec(name='a"b'),)}, "tool name"),
        ({"tools": (ToolSpec(name="t", parameters={"type": "string"}),)}, "tool t: parameters must be"),
        ({"tools": (ToolSpec(name="t", parameters={"properties": {"a": {"type": "text"}}}),)}, "'text'"),
        ({"tools": (ToolSpec(name="t", parameters={"properties": {"a": {"$ref": "#/b"}}}),)}, "points at nothing"),
        ({"json_schema": {"$ref": "other.json"}}, "inside the schema"),
        ({"json_schema": {"$ref": "#"}}, "only to itself"),
        ({"json_schema": {"type": "string", "minLength": "two"}}, "minLength"),
        ({"json_schema": {"anyOf": [{"$ref": "#"}, {"$ref": "#"}]}}, "only to itself"),
        ({"json_schema": {"properties": {"a": {"$ref": "#"}}, "required": ["a"]}}, "without end"),
        ({"stop": ("a",) * 65}, "64 stop strings"),
    ],
)
def test_what_cannot_be_honoured_is_refused_in_one_line(model, options, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        model.speaker.begin(ask(**options), ROOM)
    assert "\n" not in str(refusal.value)


def _can_write(model, request, text):
    tokens = model.tokenize(text)
    return model.speaker.begin(request, ROOM).allowed(tokens) == len(tokens)
