"""Settings on a stand-in card: llama.cpp places and measures for real, and only the speeds are made up."""

import asyncio
import os

import pytest

from appliance.core.config.models import EngineConfig, ModelConfig
from appliance.core.errors import ModelError
from appliance.inference.engine import native_log, tuning
from appliance.inference.engine.devices import find_gpus
from appliance.inference.engine.fitting import fit
from appliance.inference.engine.frames import Load
from appliance.inference.engine.pace import steadied, thinking_budget
from appliance.inference.engine.placement import GIB, MARGIN
from appliance.inference.engine.settling import settle
from appliance.inference.engine.speeds import Speeds, varied_text
from tests.inference.engine import stand_in_gpu
from tests.inference.engine.tiny import write_tiny

ROOMY = MARGIN + 2**28


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    """Its experts take 48 MB."""
    return write_tiny(tmp_path_factory.mktemp("experts") / "experts.gguf", "plain", experts=512)


class Box:
    def __init__(self, path, folder, free, engine=None, **settings):
        model = ModelConfig(path=path, context=2048, threads=1, **settings)
        self.setup = Load(cache=folder / "cache", model=model, engine=engine or EngineConfig())
        self.free, self.trials, self.now = free, [], 0

    @property
    def gpus(self):
        native_log.start()
        stand_in_gpu.card("Card0", self.free)
        return find_gpus(["Card0"]) if self.free else []

    def settled(self):
        return settle(self.setup, self.gpus)

    def search(self):
        plan = self.settled().plan
        return tuning.Search(plan, tuning.choices(self.setup, plan, 64 * GIB))

    def tune(self, prices, seconds=10, search=None):
        async def trial(setup):
            self.trials.append(setup.model)
            self.now += seconds
            reading, writing = prices(setup.model)
            plan = fit(setup, self.gpus)[1]
            return Speeds(device="", notice=None, plan=plan, load_seconds=0, reading=reading, writing=writing)

        return asyncio.run(tuning.tune(self.setup, search or self.search(), print, trial, lambda: self.now))


@pytest.fixture
def small_card(experts, tmp_path):
    yield lambda **settings: Box(experts, tmp_path, MARGIN + 45 * 2**20, **settings)
    stand_in_gpu.remove_all()


def fast_link(model):
    """The cache pays only with pinned experts, and alone each is a loss."""
    together = model.pin_experts and model.expert_cache_mb
    return model.batch * 3, 45 + 5 * model.expert_cache_mb if together else 45 - bool(model.expert_cache_mb) * 9


def test_before_tuning_a_model_gets_a_larger_batch_and_more_sequences_where_they_fit(small_card, experts, tmp_path):
    assert Box(experts, tmp_path, ROOMY).settled().plan.tuning.settings == {"batch": 2048, "sequences": 32}


def test_neither_pushes_anything_off_a_card_that_holds_the_whole_model(small_card, tiny, tmp_path):
    box = Box(tiny["hybrid"], tmp_path, ROOMY)
    box.free = MARGIN + fit(box.setup, box.gpus)[1].gpu_bytes
    plan = box.settled().plan
    assert (plan.whole, plan.tuning.settings) == (True, {"batch": 512, "sequences": 4})


def test_settings_that_pay_only_together_are_found_and_used_from_then_on(small_card):
    box = small_card()
    found = box.tune(fast_link)
    assert found.settings["pin_experts"] and found.settings["batch"] == 2048
    assert found.settings["expert_cache_mb"] == max(model.expert_cache_mb for model in box.trials) > 0
    assert (found.reading_gain, found.writing_gain > 1.5) == (4, True)
    settled = small_card().settled()
    assert settled.setup.model.model_dump(include=set(found.settings)) == found.settings
    assert (settled.plan.tuning.state, settled.plan.tuning.reading_gain) == ("measured", 4)


def test_on_a_slow_link_the_cache_stays_off(small_card):
    found = small_card().tune(lambda model: (model.batch, 20 if model.expert_cache_mb else 45))
    assert found.settings == {"expert_cache_mb": 0, "pin_experts": False, "batch": 2048}


def test_a_key_that_the_owner_set_is_never_tried_and_accuracy_is_never_traded(small_card):
    box = small_card(batch=256, pin_experts=False)
    assert box.tune(fast_link).settings.keys() == {"expert_cache_mb"}
    assert {(model.batch, model.pin_experts, model.cache_type) for model in box.trials} == {(256, False, "f16")}


def test_a_setting_that_does_not_load_is_passed_over(small_card):
    def prices(model):
        if model.pin_experts:
            raise ModelError("out of memory")
        return model.batch, 45

    assert small_card().tune(prices).settings == {"expert_cache_mb": 0, "pin_experts": False, "batch": 2048}


def test_slow_trials_end_within_three_minutes_with_the_best_so_far(small_card):
    box = small_card()
    assert box.tune(fast_link, seconds=50).settings["pin_experts"]
    assert box.now <= 180


def test_a_search_that_was_stopped_goes_on_where_it_was(small_card):
    box = small_card()

    def stopped_at_the_third(model):
        if len(box.trials) == 3:
            raise asyncio.CancelledError
        return fast_link(model)

    with pytest.raises(asyncio.CancelledError):
        box.tune(stopped_at_the_third, search=(search := box.search()))
    box.tune(stopped_at_the_third, search=search)
    assert box.trials[3] == box.trials[2] and box.trials.count(box.trials[0]) == 1


@pytest.mark.parametrize("change", ["model", "card", "context", "damage"])
def test_the_record_is_dropped_when_what_it_was_measured_on_changes(small_card, change):
    (box := small_card()).tune(fast_link, seconds=80)
    assert box.settled().plan.tuning.state == "measured"
    if change == "model":
        os.utime(box.setup.path, (1, 1))
    elif change == "card":
        box.free += 2**20
    elif change == "context":
        box.setup = box.setup.with_model(context=4096)
    else:
        next(box.setup.measured.glob("*.json")).write_text("{")
    assert box.settled().plan.tuning.state == "guessed"


@pytest.mark.parametrize(("without", "repack"), [((70, 11), True), ((70, 13), False)])
def test_on_a_cpu_writing_is_never_traded_for_reading(small_card, tiny, tmp_path, without, repack):
    found = Box(tiny["plain"], tmp_path, 0).tune(lambda model: (40, 12) if model.repack else without)
    assert found.settings == {"repack": repack}


def test_the_reading_prompt_is_long_and_does_not_repeat_itself():
    words = varied_text().split()
    assert len(varied_text()) > 17_000
    assert len(set(zip(words, words[1:], words[2:], strict=False))) > 0.9 * len(words)


def test_a_models_speed_holds_steady_and_recovers_from_a_busy_first_load(tmp_path):
    assert [steadied(pace, tmp_path / "pace") for pace in (4, 10, 11, 5, 9)] == [4, 10, 10, 10, 10]


def test_a_faster_model_may_think_for_longer():
    assert [thinking_budget(pace) for pace in (3, 10, 45, 200)] == [1024, 1024, 4096, 16384]
