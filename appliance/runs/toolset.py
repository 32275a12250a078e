"""Which tools a run gets."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from appliance.agent.subagents import delegation
from appliance.core.config.mcp_servers import PREFIX, server_of, stands_for
from appliance.core.errors import ApplianceError, NotFoundError, UsageError
from appliance.core.knowledge import DOCUMENT_TOOLS, EACH_TOOLS, Documents, Memories, Skill
from appliance.core.rights import Rights
from appliance.core.run import Settings
from appliance.core.tasks import TASK_TOOLS
from appliance.core.tool import Tool

Toolbox = Callable[[str, Settings], Mapping[str, Tool]]
"""Every tool of the box's own, for the run with this id and these settings."""


class Connector(Protocol):
    async def tools(self) -> Mapping[str, Tool]:
        """Raises `ApplianceError` if the server has never said what they are."""


@dataclass(frozen=True)
class Toolset:
    toolbox: Toolbox
    documents: Documents
    memory: Callable[[str | None], Memories]
    """A person's, or the owner's."""
    skills: Callable[[Rights], Mapping[str, Skill]]
    connectors: Mapping[str, Connector]
    rights: Callable[[str | None], Rights]
    """A person's or the owner's, as config.toml stands now."""

    async def files_changed(self, settings: Settings) -> None:
        """An apply or an undo may have changed facts, which INDEX.md lists."""
        with suppress(ApplianceError, OSError):
            await asyncio.to_thread(self.memory(settings.person).listing)

    def check(self, settings: Settings) -> None:
        tools = [*self.toolbox("", settings), delegation.NAME, "ask_each"]
        connectors = self.rights(settings.person).only("mcp", self.connectors)
        for name in settings.tools or ():
            if name not in tools and server_of(name) not in connectors:
                raise UsageError(f"there is no tool {name!r}; choose from {', '.join(tools)}")
        if unknown := [name for name in settings.mcp or () if name not in connectors]:
            raise NotFoundError(f"there is no MCP server {unknown[0]!r} in config.toml or mcp.json")
        known = self.documents.names
        if unknown := [name for name in settings.collections or () if name not in known]:
            raise NotFoundError(f"there is no collection {unknown[0]!r}; `appliance index status` shows them")
        if settings.ask and settings.person and not settings.collections:
            raise UsageError(f"{settings.person} has no collection; `appliance people give` on the box gives one")
        if settings.ask and not known:
            raise UsageError("no folder is indexed; add one with `appliance index add NAME DIR`")

    def servers(self, settings: Settings) -> list[str]:
        """Those that the run could use, so that no other is started."""
        lists = [names for names in (settings.tools, settings.ceiling) if names is not None]
        wanted = self.connectors if settings.mcp is None else settings.mcp
        return [
            name
            for name in self.rights(settings.person).names("mcp", wanted)
            if not (settings.call or settings.ask)
            and (all(name in map(server_of, names) for names in lists) or (settings.mcp and settings.tools != ()))
        ]

    def tools(self, run_id: str, settings: Settings, further: Mapping[str, Tool]) -> dict[str, Tool]:
        """A tool with nothing to work on is left out, since each costs tokens in every prompt."""
        tools = dict(self.toolbox(run_id, settings))
        tools |= {name: tool for name, tool in further.items() if name not in tools}
        has_documents = bool(self.documents.names) and settings.collections != ()
        has_files = not settings.scratch or any(settings.workspace.glob("*")) or settings.tools is not None
        usable = {
            "search_docs": has_documents,
            "ask_each": has_files or has_documents or bool(settings.attached or settings.folders),
            "move_each": has_files,
            "load_skill": bool(self.skills(self.rights(settings.person))),
            "recall": settings.memory,
            # A run that may change only some paths may not change the memory either.
            "remember": settings.memory and settings.writable is None,
            # Only where a person has asked, and where a task can be given just the run's rights.
            **dict.fromkeys(
                TASK_TOOLS,
                not (settings.schedule or settings.lineage or settings.outputs or settings.services is not None),
            ),
        }
        wanted = ("*",) if settings.tools is None else settings.tools
        named = {server_of(pattern) for pattern in wanted}
        whole = [PREFIX + name for name in settings.mcp or () if name not in named]
        return {
            name: tool
            for pattern in (*wanted, *whole)
            for name, tool in tools.items()
            if stands_for(pattern, name)
            if name in (*DOCUMENT_TOOLS, *EACH_TOOLS) or not settings.ask
            if usable.get(name, True) and (settings.ceiling is None or name in settings.ceiling)
        }
