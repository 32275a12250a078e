"""The spelling of a permission rule: `tool`, or `tool(pattern)`."""

import re
from dataclasses import dataclass
from typing import Self

from appliance.core.config.mcp_servers import stands_for


@dataclass(frozen=True)
class Rule:
    text: str
    tool: str
    pattern: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*([\w*-]+)\s*(?:\((.+)\))?\s*", text, re.DOTALL)
        if not found:
            raise ValueError(f"{text!r} is not a rule; write a tool's name, or as in shell(rm *) or read_file(**/.env)")
        return cls(text, found[1].lower(), found[2] and found[2].strip())

    def covers(self, tool: str) -> bool:
        return stands_for(self.tool, tool.lower())
