"""The event log."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice

from sqlite_utils import Database

from appliance.core.errors import NotFoundError, UsageError
from appliance.core.events import Event, read_event
from appliance.core.run import RunSummary, Status
from appliance.store.database import transaction


class EventLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def append(self, event: Event, summary: RunSummary) -> None:
        with transaction(self._db) as connection:
            connection.execute(
                "INSERT INTO events VALUES (?, ?, ?, ?)", (summary.id, event.seq, event.type, event.model_dump_json())
            )
            connection.execute(
                "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)",
                (summary.id, summary.created, summary.status, summary.model_dump_json()),
            )

    def events(self, run_id: str, after: int = 0, limit: int = -1) -> list[Event]:
        rows = self._db.execute(
            "SELECT data FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?", (run_id, after, limit)
        )
        return [read_event(data) for (data,) in rows]

    def find(self, prefix: str) -> RunSummary:
        rows = self._db.execute(
            "SELECT summary FROM runs WHERE id >= ? AND id < ? LIMIT 2", (prefix, prefix + "\U0010ffff")
        ).fetchall()
        if not rows or not prefix:
            raise NotFoundError(f"there is no run {prefix!r}; `appliance runs list` shows them")
        if len(rows) > 1:
            raise UsageError(f"several runs begin with {prefix!r}; give more of the id")
        return RunSummary.model_validate_json(rows[0][0])

    def runs(
        self, status: Status | None = None, limit: int | None = None, wanted: Callable[[RunSummary], bool] | None = None
    ) -> list[RunSummary]:
        where = "WHERE status = :status" if status else ""
        with closing(
            self._db.execute(f"SELECT summary FROM runs {where} ORDER BY created DESC", {"status": status})
        ) as rows:
            summaries = (RunSummary.model_validate_json(summary) for (summary,) in rows)
            return list(islice(filter(wanted, summaries), limit))
