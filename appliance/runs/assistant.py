"""The tools with which a run knows its person, the day and the box."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from appliance.agent.gate.permissions import holds_back
from appliance.core.config.home import Home
from appliance.core.config.live import LiveConfig
from appliance.core.errors import UsageError
from appliance.core.events import Log
from appliance.core.keys import Key
from appliance.core.knowledge import Fact, Memories
from appliance.core.memory import Exchange
from appliance.core.rights import Rights
from appliance.core.run import RunSummary, Settings
from appliance.core.stage import Stage
from appliance.core.tool import Tool
from appliance.runs.provenance import others_words
from appliance.tools.agenda import Calendars, agenda_tool
from appliance.tools.inspect_box import inspect_box_tool
from appliance.tools.memory import memory_tools
from appliance.tools.run_action import action_tools

Staged = Mapping[str, bytes | None]
Recalled = tuple[list[Fact], list[Exchange]]


@dataclass(frozen=True)
class Assistant:
    home: Home
    live: LiveConfig
    log: Log
    key_named: Callable[[str], Key | None]
    memory: Callable[[str | None], Memories]
    recall: Callable[[str | None, Callable[[RunSummary], bool], str, Staged], Awaitable[Recalled]]
    calendars: Callable[[Sequence[str] | None], Calendars]

    def tools(self, run_id: str, settings: Settings) -> dict[str, Tool]:
        """A tool is left out, or given less, where it would be a way round a rule about another."""
        config = self.live.current
        remember, recall, forget = memory_tools(self.memory(settings.person), partial(self._find, run_id), run_id)
        made = [remember, recall]
        if settings.memory and settings.writable is None and not holds_back(config.permissions, "remember"):
            made.append(forget)
        collections = () if holds_back(config.permissions, "search_docs") else settings.collections
        if not holds_back(config.permissions, "read_file"):
            made.append(agenda_tool(self.calendars(collections), settings))
        if settings.person is None:
            made.append(inspect_box_tool(config.tasks.inputs, self.home.config))
            made += action_tools(config.actions, self.home.config).values()
        return {tool.spec.name: tool for tool in made}

    async def judge_memory(self, run_id: str, settings: Settings, stage: Stage) -> tuple[bool, list[str]]:
        """Whether what is staged may be saved at once, whatever the mode, and why it must wait, whatever the mode."""
        changes, contents = await stage.changes(), await stage.revisions()
        if not contents:
            return False, []
        events, memory = self.log.events(run_id), self.memory(settings.person)
        path_of = cache(partial(_path_of, memory))

        def may_name(path: str, name: str) -> bool:
            return path_of(name) in (path, None)

        # A stranger may have chosen a file's name, and a preference is obeyed from then on.
        for path, content in contents.items():
            shown = others_words(events, self.key_named, partial(may_name, path))
            if await asyncio.to_thread(memory.changes_preference, path, content, shown == "nothing"):
                return False, ["a preference would change, and it may not come from your own words"]
        from_a_text = others_words(events, self.key_named) == "text"
        return not from_a_text and settings.mode != "plan" and len(contents) == len(changes), []

    async def _find(self, run_id: str, query: str, staged: Staged) -> Recalled:
        """Among the conversations that the key which asked could open itself."""
        asked = self.log.last_asked(run_id)
        key, rights = self.key_named(asked.key), Rights.of(self.live.current, asked.settings.person)
        this = (run_id, *asked.settings.lineage)

        def may_see(run: RunSummary) -> bool:
            return key is not None and run.id not in this and rights.may_see(key, run)

        return await self.recall(rights.person, may_see, query, staged)


def _path_of(memory: Memories, name: str) -> str | None:
    """As a stage names the fact's file."""
    try:
        return str(memory.file_of(name).resolve())
    except UsageError:
        return None
