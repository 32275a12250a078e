"""Agent files: Markdown, with front matter for the options and the instructions beneath it."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from appliance.core.errors import NotFoundError, UsageError
from appliance.core.formats import front_matter
from appliance.core.formats.parsing import validate
from appliance.core.io.files import read_small
from appliance.core.rights import OWNERS, Rights
from appliance.core.run import Options
from appliance.core.text_limits import Line

DEFAULT = "default"
"""Needs no file."""


class Agent(Options):
    name: str | None = None
    description: str = ""
    workspace: Line | None = None
    """For a run that names none, as from a chat app."""
    digest: str | None = None


def agent_files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in sorted(folder.glob("[!.]*.[Mm][Dd]")) if file.is_file()}


def load_agent(folder: Path, name: str, rights: Rights = OWNERS) -> Agent:
    files = rights.only("agents", agent_files(folder))
    if name not in files:
        if name == DEFAULT:
            return Agent(name=name)
        rights.require("agents", name)
        known = f"choose from {', '.join(files)}" if files else f"write one as {folder / 'NAME.md'}"
        raise NotFoundError(f"there is no agent {name[:80]!r}; {known}")
    source, content = str(files[name]), read_small(files[name])
    options, body = front_matter.parse(content, source)
    misplaced = None if options else re.search(r"(?m)^---\n(\w+):", body)
    if misplaced and misplaced[1].lower() in Agent.model_fields:
        raise UsageError(f"{source}: the front matter must come first; move what is above its `---`")
    for listed in ("tools", "collections", "mcp"):
        if isinstance(options.get(listed), str):
            options[listed] = options[listed].replace(",", " ").split()
    if body and options.get("instructions"):
        raise UsageError(f"{source}: give the instructions in the front matter or beneath it, not in both")
    found = {
        "instructions": options.get("instructions") or body,
        "name": name,
        "digest": hashlib.sha256(content).hexdigest(),
    }
    return validate(Agent, options | found, source)


def usable_agents(folder: Path, rights: Rights) -> dict[str, Agent]:
    """One that cannot be read stops no other. `doctor` reports it, as does any run that names it."""
    agents = {}
    for name in rights.names("agents", agent_files(folder)):
        with suppress(UsageError, OSError):
            agents[name] = load_agent(folder, name)
    return agents
