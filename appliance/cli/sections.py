"""The commands, as `--help` sorts them, and which of them must be typed on the box."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from appliance.core.config.home import Home
from appliance.core.errors import UsageError

SECTIONS = {
    "Get work done": {
        "run": "run.run",
        "chat": "chat.chat",
        "runs": "runs.app",
        "tasks": "tasks.app",
        "notifications": "notifications.app",
    },
    "Ask your documents and memory": {
        "ask": "search.ask",
        "search": "search.search",
        "index": "index.app",
        "memory": "memory.app",
        "skills": "memory.skills",
        "judge": "judge.judge",
    },
    "Reach the box from a laptop, a phone or an app": {
        "login": "login.login",
        "logout": "login.logout",
        "pair": "login.pair",
        "mirrors": "mirrors.app",
        "mcp": "login.mcp",
    },
    "Decide who may use what": {
        "people": "people.app",
        "keys": "keys.app",
        "workspaces": "workspaces.workspaces",
        "env": "workspaces.envs",
    },
    "Choose a model": {"init": "init.init", "models": "models.app", "bench": "bench.bench", "eval": "eval.evaluate"},
    "Keep the box": {
        "status": "daemon.status",
        "doctor": "doctor.doctor",
        "logs": "keeping.logs",
        "serve": "daemon.serve",
        "service": "service.app",
        "upgrade": "keeping.upgrade",
        "backup": "backup.backup",
        "restore": "backup.restore",
        "bundle": "backup.bundle",
        "uninstall": "keeping.uninstall",
    },
}
"""Each command, with the module of this package that defines it, and its name there."""
ON_THE_BOX = (
    *("init", "serve", "doctor", "bench", "eval", "pair", "logs", "upgrade", "uninstall", "backup", "restore"),
    *("service", "people", "keys", "workspaces", "env workbench", "bundle", "tasks add", "tasks install"),
    *("models pull", "models import", "models use", "models remove", "models fit"),
)


class _Commands(Mapping[str, Any]):
    """Each is loaded when it is first wanted, since loading them all would take longer than most commands do."""

    def __init__(self) -> None:
        self._places = {name: place for section in SECTIONS.values() for name, place in section.items()}
        self._loaded: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._loaded:
            module, attribute = self._places[name].split(".")
            defined = getattr(import_module(f"appliance.cli.{module}"), attribute)
            holder = typer.Typer(rich_markup_mode=None)
            holder.add_typer(defined, name=name) if isinstance(defined, typer.Typer) else holder.command(name)(defined)
            self._loaded[name] = get_group(holder).commands[name]
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class Sections(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands()  # type: ignore[assignment]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in SECTIONS.items():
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
