"""Plans against llama.cpp's own reports, on a device that it takes for a GPU."""

from pathlib import Path

import llama_cpp
import pytest

from appliance.core.config.models import ModelConfig
from appliance.core.errors import ModelError
from appliance.inference.engine import native_log
from appliance.inference.engine.breakdown import memory_use
from appliance.inference.engine.devices import Gpu, find_gpus
from appliance.inference.engine.fitting import fit
from appliance.inference.engine.frames import Load
from appliance.inference.engine.placement import MARGIN
from tests.inference.engine import stand_in_gpu
from tests.inference.engine.rig import BareTurn, Rig, text
from tests.inference.engine.tiny import HEAD, INNER, LAYERS, WIDTH, write_tiny

EXPERT_BYTES = 64 * 3 * INNER * WIDTH * 4
"""Of one layer."""
ROOMY = MARGIN + 2**28


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("experts") / "experts.gguf", "plain", experts=64)


@pytest.fixture
def load(tmp_path):
    """Loads on stand-in cards with this much free."""
    rigs = []

    def load(path, *free, **settings):
        stand_in_gpu.remove_all()
        cards = {f"Card{index}": stand_in_gpu.card(f"Card{index}", size) for index, size in enumerate(free)}
        rigs.append(Rig(path, tmp_path, **{"context": 256, "batch": 64, "devices": list(cards)} | settings))
        rigs[-1].cards = list(cards.values())
        return rigs[-1]

    yield load
    for rig in rigs:
        rig.loaded.resources.close()
    stand_in_gpu.remove_all()


def imagined(path, free, **settings):
    native_log.start()
    return fit(Load(cache=path.parent, model=ModelConfig(path=path, **settings)), [Gpu("GPU0", free)])[1]


def on_gpus(rig):
    return [use for use in memory_use(rig.loaded.context.handle) if use.device]


def reply(rig):
    rig.ask(turn := BareTurn(text(100, 1)))
    return turn.tokens


def test_a_model_that_fits_goes_on_whole_and_takes_what_was_planned(load, tiny, kind):
    rig = load(tiny[kind], ROOMY)
    (use,) = on_gpus(rig)
    assert rig.loaded.device == "Card0, 5 of 5 layers"
    assert use.weights + use.cache + use.working == rig.loaded.plan.gpu_bytes


def test_on_a_small_card_only_experts_stay_behind(load, experts):
    whole = load(experts, ROOMY)
    room = whole.loaded.plan.gpu_bytes - int(1.5 * EXPERT_BYTES)
    small = load(experts, MARGIN + room)
    assert small.loaded.device == "Card0, 5 of 5 layers, the experts of 2 on the CPU"
    assert on_gpus(whole)[0].weights - on_gpus(small)[0].weights == 2 * EXPERT_BYTES
    assert on_gpus(whole)[0].cache == on_gpus(small)[0].cache
    assert small.cards[0].allocated <= room
    assert reply(small) == reply(whole)


def test_pinned_experts_are_read_into_memory_and_not_mapped(load, experts):
    def is_mapped():
        return str(experts) in Path("/proc/self/maps").read_text()

    pinned = load(experts, ROOMY, cpu_expert_layers=2, pin_experts=True)
    assert not is_mapped()
    expected = reply(pinned)
    assert reply(load(experts, ROOMY, cpu_expert_layers=2)) == expected
    assert is_mapped()


def test_a_plan_made_with_no_gpu_is_the_plan_for_one(load, experts):
    room = load(experts, ROOMY).loaded.plan.gpu_bytes - int(2.5 * EXPERT_BYTES)
    real = load(experts, MARGIN + room).loaded.plan
    plan = imagined(experts, MARGIN + room, context=256, batch=64)
    assert (plan.gpu_layers, plan.cpu_expert_layers) == (real.gpu_layers, real.cpu_expert_layers) == (5, 3)
    assert plan.gpu_bytes == pytest.approx(real.gpu_bytes, rel=0.1)


def test_two_cards_share_what_neither_holds_alone(load, experts):
    each = load(experts, ROOMY).loaded.plan.gpu_bytes - int(1.5 * EXPERT_BYTES)
    rig = load(experts, MARGIN + each, MARGIN + each)
    assert rig.loaded.plan.whole
    assert [0 < card.allocated <= each for card in rig.cards] == [True, True]


