"""The tool that loads a skill."""

import difflib
import os
from collections.abc import Callable, Mapping
from itertools import islice

from appliance.core.knowledge import Skill
from appliance.core.stage import SKILLS
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools.builtin import tool

_MOST_LISTED = 30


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
