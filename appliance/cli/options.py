"""The options that `run` and `chat` share, and how they become a request."""

from pathlib import Path
from typing import Annotated, Any

import typer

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


def request_options(workspace: str | None, folders: list[Path] | None, **others: Any) -> dict[str, Any]:
    from appliance.cli.connect import on_box

    # With neither, the command is about to say how to reach a box.
    if on_box() and Home.find().config_file.exists():
        if not _has_own(others.get("agent")) and workspace is None and not others.get("continues"):
            workspace = str(Path.cwd())
        elif workspace is not None and not _is_name(workspace):
            if not (folder := Path(workspace).expanduser()).is_dir():
                raise UsageError(f"the workspace {workspace} is neither a folder nor a name in config.toml")
            workspace = str(folder.resolve())
        folders = folders and [folder.resolve() for folder in folders]
    given = {"workspace": workspace, "folders": [str(folder) for folder in folders or ()], **others}
    return {name: value for name, value in given.items() if value is not None and value != []}


def with_place(request: dict[str, Any], here: bool, include: list[str] | None, files: object) -> dict[str, Any]:
    """`--here`. On the box that is the current folder as the workspace, and there is nothing to send."""
    from appliance.cli.connect import on_box

    if on_box():
        return request | ({"workspace": str(Path.cwd())} if here else {})
    if not (here or include or files or request.keys() & {"workspace", "continues", "agent"}):
        note("This run gets an empty folder on the box. With --here it works on this folder.", "yellow")
    return request | ({"here": Path.cwd()} if here else {}) | ({"include": include} if include else {})


def one_place(workspace: str | None, here: bool) -> str | None:
    if workspace is not None and here:
        raise UsageError("a run has one workspace: give --here or --workspace, and not both")
    return workspace


def _has_own(agent: str | None) -> bool:
    if agent is None:
        return False
    from appliance.agent.subagents.definitions import load_agent

    return load_agent(Home.find().agents, agent).workspace is not None


def _is_name(workspace: str) -> bool:
    from appliance.store.config import load_config

    return "/" not in workspace and workspace in load_config(Home.find()).workspaces


def read_schema(file: Path) -> object:
    import json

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
