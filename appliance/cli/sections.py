"""How `--help` sorts the commands, and which of them must be typed on the box."""

from collections.abc import Sequence
from typing import Any

from typer.core import TyperGroup

from appliance.core.config.home import Home
from appliance.core.errors import UsageError

SECTIONS = {
    "Get work done": ("run", "chat", "runs", "tasks", "notifications"),
    "Ask your documents and memory": ("ask", "search", "index", "memory", "skills", "judge"),
    "Reach the box from a laptop, a phone or an app": ("login", "logout", "pair", "mirrors", "mcp"),
    "Decide who may use what": ("people", "keys", "workspaces", "env"),
    "Choose a model": ("init", "models", "bench", "eval"),
    "Keep the box": (
        "status",
        "doctor",
        "logs",
        "serve",
        "service",
        "upgrade",
        "backup",
        "restore",
        "bundle",
        "uninstall",
    ),
}
ON_THE_BOX = (
    *("init", "serve", "doctor", "bench", "eval", "pair", "logs", "upgrade", "uninstall", "backup", "restore"),
    *("service", "people", "keys", "workspaces", "env workbench", "bundle", "tasks add", "tasks install"),
    *("models pull", "models import", "models use", "models remove", "models fit"),
)


class Sections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sorted_already = {name for names in SECTIONS.values() for name in names}
        rest = tuple(name for name in self.commands if name not in sorted_already)
        width = max(map(len, self.commands))
        for heading, names in (SECTIONS | ({"Other commands": rest} if rest else {})).items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])


def refuse_on_a_laptop(words: Sequence[str]) -> None:
    """A machine that has a config of its own is a box, whatever it is logged in to."""
    command = next((each for each in (" ".join(words[:2]), *words[:1]) if each in ON_THE_BOX), None)
    if command is None or "--help" in words or (home := Home.find()).config_file.exists():
        return
    from appliance.client.discovery import remote_url

    if url := remote_url(home):
        raise UsageError(
            f"`appliance {command}` works on the box's own files, so it must be typed on the box; "
            f"this machine is only logged in to it, at {url}"
        )
