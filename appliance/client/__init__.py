"""The Python API. What this module exports is kept stable; everything else in the package is internal."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from appliance.client.connection import Client
    from appliance.core.errors import ApplianceError
    from appliance.core.events import Event
    from appliance.core.judging import Judgement
    from appliance.core.knowledge import Fact, Facts, Finding, Found, IndexStatus, Passage, Source
    from appliance.core.run import Run, RunSummary
    from appliance.core.tasks import TaskStatus

__all__ = [
    "ApplianceError",
    "Client",
    "Event",
    "Fact",
    "Facts",
    "Finding",
    "Found",
    "IndexStatus",
    "Judgement",
    "Passage",
    "Run",
    "RunSummary",
    "Source",
    "TaskStatus",
]

_MODULES = ("client.connection", "core.errors", "core.knowledge", "core.events")
"""Between them they hold all those names. Most commands need few of them, and each is slow to load."""


def __getattr__(name: str) -> object:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"appliance.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
