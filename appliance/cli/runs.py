"""`appliance runs`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli import run_files
from appliance.cli.connect import connected
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table, when
from appliance.cli.run_arguments import Paths, RunId
from appliance.core.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from appliance.client import Client, Event, Run

app = typer.Typer(help="Look at runs, and settle them.", no_args_is_help=True)
app.add_typer(run_files.app)


Snapshot = Annotated[
    int | None, typer.Option(help="Only if the changes are still those of this `snapshot` of the run.")
]
Skip = Annotated[bool, typer.Option("--skip-conflicts", help="Leave out each change in conflict, with its group.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return at once, rather than follow the run.")]


def _settle(
    action: Callable[["Client"], "Run"], done: str, as_json: bool, *, files: bool = False, rest: bool = False
) -> None:
    """With `files` it also says which changes were taken, and with `rest` which are still applied."""
    from appliance.core.account import describe

    with connected() as client:
        run = action(client)
    if as_json:
        emit(run.model_dump(mode="json"))
    if run.reason_code == "laptop":
        note(f"Run {run.id} waits. {run.reason}", "yellow")
        return
    staged = f", with {run.unsettled:,} change{'s' * (run.unsettled > 1)} staged" if run.unsettled else ""
    note(f"{done} Run {run.id} is {run.status}{staged}.")
    if files and run.settled:
        note(run.settled[-1].account)
    if rest and run.standing.applied.total:
        note(f"Still applied: {describe(run.standing.applied, 600)}.", "yellow")


def _set_going(run_id: str, action: Callable[["Client"], "Run"], detach: bool, as_json: bool) -> None:
    from appliance.cli.attend import attend, conclude, last_seq

    with connected() as client:
        seen = last_seq(client, run_id)
        run = action(client)
        conclude(run if detach else attend(client, run.id, seen, as_json), as_json)


@app.command("list")
def list_runs(
    status: Annotated[str | None, typer.Option(help="running, waiting, done, failed or cancelled.")] = None,
    limit: Annotated[int, typer.Option(help="How many.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """Show runs, the newest first."""
    with connected() as client:
        runs = client.runs(status, limit)
    if as_json:
        emit([run.model_dump(mode="json") for run in runs])
    else:
        rows = [[run.id, when(run.created), run.status, run.mode, run.steps, one_line(run.task, 60)] for run in runs]
        table(["RUN", "STARTED", "STATUS", "MODE", "STEPS", "TASK"], rows)


@app.command()
def show(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Replay a run, with the time that each step took."""
    from appliance.cli.narration import narrate
    from appliance.core.account import phrases

    with connected() as client:
        run = client.get(run_id)
        if as_json:
            return emit(run.model_dump(mode="json"))
        place = f"{run.laptop.folder} on {run.laptop.key}" if run.laptop else run.workspace
        say(f"Run {run.id}, {run.status}: {run.steps} steps in {run.seconds:.1f} s, in {place}")
        for lineage, event in _tree(client, [run.id]):
            for text, _ in narrate(event, full=True):
                say(indent(text.lstrip("\n"), "  | " * (len(lineage) - 1)) if lineage[1:] else text)
    for line in phrases(run.standing.applied):
        say(f"  {line}")
    for line in phrases(run.standing.staged):
        say(f"  {line} (staged)")
    return None


@app.command()
def trace(run_id: RunId, as_json: Annotated[bool, typer.Option("--json", help="It always is.")] = True) -> None:
    """Print every event as JSON Lines: all that the model saw, said and did, and likewise for its sub-agents."""
    import json

    with connected() as client:
        for lineage, event in _tree(client, [client.get(run_id).id]):
            place = {"under": lineage[-2], "of": lineage[-1], "depth": len(lineage) - 1} if lineage[1:] else {}
            print(json.dumps(event.model_dump(mode="json") | place))


def _tree(client: "Client", lineage: list[str]) -> Iterator[tuple[list[str], "Event"]]:
    """Each run below comes whole, where it began."""
    for event in list(client.events(lineage[-1], follow=False)):
        if event.type != "delta":
            yield lineage, event
        if event.type == "delegated":
            with suppress(NotFoundError):  # It is only just beginning.
                yield from _tree(client, [*lineage, event.run])


