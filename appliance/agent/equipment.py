"""Which tools a run gets."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from appliance.core.errors import ApplianceError, NotFoundError, UsageError
from appliance.core.knowledge import Documents, Memories, Passage, Skill
from appliance.core.run import Settings
from appliance.core.tool import Tool

Toolbox = Callable[[str, Settings, Mapping[int, Passage]], Mapping[str, Tool]]
"""Every tool, for the run with this id, these settings and these passages so far."""


@dataclass(frozen=True)
class Equipment:
    toolbox: Toolbox
    documents: Documents
    memory: Memories
    skills: Callable[[], Mapping[str, Skill]]

    async def files_changed(self) -> None:
        """An apply or an undo may have changed facts, which INDEX.md lists."""
        with suppress(ApplianceError, OSError):
            await asyncio.to_thread(self.memory.listing)

    def tools(self, run_id: str, settings: Settings, retrieved: Mapping[int, Passage]) -> Mapping[str, Tool]:
        """A tool with nothing to work on is left out, since each costs tokens in every prompt."""
        tools = self.toolbox(run_id, settings, retrieved)
        if unknown := [name for name in settings.tools or () if name not in tools]:
            raise UsageError(f"there is no tool {unknown[0]!r}; choose from {', '.join(tools)}")
        known = self.documents.names
        if unknown := [name for name in settings.collections or () if name not in known]:
            raise NotFoundError(f"there is no collection {unknown[0]!r}; `appliance index status` shows them")
        if settings.ask and not known:
            raise UsageError("no folder is indexed; add one with `appliance index add NAME DIR`")
        usable = {
            "search_docs": bool(known) and settings.collections != (),
            "load_skill": bool(self.skills()),
            "recall": settings.memory,
            # A run that may change only some paths may not change the memory either.
            "remember": settings.memory and settings.writable is None,
        }
        return {
            name: tools[name]
            for name in (tools if settings.tools is None else settings.tools)
            if usable.get(name, True)
        }
