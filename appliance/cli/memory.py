"""`appliance memory` and `appliance skills`. On the box these work with the daemon up or down."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer

from appliance.cli.connect import connected, on_box
from appliance.cli.output import JsonFlag, emit, note, one_line, say, table
from appliance.core.config.home import Home

if TYPE_CHECKING:
    from appliance.client import Client
    from appliance.core.knowledge import Fact

app = typer.Typer(help="The facts that runs remember.", no_args_is_help=True)


class _Files:
    """The box's own, through the calls that a `Client` offers."""

    def __init__(self, home: Home) -> None:
        from appliance.knowledge.memory.folder import Memory

        self._home, self._memory = home, Memory(home.memory)
        self.facts, self.audit, self.forget = self._memory.facts, self._memory.audit, self._memory.forget

    def remember(self, name: str, text: str, source: str, expires: str | None, preference: bool | None) -> "Fact":
        from appliance.core.memory import Statement

        return self._memory.add(Statement(name, text, source, expires, preference))

    def skills(self) -> dict[str, Any]:
        from appliance.knowledge.skills import list_skills

        return list_skills(self._home.skills)


@contextmanager
def _memory() -> Iterator["_Files | Client"]:
    with nullcontext(_Files(Home.find())) if on_box() else connected() as memory:
        yield memory


@app.command("list")
def list_facts(as_json: JsonFlag = False) -> None:
    """Show the facts, newest first, and any file that cannot be read as one."""
    with _memory() as memory:
        found = memory.facts()
    facts, problems, today = found.facts, found.problems, found.today
    if as_json:
        rows = [fact.model_dump(mode="json") | {"expired": fact.expired(today)} for fact in facts]
        emit({"facts": rows, "problems": problems})
    else:
        ends = [f"{fact.expires} (expired)" if fact.expired(today) else fact.expires for fact in facts]
        rows_ = [
            [fact.name, "preference" if fact.preference else "fact", fact.date, end, one_line(fact.text)]
            for fact, end in zip(facts, ends, strict=True)
        ]
        table(["NAME", "KIND", "DATE", "EXPIRES", "TEXT"], rows_)
    for problem in problems:
        note(f"malformed: {one_line(problem, 300)}", "yellow")


@app.command()
def add(
    name: str,
    text: str,
    source: Annotated[str, typer.Option(help="Where the fact comes from.")] = "the owner",
    expires: Annotated[str | None, typer.Option(help="The last day on which it holds, such as 2027-03-31.")] = None,
    preference: Annotated[
        bool | None, typer.Option("--preference/--fact", help="Runs follow a preference, and only know a fact.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a fact, or update one and keep what it said before."""
    with _memory() as memory:
        fact = memory.remember(name, text, source, expires, preference)
    if as_json:
        emit(fact.model_dump(mode="json"))
    note(f"Remembered as {fact.name}." + (" What it said before is kept as its history." if fact.history else ""))


@app.command("remove", help="The same as `forget`.")
@app.command()
def forget(name: str) -> None:
    """Delete a fact's file, with its history."""
    with _memory() as memory:
        memory.forget(name)
    note(f"Forgot {name}.")


@app.command()
def audit(
    days: Annotated[int, typer.Option(min=1, help="A fact is old after this many days.")] = 180,
    as_json: JsonFlag = False,
) -> None:
    """List old, sourceless, near-duplicate and conflicting facts, with a proposal for each. Changes nothing."""
    with _memory() as memory:
        findings = memory.audit(days)
    if as_json:
        emit({"findings": [finding.model_dump() for finding in findings]})
        return
    for finding in findings:
        say(one_line(f"{finding.kind}: {', '.join(finding.facts)}: {finding.detail}", 500))
        say(f"    {one_line(finding.proposal, 300)}")
    if not findings:
        say("Nothing needs a look.")


def skills(as_json: JsonFlag = False) -> None:
    """Show the skills, and any that cannot be used."""
    with _memory() as memory:
        found = memory.skills()
    if as_json:
        emit(found)
    else:
        table(["NAME", "DESCRIPTION"], [[skill["name"], one_line(skill["description"])] for skill in found["skills"]])
    for problem in found["problems"]:
        note(one_line(problem, 400), "yellow")
