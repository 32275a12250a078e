"""The rule for a GPU, on any device. `start` compares all logits with cold ones."""

import ctypes
import re

import llama_cpp
import pytest

from appliance.inference.engine import native_log
from appliance.inference.engine.copy_prices import CopyPrices
from tests.inference.engine.rig import BareTurn, text

pytestmark = pytest.mark.usefixtures("early_packing")


def go_on(rig, turn, seed):
    rig.disk.flush()
    return rig.ask(BareTurn(turn.prompt + turn.tokens + text(5, seed)), 2)


@pytest.mark.parametrize("kind", ["plain"])
@pytest.mark.parametrize(("as_gpu", "cells_read"), [(False, range(560, 600)), (True, range(70, 90))])
def test_by_llama_cpps_own_count_a_long_reply_stops_reading_an_idle_conversation(
    start, monkeypatch, as_gpu, cells_read
):
    monkeypatch.setenv("LLAMA_KV_CACHE_DEBUG", "1")
    rig, said = start(as_gpu=as_gpu, draft=False, gpu_layers=0), []
    listen = llama_cpp.llama_log_callback(lambda level, line, _: said.append(line.decode()))
    llama_cpp.llama_log_set(listen, ctypes.c_void_p())
    try:
        rig.ask(BareTurn(text(500, 1)), 2)
        rig.ask(BareTurn(text(40, 2)), 40)
    finally:
        native_log.loaded()
    assert int(re.findall(r"\], n = +(\d+), used", "".join(said))[-1]) in cells_read


@pytest.mark.parametrize(("prompt", "reply"), [(40, 40), (400, 2)], ids=["a long reply", "a long prompt"])
def test_both_conversations_go_on_unharmed(start, prompt, reply):
    rig, head = start(as_gpu=True, draft=False), text(50, 0)
    rig.ask(idle := BareTurn(head + text(450, 1), [50]), 2)
    rig.ask(running := BareTurn(head + text(prompt, 2), [50]), reply)
    for turn, source in ((running, "memory"), (idle, "disk")):
        later = go_on(rig, turn, 3)
        assert later.effort.cache_source == source
        assert later.usage.cached_tokens >= turn.boundaries[-1]


@pytest.mark.parametrize(
    ("held", "reply", "disk_bytes"),
    [(500, 8, 2**26), (150, 40, 2**26), (500, 40, 0)],
    ids=["beside a short reply", "if it is small", "with no disk cache"],
)
def test_a_conversation_stays_in_memory(start, held, reply, disk_bytes):
    rig = start(as_gpu=True, draft=False, disk_bytes=disk_bytes)
    rig.ask(idle := BareTurn(text(held, 1)), 2)
    rig.ask(BareTurn(text(40, 2)), reply)
    assert go_on(rig, idle, 3).effort.cache_source == "memory"


@pytest.mark.parametrize("kind", ["plain"])
@pytest.mark.parametrize(
    ("copying", "turns", "source"),
    [(10, 1, "none"), (10, 2, "disk"), (0, 1, "disk")],
    ids=["dear", "continued", "cheap"],
)
def test_a_prompt_that_was_asked_once_is_copied_off_the_card_only_if_that_is_cheap(start, copying, turns, source):
    rig = start(as_gpu=True, draft=False, prices=CopyPrices(reading=10, copying=copying))
    for length in (490, 500)[-turns:]:
        rig.ask(idle := BareTurn(text(500, 1)[:length], [0, 0]), 2)
    rig.ask(BareTurn(text(40, 2)), 40)
    assert go_on(rig, idle, 3).effort.cache_source == source
