"""Write the generated pages of docs/reference from the code. A test fails when they are out of date."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from appliance.cli.main import app
from appliance.core.chat import Sampling
from appliance.core.config import schema
from appliance.core.config.actions import ActionConfig
from appliance.core.config.knowledge import CollectionConfig, EmbeddingConfig, FieldConfig, IndexConfig, SpeechConfig
from appliance.core.config.live import NEEDS_RESTART
from appliance.core.config.mcp_servers import McpServer
from appliance.core.config.models import EngineConfig, ModelConfig
from appliance.core.config.notify import NotifyConfig
from appliance.core.config.people import PersonConfig
from appliance.core.config.routes import RouteConfig, RouteJudge, RouteRule
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.config.services import ServiceConfig
from appliance.core.judging import JudgeConfig
from appliance.core.run import Limits
from appliance.core.tasks import Input, NamedInput, Task
from appliance.core.workflow import Step, Workflow
from appliance.tools.declared import Declaration
from scripts.reference_tables import NOTICE, limits, routes, row, tools

DOCS = Path(__file__).parent.parent / "docs" / "reference"

SECTIONS: dict[str, type[BaseModel]] = {
    "The top level": schema.Config,
    "`[server]`": schema.ServerConfig,
    "`[models.NAME]`": ModelConfig,
    "`[models.NAME.sampling]`": Sampling,
    "`[engine]`": EngineConfig,
    "`[sandbox]`": SandboxConfig,
    "`[permissions]`": schema.PermissionsConfig,
    "`[[hooks.pre_tool]]`, `[[hooks.post_tool]]` and `[[hooks.stop]]`": schema.Hook,
    "`[limits]`": Limits,
    "`[embedding]`": EmbeddingConfig,
    "`[index]`": IndexConfig,
    "`[speech]`": SpeechConfig,
    "`[collections.NAME]`": CollectionConfig,
    "A field in `[collections.NAME.fields]`": FieldConfig,
    "`[routes.NAME]`": RouteConfig,
    "One of a route's `rules`": RouteRule,
    "A route's `judge`": RouteJudge,
    "`[judge]`": JudgeConfig,
    "`[mcpServers.NAME]`": McpServer,
    "`[services.NAME]`": ServiceConfig,
    "`[actions.NAME]`": ActionConfig,
    "`[people.NAME]`": PersonConfig,
    "`[tasks]`": schema.TasksConfig,
    "`[tasks.inputs.NAME]`": NamedInput,
    "`[notify]`": NotifyConfig,
    "A file in `tools/`": Declaration,
    "A file in `tasks/`": Task,
    "One of a task's `inputs`": Input,
    "A file in `workflows/`": Workflow,
    "A step in `workflows/`": Step,
}


def command_lines(command: Any, path: str) -> Iterator[str]:
    if children := getattr(command, "commands", None):
        for name, child in children.items():
            yield from command_lines(child, f"{path} {name}")
        return
    parameters = [parameter for parameter in command.params if not getattr(parameter, "hidden", False)]
    names = {
        p.name: ", ".join(p.opts) if p.param_type_name == "option" else (p.metavar or p.name).upper()
        for p in parameters
    }
    operands = [
        names[p.name] if p.required else f"[{names[p.name]}]" for p in parameters if p.param_type_name != "option"
    ]
    yield from (f"## `{' '.join([path, *operands])}`", "", inspect.cleandoc(command.help or ""), "")
    if described := [parameter for parameter in parameters if parameter.help]:
        yield from (row("Argument", "Meaning"), row("---", "---"))
        yield from (row(f"`{names[parameter.name]}`", parameter.help) for parameter in described)
        yield ""


def commands() -> str:
    head = [
        *("# Commands", "", NOTICE, ""),
        "Results go to standard output and progress to standard error. The exit code is 0 for done, 1 for failed,",
        "2 for wrong usage or config, 3 for waiting on a person, 69 for an unreachable daemon and 130 for cancelled.",
        "",
    ]
    return "\n".join([*head, *command_lines(typer.main.get_command(app), "appliance")])


def configuration() -> str:
    lines = [
        *("# Configuration", "", NOTICE, ""),
        "`config.toml` is in `$APPLIANCE_HOME` or, if that is unset, in `~/.config/appliance`, with the data in",
        "`~/.local/share/appliance`. A running daemon follows your edits, but it needs a restart for these sections:",
        f"{', '.join(f'`{name}`' for name in NEEDS_RESTART)}. An unknown key is an error. The daemon then keeps its",
        "earlier settings, and `appliance status` says why.",
        "",
    ]
    for title, section in SECTIONS.items():
        lines += [f"## {title}", "", row("Key", "Default", "Meaning"), row("---", "---", "---")]
        for name, field in section.model_fields.items():
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            if not isinstance(default, BaseModel) and (field.description or section is Sampling):
                shown = "" if default in (None, {}) else f"`{json.dumps(to_jsonable_python(default))}`"
                lines.append(
                    row(f"`{field.alias or name}`", shown, field.description or "By default the model family's.")
                )
        lines.append("")
    return "\n".join(lines)


def pages() -> dict[Path, str]:
    writers = {"commands": commands, "config": configuration, "tools": tools, "routes": routes, "limits": limits}
    return {DOCS / f"{name}.md": write() for name, write in writers.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
