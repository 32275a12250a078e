"""MCP servers that the owner has set up. The descriptions are the config reference."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from appliance.core.config.network import check_url
from appliance.core.value import Value

PREFIX = "mcp__"
"""A server's tools are named mcp__SERVER__TOOL."""
ServerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$", max_length=32)]


def server_of(tool: str) -> str | None:
    return tool.removeprefix(PREFIX).partition("__")[0] if tool.startswith(PREFIX) else None


def stands_for(pattern: str, tool: str) -> bool:
    """In a rule or a list of tools. `mcp__SERVER` stands for all of that server's."""
    return fnmatchcase(tool, pattern) or (tool.startswith(PREFIX) and pattern == f"{PREFIX}{server_of(tool)}")


class McpServer(Value):
    command: str | None = Field(None, min_length=1, description="A program that speaks MCP on stdio. It is sandboxed.")
    args: tuple[str, ...] = Field((), description="Its arguments. One that is the full path of a file is readable.")
    env: dict[str, str] = Field(default_factory=dict, description="Its environment. It gets none of the daemon's.")
    cwd: Path | None = Field(None, description="Where it starts. The folder is readable.")
    read: tuple[Path, ...] = Field((), description="Further folders that it may read.")
    write: Path | None = Field(None, description="A folder that it may change, at once and with no undo.")
    url: str | None = Field(None, description="Or a Streamable HTTP server on the private network.")
    headers: dict[str, str] = Field(default_factory=dict, description="With `url`: sent with each request.")
    type: Literal["stdio", "http", "streamable-http"] | None = Field(None, description="Optional.")
    seconds: float = Field(60, gt=0, description="How long it may take to start, and to answer one call.")
    disabled: bool = Field(False, description="Leave it out.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        if self.url is not None:
            check_url(self.url, "http://10.0.0.5:8123/mcp")
        astray = ("headers",) if self.url is None else ("args", "env", "cwd", "read", "write")
        if key := next((key for key in astray if getattr(self, key)), None):
            raise ValueError(f"`{key}` does nothing for a server with {'a `url`' if self.url else 'a `command`'}")
        for name, value in self.headers.items():
            # The HTTP client would refuse it too, but with the token in its message.
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value)):
                raise ValueError(f"the header {name!r} has a line break, a space at an end, or a character not ASCII")
        for path in (self.cwd, self.write, *self.read):
            if path and os.path.expanduser(path).startswith("~"):
                raise ValueError(f"{path.parts[0]} is no user's home; for your own, begin with ~/")
        return self


class McpFile(Value):
    """mcp.json, as other programs write it."""

    model_config = ConfigDict(extra="ignore")

    servers: dict[ServerName, McpServer] = Field(alias="mcpServers")