def test_the_output_counts_as_one_layer_and_an_unused_mtp_layer_as_none(load, tiny, tmp_path):
    with_mtp = load(write_tiny(tmp_path / "mtp.gguf", "hybrid", mtp=True), ROOMY, mtp=False)
    assert with_mtp.loaded.device == "Card0, 5 of 5 layers"
    assert on_gpus(with_mtp)[0].weights == on_gpus(load(tiny["hybrid"], ROOMY))[0].weights


def test_the_mtp_layer_drafts_by_default_only_where_it_pushes_nothing_off_the_card(load, tmp_path):
    path = write_tiny(tmp_path / "mtp.gguf", "hybrid", mtp=True)
    without = load(path, ROOMY, mtp=False)
    expected, just_enough = reply(without), MARGIN + without.loaded.plan.gpu_bytes
    roomy = load(path, ROOMY)
    assert roomy.loaded.drafter is not None
    assert reply(roomy) == expected
    assert load(path, just_enough).loaded.drafter is None
    assert load(path, ROOMY, gpu_layers=0).loaded.drafter is None


def test_zero_layers_opens_no_card(load, tiny):
    rig = load(tiny["plain"], ROOMY, gpu_layers=0)
    reply(rig)
    assert (rig.cards[0].times_opened, rig.cards[0].allocated) == (0, 0)


def test_only_the_named_devices_are_opened(load, tiny):
    rig = load(tiny["plain"], ROOMY, ROOMY, devices=["card1"])
    assert (rig.loaded.device, rig.cards[0].times_opened) == ("Card1, 5 of 5 layers", 0)


def test_a_device_that_is_not_there_is_named_beside_those_that_are(load):
    stand_in_gpu.card("Card0", ROOMY)
    with pytest.raises(ModelError, match=r"names 'CUDA7', but llama.cpp finds .*Card0"):
        find_gpus(["CUDA7"])


def test_a_full_card_is_said_to_be_idle(load, tiny):
    notice = load(tiny["plain"], 2**29).loaded.notice
    assert notice == "Card0 is idle: no layer fits in its 512 MB of free memory"


def test_on_a_gpu_text_is_sent_during_the_next_step_and_none_is_lost(load, tiny):
    rig, turn = load(tiny["plain"], ROOMY, draft=False), BareTurn(text(20, 1))
    id_ = rig.submit(turn, 6)
    sent = []
    while rig.runner.busy:
        rig.runner.step()
        sent.append(len(rig.pieces[id_]) - 1)
    assert sent == [1, 1, 2, 3, 4, 7]
    assert [piece.text for piece in rig.pieces[id_][1:-1]] == [f"{token} " for token in turn.tokens]


def test_a_hybrid_draft_is_taken_back_with_no_copy_to_the_host(load, tiny, monkeypatch):
    undrafted = reply(load(tiny["hybrid"], ROOMY, draft=False))
    rig = load(tiny["hybrid"], ROOMY)
    id_ = rig.submit(turn := BareTurn(text(100, 1), hints=[(token + 1) % 256 for token in undrafted]))
    while not turn.tokens:
        rig.runner.step()
    sizes, size_of = [], llama_cpp.llama_state_seq_get_size_ext
    monkeypatch.setattr(
        llama_cpp, "llama_state_seq_get_size_ext", lambda *given: sizes.append(size := size_of(*given)) or size
    )
    rig.run()
    assert rig.pieces[id_][-1].effort.drafted_tokens > 0
    assert turn.tokens == undrafted
    assert 0 < max(sizes) < 200


@pytest.mark.parametrize(("kind", "full_layers"), [("plain", LAYERS), ("window", LAYERS // 2), ("hybrid", 1)])
def test_only_layers_that_see_the_whole_window_grow_with_it(load, tiny, kind, full_layers):
    short, long = (on_gpus(load(tiny[kind], ROOMY, context=context))[0].cache for context in (2048, 4096))
    assert long - short == 2048 * full_layers * 2 * HEAD * 2


def test_a_quantised_cache_is_planned_smaller(tiny):
    plain, quantised = (imagined(tiny["plain"], ROOMY, context=8192, cache_type=name) for name in ("f16", "q8_0"))
    saved = 8192 * LAYERS * 2 * HEAD * (2 - 34 / 32)
    assert plain.gpu_bytes - quantised.gpu_bytes == pytest.approx(saved, rel=0.1)
