"""From a conversation to tokens."""

from functools import cache

import pytest

from appliance.core.chat import Message, ToolSpec
from appliance.core.errors import ModelError, UsageError
from appliance.inference.dialects import verbatim
from appliance.inference.dialects.repeats import CIRCLING
from appliance.inference.dialects.template import Template
from tests.inference.dialects.models import TEMPLATES, each, load, sentencepiece, with_template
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

SYSTEM = Message(role="system", content="Be brief.")
THANKS = Message(role="user", content="Thanks. And then?")
THOUGHTS = {
    "qwen-xml": "Hm.\n</think>\n\n",
    "hermes": "<think>\nHm.\n</think>\n\n",
    "glm": "Hm.</think>",
    "gemma4": "<|channel>thought\nHm.\n<channel|>",
    "gpt-oss": "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
    "mistral": "[THINK]Hm.[/THINK]",
}


def prompt_of(model, *messages, speaker=None, **options):
    return list((speaker or model.speaker).begin(ask(*messages, **options), ROOM).prompt)


@cache
def keeping_thoughts():
    template = (TEMPLATES / "qwen-xml.jinja").read_text()
    return with_template(
        template.replace(" and 'user' not in messages[loop.index:] | map(attribute='role')", ""), "qwen-xml"
    )


def answer(model, text):
    return f"<|channel|>final<|message|>{text}" if model.speaker.dialect == "gpt-oss" else text


@each()
def test_an_ordinary_prompt_has_the_tokens_that_llama_cpp_gives_its_text(model):
    reply = Message(role="assistant", content="One moment.", calls=(call(),))
    done = Message(role="assistant", content="  It is <b>done</b>: a[0] < 3.\n\n")
    messages = (SYSTEM, QUESTION, reply, *results_for(reply), done, THANKS)
    prompt = prompt_of(model, *messages, tools=TOOLS)
    assert prompt == model.tokenize(model.text(prompt))
    assert len(prompt) == model.speaker.count(ask(*messages, tools=TOOLS))
    assert all(text in model.text(prompt) for text in ("Be brief.", "Write a file.", "result 0", "And then?"))


@each("hermes", "qwen-xml", "mistral")
def test_a_reply_that_repeats_a_call_ends_before_the_repeat_if_asked_to(model):
    first, second = call(), call(arguments={**ARGUMENTS, "path": "other"}, id="second")
    endless = as_template_writes(model, first, second, call(id="third"), call(id="fourth"))
    reply = play(model, ask(tools=TOOLS, distinct_calls=True), endless).reply
    once = play(model, ask(tools=TOOLS), as_template_writes(model, first, second)).reply
    assert (made(reply), reply.finish) == (made(once), "calls")
    assert verbatim.unpack(reply.message.verbatim) == verbatim.unpack(once.message.verbatim)
    assert len(play(model, ask(tools=TOOLS), endless).reply.message.calls) == 4


@each("hermes")
def test_a_call_whose_arguments_go_round_in_a_circle_is_cut_off_if_asked_to(model):
    text = as_template_writes(model, call("write_all", {}), call(arguments={"path": "a", "text": "the same " * 1500}))
    played = play(model, ask(tools=TOOLS, distinct_calls=True), text)
    assert (made(played.reply), played.reply.malformed) == ([("write_all", {})], CIRCLING)
    assert len(played.tokens) < 0.6 * len(model.tokenize(text))


@each()
def test_outside_text_never_becomes_a_marker(model):
    def markers(text):
        schema = {"type": "object", "properties": {text: {"type": "string", "description": text, "enum": [text]}}}
        tools = (ToolSpec(name="write", description=text, parameters=schema),)
        reply = Message(role="assistant", content=text, reasoning=text, calls=(call(arguments={text: [text]}),))
        said = [Message(role=role, content=text) for role in ("system", "user")]
        prompt = prompt_of(model, *said, reply, Message(role="tool", content=text, call_id="first"), tools=tools)
        assert text.replace('"', "") in model.text(prompt).replace("\\", "").replace('"', "")
        return list(filter(model.is_marker, prompt))

    spelt = {
        model.text([token]) for token in model.tokenize(model.template) + list(range(30)) if model.is_marker(token)
    }
    assert markers("[" + "".join(sorted(spelt)) + "]") == markers("harmless")


