"""Running one of the owner's actions on the host. The model only chooses from lists, and a person says yes."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from appliance.core.chat import ToolSpec
from appliance.core.config.actions import ActionConfig
from appliance.core.errors import ApplianceError
from appliance.core.io.host_command import run_on_host
from appliance.core.tool import Asking, Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject
from appliance.tools.builtin import object_schema

NAME = "run_action"
_MOST_MB = 16


def action_tools(actions: Mapping[str, ActionConfig], folder: Path) -> dict[str, Tool]:
    """The tool for these actions, or none if there are none."""
    if not actions:
        return {}

    def asking(arguments: JsonObject) -> Asking | None:
        argv = _command(actions, arguments)
        return Asking(f"it runs this on the box: {shlex.join(argv)}") if argv else None

    async def run(arguments: JsonObject, _: ToolContext) -> Result:
        action = actions[arguments["name"]]
        if (argv := _command(actions, arguments)) is None:
            choices = ", ".join(action.arguments)
            raise ToolError(f"`argument` must be one of {choices}." if choices else "This action takes no `argument`.")
        return await _run(argv, folder, action.seconds)

    listing = "; ".join(_described(name, action) for name, action in actions.items())
    schema = object_schema(
        {"name": {"type": "string", "enum": list(actions)}, "argument": {"type": "string"}}, ["name"]
    )
    spec = ToolSpec(name=NAME, description=f"Do this on the box, once the owner agrees: {listing}", parameters=schema)
    return {NAME: Tool(spec, run, only_writes=True, outward=True, asking=asking)}


def _described(name: str, action: ActionConfig) -> str:
    notes = [action.about, action.arguments and f"argument: {' | '.join(action.arguments)}"]
    return f"{name} ({', '.join(note for note in notes if note)})" if any(notes) else name


def _command(actions: Mapping[str, ActionConfig], arguments: JsonObject) -> list[str] | None:
    """None unless the owner has listed exactly this."""
    action, chosen = actions.get(arguments.get("name", "")), arguments.get("argument") or ""
    if action is None or chosen not in (action.arguments or ("",)):
        return None
    return [*action.command, chosen] if chosen else list(action.command)


async def _run(argv: list[str], folder: Path, seconds: float) -> Result:
    acted = f"Ran on the box: {shlex.join(argv)}"
    try:
        finished = await run_on_host(argv, cwd=folder, seconds=seconds, most_mb=_MOST_MB)
    except OSError as error:
        raise ToolError(f"{argv[0]} cannot be started, which the owner has to mend: {error.strerror}.") from None
    except ApplianceError as error:
        text = f"Error: The action was stopped, since {error}. It may have done part of its work."
        return Result(text, ok=False, acted=f"{acted} (stopped, since {error}).")
    output = "\n".join(filter(None, (finished.stdout, finished.stderr)))
    if code := finished.exit_code:
        text = f"Error: The action failed with the exit code {code}.\n{output}".strip()
        return Result(text, False, code, acted=f"{acted} (failed with the exit code {code}).")
    return Result(f"The action succeeded.\n{output}".strip(), exit_code=0, acted=f"{acted}.")
