"""Runs by their latest activity, and what they used by the day. Both block, on a connection of their own."""

import math
import sqlite3
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path

from appliance.core.run import RunSummary
from appliance.core.value import Value

Wanted = Callable[[RunSummary], bool]

_USE = """
    SELECT date(json_extract(data, '$.at') + :offset, 'unixepoch'), type,
        json_extract(data, '$.usage.completion_tokens'),
        coalesce(nullif(json_extract(data, '$.effort.generation_seconds'), 0), json_extract(data, '$.seconds'))
    FROM events WHERE run = :run AND type IN ('asked', 'replied') AND json_extract(data, '$.at') >= :since
"""


class DayOfUse(Value):
    day: str
    messages: int = 0
    tokens: int = 0
    """Those that the models wrote."""
    seconds: float = 0
    """Spent on writing them. For a model behind a `url` this includes reading the prompt."""


def recent_runs(
    database: Path, wanted: Wanted, limit: int | None = None, since: float = 0, before: float = math.inf
) -> list[RunSummary]:
    """The latest activity first, without runs under another."""
    query = "SELECT summary FROM runs WHERE +parent IS NULL AND updated >= ? AND updated < ? ORDER BY updated DESC"
    with closing(sqlite3.connect(database)) as db:
        summaries = (RunSummary.model_validate_json(summary) for (summary,) in db.execute(query, (since, before)))
        return list(islice(filter(wanted, summaries), limit))


def daily_use(database: Path, wanted: Wanted, since: float, utc_offset: int) -> list[DayOfUse]:
    """Only the days on which anything ran, as they fall at that many seconds east of UTC."""
    days: dict[str, DayOfUse] = {}
    with closing(sqlite3.connect(database)) as db:
        for run in recent_runs(database, wanted, since=since):
            for day, kind, tokens, seconds in db.execute(_USE, {"run": run.id, "since": since, "offset": utc_offset}):
                so_far = days.get(day) or DayOfUse(day=day)
                days[day] = DayOfUse(
                    day=day,
                    messages=so_far.messages + (kind == "asked"),
                    tokens=so_far.tokens + (tokens or 0),
                    seconds=so_far.seconds + (seconds or 0),
                )
    return [days[day] for day in sorted(days)]
