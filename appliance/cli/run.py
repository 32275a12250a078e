"""`appliance run`."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli import options
from appliance.cli.connect import connected
from appliance.cli.output import JsonFlag, emit, say


def run(
    context: typer.Context,
    task: Annotated[str, typer.Argument(help="What to do, or - to read it from standard input.")],
    workspace: options.Workspace = None,
    here: options.Here = False,
    include: options.Include = None,
    mode: options.Mode = None,
    agent: options.Agent = None,
    model: options.Model = None,
    profile: options.Profile = None,
    check: options.Check = None,
    verify: options.Verify = False,
    workflow: options.Workflow = None,
    files: options.Files = None,
    protect: options.Protect = None,
    writable: options.Writable = None,
    folders: options.Folders = None,
    env: options.Env = None,
    schema: Annotated[Path | None, typer.Option(help="A JSON Schema that the answer must follow.")] = None,
    keep: Annotated[list[str] | None, typer.Option(help="Text that is never cut from the prompt. Repeatable.")] = None,
    max_steps: options.MaxSteps = None,
    max_seconds: options.MaxSeconds = None,
    max_tokens: Annotated[int | None, typer.Option(help="The most tokens computed.")] = None,
    attempts: Annotated[
        int | None, typer.Option(help="Try up to this many times, and take what two attempts agree on.")
    ] = None,
    continues: options.Continue = None,
    background: Annotated[
        bool, typer.Option("--background", help="Let requests that people wait for go first.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id and return at once.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Do one task, showing each step and then the answer."""
    gc.set_threshold(100_000)  # Collecting while modules load and a folder is listed would delay the start.
    from appliance.cli.attend import attend, conclude, last_seq
    from appliance.core.formats.parsing import MAX_BYTES, decode

    if task == "-":
        task = decode(sys.stdin.buffer.read(MAX_BYTES + 1), "the task")
    request = options.request_of(context, "task", "schema", "detach", "as_json")
    if schema:
        request["schema"] = options.read_schema(schema)
    with connected() as client:
        seen = last_seq(client, continues) if continues else 0
        started = client.start(task, files or (), **request)
        if not detach:
            conclude(attend(client, started.id, seen, as_json), as_json)
        elif as_json:
            emit(started.model_dump(mode="json"))
        else:
            say(started.id)
