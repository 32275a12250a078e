"""Every template that llama.cpp collects: the model writes what its template would, and we must understand it."""

import re

import pytest

from appliance.core.chat import Message, ToolSpec
from appliance.inference.dialects.history import for_template
from appliance.inference.dialects.template import Options, Template
from tests.inference.dialects import makers
from tests.inference.dialects.playing import ARGUMENTS, ROOM, TOOLS, ask, call, made, play, results_for

QUESTION = Message(role="user", content="Show me how.")
THANKS = Message(role="user", content="Thanks.")
# Some templates neither escape a string nor have a way to.
CALLS = (call(arguments=ARGUMENTS | {"text": "a <b> & c,\n\té 日本\n"}), call("write_all", {}, "second"))
FAMILIES = {
    "Qwen3.5-4B": "qwen-xml",
    "Qwen3-Coder": "qwen-xml",
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "qwen-xml",
    "Qwen-Qwen2.5-7B-Instruct": "hermes",
    "Qwen-Qwen3-0.6B": "hermes",
    "ibm-granite-granite-4.1": "hermes",
    "ibm-granite-granite-3.3-2B-Instruct": "granite3",
    "GLM-4.6": "glm",
    "GLM-4.7-Flash": "glm",
    "google-gemma-4-31B-it": "gemma4",
    "openai-gpt-oss-120b": "gpt-oss",
    "mistralai-Ministral-3-14B-Reasoning-2512": "mistral",
    "mistralai-Mistral-Nemo-Instruct-2407": "mistral-nemo",
    "Mistral-Small-3.2-24B-Instruct-2506": "derived",
    "MiniMax-M2": "derived",
    "meta-llama-Llama-3.2-3B-Instruct": "llama3",
    "LFM2.5-8B-A1B": "lfm2",
    "LFM2-8B-A1B": "lfm2",
    "google-gemma-2-2b-it": "prompted",
    "HuggingFaceTB-SmolLM3-3B": "prompted",
}
"""That copy of SmolLM3's template has had its tools taken out."""
WITH_DERIVED_REASONING = [
    "ByteDance-Seed-OSS",
    "Cohere2MoE",
    "GLM-4.6",
    "MiniMax-M2",
    "muse-glimmer",
    "tencent-Hy3",
    "upstage-Solar-Open-100B",
]


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        quick = {*FAMILIES, *WITH_DERIVED_REASONING}
        names = [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in makers.sources()]
        metafunc.parametrize("name", names)


def prompt_of(model, *messages, **options):
    return model.text(model.speaker.begin(ask(*messages, tools=TOOLS, **options), ROOM).prompt)


def as_written(model, reply, **options):
    """The reply as the template shows it later, from where that parts from the prompt up to the model's ending."""
    prompts = (
        prompt_of(model, QUESTION, *later, **options) for later in ((), (reply, *(results_for(reply) or [THANKS])))
    )
    opening, later = (re.findall(r"<[^<>\s]+>|\w+|.", text.rpartition("how.")[2], re.DOTALL) for text in prompts)
    shared = next((n for n, (one, other) in enumerate(zip(opening, later, strict=False)) if one != other), len(opening))
    return until_ending(model, "".join(later[shared:]))


def until_ending(model, text):
    tokens = model.tokenize(text)
    return model.text(tokens[: next((index for index, token in enumerate(tokens) if model.ends(token)), None)])


def play_without_reasoning(model, text, **options):
    """Where the template opens reasoning regardless, the engine closes it before the model writes."""
    request = ask(QUESTION, tools=TOOLS)
    closing = model.text(model.speaker.begin(request, ROOM).forced())
    text = re.sub(r"^\s*(<[\w|:]*think[\w|:]*>\s*)?</[\w|:]*think[\w|:]*>", "", text)
    return play(model, request, closing + text.removeprefix(closing), **options)


def check_calls(model):
    calls = CALLS if "write_all" in as_written(model, Message(role="assistant", calls=CALLS)) else CALLS[:1]
    played = play_without_reasoning(model, as_written(model, Message(role="assistant", calls=calls)))
    assert made(played.reply) == [(call.name, call.arguments) for call in calls]
    assert (played.shown, played.reply.malformed) == ("", None)

    reply = played.reply.message
    kept = prompt_of(model, QUESTION, reply, *results_for(reply))
    rendered = prompt_of(model, THANKS, reply.model_copy(update={"verbatim": None}), *results_for(reply))
    assert "Write a file." in kept and "result 0" in kept
    assert kept.rpartition("日本")[2] == rendered.rpartition("日本")[2]


def test_calls_come_back_as_the_template_writes_them_or_the_owner_is_told(name):
    model = makers.load(name)
    if model.speaker.dialect == "prompted":
        assert "`dialect` or `template`" in model.speaker.notice
    else:
        assert model.speaker.notice is None
        check_calls(model)


