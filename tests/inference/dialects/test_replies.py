"""Text, stop strings and reasoning."""

import pytest

from appliance.inference.dialects.family import named, shipped_text
from tests.inference.dialects.models import DIALECTS, TEMPLATES, each, with_template
from tests.inference.dialects.playing import ROOM, TOOLS, as_template_writes, ask, call, made, play
from tests.inference.dialects.test_prompts import THOUGHTS, answer

reasoners = pytest.mark.parametrize(
    "model",
    [name for name, dialect in DIALECTS.items() if dialect in THOUGHTS],
    indirect=True,
)


@each()
@pytest.mark.parametrize("tools", [(), TOOLS], ids=["no tools", "tools"])
def test_text_cut_at_every_byte_comes_through_whole(model, tools):
    text = 'Voilà 日本 🙂: a < b, {"name": 1} and ```json\n[1]\n``` <tool \n'
    played = play(model, ask(tools=tools), answer(model, text), cut=True)
    assert (played.shown, played.reply.finish, made(played.reply)) == (text, "stop", [])


@each("hermes")
def test_text_is_shown_as_soon_as_it_is_known_to_be_text(model):
    turn = model.speaker.begin(ask(tools=TOOLS, stop=("END",)), ROOM)
    shown = ["".join(delta.text for delta in turn.accept(model.single_bytes[bytes([b])])) for b in b"a ENd<b"]
    assert shown == ["a", "", "", "", " ENd", "<", "b"]
    assert turn.mask() is None and turn.forced() == []


@each("hermes", "smollm2")
@pytest.mark.parametrize("cut", [False, True])
def test_a_stop_string_ends_the_reply_and_is_not_shown(model, cut):
    played = play(model, ask(stop=("never", "re an")), "Here are they, there and back", cut=cut)
    assert (played.shown, played.reply.finish) == ("Here are they, the", "stop")


@pytest.mark.parametrize("model", ["qwen-xml"], indirect=True)
def test_a_stop_string_counts_neither_in_reasoning_nor_in_a_call(model):
    text = THOUGHTS["qwen-xml"] + as_template_writes(model, call())
    assert len(made(play(model, ask(tools=TOOLS, stop=("Hm", "\n"), reasoning_tokens=50), text).reply)) == 1


@each("hermes")
def test_a_reply_that_is_cut_short_gives_up_what_it_held(model):
    played = play(model, ask(stop=("abc",)), "xabc", cut=True, limit=3)
    assert (played.shown, played.reply.finish) == ("xab", "length")


@reasoners
@pytest.mark.parametrize("bound", [{}, {"json_schema": {"enum": [12, 34]}}], ids=["free", "schema"])
def test_reasoning_is_kept_apart(model, bound):
    text = THOUGHTS[model.speaker.dialect] + answer(model, "12")
    played = play(model, ask(reasoning_tokens=50, **bound), text, cut=True)
    assert (played.thought, played.shown, played.reply.finish) == ("Hm.", "12", "stop")


@reasoners
@pytest.mark.parametrize("limits", [{"reasoning_tokens": 20}, {"reasoning_tokens": 999, "max_tokens": 40}])
def test_reasoning_is_closed_for_the_model_when_its_budget_is_spent(model, limits):
    turn = model.speaker.begin(ask(**limits), ROOM)
    for token in model.tokenize(THOUGHTS[model.speaker.dialect].partition("Hm.")[0].rstrip("\n")):
        turn.accept(token)
    letter = model.single_bytes[b"a"]
    assert turn.allowed([model.ending]) == 0
    assert turn.allowed([letter] * 30) == 20
    while not turn.forced():
        turn.accept(letter)
    assert turn.allowed([letter]) == 0
    sentence = "" if "max_tokens" in limits else "\n\n" + shipped_text("reasoning-cutoff.txt")
    assert model.text(turn.forced()) == sentence + THOUGHTS[model.speaker.dialect].partition("Hm.")[2]
    for token in turn.forced() + model.tokenize(answer(model, "Yes")):
        turn.accept(token)
    message = turn.finish()[1].message
    assert (message.reasoning, message.content) == ("a" * 20, "Yes")


@each("qwen-xml")
def test_reasoning_leaves_half_of_a_nearly_full_context(model):
    request = ask(reasoning_tokens=999)
    turn = model.speaker.begin(request, model.speaker.count(request) + 30)
    assert turn.allowed([model.single_bytes[b"a"]] * 30) == 15


