"""`appliance memory` and `appliance skills`. These work on the box's files, with the daemon up or down."""

from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.output import JsonFlag, emit, note, one_line, say, table
from appliance.core.errors import UsageError
from appliance.core.home import Home

if TYPE_CHECKING:
    from appliance.knowledge.memory.folder import Memory

app = typer.Typer(help="The facts that runs remember.", no_args_is_help=True)


def _home() -> Home:
    from appliance.cli.connect import on_box

    if not on_box():
        raise UsageError("this command works on the box's own files; run it there, without APPLIANCE_URL")
    return Home.find()


def _memory() -> "Memory":
    from appliance.knowledge.memory.folder import Memory

    return Memory(_home().memory)


@app.command("list")
def list_facts(as_json: JsonFlag = False) -> None:
    """Show the facts, newest first, and any file that cannot be read as one."""
    (facts, problems), today = _memory().read(), date.today()
    if as_json:
        rows = [fact.model_dump(mode="json") | {"expired": fact.expired(today)} for fact in facts]
        emit({"facts": rows, "problems": problems})
    else:
        ends = [f"{fact.expires} (expired)" if fact.expired(today) else fact.expires for fact in facts]
        rows_ = [[fact.name, fact.date, end, one_line(fact.text)] for fact, end in zip(facts, ends, strict=True)]
        table(["NAME", "DATE", "EXPIRES", "TEXT"], rows_)
    for problem in problems:
        note(f"malformed: {one_line(problem, 300)}", "yellow")


@app.command()
def add(
    name: str,
    text: str,
    source: Annotated[str, typer.Option(help="Where the fact comes from.")] = "the owner",
    expires: Annotated[str | None, typer.Option(help="The last day on which it holds, such as 2027-03-31.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a fact, or update one and keep what it said before."""
    fact = _memory().add(name, text, source, expires)
    if as_json:
        emit(fact.model_dump(mode="json"))
    note(f"Remembered as {fact.name}.")


@app.command()
def forget(name: str) -> None:
    """Delete a fact's file, with its history."""
    _memory().forget(name)
    note(f"Forgot {name}.")


@app.command()
def audit(
    days: Annotated[int, typer.Option(min=1, help="A fact is old after this many days.")] = 180,
    as_json: JsonFlag = False,
) -> None:
    """List old, sourceless, near-duplicate and conflicting facts, with a proposal for each. Changes nothing."""
    from appliance.knowledge.memory.audit import audit

    findings = audit(*_memory().read(), date.today(), days)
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
    from appliance.knowledge.skills import read_skills

    found, problems = read_skills(_home().skills)
    if as_json:
        rows = [skill.model_dump(mode="json", exclude={"instructions"}) for skill in found.values()]
        emit({"skills": rows, "problems": problems})
    else:
        table(["NAME", "DESCRIPTION"], [[skill.name, one_line(skill.description)] for skill in found.values()])
    for problem in problems:
        note(one_line(problem, 400), "yellow")
