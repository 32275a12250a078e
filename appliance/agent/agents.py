"""Agent files: Markdown, with front matter for the options and the instructions beneath it."""

from pathlib import Path

import yaml
from frontmatter.default_handlers import YAMLHandler

from appliance.core.documents import decode, validate
from appliance.core.errors import NotFoundError, UsageError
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
    text = "\n".join(decode(files[name].read_bytes(), source).splitlines()).strip()
    handler = YAMLHandler()
    try:
        # Front matter that cannot be read must not pass for instructions: it may be what limits the agent.
        head, body = handler.split(text) if handler.detect(text) else ("", text)
        options = handler.load(head) or {}
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split()) if isinstance(error, yaml.YAMLError) else "it has no closing ---"
        raise UsageError(f"{source}: the front matter is not valid: {cause}") from None
    if not isinstance(options, dict):
        raise UsageError(f"{source}: the front matter must be `key: value` lines")
    options = {str(key).lower().replace("-", "_"): value for key, value in options.items()}
    if isinstance(options.get("tools"), str):
        options["tools"] = options["tools"].replace(",", " ").split()
    return validate(Agent, options | {"instructions": body.strip()}, source)
