"""Agent files: Markdown, with front matter for the options and the instructions beneath it."""

from pathlib import Path

from appliance.core import front_matter
from appliance.core.documents import validate
from appliance.core.errors import NotFoundError
from appliance.core.run import Options


class Agent(Options):
    name: str | None = None
    description: str = ""


def agent_files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in sorted(folder.glob("[!.]*.[Mm][Dd]"))}


def load_agent(folder: Path, name: str) -> Agent:
    files = agent_files(folder)
    if name not in files:
        known = f"choose from {', '.join(files)}" if files else f"write one as {folder / 'NAME.md'}"
        raise NotFoundError(f"there is no agent {name!r}; {known}")
    source = str(files[name])
    options, body = front_matter.parse(files[name].read_bytes(), source)
    for listed in ("tools", "collections"):
        if isinstance(options.get(listed), str):
            options[listed] = options[listed].replace(",", " ").split()
    return validate(Agent, options | {"instructions": body}, source)
