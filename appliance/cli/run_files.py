"""`appliance runs review`, `diff` and `get`: looking at a run's changes."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.connect import connected
from appliance.cli.output import JsonFlag, emit, note, say
from appliance.cli.run_arguments import Paths, RunId
from appliance.core.errors import ConflictError, NotFoundError, TooLargeError, UsageError

if TYPE_CHECKING:
    from appliance.client import Client
    from appliance.core.review import Of
    from appliance.core.run import Run

app = typer.Typer()

Which = Annotated[
    str | None, typer.Option("--of", help="`staged`, `applied`, or the number of a set that was discarded or undone.")
]


def _print_bytes(content: bytes) -> None:
    if sys.stdout.isatty():
        say(content.decode(errors="replace").removesuffix("\n"))
    else:
        sys.stdout.buffer.write(content)


def _of(which: str | None) -> "Of | None":
    match which:
        case None | "staged" | "applied":
            return which
        case _ if which.isdecimal():
            return int(which)
    raise UsageError("--of takes `staged`, `applied`, or a number from `appliance runs review`")


def _shown(run: "Run", which: str | None) -> "Of | None":
    """With nothing staged or applied, a person wants to see what was last discarded or undone."""
    if which is None and run.standing.set_aside and not run.changes:
        note("These changes were discarded or undone. `appliance runs restore` brings them back.", "yellow")
        return run.standing.set_aside[-1]
    return _of(which)


@app.command()
def review(run_id: RunId, of: Which = None, as_json: JsonFlag = False) -> None:
    """Sum up the changes: first what would be lost, then the rest, what goes together, and any conflict."""
    from appliance.cli.reviewing import remarks_on
    from appliance.core.account import phrases, summarise

    with connected() as client:
        run = client.get(run_id)
        found = client.review(run_id, _of(of) if as_json else _shown(run, of))
    if as_json:
        return emit(found.model_dump(mode="json"))
    # Here, every loss has its line.
    summary = summarise(found.items) if found.items and any(each.files > 1 for each in found.summary.losses) else None
    say("\n".join([*phrases(summary or found.summary), *remarks_on(found)]) or "There are no such changes.")
    if set_aside := run.standing.set_aside:
        note(f"Discarded or undone, for `--of` and `runs restore`: {', '.join(map(str, set_aside))}")
    return None


@app.command()
def diff(
    run_id: RunId,
    paths: Paths = None,
    binary: Annotated[bool, typer.Option("--binary", help="Include binary and large files, for `git apply`.")] = False,
    of: Which = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the run's changes as a patch that `git apply` accepts."""
    with connected() as client:
        which = _of(of) if of is not None or as_json or binary else _shown(client.get(run_id), None)
        patch = client.diff(run_id, paths or (), binary=binary, of=which)
        if as_json:
            changes = [change.model_dump() for change in client.get(run_id).changes]
            emit({"changes": changes, "diff": patch.decode(errors="replace")})
        else:
            _print_bytes(patch)


@app.command()
def get(
    run_id: RunId,
    path: Annotated[str | None, typer.Argument(help="By default every file, into the folder of --output.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save it here, rather than print it.")] = None,
    before: Annotated[bool, typer.Option("--before", help="With a path, the file as the run found it.")] = False,
) -> None:
    """Fetch a file that the run added or changed, applied or not."""
    with connected() as client:
        if path is not None:
            content = client.file(run_id, path, "before" if before else "after")
            if output is None:
                return _print_bytes(content)
            (output / Path(path).name if output.is_dir() else output).write_bytes(content)
            return None
        run = client.get(run_id)
        folder, whole = (output or Path(run.id)).resolve(), True
        for change in run.changes:
            # The names are the model's, and a fact's is a full path on the box.
            if change.kind != "deleted" and folder in (file := (folder / change.path).resolve()).parents:
                try:
                    content = client.file(run.id, change.path)
                except (NotFoundError, TooLargeError, ConflictError) as error:  # It must not cost the files after it.
                    note(f"Left out {change.path}: {error}", "yellow")
                    whole = whole and isinstance(error, NotFoundError) and _is_kept(client, run.id, change.path)
                    continue
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
                say(str(file))
    if not whole:
        raise typer.Exit(1)
    return None


def _is_kept(client: "Client", run_id: str, path: str) -> bool:
    """A change that still has a diff but no content is an empty folder, which is no loss."""
    with suppress(NotFoundError):
        client.diff(run_id, [path])
        return True
    return False
