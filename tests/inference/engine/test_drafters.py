"""Drafts from a second model, and from an MTP layer."""

import numpy as np
import pytest

from appliance.core.chat import ChatRequest, Message
from appliance.core.config.models import ModelConfig
from appliance.core.errors import ModelError
from appliance.inference.dialects.speaker import Speaker
from tests.inference.engine.rig import BareTurn, FixedCosts, Rig, text
from tests.inference.engine.tiny import WIDTH, write_tiny
from tests.real_models import larger_gguf, small_gguf

NEXT = np.roll(np.eye(WIDTH), 1, axis=0)


def counting(joining):
    """Weights of a model that counts from 0 to 31 and again. `joining` is how its MTP layer takes its two inputs."""

    def change(name, values):
        if name in ("token_embd.weight", "output.weight"):
            values = np.zeros_like(values)
            values[:WIDTH] = NEXT if name == "output.weight" else np.eye(WIDTH)
        elif name.endswith(("attn_output.weight", "ssm_out.weight", "ffn_down.weight")):
            values = np.zeros_like(values)
        return np.hstack(joining) if "eh_proj" in name else values

    return change


def confident(name, values):
    return values * 5 if name == "output.weight" else values


def test_a_model_drafting_for_itself_is_nearly_always_right(start, tiny, kind, tmp_path):
    undrafted, drafted = BareTurn(text(90, 1)), BareTurn(text(90, 1))
    start(draft=False).ask(undrafted, 40)
    twin = write_tiny(tmp_path / "twin.gguf", kind, change=confident)
    rig = start(draft_model=twin)
    effort = rig.ask(drafted, 40).effort
    assert rig.agrees(drafted, undrafted)
    assert effort.accepted_tokens >= 25


def test_a_drafter_that_is_always_wrong_changes_nothing_and_loses_its_credit(start, kind, tmp_path):
    undrafted, drafted = BareTurn(text(90, 1)), BareTurn(text(90, 1))
    start(draft=False).ask(undrafted, 50)
    rig = start(draft_model=write_tiny(tmp_path / "stranger.gguf", "plain", seed=7))
    rig.ask(drafted, 50)
    assert rig.agrees(drafted, undrafted)
    assert rig.loaded.drafter.hit_rate < 0.3


def test_a_drafter_that_cannot_pay_is_asked_ever_more_rarely(tiny, tmp_path, monkeypatch):
    rig = Rig(tiny["plain"], tmp_path, draft_model=tiny["plain"], costs=FixedCosts(slope=1))
    drafter, asked = rig.loaded.drafter, []
    monkeypatch.setattr(drafter, "guess", lambda job, *_: asked.append(len(job.tokens)) or ([], []))
    rig.ask(BareTurn(text(10, 1)), 130)
    rig.loaded.resources.close()
    assert np.diff(asked).tolist() == [33, 65]


@pytest.mark.slow
def test_with_real_weights_a_small_model_saves_a_larger_one_a_third_of_its_steps(tmp_path):
    """Steps are priced as on a GPU. Where the two replies part, the tokens must be tied within the rounding."""
    request = ChatRequest(messages=(Message(role="user", content="How do I bleed a radiator?"),))
    turns = []
    for settings in ({"draft": False}, {"draft_model": small_gguf()}):
        rig = Rig(larger_gguf(), tmp_path, disk_bytes=0, **settings)
        prompt = Speaker(rig.loaded.model, ModelConfig(path=larger_gguf())).begin(request, 1024).prompt
        turns.append(BareTurn(list(prompt)))
        effort = rig.ask(turns[-1], 120).effort
        rig.loaded.resources.close()
    print(f"{effort.accepted_tokens} of 120 tokens came from {effort.drafted_tokens} guesses")
    assert effort.accepted_tokens >= 40
    assert rig.agrees(turns[1], turns[0])


def test_a_draft_model_of_another_family_is_refused(tiny, tmp_path):
    with pytest.raises(ModelError, match="another vocabulary"):
        Rig(tiny["plain"], tmp_path, context=256, draft_model=small_gguf())


@pytest.mark.parametrize("kind", ["hybrid"])
@pytest.mark.parametrize(
    "joining", [(np.eye(WIDTH), 0 * NEXT), (0 * NEXT, NEXT)], ids=["from the token", "from the hidden state"]
)
def test_an_mtp_layer_is_given_each_hidden_state_with_the_token_after_it(start, tmp_path, joining):
    rig = start(write_tiny(tmp_path / "mtp.gguf", "hybrid", mtp=True, change=counting(joining)), mtp=True)
    effort = rig.ask(turn := BareTurn([200, 201, 202, 203, 0]), 28).effort
    assert turn.tokens == list(range(1, 29))
    assert effort.accepted_tokens == effort.drafted_tokens >= 20


@pytest.mark.parametrize("kind", ["hybrid"])
def test_wrong_mtp_drafts_change_nothing_over_turns_and_beside_other_replies(start, tmp_path):
    path = write_tiny(tmp_path / "mtp.gguf", "hybrid", mtp=True, change=confident)

    def converse(rig):
        first, other = BareTurn(text(600, 1), script={5: [1, 2]}), BareTurn(text(30, 2))
        rig.submit(first, 30)
        rig.ask(other, 10)
        reply = rig.ask(second := BareTurn(first.prompt + first.tokens + text(9, 3)), 20)
        return [first.tokens, other.tokens, second.tokens], reply.effort.drafted_tokens

    undrafted, _ = converse(start(path, draft=False, gpu_layers=0))
    tokens, drafted = converse(start(path, mtp=True, gpu_layers=0))
    assert tokens == undrafted
    assert drafted > 0
