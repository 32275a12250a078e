"""The embedded models of one daemon, kept within a memory budget. Imports no native code."""

import asyncio
import logging
from functools import partial

import psutil

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import ModelError, UsageError
from appliance.inference.engine import frames
from appliance.inference.engine.embedded import EmbeddedModel
from appliance.inference.engine.idle_tuning import IdleTuning
from appliance.inference.engine.placement import GIB, Plan
from appliance.inference.engine.process import GpuLoadError, ModelWorker
from appliance.inference.engine.setups import ask_for_plan, check_files, setup_for

log = logging.getLogger(__name__)

_MB = 2**20
_FURTHER_MARGINS = (GIB, 3 * GIB)
"""What is left free on the GPU, beyond the usual, after one failed load and after two. Then the CPU is used."""


class Pool:
    def __init__(self, home: Home, config: Config) -> None:
        self._home = home
        self._models: dict[str, EmbeddedModel] = {}
        """Those that have left the config stay here, since a run under way may still use one."""
        self._one_load = asyncio.Lock()
        self._unloading: set[asyncio.Task[None]] = set()
        self.idle_tuning = IdleTuning(self._models.values())
        self._config = config
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        before, self._config = self._config, config
        embedded = {name: entry for name, entry in config.models.items() if entry.path}
        for name, entry in embedded.items():
            setup = setup_for(self._home, config, entry)
            if name in self._models:
                self._models[name].change(setup)
            else:
                self._models[name] = EmbeddedModel(name, setup, partial(self._start, name))
        for name in (before.models.keys() & self._models.keys()) - embedded.keys():
            self._unloading.add(task := asyncio.create_task(self._models[name].unload()))
            task.add_done_callback(self._unloading.discard)

    def model(self, name: str) -> EmbeddedModel:
        return self._models[name]

    def check(self, name: str) -> None:
        """Raise `UsageError` if one of its files is missing, is not a GGUF, or is truncated."""
        check_files(setup_for(self._home, self._config, self._config.models[name]))

    def plan(self, name: str) -> Plan:
        """Measured now, in a process of its own. Raises `UsageError` if it alone is over the configured budget."""
        plan = ask_for_plan(setup_for(self._home, self._config, self._config.models[name])).plan
        self._check_budget(name, plan)
        return plan

    async def unload(self) -> None:
        await self.idle_tuning.stop()
        await asyncio.gather(*(model.unload() for model in self._models.values()))

    async def close(self) -> None:
        await self.idle_tuning.stop()
        await asyncio.gather(*(model.close() for model in self._models.values()), *self._unloading)

    async def _start(self, name: str, setup: frames.Load) -> ModelWorker:
        if name not in self._config.models or not self._config.models[name].path:
            raise ModelError(f"model `{name}` was taken out of config.toml")
        try:
            await asyncio.to_thread(check_files, setup)
            async with self._one_load:
                await self.idle_tuning.stop()
                await self._make_room(name, setup)
                return await _start_where_it_works(name, setup)
        except UsageError as error:
            # To a client this is not a fault of its request, and a fallback model may take over.
            raise ModelError(str(error)) from None

    async def _make_room(self, name: str, setup: frames.Load) -> None:
        """Unload other models, the least recently used first, while they are in this one's way."""
        budget = (self._config.engine.memory_mb or 0) * _MB or 0.8 * psutil.virtual_memory().total
        while (others := self._loaded()) or self._config.engine.memory_mb:
            plan = (await asyncio.to_thread(ask_for_plan, setup)).plan
            in_the_way = [model for model, held in others.items() if _share_a_gpu(held, setup)]
            # What a model needs of the box's memory is known only once its share of the GPU is.
            if not in_the_way or _is_as_asked(plan, setup):
                self._check_budget(name, plan)
                if not others or plan.host_bytes + sum(held.host_bytes for held in others.values()) <= budget:
                    return
                in_the_way = list(others)
            await min(in_the_way, key=lambda model: (model.busy, model.last_used)).unload()

    def _loaded(self) -> dict[EmbeddedModel, Plan]:
        return {model: model.plan for model in self._models.values() if model.plan}

    def _check_budget(self, name: str, plan: Plan) -> None:
        # Under the default budget a lone model is always tried, since its weights can be paged in from their file.
        if (budget := self._config.engine.memory_mb) and plan.host_bytes > budget * _MB:
            raise UsageError(
                f"model `{name}` needs about {plan.host_bytes // _MB + 1} MB, and `engine.memory_mb` is {budget}; "
                "raise that, or lower the model's `context`"
            )


def _share_a_gpu(held: Plan, setup: frames.Load) -> bool:
    if setup.model.gpu_layers == 0 or setup.model.devices is None:
        return setup.model.gpu_layers != 0 and bool(held.devices)
    return any(name.lower() in map(str.lower, held.devices) for name in setup.model.devices)


def _is_as_asked(plan: Plan, setup: frames.Load) -> bool:
    """Whether more room on the GPU would change nothing."""
    config = setup.model
    layers = plan.layers if config.gpu_layers is None else min(config.gpu_layers, plan.layers)
    return plan.fits and plan.gpu_layers == layers and plan.cpu_expert_layers <= (config.cpu_expert_layers or 0)


async def _start_where_it_works(name: str, setup: frames.Load) -> ModelWorker:
    """Each attempt has a new process, since a GPU that runs out of memory can abort the one that it is in."""
    attempts = [setup]
    if setup.model.gpu_layers is None:
        reserves = (setup.reserved_gpu_bytes + margin for margin in _FURTHER_MARGINS)
        careful = setup.plainly()
        attempts += [careful.model_copy(update={"reserved_gpu_bytes": reserved}) for reserved in reserves]
        attempts.append(setup.with_model(gpu_layers=0))
    failures: list[GpuLoadError] = []
    for attempt in attempts:
        try:
            worker = await ModelWorker.start(name, attempt)
        except GpuLoadError as error:
            log.warning("model `%s` did not load on the GPU: %s", name, error)
            failures.append(error)
            continue
        if failures:
            worker.notice = f"it has less of the GPU than was planned, since the first load failed: {failures[0]}"
        return worker
    raise ModelError(f"model `{name}` does not load on the GPU with its `gpu_layers`: {failures[0]}")
