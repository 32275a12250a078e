"""`appliance search` and `appliance ask`."""

from typing import Annotated

import typer

from appliance.cli import options
from appliance.cli.index import Collections, Method
from appliance.cli.output import JsonFlag, emit, note, one_line, say


def search(
    query: str,
    k: Annotated[int, typer.Option("-k", "--k", help="How many passages.")] = 10,
    collections: Collections = None,
    method: Method = "fused",
    runs: Annotated[bool, typer.Option("--runs", help="Search past runs instead of documents.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find passages in the indexed documents."""
    from appliance.cli.connect import connected

    with connected() as client:
        found = client.search(query, k, collections or (), method, runs)
    if found.notice:
        note(found.notice, "yellow")
    if as_json:
        emit(found.model_dump(mode="json"))
        return
    for passage in found.results:
        say(f"{one_line(f'{passage.collection}: {passage.place}', 300)}\n    {one_line(passage.text, 300)}")
    if not found.results:
        note("Nothing was found.")


def ask(
    question: str,
    collections: Collections = None,
    agent: options.Agent = None,
    model: options.Model = None,
    profile: options.Profile = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer a question from the indexed documents, with sources that code has checked."""
    from appliance.cli.attend import attend, conclude
    from appliance.cli.connect import connected

    with connected() as client:
        run = client.start(
            question, ask=True, collections=collections or None, agent=agent, model=model, profile=profile
        )
        conclude(attend(client, run.id, 0, as_json), as_json)
