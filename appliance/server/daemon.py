"""The parts of a running daemon, as its routes reach them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from starlette.types import ASGIApp

from appliance.inference.models import ModelSet
from appliance.knowledge.library import Library
from appliance.knowledge.memory.household import HouseholdMemory
from appliance.runs.service import Runs
from appliance.server.listeners import Listeners
from appliance.server.status import HealthCheck
from appliance.store.keys import Keys
from appliance.store.writer import Writer
from appliance.tasks.scheduler import Scheduler

T = TypeVar("T")


@dataclass(frozen=True)
class Daemon:
    keys: Keys
    writer: Writer
    models: ModelSet
    runs: Runs
    library: Library
    memory: HouseholdMemory
    listeners: Listeners
    mcp: ASGIApp
    scheduler: Scheduler
    diagnose: Callable[[bool], list[HealthCheck]]
    """The argument asks for the slow checks to be made again too."""
    started: float = field(default_factory=time.time)
    _kept: dict[object, Any] = field(default_factory=dict)

    def keeps(self, kind: Callable[[Self], T]) -> T:
        """This daemon's one object of that kind, for what routes remember between requests. It is made at first use."""
        if kind not in self._kept:
            self._kept[kind] = kind(self)
        kept: T = self._kept[kind]
        return kept
