"""The embedded models of one daemon, kept within a memory budget. Imports no native code."""

import asyncio
from functools import partial
from pathlib import Path

import psutil

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import ModelError, NotFoundError, UsageError
from appliance.inference.engine import frames
from appliance.inference.engine.embedded import EmbeddedModel
from appliance.inference.engine.header import read_header
from appliance.inference.engine.process import ModelWorker

_MB = 2**20
_WORKER_BYTES = 256 * _MB
"""The interpreter, the vocabulary and the compute buffers."""
_CHECKPOINT_BYTES = 1024 * _MB


class Pool:
    def __init__(self, home: Home, config: Config) -> None:
        self._home = home
        self._models: dict[str, EmbeddedModel] = {}
        """Those that have left the config stay here, since a run under way may still use one."""
        self._needs: dict[str, int] = {}
        self._one_load = asyncio.Lock()
        self._unloading: set[asyncio.Task[None]] = set()
        self._config = config
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        before, self._config = self._config, config
        embedded = {name: entry for name, entry in config.models.items() if entry.path}
        for name, entry in embedded.items():
            assert entry.path
            template = entry.template and (self._home.data / entry.template.expanduser()).absolute()
            setup = frames.Load(
                path=(self._home.data / entry.path.expanduser()).absolute(),
                cache=self._home.prompt_cache.absolute(),
                model=entry.model_copy(update={"template": template}),
                engine=config.engine,
            )
            if name in self._models:
                self._models[name].change(setup)
            else:
                self._models[name] = EmbeddedModel(name, setup, partial(self._start, name))
        for name in (before.models.keys() & self._models.keys()) - embedded.keys():
            self._unloading.add(task := asyncio.create_task(self._models[name].unload()))
            task.add_done_callback(self._unloading.discard)

    def model(self, name: str) -> EmbeddedModel:
        if name not in self._models:
            raise NotFoundError(f"there is no embedded model named `{name}`")
        return self._models[name]

    def check(self, name: str) -> None:
        """Raise `UsageError` if the file is missing, not a GGUF, truncated, or over the configured budget."""
        self._need(name)

    async def close(self) -> None:
        await asyncio.gather(*(model.close() for model in self._models.values()), *self._unloading)

    def _path(self, name: str) -> Path:
        path = self._config.models[self.model(name).name].path
        assert path is not None
        return (self._home.data / path.expanduser()).absolute()

    def _need(self, name: str) -> int:
        header = read_header(self._path(name))
        need = header.size + header.cache_bytes(self._config.models[name].context) + _WORKER_BYTES
        if header.number("ssm.state_size") or header.number("attention.sliding_window"):
            need += min(header.size // 2, _CHECKPOINT_BYTES)
        # Under the default budget a lone model is always tried, since most of it may go to a GPU.
        if (budget := self._config.engine.memory_mb) and need > budget * _MB:
            raise UsageError(
                f"model `{name}` needs about {need // _MB + 1} MB, and `engine.memory_mb` is {budget}; "
                "raise that, or lower the model's `context`"
            )
        return need

    async def _start(self, name: str, load: frames.Load) -> ModelWorker:
        if name not in self._config.models or not self._config.models[name].path:
            raise ModelError(f"model `{name}` was taken out of config.toml")
        try:
            self._needs[name] = await asyncio.to_thread(self._need, name)
        except UsageError as error:
            # To a client this is not a fault of its request, and a fallback model may take over.
            raise ModelError(str(error)) from None
        async with self._one_load:
            await self._make_room(self._needs[name])
            return await ModelWorker.start(name, load)

    async def _make_room(self, need: int) -> None:
        budget = (self._config.engine.memory_mb or 0) * _MB or 0.8 * psutil.virtual_memory().total
        while loaded := [model for model in self._models.values() if model.loaded]:
            if need + sum(self._needs[model.name] for model in loaded) <= budget:
                return
            await min(loaded, key=lambda model: (model.busy, model.last_used)).unload()
