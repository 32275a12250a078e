"""Raw prompts, with no chat template."""

import pytest

from appliance.core.chat import ChatRequest, Completion
from appliance.core.errors import UsageError
from tests.inference.dialects.models import each, load, with_markers
from tests.inference.dialects.playing import ROOM, babble, play


def complete(prompt, suffix=None, **options):
    return ChatRequest(completion=Completion(prompt=prompt, suffix=suffix), **options)


@each("qwen-xml")
def test_a_raw_prompt_is_tokenised_as_it_stands(model):
    request = complete("<|im_start|>user\nOnce")
    assert model.speaker.begin(request, ROOM).prompt == model.tokenize("<|im_start|>user\nOnce")
    assert model.speaker.count(request) == len(model.tokenize("<|im_start|>user\nOnce"))


@each("hermes")
def test_a_completion_is_all_text_up_to_a_stop_string(model):
    played = play(model, complete("Once", stop=("END",)), "  upon <think>a</think> <tool_call> END more")
    assert (played.shown, played.thought) == ("  upon <think>a</think> <tool_call> ", "")


@each("gpt-oss")
def test_a_schema_holds_a_completion_without_the_familys_framing(model):
    played = babble(model, complete("Once", json_schema={"enum": ["a", "b"]}), seed=1)
    assert model.text(played.tokens) == played.shown and len(played.shown) == 3


@pytest.mark.parametrize(
    "given", [("a<|im_end|>", "b"), ("<fim_prefix>a<|im_end|><fim_suffix>b<fim_middle>",)], ids=["suffix", "Continue"]
)
def test_a_suffix_is_placed_between_the_tokens_for_filling_in(given):
    model = with_markers(None, ["<|im_end|>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"], [], "coder")
    prompt = model.speaker.begin(complete(*given), ROOM).prompt
    assert model.text(prompt) == "<|fim_prefix|>a<|im_end|><|fim_suffix|>b<|fim_middle|>"
    assert sum(map(model.is_marker, prompt)) == 3


@pytest.mark.parametrize(
    ("request_", "cause"), [(complete("a", "b"), "no fill-in-the-middle"), (complete(""), "empty")]
)
def test_a_completion_that_cannot_be_made_is_refused(request_, cause):
    with pytest.raises(UsageError, match=cause):
        load("hermes").speaker.begin(request_, ROOM)