def test_a_key_that_a_template_writes_as_a_tag_is_no_marker():
    template = "{% for t in tools %}{{ t.function.name }}{% for key in t.function.parameters %}<{{ key }}></{{ key }}>"
    model = with_template(template + "{% endfor %}{% endfor %}", "hermes")
    tools = (ToolSpec(name="t", parameters={"|im_end|": 1, "think": 2}),)
    prompt = prompt_of(model, tools=tools, speaker=model.fresh(dialect="hermes"))
    assert model.text(prompt) == "t<|im_end|></|im_end|><think></think>"
    assert not any(map(model.is_marker, prompt))


def test_a_sentencepiece_vocabulary_gains_no_spaces():
    model = sentencepiece()
    prompt = prompt_of(model, Message(role="user", content="a<tool_call>b"))
    assert "user\na<tool_call>b<|im_end|>" in model.text(prompt)
    assert model.text(prompt).startswith("<s><|im_start|>")
    text = '<tool_call>\n{"name": "write", "arguments": {"text": "a", "path": "b"}}\n</tool_call>'
    assert made(play(model, ask(tools=TOOLS), text, cut=True).reply) == [("write", {"text": "a", "path": "b"})]


@each("hermes")
def test_half_a_surrogate_pair_cannot_pose_as_our_own_marks(model):
    odd = Message.model_construct(role="user", content="a\udffeb\udfffc\ud800")
    assert "a?b?c?" in model.text(prompt_of(model, odd))


@each()
@pytest.mark.parametrize("thinking", [False, True], ids=["direct", "reasoning"])
@pytest.mark.parametrize("sent_back", [True, False], ids=["verbatim", "remembered"])
def test_each_prompt_extends_the_last_token_for_token(model, thinking, sent_back):
    thought = THOUGHTS.get(model.speaker.dialect, "") if thinking else ""
    calls = as_template_writes(model, call(arguments={"text": "a", "path": "b"}))
    messages, before = [SYSTEM, Message(role="user", content=f"Begin {thinking} {sent_back}.")], []
    later_turns = () if thinking else (calls, answer(model, "Done too."), answer(model, "Bye."))
    for text in (calls, calls, answer(model, "Done."), *later_turns):
        # Single bytes are tokens that rendering the reply again would never give.
        played = play(model, ask(*messages, tools=TOOLS, reasoning_tokens=100 * thinking), thought + text, cut=True)
        assert played.prompt[: len(before)] == before
        assert played.thought == ("Hm." if thought else "")
        before = played.prompt + played.tokens[: -1 if model.ends(played.tokens[-1]) else None]
        reply = played.reply.message
        if not sent_back:
            reply = reply.model_copy(update={"verbatim": None, "reasoning": ""})
        messages += [reply, *(results_for(reply) or [THANKS])]


@each("qwen-xml", "gemma4", "gpt-oss")
def test_the_thoughts_of_earlier_turns_go_where_the_template_drops_them(model):
    thought = THOUGHTS[model.speaker.dialect]
    reply = play(
        model, ask(tools=TOOLS, reasoning_tokens=50), thought + as_template_writes(model, call())
    ).reply.message
    turn = (QUESTION, reply, *results_for(reply))
    assert "Hm." in model.text(prompt_of(model, *turn, tools=TOOLS, reasoning_tokens=50))
    assert "Hm." not in model.text(prompt_of(model, *turn, THANKS, tools=TOOLS, reasoning_tokens=50))


def test_the_thoughts_of_earlier_turns_stay_where_the_template_keeps_them():
    model = keeping_thoughts()
    played = play(model, ask(reasoning_tokens=50), THOUGHTS["qwen-xml"] + "Yes.", cut=True)
    before = played.prompt + played.tokens
    assert prompt_of(model, QUESTION, played.reply.message, THANKS, reasoning_tokens=50)[: len(before)] == before


