"""Text, stop strings and reasoning."""

import pytest

from tests.inference.dialects.models import DIALECTS, each
from tests.inference.dialects.playing import ROOM, TOOLS, as_template_writes, ask, babble, call, made, play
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
    assert shown == ["a", "", "", "", " ENd", "", "<b"]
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
@pytest.mark.parametrize("bound", [{}, {"pattern": "Yes|No"}], ids=["free", "pattern"])
def test_reasoning_is_kept_apart(model, bound):
    text = THOUGHTS[model.speaker.dialect] + answer(model, "Yes")
    played = play(model, ask(reasoning_tokens=50, **bound), text, cut=True)
    assert (played.thought, played.shown, played.reply.finish) == ("Hm.", "Yes", "stop")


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
    assert model.text(turn.forced()) == THOUGHTS[model.speaker.dialect].partition("Hm.")[2]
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


@pytest.mark.parametrize("model", ["qwen-xml"], indirect=True)
@pytest.mark.parametrize(("after", "calls"), [("", 1), ("\n</think>\n\n", 1), ("\n</think>\n\nNo need.", 0)])
def test_a_call_in_the_reasoning_counts_unless_an_answer_follows(model, after, calls):
    text = f"I will write.\n{as_template_writes(model, call())}{after}"
    assert len(made(play(model, ask(tools=TOOLS, reasoning_tokens=999), text).reply)) == calls


@pytest.mark.parametrize("model", ["qwen-xml"], indirect=True)
def test_a_spelt_marker_does_not_close_reasoning(model):
    turn = model.speaker.begin(ask(reasoning_tokens=50), ROOM)
    for byte in b"a</think>b":
        turn.accept(model.single_bytes[bytes([byte])])
    assert turn.finish()[1].message.reasoning == "a</think>b"


@each("hermes", "smollm2")
def test_a_pattern_holds_the_text(model):
    played = babble(model, ask(pattern="```sh\n[a-c/]{3}é\n```"), seed=1)
    assert played.shown.startswith("```sh\n") and played.shown.endswith("é\n```") and len(played.shown) == 14
    assert played.reply.finish == "stop"


@each("smollm2")
def test_a_small_model_must_be_sure_before_it_calls(model):
    turn = model.speaker.begin(ask(tools=TOOLS), ROOM)
    ((token, bias),) = turn.bias().items()
    assert model.text([token]) == "<" and bias < 0
    turn.accept(token)
    assert not turn.bias()
    assert not model.speaker.begin(ask(), ROOM).bias()
    assert not model.speaker.begin(ask(tools=TOOLS, tool_choice="required"), ROOM).bias()
