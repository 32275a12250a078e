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
    path: Annotated[str | None, typer.Option(help="Only this folder or file, or what this pattern matches.")] = None,
    since: Annotated[str | None, typer.Option(help="Only documents from this year, month or day on.")] = None,
    until: Annotated[str | None, typer.Option(help="Only up to the end of this one, as in 2025-03.")] = None,
    page: Annotated[int, typer.Option(min=1, help="Which page of the results.")] = 1,
    as_json: JsonFlag = False,
) -> None:
    """Find passages in the indexed documents."""
    from appliance.cli.connect import connected

    with connected() as client:
        found = client.search(query, k, collections or (), method, runs, path, since, until, (page - 1) * k)
    if found.notice:
        note(found.notice, "yellow")
    if as_json:
        emit(found.model_dump(mode="json"))
        return
    for passage in found.results:
        say(f"{one_line(f'{passage.collection}: {passage.place}', 300)}\n    {one_line(passage.text, 300)}")
    if not found.results:
        note("Nothing was found.")
    elif found.matching:
        note(f"These are from {found.coverage(found.results)}.")


def ask(
    question: str,
    collections: Collections = None,
    agent: options.Agent = None,
    model: options.Model = None,
    profile: options.Profile = None,
    continues: Annotated[str | None, typer.Option("--continue", help="Follow up this run's question.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer a question from the indexed documents, with sources that code has checked."""
    from appliance.cli.attend import attend, conclude, last_seq
    from appliance.cli.connect import connected

    with connected() as client:
        seen = last_seq(client, continues) if continues else 0
        run = client.start(
            question,
            ask=True,
            collections=collections or None,
            agent=agent,
            model=model,
            profile=profile,
            continues=continues,
        )
        conclude(attend(client, run.id, seen, as_json), as_json)
