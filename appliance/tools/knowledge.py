"""The tools that reach the memory and the skills."""

import asyncio
import difflib
import os
from collections.abc import Callable, Mapping
from datetime import date
from itertools import islice

from pydantic import Field

from appliance.core.errors import ApplianceError
from appliance.core.knowledge import Fact, Memories, Skill
from appliance.core.stage import SKILLS
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools.builtin import tool

_MOST_LISTED = 30


class _Remember(Value):
    """Keep a lasting fact for later runs. The same name updates it."""

    name: str
    text: str
    source: str = ""
    expires: str = Field("", description="YYYY-MM-DD")


class _Recall(Value):
    """Look up remembered facts."""

    query: str = Field(max_length=10_000)


def memory_tools(memory: Memories, run_id: str) -> tuple[Tool, Tool]:
    @tool(_Remember, only_writes=True)
    async def remember(call: _Remember, context: ToolContext) -> Result:
        try:
            file = memory.file_of(call.name)
            source, known = call.source or f"run {run_id}", file.exists()
            await context.stage.revise(
                file, lambda old: memory.revised(old, file.stem, call.text, source, call.expires)
            )
        except ApplianceError as error:
            raise ToolError(str(error)) from None
        return Result(f"Remembered as {file.stem}" + (", in place of what that fact said before." if known else "."))

    @tool(_Recall, reads_only=True)
    async def recall(call: _Recall, context: ToolContext) -> Result:
        try:
            facts = await asyncio.to_thread(memory.recall, call.query, await context.stage.revisions())
        except ApplianceError as error:
            raise ToolError(str(error)) from None
        return Result("\n".join(map(_recalled, facts)) or "(nothing is remembered about that)", empty=not facts)

    return remember, recall


def _recalled(fact: Fact) -> str:
    if fact.expired(date.today()):
        return f"{fact.name}: expired on {fact.expires}, and no longer known."
    about = [str(fact.date), fact.source and f"source: {fact.source}", fact.expires and f"until {fact.expires}"]
    return f"{fact.name} ({'; '.join(part for part in about if part)}): {fact.text}"


class _Load(Value):
    """Get a skill's instructions, before doing work that it covers."""

    name: str


def skill_tool(read: Callable[[], Mapping[str, Skill]]) -> Tool:
    @tool(_Load, reads_only=True)
    async def load_skill(call: _Load, context: ToolContext) -> Result:
        skills = read()
        skill = skills.get(call.name) or next((s for s in skills.values() if s.name.lower() == call.name.lower()), None)
        if skill is None:
            nearest = ", ".join(difflib.get_close_matches(call.name[:100], skills, n=5, cutoff=0)) or "(none)"
            raise ToolError(f"There is no such skill. The nearest are: {nearest}.")
        paths = (os.path.join(folder, name) for folder, _, names in os.walk(skill.folder) for name in sorted(names))
        inner = (os.path.relpath(path, skill.folder) for path in islice(paths, 10 * _MOST_LISTED))
        files = [path for path in inner if path.lower() != "skill.md" and not path.startswith(".")][:_MOST_LISTED]
        where = f"[Its files are in {SKILLS}/{skill.name}, read-only: {', '.join(files)}]\n" if files else ""
        return Result((where + skill.instructions).encode(errors="replace").decode())

    return load_skill


NAMES = ("remember", "recall", "load_skill")
