"""Runs by their latest activity, and what they used by the day. Both block, on a connection of their own."""

import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path

from appliance.core.run import RunSummary
from appliance.core.value import Value
from appliance.store.log import Wanted, summaries

_USE = """
    SELECT date(json_extract(data, '$.at') + :offset, 'unixepoch') AS day, sum(type = 'asked'),
        total(json_extract(data, '$.usage.completion_tokens')),
        total(coalesce(nullif(json_extract(data, '$.effort.generation_seconds'), 0), json_extract(data, '$.seconds')))
    FROM events WHERE run IN (SELECT value FROM json_each(:runs))
        AND type IN ('asked', 'replied') AND json_extract(data, '$.at') >= :since
    GROUP BY day ORDER BY day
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
    which = "WHERE +parent IS NULL AND updated >= ? AND updated < ? ORDER BY updated DESC"
    with closing(sqlite3.connect(database)) as db:
        return summaries(db, which, (since, before), wanted, limit)


def daily_use(database: Path, wanted: Wanted, since: float, utc_offset: int) -> list[DayOfUse]:
    """Only the days on which anything ran, as they fall at that many seconds east of UTC."""
    runs = json.dumps([run.id for run in recent_runs(database, wanted, since=since)])
    with closing(sqlite3.connect(database)) as db:
        rows = db.execute(_USE, {"runs": runs, "since": since, "offset": utc_offset}).fetchall()
    return [DayOfUse(day=day, messages=asked, tokens=tokens, seconds=seconds) for day, asked, tokens, seconds in rows]
