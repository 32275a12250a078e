"""Searching past runs by keywords: what was asked, what was answered, and which files changed."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from sqlite3 import Connection

from appliance.core import events as e
from appliance.core.knowledge import Found, Passage, SearchRequest
from appliance.core.run import RunSummary
from appliance.knowledge.database import Database
from appliance.knowledge.keywords import any_of, indexed, words

_MOST_CHARACTERS = 100_000
_SHOWN_CHARACTERS = 1000
_MOST_WORDS = 64


async def search_runs(db: Database, log: e.Log, request: SearchRequest, may_see: Callable[[RunSummary], bool]) -> Found:
    visible = {run_id: run for run_id, run in (await catch_up(db, log)).items() if may_see(run)}
    return Found(results=await db.read(_best, words(request.query)[:_MOST_WORDS], visible, request.k))


async def catch_up(db: Database, log: e.Log) -> dict[str, RunSummary]:
    """Bring the index level with the log. Returns the runs that it now holds."""
    runs = {run.id: run for run in log.runs()}
    known = await db.read(lambda db: dict(db.execute("SELECT run, updated FROM runs")))
    for run_id in known.keys() | runs.keys():
        if run_id not in runs:
            await db.write(_replace, run_id, None, "")
        elif known.get(run_id) != runs[run_id].updated:
            await db.write(_replace, run_id, runs[run_id].updated, _account(log.events(run_id)))
    return runs


def _account(events: Iterable[e.Event]) -> str:
    lines = []
    for event in events:
        match event:
            case e.Asked():
                lines.append(f"Task: {event.task}")
            case e.Answered():
                lines.append(f"Answer: {event.answer}")
            case e.FilesSettled():
                lines += [f"{change.kind} {change.path}" for change in (*event.staged, *event.applied)]
            case e.StatusChanged(status="failed"):
                lines.append(f"Failed: {event.reason}")
    return "\n".join(dict.fromkeys(lines))[:_MOST_CHARACTERS]


def _replace(db: Connection, run_id: str, updated: float | None, text: str) -> None:
    db.execute("DELETE FROM run_words WHERE rowid IN (SELECT id FROM runs WHERE run = ?)", (run_id,))
    db.execute("DELETE FROM runs WHERE run = ?", (run_id,))
    if updated is not None:
        id_ = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", (run_id, updated, text)).lastrowid
        db.execute("INSERT INTO run_words (rowid, text) VALUES (?, ?)", (id_, indexed(text)))


def _best(db: Connection, terms: list[str], visible: Mapping[str, RunSummary], count: int) -> tuple[Passage, ...]:
    query = (
        "SELECT run, runs.text, -rank FROM run_words JOIN runs ON id = run_words.rowid "
        "WHERE run_words MATCH ? ORDER BY rank"
    )
    rows = (row for row in (db.execute(query, (any_of(terms),)) if terms else ()) if row[0] in visible)
    return tuple(
        Passage(source=run, collection="runs", heading=visible[run].status, text=text[:_SHOWN_CHARACTERS], score=score)
        for run, text, score in islice(rows, count)
    )