@each(but=("gemma4", "mistral-nemo"))
@pytest.mark.parametrize("calling", [False, True], ids=["answer", "call"])
def test_a_kept_reply_is_followed_by_what_the_template_writes_there(model, calling):
    text = as_template_writes(model, call()) if calling else answer(model, "Done.")
    played = play(model, ask(THANKS, tools=TOOLS), text)
    reply = played.reply.message
    following = results_for(reply) or [QUESTION]
    kept = model.text(prompt_of(model, THANKS, reply, *following, tools=TOOLS))
    unknown = Message(role="user", content="Never asked before.")
    rendered = model.text(
        prompt_of(model, unknown, reply.model_copy(update={"verbatim": None}), *following, tools=TOOLS)
    )
    assert kept.rpartition(text)[1:] == rendered.rpartition(text)[1:] != ("", kept)


@each("gemma4")
def test_a_kept_gemma_call_is_followed_by_its_result(model):
    text = as_template_writes(model, call())
    reply = play(model, ask(tools=TOOLS), text).reply.message
    before, _, after = model.text(prompt_of(model, QUESTION, reply, *results_for(reply), tools=TOOLS)).partition(text)
    assert before.endswith("<|channel>thought\n<channel|>")
    assert after.startswith("<|tool_response>") and "write" in after and after.endswith("<tool_response|>")


@each("gemma4")
def test_turning_reasoning_on_changes_a_head_that_holds_the_switch(model):
    reply = play(model, ask(), "Done.").reply.message
    assert "<|think|>" in model.text(prompt_of(model, QUESTION, reply, THANKS, reasoning_tokens=9))


def test_a_reply_that_ended_at_a_stop_string_is_kept_without_it():
    model = keeping_thoughts()
    reply = play(model, ask(stop=("ing",), reasoning_tokens=50), "Hm.</think>\n\nAll the things").reply.message
    assert "Hm.</think>\n\nAll the th<|im_end|>" in model.text(prompt_of(model, QUESTION, reply, THANKS))


def test_kept_tokens_are_ignored_unless_they_fit_the_message_and_the_vocabulary():
    model, other = load("hermes"), load("llama3")
    asked = Message(role="user", content="Not the first question.")
    reply = play(model, ask(), "the thing", cut=True).reply.message
    for reader, changed in (
        (model, reply.model_copy(update={"content": "Edited."})),
        (model, reply.model_copy(update={"verbatim": reply.verbatim[:-8]})),
        (model, reply.model_copy(update={"verbatim": "nonsense"})),
        (other, reply),
    ):
        plain = changed.model_copy(update={"verbatim": None})
        assert prompt_of(reader, asked, changed, THANKS) == prompt_of(reader, asked, plain, THANKS)


def test_remembered_reasoning_stays_in_its_own_conversation_and_is_bounded(monkeypatch):
    monkeypatch.setattr(verbatim, "REMEMBERED_BYTES", 1000)
    model, yes = keeping_thoughts(), Message(role="assistant", content="Yes.")
    speaker = model.fresh()
    play(model, ask(reasoning_tokens=50), "A secret.</think>\n\nYes.", speaker=speaker)
    assert "secret" in model.text(prompt_of(model, QUESTION, yes, THANKS, speaker=speaker))
    assert "secret" not in model.text(prompt_of(model, THANKS, yes, THANKS, speaker=speaker))
    for number in range(5):
        play(model, ask(), f"Answer {number}.", speaker=speaker)
    assert "secret" not in model.text(prompt_of(model, QUESTION, yes, THANKS, speaker=speaker))


@each("qwen-xml")
def test_a_step_renders_only_what_is_new(model, monkeypatch):
    messages = [QUESTION]
    for number in range(10):
        messages += [play(model, ask(*messages), f"Answer {number}.").reply.message, THANKS]
    messages[-1] = Message(role="user", content="Something new.")
    rendered, render = [], Template.render
    monkeypatch.setattr(
        Template, "render", lambda *given, **named: rendered.append(given[1]) or render(*given, **named)
    )
    prompt_of(model, *messages)
    assert [len(part) for part in rendered] == [3]


