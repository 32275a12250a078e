"""Tuning the daemon's models while nobody needs them."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from time import monotonic

import psutil

from appliance.core.chat import Tuning
from appliance.core.errors import ApplianceError
from appliance.inference.engine.embedded import EmbeddedModel
from appliance.inference.engine.frames import Load
from appliance.inference.engine.setups import ask_for_plan
from appliance.inference.engine.tuning import Search, choices, read_tuning, tune

log = logging.getLogger(__name__)

QUIET_SECONDS = 300


def is_box_quiet() -> bool:
    """Other work would spoil the measurements, and they are kept."""
    return os.getloadavg()[0] < (os.cpu_count() or 1) / 4


def new_search(setup: Load) -> Search:
    """For a device with nothing loaded on it."""
    plan = ask_for_plan(setup).plan
    return Search(plan, choices(setup, plan, psutil.virtual_memory().total))


class IdleTuning:
    def __init__(self, models: Collection[EmbeddedModel]) -> None:
        self._models = models
        self._searches: dict[str, Search] = {}
        """Unfinished ones, by their plan's key."""
        self._tried: dict[str, Load] = {}
        self._running: asyncio.Task[None] | None = None
        self._stopped_at = 0.0

    async def keep_tuning(
        self, quiet_seconds: float = QUIET_SECONDS, is_quiet: Callable[[], bool] = is_box_quiet
    ) -> None:
        while True:
            await asyncio.sleep(quiet_seconds / 10)
            last_used = max([self._stopped_at, *(model.last_used for model in self._models)])
            idle = monotonic() - last_used >= quiet_seconds and not any(model.busy for model in self._models)
            if idle and (model := next(filter(self._is_due, self._models), None)) and is_quiet():
                await self._tune_alone(model)

    async def stop(self) -> None:
        """Returns once the device is free."""
        self._stopped_at = monotonic()
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    def _is_due(self, model: EmbeddedModel) -> bool:
        plan, setup = model.last_plan, model.setup
        if plan is None or not setup.engine.tune or self._tried.get(model.name) == setup:
            return False
        return bool(choices(setup, plan, psutil.virtual_memory().total)) and not read_tuning(setup, plan.tuning_key)

    async def _tune_alone(self, model: EmbeddedModel) -> None:
        began, loaded = self._stopped_at, [other for other in self._models if other.loaded]
        await asyncio.gather(*(other.unload() for other in loaded))
        if self._stopped_at != began or any(other.busy or other.loaded for other in self._models):
            return
        self._running = running = asyncio.create_task(self._tune(model))
        try:
            await asyncio.wait([running])
        finally:
            running.cancel()
        if not running.cancelled():
            running.result()
            for other in loaded:
                with suppress(ApplianceError):
                    await other.info()

    async def _tune(self, model: EmbeddedModel) -> None:
        setup, before = model.setup, model.tuning
        model.tuning = Tuning(state="running", settings=before.settings if before else {})
        try:
            search = await asyncio.to_thread(new_search, setup)
            if not read_tuning(setup, key := search.plan.tuning_key):
                search = self._searches.setdefault(key, search)
                before = await tune(setup, search, lambda line: log.info("tuning `%s`: %s", model.name, line))
                del self._searches[key]
        except (ApplianceError, OSError) as error:
            log.warning("model `%s` could not be tuned: %s", model.name, error)
        finally:
            model.tuning = before
        self._tried[model.name] = setup