@app.command()
def apply(
    run_id: RunId,
    paths: Paths = None,
    force: Annotated[bool, typer.Option("--force", help="Apply even though the run failed or was cancelled.")] = False,
    snapshot: Snapshot = None,
    skip_conflicts: Skip = False,
    as_json: JsonFlag = False,
) -> None:
    """Put the staged changes into the workspace, whole or not at all."""
    _settle(
        lambda client: client.apply(run_id, paths or (), snapshot, force, skip_conflicts),
        "Applied.",
        as_json,
        files=True,
    )


@app.command()
def discard(
    run_id: RunId,
    snapshot: Snapshot = None,
    purge: Annotated[bool, typer.Option("--purge", help="Delete them for good, with those discarded earlier.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Set the staged changes aside. `runs restore` brings them back, for as long as undo data is kept."""
    _settle(lambda client: client.discard(run_id, snapshot, purge), "Discarded.", as_json, files=not purge)


@app.command()
def restore(
    run_id: RunId,
    number: Annotated[int | None, typer.Argument(help="A set that `runs review` names. By default the last.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Stage again changes that were discarded or undone."""
    _settle(lambda client: client.restore(run_id, number), "Restored.", as_json, files=True)


@app.command()
def undo(run_id: RunId, paths: Paths = None, skip_conflicts: Skip = False, as_json: JsonFlag = False) -> None:
    """Reverse the applied changes, whole or not at all."""
    _settle(lambda client: client.undo(run_id, paths or (), skip_conflicts), "Undone.", as_json, files=True, rest=True)


@app.command()
def delete(
    run_id: RunId,
    force: Annotated[bool, typer.Option("--force", help="Even if it waits, or has staged changes.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete a run for good, with its log, its files and its undo data. What it applied stays."""
    with connected() as client:
        deleted = client.delete(run_id, force)
    if as_json:
        emit({"id": deleted, "deleted": True})
    note(f"Deleted run {deleted}.")


@app.command()
def rewind(
    run_id: RunId,
    step: Annotated[int | None, typer.Argument(help="Go back to the end of this step; 0 is the beginning.")] = None,
    to: Annotated[int | None, typer.Option("--step", help="The same, as an option.")] = None,
    conversation: Annotated[bool, typer.Option("--conversation", help="Only the conversation.")] = False,
    files: Annotated[bool, typer.Option("--files", help="Only the staged files.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Return the conversation, the staged files or both to an earlier step."""
    if (target := step if to is None else to) is None:
        raise UsageError("say which step to go back to; `appliance runs show` numbers them")
    both = conversation == files
    _settle(lambda client: client.rewind(run_id, target, both or conversation, both or files), "Rewound.", as_json)


@app.command()
def choose(run_id: RunId, attempt: int, as_json: JsonFlag = False) -> None:
    """Stage another attempt's changes, where no two agreed."""
    _settle(lambda client: client.choose(run_id, attempt), f"Attempt {attempt} is chosen.", as_json)


@app.command()
def cancel(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Stop a run. The workspace stays as it was."""
    _settle(lambda client: client.cancel(run_id), "Stopped.", as_json)


@app.command()
def resume(run_id: RunId, detach: Detach = False, as_json: JsonFlag = False) -> None:
    """Go on with a run that was interrupted, cancelled, rewound or failed, with its limits renewed."""
    _set_going(run_id, lambda client: client.resume(run_id), detach, as_json)


Asked = Annotated[int | None, typer.Option(help="Answer only if this is still the question: `question.id` in the run.")]


@app.command()
def approve(
    run_id: RunId,
    for_run: Annotated[bool, typer.Option("--for-run", help="Also allow such calls for the rest of this run.")] = False,
    question: Asked = None,
    detach: Detach = False,
    as_json: JsonFlag = False,
) -> None:
    """Allow the call that a run waits on."""
    _set_going(run_id, lambda client: client.approve(run_id, question, for_run), detach, as_json)


@app.command()
def deny(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(help="Tell the model why.")] = None,
    question: Asked = None,
    detach: Detach = False,
    as_json: JsonFlag = False,
) -> None:
    """Refuse the call that a run waits on."""
    _set_going(run_id, lambda client: client.deny(run_id, question, reason), detach, as_json)
