"""The options that `run` and `chat` share, and how they become a request."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from appliance.cli.connect import on_box
from appliance.cli.output import note
from appliance.core.config.home import Home
from appliance.core.errors import UsageError

Workspace = Annotated[
    str | None, typer.Option("--workspace", "-w", help="A folder, or a name from config.toml. By default this folder.")
]
Here = Annotated[bool, typer.Option("--here", help="Work on this folder, also from a laptop.")]
Include = Annotated[
    list[str] | None, typer.Option(help="With --here, also send this ignored path or pattern. Repeatable.")
]
Mode = Annotated[str | None, typer.Option(help="plan, manual, review (the default) or auto.")]
Agent = Annotated[str | None, typer.Option(help="An agent file, agents/NAME.md.")]
Model = Annotated[str | None, typer.Option(help="A model's name in config.toml.")]
Profile = Annotated[str | None, typer.Option(help="A harness profile, in place of the model's own.")]
Check = Annotated[str | None, typer.Option(help="A command that must pass before the run is done.")]
Protect = Annotated[list[str] | None, typer.Option(help="A path or pattern that stays read-only. Repeatable.")]
Writable = Annotated[list[str] | None, typer.Option(help="Change only this path or pattern. Repeatable.")]
Folders = Annotated[list[Path] | None, typer.Option("--read", help="A further folder, read-only. Repeatable.")]
Env = Annotated[str | None, typer.Option(help="A Python environment made by `env add`.")]
Files = Annotated[list[Path] | None, typer.Option("--file", "-f", help="Send this file or folder. Repeatable.")]
Verify = Annotated[bool, typer.Option("--verify", help="Have a second agent test the result against the sources.")]
Workflow = Annotated[str | None, typer.Option(help="Follow workflows/NAME.toml. The task is its `{input}`.")]
MaxSteps = Annotated[int | None, typer.Option(help="The most replies from the model.")]
MaxSeconds = Annotated[float | None, typer.Option(help="The most working time.")]
Continue = Annotated[str | None, typer.Option("--continue", help="Go on with this run's conversation and files.")]


def given(context: typer.Context, *but: str) -> dict[str, Any]:
    """The options that were given, under their parameters' names. On the box, paths among them are made whole."""
    fields = {name: value for name, value in context.params.items() if name not in but}
    fields = {name: value for name, value in fields.items() if value is not False and value not in (None, ())}
    # With neither, the command is about to say how to reach a box.
    if not (on_box() and Home.find().config_file.exists()):
        return fields
    workspace = fields.get("workspace")
    if not _has_own(fields.get("agent")) and workspace is None and not fields.get("continues"):
        fields["workspace"] = str(Path.cwd())
    elif workspace is not None and not _is_name(workspace):
        if not (folder := Path(os.path.expanduser(workspace))).is_dir():
            raise UsageError(f"the workspace {workspace} is neither a folder nor a name in config.toml")
        fields["workspace"] = str(folder.resolve())
    if "folders" in fields:
        fields["folders"] = list(map(os.path.realpath, fields["folders"]))
    return fields


def request_of(context: typer.Context, *but: str) -> dict[str, Any]:
    """For `Client.start`. On the box, `--here` is the current folder as the workspace, and there is nothing to send."""
    here, include = context.params["here"], context.params["include"]
    if here and context.params["workspace"] is not None:
        raise UsageError("a run has one workspace: give --here or --workspace, and not both")
    request = given(context, "here", "include", "files", *but)
    if on_box():
        return request | ({"workspace": str(Path.cwd())} if here else {})
    if not (here or include or context.params["files"] or request.keys() & {"workspace", "continues", "agent"}):
        note("This run gets an empty folder on the box. With --here it works on this folder.", "yellow")
    return request | ({"here": Path.cwd()} if here else {}) | ({"include": list(include)} if include else {})


def _has_own(agent: str | None) -> bool:
    if agent is None:
        return False
    from appliance.agent.subagents.definitions import load_agent

    return load_agent(Home.find().agents, agent).workspace is not None


def _is_name(workspace: str) -> bool:
    from appliance.store.config import load_config

    return "/" not in workspace and workspace in load_config(Home.find()).workspaces


def read_schema(file: Path) -> object:
    from appliance.core.formats.parsing import decode

    try:
        schema = json.loads(decode(file.read_bytes(), str(file)))
    except OSError as error:
        raise UsageError(f"cannot read the schema {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the schema {file} is not valid JSON: {error}") from None
    if not isinstance(schema, dict):
        raise UsageError(f'the schema {file} must be a JSON object, such as {{"type": "string"}}')
    return schema
