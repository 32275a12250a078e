"""The index of past runs: what was asked, what was answered, and which files changed."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from sqlite3 import Connection

from appliance.core import events as e
from appliance.core.account import kinds_of
from appliance.core.errors import NotFoundError
from appliance.core.knowledge import Found, Passage, SearchRequest
from appliance.core.memory import CHANGING_TOOLS
from appliance.core.run import RunSummary
from appliance.core.stage import Change
from appliance.knowledge.database import Database
from appliance.knowledge.keywords import any_of, indexed, words

MOST_WORDS = 64
_MOST_CHARACTERS = 100_000
_SHOWN_CHARACTERS = 1000
_BATCH = 20

MaySee = Callable[[RunSummary], bool]
_Row = tuple[float, int | None, str]
"""An exchange's time, its shelf and its text."""


@dataclass
class _Turn:
    asked: e.Asked
    lines: list[str] = field(default_factory=list)
    changed_memory: bool = False


@dataclass
class _Changed:
    turn: _Turn
    path: str
    fate: str = ""
    """Why it is not in the real files, if it is not."""


def shelf_of(person: str | None) -> int:
    """Below zero, and so apart from the collections. It only narrows a search: rights decide what is shown."""
    return -2 - zlib.crc32((person or "").encode())


async def search_runs(db: Database, log: e.Log, request: SearchRequest, may_see: MaySee) -> Found:
    """Runs with any of the words, each by its best exchange."""
    await catch_up(db, log)
    terms = words(request.query)[:MOST_WORDS]
    return Found(results=await db.read(_best, terms, may_see, request.k) if terms else ())


async def matching(db: Database, log: e.Log, query: str, may_see: MaySee, most: int = 1000) -> list[str]:
    """The ids of the runs in which each word of the query begins a word, best first."""
    await catch_up(db, log)
    starts = " AND ".join(f'"{term}"*' for term in words(query.replace("-", " "))[:MOST_WORDS])
    return await db.read(_matching, starts, may_see, most) if starts else []


async def catch_up(db: Database, log: e.Log) -> None:
    """Bring the index level with the log."""
    known = await db.read(lambda db: dict(db.execute("SELECT run, updated FROM runs").fetchall()))
    stale = iter({run_id for run_id, _ in known.items() ^ log.stamps().items()})
    while batch := list(islice(stale, _BATCH)):
        await db.write(_replace_all, {run_id: _as_logged(log, run_id) for run_id in batch})


def visible_runs(db: Connection, may_see: MaySee) -> Callable[[str], RunSummary | None]:
    """For one search. Only the runs that it comes to are parsed."""

    @cache
    def visible(run_id: str) -> RunSummary | None:
        (stored,) = db.execute("SELECT summary FROM runs WHERE run = ?", (run_id,)).fetchone()
        return run if may_see(run := RunSummary.model_validate_json(stored)) else None

    return visible


def _as_logged(log: e.Log, run_id: str) -> tuple[RunSummary, list[_Row]] | None:
    with suppress(NotFoundError):
        run = log.find(run_id, lambda run: run.id == run_id)
        events = [event for event in e.each_event(log, run_id) if not isinstance(event, e.Consulted)]
        private = any(not event.settings.memory for event in events if isinstance(event, e.Asked))
        return run, [_row(turn, private) for turn in _turns(events)]
    return None


def _row(turn: _Turn, private: bool) -> _Row:
    """What was remembered is known by its fact alone, or it would come back after it was corrected or forgotten."""
    settings = turn.asked.settings
    shelf = None if private or turn.changed_memory or settings.call else shelf_of(settings.person)
    return turn.asked.at, shelf, "\n".join(turn.lines)[:_MOST_CHARACTERS]


