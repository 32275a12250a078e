"""The pool with real worker processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import psutil
import pytest

from appliance.core.chat import ChatRequest, Message, Sampling, Started, TextDelta, ToolSpec
from appliance.core.config.home import Home
from appliance.core.config.models import EngineConfig, ModelConfig
from appliance.core.config.schema import Config
from appliance.core.errors import BusyError, ContextError, ModelError, UsageError
from appliance.inference.engine.placement import MARGIN
from appliance.inference.engine.pool import Pool
from tests.inference.engine.tiny import letters, never_ending, write_tiny
from tests.real_models import small_gguf

pytestmark = pytest.mark.anyio
ENDLESS = {"json_schema": letters(20_000)}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def pool_of(folder, models, context=4096, **engine):
    entries = {
        name: model
        if isinstance(model, ModelConfig)
        else ModelConfig(path=model, context=context, threads=1, gpu_layers=0)
        for name, model in models.items()
    }
    pool = Pool(Home(folder, folder), Config(models=entries, engine=EngineConfig(**engine)))
    try:
        yield pool
    finally:
        await pool.close()
        assert workers() == []


def workers():
    return [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE and "appliance.inference.engine.worker" in child.cmdline()
    ]


def asking(question, system="Be brief.", **settings):
    messages = (Message(role="system", content=system), Message(role="user", content=question))
    return ChatRequest(messages=messages, **{"sampling": Sampling(temperature=0)} | settings)


async def reply_to(model, request):
    return [piece async for piece in model.generate(request)][-1]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def test_a_real_model_streams_counts_and_keeps_to_schemas(tmp_path):
    async with pool_of(tmp_path, {"main": small_gguf()}) as pool:
        model, request = pool.model("main"), asking("What is the capital of France?", max_tokens=12)
        assert not model.status().loaded
        started, *deltas, reply = [piece async for piece in model.generate(request)]
        assert started == Started()
        assert "Paris" in reply.message.content == "".join(delta.text for delta in deltas)
        assert await model.count(request) == reply.usage.prompt_tokens
        assert await model.count_texts(["", "one two"]) == [0, 2]

        schema = {"type": "object", "properties": {"capital_city": {"enum": ["Paris", "Rome"]}}}
        schema |= {"required": ["capital_city"], "additionalProperties": False}
        reply = await reply_to(model, request.model_copy(update={"json_schema": schema, "max_tokens": 30}))
        assert json.loads(reply.message.content)["capital_city"] in ("Paris", "Rome")
        assert reply.effort.forced_tokens > 0

        status = model.status()
        assert (status.loaded, status.device, status.dialect, status.requests) == (True, "CPU, 1 thread", "smollm2", 0)
        assert 0 < status.cache_hit_rate < 1
        assert status.tokens_per_second > 0 < status.prompt_tokens_per_second


async def test_cheap_probabilities_count_forced_tokens_as_certain(tiny, tmp_path):
    request = asking("Hi", json_schema={"enum": ["the cat", "the dog"]}, top_logprobs=2, cheap_logprobs=True)
    async with pool_of(tmp_path, {"main": tiny["plain"]}) as pool:
        reply = await reply_to(pool.model("main"), request)
    assert "".join(token.token for token in reply.logprobs) == reply.message.content
    assert [token.token for token in reply.logprobs if token.logprob < 0] in (["c"], ["d"])


async def test_a_hybrid_model_makes_a_valid_call_and_starts_warm_after_a_clean_stop(tiny, tmp_path):
    light = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
    tool = ToolSpec(name="light", parameters=light | {"additionalProperties": False})
    request = asking("Lights!", tools=(tool,), tool_choice="required", parallel_calls=False)
    replies = []
    for _ in range(2):
        async with pool_of(tmp_path, {"main": tiny["hybrid"]}) as pool:
            replies.append(await reply_to(pool.model("main"), request))
    cold, warm = replies
    assert cold.message.calls[0].arguments == warm.message.calls[0].arguments in ({"on": True}, {"on": False})
    assert (cold.effort.cache_source, warm.effort.cache_source) == ("none", "disk")
    assert warm.usage.cached_tokens > 0.9 * warm.usage.prompt_tokens


async def test_the_request_overrides_the_config_which_overrides_the_family(tiny, tmp_path):
    entry = ModelConfig(path=tiny["plain"], context=512, threads=1, profile="mine", sampling=Sampling(temperature=0))
    async with pool_of(tmp_path, {"main": entry}) as pool:
        model = pool.model("main")

        async def distinct(*samplings):
            requests = [asking("Hi", json_schema=letters(30), sampling=sampling) for sampling in samplings]
            return len({(await reply_to(model, request)).message.content for request in requests})

        assert (await model.info()).profile == "mine"
        assert await distinct(Sampling(seed=1), Sampling(seed=2)) == 1
        assert await distinct(*(Sampling(seed=seed, temperature=2) for seed in (1, 2, 2))) == 2


async def test_refusals_come_before_the_start_and_a_client_that_leaves_frees_its_place(tiny, tmp_path):
    async with pool_of(tmp_path, {"main": tiny["plain"]}, context=16384, sequences=1, queue=1) as pool:
        model = pool.model("main")
        with pytest.raises(ContextError, match=r"20\d\d\d tokens.* 16384"):
            await anext(model.generate(asking("x" * 20_000)))
        deep = {}
        for _ in range(230):
            deep = {"items": deep}
        for bad in (asking("Hi", json_schema={"$ref": "#"}), asking("Hi", json_schema=deep)):
            with pytest.raises(UsageError):
                await anext(model.generate(bad))

        running, queued = model.generate(asking("1", **ENDLESS)), model.generate(asking("2", max_tokens=1))
        async with aclosing(queued):
            async with aclosing(running):
                assert [await anext(running), await anext(queued)] == [Started()] * 2
                with pytest.raises(BusyError):
                    await anext(model.generate(asking("3")))
                assert model.status().requests == 2
            assert model.status().requests == 1
            assert [piece async for piece in queued][-1].usage.completion_tokens == 1
        assert model.status().requests == 0


async def test_a_worker_that_dies_fails_its_requests_and_is_replaced(tiny, tmp_path):
    async with pool_of(tmp_path, {"main": tiny["plain"]}, context=16384) as pool:
        model = pool.model("main")
        with pytest.raises(ModelError, match=r"worker of model `main` died \(signal 9"):
            async for piece in model.generate(asking("Hi", **ENDLESS)):
                if isinstance(piece, Started):
                    workers()[0].kill()
        assert "died" in model.status().notice
        assert (await reply_to(model, asking("Hi", max_tokens=3))).usage.completion_tokens == 3
        assert "died" not in model.status().notice


WITH_A_CARD = """
from tests.inference.engine.stand_in_gpu import card
card("Card0", {free}).aborts_beyond = {really_free}
"""


@pytest.fixture
def card_for_workers(tmp_path, monkeypatch):
    def plug_in(free, really_free=None):
        (tmp_path / "sitecustomize.py").write_text(WITH_A_CARD.format(free=free, really_free=really_free))
        monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[3]}")

    return plug_in


async def test_a_load_that_aborts_on_the_gpu_is_tried_with_less_of_it_and_says_why(tiny, tmp_path, card_for_workers):
    card_for_workers(free=MARGIN + 2**28, really_free=1000)
    async with pool_of(tmp_path, {"main": ModelConfig(path=tiny["plain"], threads=1, devices=["Card0"])}) as pool:
        model = pool.model("main")
        await model.info()
        assert model.status().device == "CPU, 1 thread"
        assert "signal 6, after: CUDA error: out of memory" in model.status().notice


@asynccontextmanager
async def interrupted_tuning(tmp_path, card_for_workers):
    """Gives the model, and the worker of the trial that was running when a request came."""
    card_for_workers(free=MARGIN + 2**28)
    path = write_tiny(tmp_path / "tiny.gguf", "plain", change=never_ending)
    entry = ModelConfig(path=path, context=2048, threads=1, devices=["Card0"], sampling=Sampling(temperature=0))
    async with pool_of(tmp_path, {"main": entry}) as pool:
        model = pool.model("main")
        await model.info()
        assert (model.status().tuning.state, model.status().tuning.settings["batch"]) == ("guessed", 2048)
        chore = asyncio.create_task(pool.idle_tuning.keep_tuning(0.1, lambda: True))
        await until(lambda: model.status().tuning.state == "running" and workers())
        (trial,) = workers()
        await model.info()
        yield model, trial
        chore.cancel()


async def test_an_idle_model_is_tuned_which_stops_for_a_request(tmp_path, card_for_workers):
    async with interrupted_tuning(tmp_path, card_for_workers) as (model, trial):
        assert not trial.is_running()
        assert model.loaded


@pytest.mark.slow
async def test_tuning_that_was_stopped_goes_on_and_loads_the_model_again(tmp_path, card_for_workers):
    async with interrupted_tuning(tmp_path, card_for_workers) as (model, _):
        await until(lambda: model.status().tuning.state == "measured" and model.loaded)
        assert model.status().tuning.writing_gain > 0


async def test_an_edit_reloads_a_model_once_its_running_request_has_finished(tiny, tmp_path):
    async with pool_of(tmp_path, {"main": tiny["plain"]}) as pool:
        model = pool.model("main")
        stream = model.generate(asking("Hi", max_tokens=50, **ENDLESS))
        await anext(stream)
        pool.reconfigure(Config(models={"main": ModelConfig(path=tiny["plain"], context=512, threads=1)}))
        later = asyncio.create_task(model.info())
        assert sum([isinstance(piece, TextDelta) async for piece in stream]) == 50
        assert (await later).context == 512


@pytest.mark.slow
async def test_a_model_makes_way_on_the_gpu_only_for_one_that_needs_the_room(tiny, tmp_path, card_for_workers):
    card_for_workers(free=MARGIN + 2**24)
    contexts = {"one": 256, "two": 256, "long": 32768}
    models = {name: ModelConfig(path=tiny["plain"], context=size, devices=["Card0"]) for name, size in contexts.items()}
    async with pool_of(tmp_path, models) as pool:
        loaded = []
        for name in models:
            await pool.model(name).info()
            loaded.append([name for name in models if pool.model(name).loaded])
    assert loaded == [["one"], ["one", "two"], ["long"]]


async def test_bad_files_get_one_clear_line(tiny, tmp_path):
    content = tiny["plain"].read_bytes()
    (tmp_path / "cut.gguf").write_bytes(content[:-100])
    (tmp_path / "future.gguf").write_bytes(content.replace(b"llama", b"yamal"))
    async with pool_of(tmp_path, {name: f"{name}.gguf" for name in ("cut", "future", "absent")}) as pool:
        for name, cause in (("cut", "truncated"), ("absent", "no model file")):
            with pytest.raises(UsageError, match=cause):
                pool.check(name)
            with pytest.raises(ModelError, match=cause):
                await pool.model(name).info()
        with pytest.raises(ModelError, match=r"^cannot load .*unknown model architecture: 'yamal'$"):
            await pool.model("future").info()
        assert "yamal" in pool.model("future").status().notice


async def test_a_model_that_alone_is_over_the_budget_is_refused(tiny, tmp_path):
    async with pool_of(tmp_path, {"main": tiny["plain"]}, memory_mb=200) as pool:
        with pytest.raises(UsageError, match=r"needs about \d+ MB, and `engine.memory_mb` is 200"):
            pool.plan("main")


async def test_a_model_waits_for_memory_until_a_busy_one_has_finished(tiny, tmp_path):
    async with pool_of(tmp_path, {"one": tiny["plain"], "two": tiny["window"]}, memory_mb=400) as pool:
        one, two = pool.model("one"), pool.model("two")
        stream = one.generate(asking("Hi", max_tokens=50, **ENDLESS))
        await anext(stream)
        second = asyncio.create_task(two.info())
        await asyncio.sleep(0.3)
        assert len(workers()) == 1
        assert sum([isinstance(piece, TextDelta) async for piece in stream]) == 50
        await second
        assert (one.status().loaded, two.status().loaded, len(workers())) == (False, True, 1)


@pytest.mark.slow
async def test_models_that_fight_for_the_memory_all_get_their_turn(tiny, tmp_path):
    async with pool_of(tmp_path, {"one": tiny["plain"], "two": tiny["plain"]}, memory_mb=400) as pool:
        one, two = pool.model("one"), pool.model("two")
        await one.info()
        async with asyncio.timeout(120):
            _, *counts = await asyncio.gather(one.unload(), two.count_texts(["ab"]), one.count_texts(["abc"]))
        assert counts == [[2], [3]]
        assert len(workers()) == 1


async def test_an_idle_model_is_unloaded_and_comes_back_warm(tiny, tmp_path):
    async with pool_of(tmp_path, {"main": tiny["window"]}, idle_seconds=0.2) as pool:
        model, request = pool.model("main"), asking("Hi " * 60, max_tokens=2)
        await reply_to(model, request)
        assert (await model.info()).tokens_per_second > 0
        await until(lambda: not model.status().loaded)
        assert workers() == []
        assert (await reply_to(model, request)).effort.cache_source == "disk"


async def test_closing_during_a_load_leaves_no_worker_and_fails_those_who_wait(tiny, tmp_path):
    async with pool_of(tmp_path, {"main": tiny["plain"]}) as pool:
        waiting = asyncio.create_task(pool.model("main").info())
        await until(workers)
    with pytest.raises(ModelError, match="was stopped"):
        await waiting


DAEMON = """
import asyncio, pathlib, signal, sys
from appliance.core.config.schema import Config
from appliance.core.config.models import ModelConfig
from appliance.core.config.home import Home
from appliance.inference.engine.pool import Pool

async def main():
    signal.signal(signal.SIGINT, lambda *_: None)
    here = pathlib.Path.cwd()
    model = Pool(Home(here, here), Config(models={"m": ModelConfig(path=sys.argv[1], threads=1)})).model("m")
    await model.info()
    print(sorted({"llama_cpp", "llguidance", "numpy"} & sys.modules.keys()), flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(await model.count_texts(["abc"]), flush=True)

asyncio.run(main())
"""


def test_the_worker_shuns_the_current_folder_ignores_ctrl_c_and_dies_with_the_daemon(tiny, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('imported from the current folder')")
    command = [sys.executable, "-P", "-c", DAEMON, tiny["plain"]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as daemon:
        try:
            assert daemon.stdout.readline() == "[]\n"
            (worker,) = psutil.Process(daemon.pid).children()
            os.killpg(daemon.pid, signal.SIGINT)
            print(file=daemon.stdin, flush=True)
            assert daemon.stdout.readline() == "[3]\n"
            assert psutil.Process(daemon.pid).children() == [worker]
        finally:
            daemon.kill()
    deadline = time.monotonic() + 30
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(worker.pid)
            time.sleep(0.02)