@pytest.mark.slow
def test_an_answer_comes_back_without_its_framing(name):
    model = makers.load(name)
    if model.speaker.dialect != "prompted":
        text = as_written(model, Message(role="assistant", content="All done."))
        # Some templates end a past answer with another token than the one at which the model stops.
        text = text.partition("All done.")[0] + "All done." if THANKS.content in text else text
        assert play_without_reasoning(model, text, cut=True).shown.strip() == "All done."


@pytest.mark.slow
def test_calls_come_back_where_the_vocabulary_has_no_tokens_for_their_markers(name):
    model = makers.load(name, markers=False)
    if model.speaker.dialect != "prompted":
        check_calls(model)


@pytest.mark.slow
def test_most_templates_that_take_tools_are_spoken_natively():
    with_tools = [name for name, source in makers.sources().items() if re.search(r"\btools\b|tool_calls", source)]
    prompted = [name for name in with_tools if makers.load(name).speaker.dialect == "prompted"]
    assert len(with_tools) > 60
    assert len(prompted) <= 0.15 * len(with_tools), prompted


@pytest.mark.parametrize(("template", "family"), FAMILIES.items())
def test_well_known_templates_get_their_family(template, family):
    assert makers.load(template).speaker.dialect == family


@pytest.mark.parametrize("template", WITH_DERIVED_REASONING)
def test_derived_reasoning_is_kept_apart(template):
    model = makers.load(template)
    reply = Message(role="assistant", content="Yes.", reasoning="Hm.")
    render, thinking = Template(model.template, "<s>", "</s>").render, Options(thinking=True)
    whole = render(for_template([QUESTION, reply]), (), thinking, opening=False)
    text = whole.removeprefix(render(for_template([QUESTION]), (), thinking))
    played = play(model, ask(QUESTION, reasoning_tokens=9999), until_ending(model, text))
    assert (played.thought, played.shown) == ("Hm.", "Yes.")


@pytest.mark.parametrize("template", ["muse-spark", "MiniMax-M2"])
def test_text_before_a_call_comes_back_without_its_framing(template):
    model = makers.load(template)
    text = as_written(model, Message(role="assistant", content="On it.", calls=CALLS[1:]))
    played = play_without_reasoning(model, text)
    assert (played.shown.strip(), made(played.reply)) == ("On it.", [("write_all", {})])


def test_a_closing_tag_inside_a_line_does_not_end_a_value():
    model = makers.load("MiniMax-M2")
    played = play_without_reasoning(model, as_written(model, Message(role="assistant", calls=(call(),))))
    assert made(played.reply) == [("write", ARGUMENTS)]


def test_tools_that_a_template_cannot_write_are_listed_for_it():
    model = makers.load("NousResearch-Hermes-3-Llama-3.1-8B-tool_use")
    tool = ToolSpec(name="sum", description="Adds.", parameters={"properties": {"terms": {"type": "array"}}})
    assert "Adds." in model.text(model.speaker.begin(ask(tools=(tool,)), ROOM).prompt)


def test_results_bear_the_ids_that_the_model_wrote():
    model = makers.load("Mistral-Small-3.2-24B-Instruct-2506")
    reply = play(model, ask(QUESTION, tools=TOOLS), "[TOOL_CALLS]write_all[CALL_ID]aB3dE6gH9[ARGS]{}").reply.message
    assert reply.verbatim is not None
    assert "[TOOL_RESULTS]aB3dE6gH9" in prompt_of(model, QUESTION, reply, *results_for(reply))


@pytest.mark.parametrize(
    ("template", "options", "told"),
    [
        ("openai-gpt-oss-120b", {"reasoning_tokens": 0}, "Reasoning: low"),
        ("openai-gpt-oss-120b", {"reasoning_tokens": 1024}, "Reasoning: low"),
        ("openai-gpt-oss-120b", {"reasoning_tokens": 20_000}, "Reasoning: high"),
        ("openai-gpt-oss-120b", {"reasoning_tokens": 1024, "reasoning_effort": "medium"}, "Reasoning: medium"),
        ("openai-gpt-oss-120b", {"reasoning_tokens": 1024, "reasoning_effort": "xhigh"}, "Reasoning: high"),
        ("tencent-Hy3", {"reasoning_tokens": 0}, "reasoning_effort:no_think"),
        ("tencent-Hy3", {"reasoning_tokens": 64, "reasoning_effort": "minimal"}, "reasoning_effort:low"),
        ("muse-glimmer", {"reasoning_tokens": 2000}, "Reasoning strength: medium"),
    ],
)
def test_a_template_is_told_the_nearest_effort_that_it_knows(template, options, told):
    assert told in prompt_of(makers.load(template), QUESTION, **options)