def _turns(events: Iterable[e.Event]) -> list[_Turn]:
    turns, changed, waiting = list[_Turn](), dict[str, _Changed](), dict[str, str]()
    for event in events:
        match event:
            case e.Asked():
                turns = [turn for turn in turns if event.replaces is None or turn.asked.seq < event.replaces]
                turns.append(_Turn(event, [f"Task: {event.task}"]))
            case e.Answered():
                turns[-1].lines.append(f"Answer: {event.answer}")
            case e.ToolFinished(outcome="ok") if event.call.name in CHANGING_TOOLS:
                turns[-1].changed_memory = True
            case e.FilesSettled():
                staged, applied = _worded(event.staged), _worded(event.applied)
                for line, path in (staged | applied).items():
                    changed.setdefault(line, _Changed(turns[-1], path))
                in_place = set(applied.values())
                for line, each in changed.items():
                    if line in staged:
                        each.fate = "not applied"
                    elif event.action == "applied" and line in waiting:
                        each.fate = ""
                    elif event.action == "undone" and each.path not in in_place:
                        each.fate = each.fate or "undone"
                waiting = staged
            case e.StatusChanged(status="failed"):
                turns[-1].lines.append(f"Failed: {event.reason}")
    for line, each in sorted(changed.items()):
        each.turn.lines.append(f"{line} ({each.fate})" if each.fate else line)
    return turns


def _worded(changes: Sequence[Change]) -> dict[str, str]:
    """The path of each, by a line that names it."""
    return {
        f"moved {change.moved_from} to {change.path}" if change.moved_from else f"{kind} {change.path}": change.path
        for change, kind in kinds_of(changes)
    }


def _replace_all(db: Connection, runs: dict[str, tuple[RunSummary, list[_Row]] | None]) -> None:
    for run_id, logged in runs.items():
        db.execute("DELETE FROM run_spellings WHERE rowid IN (SELECT id FROM runs WHERE run = ?)", (run_id,))
        db.execute("DELETE FROM runs WHERE run = ?", (run_id,))
        _replace_exchanges(db, run_id, logged[1] if logged else [])
        if logged:
            run, rows = logged
            added = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", (run_id, run.updated, run.model_dump_json()))
            whole = indexed("\n".join(text for _, _, text in rows))
            db.execute("INSERT INTO run_spellings (rowid, text) VALUES (?, ?)", (added.lastrowid, whole))


def _replace_exchanges(db: Connection, run_id: str, rows: list[_Row]) -> None:
    """Those that are unchanged keep their vectors."""
    stored = db.execute("SELECT at, shelf, text, id FROM exchanges WHERE run = ?", (run_id,))
    ids = {row[:3]: row[3] for row in stored}
    db.executemany("DELETE FROM exchanges WHERE id = ?", [(ids[row],) for row in ids.keys() - set(rows)])
    for at, shelf, text in (row for row in rows if row not in ids):
        added = db.execute("INSERT INTO exchanges VALUES (NULL, ?, ?, ?, NULL, ?)", (run_id, at, shelf, text))
        db.execute("INSERT INTO run_words (rowid, text) VALUES (?, ?)", (added.lastrowid, indexed(text)))


def _best(db: Connection, terms: list[str], may_see: MaySee, count: int) -> tuple[Passage, ...]:
    query = (
        "SELECT run, substr(exchanges.text, 1, ?), -rank FROM run_words JOIN exchanges ON id = run_words.rowid "
        "WHERE run_words MATCH ? ORDER BY rank"
    )
    visible, found = visible_runs(db, may_see), dict[str, Passage]()
    for run_id, text, score in db.execute(query, (_SHOWN_CHARACTERS, any_of(terms))):
        if run_id not in found and (run := visible(run_id)):
            found[run_id] = Passage(source=run_id, collection="runs", heading=run.status, text=text, score=score)
            if len(found) == count:
                break
    return tuple(found.values())


def _matching(db: Connection, starts: str, may_see: MaySee, most: int) -> list[str]:
    query = "SELECT run FROM run_spellings JOIN runs ON id = run_spellings.rowid WHERE run_spellings MATCH ?"
    ids: Iterator[str] = (run_id for (run_id,) in db.execute(f"{query} ORDER BY rank", (starts,)))
    return list(islice(filter(visible_runs(db, may_see), ids), most))