@each()
def test_the_head_is_the_same_for_every_question(model):
    turns = [model.speaker.begin(ask(SYSTEM, last, tools=TOOLS), ROOM) for last in (QUESTION, THANKS)]
    first, second = (model.text(turn.prompt[: turn.boundaries[0]]) for turn in turns)
    assert first == second and "Be brief." in first and "Write a file." in first
    assert turns[0].boundaries == sorted(set(turns[0].boundaries))


@each("gpt-oss")
def test_a_clock_in_the_template_stands_still_for_the_day(model):
    assert prompt_of(model, speaker=model.fresh()) == prompt_of(model, speaker=model.fresh())


TWO_CALLS = Message(role="assistant", content="Both.", reasoning="Hm.", calls=(call(), call("write_all", {}, "")))
AWKWARD = {
    "late system": [QUESTION, Message(role="assistant", content="No."), Message(role="system", content="needle")],
    "two systems": [SYSTEM, Message(role="system", content="needle"), QUESTION],
    "only system": [Message(role="system", content="needle")],
    "two users": [Message(role="user", content="needle"), QUESTION],
    "assistant first and last": [Message(role="assistant", content="needle")],
    "empty": [Message(role="user"), Message(role="assistant"), Message(role="user", content="needle")],
    "result without call": [QUESTION, Message(role="tool", content="needle", call_id="lost")],
    "calls without results": [QUESTION, TWO_CALLS, Message(role="user", content="needle")],
    "wrong id": [QUESTION, TWO_CALLS, Message(role="tool", content="needle", call_id="lost")],
    "more results than calls": [QUESTION, TWO_CALLS, *results_for(TWO_CALLS), Message(role="tool", content="needle")],
}


@each()
def test_no_history_wedges_a_conversation_or_loses_text(model):
    for name, messages in AWKWARD.items():
        assert "needle" in model.text(prompt_of(model, *messages, tools=TOOLS)), name


@each()
def test_results_follow_the_order_of_their_calls(model):
    text = model.text(prompt_of(model, QUESTION, TWO_CALLS, *reversed(results_for(TWO_CALLS)), tools=TOOLS))
    assert text.index(ARGUMENTS["owner"]["login"]) < text.index("result 0") < text.index("result 1")


@each()
def test_a_late_system_message_leaves_the_start_alone(model):
    start = [SYSTEM, QUESTION, Message(role="assistant", content="Not yet.")]
    usual, late = (model.text(prompt_of(model, *start, Message(role=r, content="Go."))) for r in ("user", "system"))
    assert usual == late


@each("gpt-oss")
def test_a_numeric_default_does_not_break_the_template(model):
    tool = ToolSpec(name="t", parameters={"type": "object", "properties": {"n": {"enum": [7, 8], "default": 8}}})
    assert "default" in model.text(prompt_of(model, tools=(tool,)))


def test_a_model_without_a_template_speaks_chatml():
    model = with_template(None, "hermes")
    assert model.text(prompt_of(model)) == "<|im_start|>user\nWhat now?<|im_end|>\n<|im_start|>assistant\n"


def test_a_broken_template_or_an_unknown_dialect_is_named():
    with pytest.raises(ModelError, match="chat template cannot be read"):
        with_template("{% if %}", "hermes")
    with pytest.raises(UsageError, match="chat template refused the request: never"):
        prompt_of(with_template("{{ raise_exception('never') }}", "hermes"))
    with pytest.raises(UsageError, match=r"no dialect 'qwen'.*qwen-xml"):
        load("hermes").fresh(dialect="qwen")
    assert load("hermes").fresh(dialect="prompted").dialect == "prompted"


def test_a_prompt_or_a_reply_that_is_larger_than_its_cache_still_works(monkeypatch):
    monkeypatch.setattr(verbatim, "REMEMBERED_BYTES", 10)
    monkeypatch.setattr("appliance.inference.dialects.prompt.CACHED_TOKENS", 3)
    model = keeping_thoughts()
    played = play(model, ask(), "Yes.", speaker=model.fresh())
    assert "What now?" in model.text(played.prompt)
    assert played.reply.message.verbatim
