"""`appliance index`: the folders whose documents can be searched."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli import fields
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table
from appliance.core.errors import ApplianceError

if TYPE_CHECKING:
    from appliance.core.knowledge import CollectionStatus, IndexStatus

app = typer.Typer(help="Index folders of documents.", no_args_is_help=True)

Names = Annotated[list[str] | None, typer.Argument(help="Collections. By default all.")]
Collections = Annotated[list[str] | None, typer.Option("--collection", help="Only this collection. Repeatable.")]
Method = Annotated[str, typer.Option(help="fused, keywords or meaning.")]

_SECONDS_BETWEEN_LINES = 5


@app.command()
def add(
    name: str,
    folder: Path,
    include: Annotated[list[str] | None, typer.Option(help="Only files that match this pattern. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="Not files that match this pattern. Repeatable.")] = None,
    papers: Annotated[
        bool, typer.Option("--papers", help="Have the model read each one's sender, kind, date, total and due date.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a folder under a name. While the daemon runs, the index follows it."""
    from appliance.cli.connect import connected, on_box

    with connected() as client:
        path = str(os.path.realpath(os.path.expanduser(folder)) if on_box() else folder)
        status = client.add_collection(name, path, include or (), exclude or (), papers)
    if as_json:
        emit(status.model_dump(mode="json"))
    if status.notice:
        note(status.notice, "yellow")
    note(f"Added {name}. `appliance index sync` shows its progress, and returns when the index is current.")


@app.command()
def remove(name: str) -> None:
    """Drop a collection from the index. Its folder is not touched."""
    from appliance.cli.connect import connected

    with connected() as client:
        client.remove_collection(name)
    note(f"Removed {name}.")


@app.command()
def status(names: Names = None, as_json: JsonFlag = False) -> None:
    """Show each collection, and the files that could not be read."""
    from appliance.cli.connect import connected

    with connected() as client:
        found = client.index(names or ())
        if any(each.state == "scanning" for each in found.collections):
            found = client.index(names or (), wait=1)
    _report(found, as_json)


@app.command()
def sync(names: Names = None, as_json: JsonFlag = False) -> None:
    """Look at the folders now, and return when the index and its fields are current. Ctrl-C loses no work."""
    from appliance.cli.connect import connected

    with connected() as client:
        found, told = client.sync(names or ()), time.monotonic()
        while (working := [each for each in found.collections if each.working]) and not found.failure:
            line = "; ".join(map(_progress, working))
            if sys.stderr.isatty():
                print(f"\r\x1b[K{one_line(line, 79)}", end="", file=sys.stderr, flush=True)
            elif time.monotonic() - told > _SECONDS_BETWEEN_LINES:
                note(line)
                told = time.monotonic()
            found = client.index(names or (), wait=1)
    print("\r\x1b[K" * sys.stderr.isatty(), end="", file=sys.stderr)
    _report(found, as_json)
    unavailable = [each.name for each in found.collections if each.state == "unavailable"]
    if found.failure or unavailable:
        raise ApplianceError(found.failure or f"{', '.join(unavailable)} cannot be seen; what was indexed is kept")


app.command()(fields.query)
app.command()(fields.fields)
app.command(context_settings={"ignore_unknown_options": True})(fields.correct)  # A value may be negative.


@app.command("eval")
def evaluate(
    questions: Annotated[Path, typer.Argument(help="CSV or JSON Lines, with `question` and `source`.")],
    k: Annotated[int, typer.Option("-k", "--k", min=1, max=100, help="How many sources count.")] = 10,
    collections: Collections = None,
    method: Method = "fused",
    as_json: JsonFlag = False,
) -> None:
    """Measure recall@k and nDCG@k on your own questions."""
    from appliance.cli.connect import connected
    from appliance.evals.retrieval import measure, read_questions

    labelled = read_questions(questions)
    with connected() as client:
        result = measure(client, labelled, k, collections or (), method)
    if result.notice:
        note(result.notice, "yellow")
    if as_json:
        emit(result.model_dump())
        return
    say(f"{result.questions} questions: recall@{k} {result.recall:.3f}, nDCG@{k} {result.ndcg:.3f}")
    for question in result.missed[:20]:
        say(f"  missed: {one_line(question)}")


def _progress(collection: "CollectionStatus") -> str:
    if collection.state == "scanning":
        return f"{collection.name}: scanning"
    line = f"{collection.name}: {collection.files_left} files to read, {collection.chunks_left} chunks to embed"
    if collection.state == "extracting":
        line = f"{collection.name}: {collection.fields_left} documents wait for their fields"
    if (seconds := collection.seconds_left) is None:
        return line
    return f"{line}, about {f'{seconds / 60:.0f} min' if seconds > 90 else f'{seconds:.0f} s'} left"


def _report(status: "IndexStatus", as_json: bool) -> None:
    if status.notice:
        note(status.notice, "yellow")
    if as_json:
        emit(status.model_dump(mode="json"))
        return
    if not status.collections:
        say("No folder is indexed; add one with `appliance index add NAME DIR`.")
        return
    table(
        ["NAME", "STATE", "FILES", "CHUNKS", "FAILED", "OTHER KINDS", "FOLDER"],
        [[c.name, c.state, c.files, c.chunks, c.failed, c.unread, c.path] for c in status.collections],
    )
    for collection in status.collections:
        if collection.problem:
            say(f"{collection.name}: {one_line(collection.problem, 1000)}")
        if collection.working:
            say(_progress(collection))
        for failure in collection.failures:
            say(f"{collection.name}: {one_line(failure.source, 300)}: {one_line(failure.cause, 200)}")
        for gap in collection.left_out:
            say(f"{collection.name}: {one_line(gap.source, 300)}: left out: {one_line(gap.cause, 400)}")
    if status.embedder:
        say(f"Embedder: {status.embedder}" + (f", on {status.device}" if status.device else ""))
    if status.failure:
        say(status.failure)