@reasoners
def test_a_required_call_may_follow_reasoning(model):
    text = THOUGHTS[model.speaker.dialect] + as_template_writes(model, call())
    played = play(model, ask(tools=TOOLS, tool_choice="required", reasoning_tokens=50), text)
    assert (played.thought, len(made(played.reply))) == ("Hm.", 1)


def opened(model):
    return THOUGHTS[model.speaker.dialect].partition("Hm.")[0] + "Hm."


@reasoners
def test_a_call_ends_the_reasoning_and_so_outlasts_its_budget(model):
    played = play(model, ask(tools=TOOLS, reasoning_tokens=40), opened(model) + as_template_writes(model, call()))
    assert (played.thought, played.shown, len(made(played.reply))) == ("Hm.", "", 1)
    assert played.forced > 0


@each("qwen-xml")
def test_reasoning_may_talk_about_a_calls_opening(model):
    played = play(model, ask(tools=TOOLS, reasoning_tokens=99), "No <tool_call> is needed.\n</think>\n\nYes")
    assert (played.thought, played.shown) == ("No <tool_call> is needed.", "Yes")


@each("qwen-xml", "hermes")
def test_a_second_closing_marker_is_not_shown(model):
    played = play(model, ask(reasoning_tokens=99), THOUGHTS[model.speaker.dialect] + "Yes.</think>")
    assert played.shown == "Yes."


@each("qwen-xml")
def test_a_thought_that_runs_on_past_its_budget_is_no_part_of_the_answer(model):
    turn = model.speaker.begin(ask(reasoning_tokens=1), ROOM)
    turn.accept(model.single_bytes[b"a"])
    for token in turn.forced() + model.tokenize("Wait.\n</think>\n\nYes"):
        turn.accept(token)
    message = turn.finish()[1].message
    assert (message.reasoning, message.content) == ("a\nWait.", "Yes")


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("gemma4", "One.<|channel>thought\nHm.\n<channel|>Two."),
        (
            "gpt-oss",
            "<|channel|>commentary<|message|>One.<|end|><|start|>assistant<|channel|>analysis<|message|>Hm.<|end|>"
            "<|start|>assistant<|channel|>final <|constrain|>json<|message|>Two.",
        ),
    ],
    indirect=["model"],
)
@pytest.mark.parametrize("tools", [(), TOOLS], ids=["no tools", "tools"])
def test_reasoning_after_some_text_leaves_no_marker_in_the_answer(model, text, tools):
    played = play(model, ask(tools=tools, reasoning_tokens=99), text, cut=True)
    assert (played.thought, played.shown) == ("Hm.", "One.\n\nTwo.")


@pytest.mark.parametrize("bound", [{}, {"json_schema": {"type": "integer"}}], ids=["free", "grammar"])
def test_a_token_that_the_models_file_suppresses_cannot_be_drawn(model_with_suppressed_seven, bound):
    model = model_with_suppressed_seven
    turn, seven, eight = model.speaker.begin(ask(**bound), ROOM), model.single_bytes[b"7"], model.single_bytes[b"8"]
    assert [turn.allowed([token]) for token in (seven, eight)] == [0, 1]
    assert [turn.mask()[token // 8] >> token % 8 & 1 for token in (seven, eight)] == [0, 1]


@pytest.fixture(scope="module")
def model_with_suppressed_seven():
    return with_template((TEMPLATES / "gemma4.jinja").read_text(), "gemma4", suppressed="7")


@pytest.mark.parametrize(("billions", "reasons", "penalty"), [(1.9, False, 1.5), (4.2, True, None)])
def test_qwens_smallest_models_are_run_as_their_makers_advise(billions, reasons, penalty):
    advice = named("qwen-xml").advice_for(int(billions * 1e9))
    assert (advice.reasons, advice.sampling.presence_penalty) == (reasons, penalty)


@pytest.mark.parametrize("model", ["qwen-xml"], indirect=True)
def test_a_spelt_marker_does_not_close_reasoning(model):
    turn = model.speaker.begin(ask(reasoning_tokens=50), ROOM)
    for byte in b"a</think>b":
        turn.accept(model.single_bytes[bytes([byte])])
    assert turn.finish()[1].message.reasoning == "a</think>b"


@each("smollm2")
def test_a_small_model_must_be_sure_before_it_calls(model):
    turn = model.speaker.begin(ask(tools=TOOLS), ROOM)
    ((token, bias),) = turn.bias().items()
    assert model.text([token]) == "<" and bias < 0
    turn.accept(token)
    assert not turn.bias()
    assert not model.speaker.begin(ask(), ROOM).bias()
    assert not model.speaker.begin(ask(tools=TOOLS, tool_choice="required"), ROOM).bias()
