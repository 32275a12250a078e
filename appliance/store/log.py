"""The event log."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice
from sqlite3 import Connection
from typing import Any, get_args

from sqlite_utils import Database

from appliance.core.errors import NotFoundError, UsageError
from appliance.core.events import Asked, Event, Receipt, read_event
from appliance.core.run import Run, RunSummary, Status
from appliance.store.database import transaction
from appliance.store.writer import Writer

Wanted = Callable[[RunSummary], bool]


class EventLog:
    def __init__(self, db: Database, writer: Writer) -> None:
        """`db` is only read from."""
        self._db = db
        self._writer = writer
        self.removals = 0

    async def append(self, event: Event, summary: RunSummary, resting: Run | None) -> None:
        await self._writer.run(lambda db: _append(db, event, summary, resting))

    def resting(self, run_id: str) -> Run | None:
        row = self._db.execute("SELECT run FROM resting_runs WHERE id = ?", (run_id,)).fetchone()
        return Run.model_validate_json(row[0]) if row else None

    def last_asked(self, run_id: str) -> Asked:
        query = "SELECT data FROM events WHERE run = ? AND type = 'asked' ORDER BY seq DESC LIMIT 1"
        return Asked.model_validate_json(self._db.execute(query, (run_id,)).fetchone()[0])

    def receipt(self, run_id: str, name: str) -> Receipt | None:
        query = "SELECT data FROM events WHERE run = ? AND type = 'asked' AND json_extract(data, '$.receipt.name') = ?"
        rows = self._db.execute(query, (run_id, name)).fetchall()
        return Asked.model_validate_json(rows[0][0]).receipt if rows else None

    def events(self, run_id: str, after: int = 0, limit: int = -1) -> list[Event]:
        rows = self._db.execute(
            "SELECT data FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?", (run_id, after, limit)
        ).fetchall()  # A cursor left open by an error would keep this connection from seeing later writes.
        return [read_event(data) for (data,) in rows]

    def find(self, prefix: str, wanted: Wanted | None = None) -> RunSummary:
        rows = summaries(self._db.conn, "WHERE id >= ? AND id < ?", (prefix, prefix + "\U0010ffff"), wanted, 2)
        if not rows or not prefix:
            raise NotFoundError(f"there is no run {prefix!r}; `appliance runs list` shows them")
        if len(rows) > 1:
            raise UsageError(f"several runs begin with {prefix!r}; give more of the id")
        return rows[0]

    def runs(
        self, status: Status | None = None, limit: int | None = None, wanted: Wanted | None = None
    ) -> list[RunSummary]:
        where = "WHERE status = :status AND +parent IS NULL" if status else "WHERE parent IS NULL"
        return summaries(self._db.conn, f"{where} ORDER BY created DESC", {"status": status}, wanted, limit)

    def stamps(self) -> dict[str, float]:
        return dict(self._db.execute("SELECT id, updated FROM runs WHERE +parent IS NULL").fetchall())

    def counts(self) -> dict[Status, int]:
        rows = self._db.execute("SELECT status, count(*) FROM runs WHERE parent IS NULL GROUP BY status")
        return dict.fromkeys(get_args(Status), 0) | dict(rows)

    def unfinished_under(self, run_id: str) -> list[str]:
        query = "SELECT id FROM runs WHERE parent = ? AND +status IN ('running', 'waiting')"
        return [found for (found,) in self._db.execute(query, (run_id,))]

    def of_task(self, name: str, limit: int = -1) -> list[RunSummary]:
        return summaries(self._db.conn, "WHERE scheduled = ? ORDER BY created DESC LIMIT ?", (name, limit))

    def stale(self, before: float) -> list[str]:
        query = """
            SELECT id FROM runs AS run WHERE parent IS NULL AND status NOT IN ('running', 'waiting') AND updated < ?
            AND id NOT IN (SELECT run FROM labels WHERE pinned)
            AND (scheduled IS NULL OR created < (SELECT max(created) FROM runs WHERE scheduled = run.scheduled))
        """
        return [run_id for (run_id,) in self._db.execute(query, (before,))]

    async def remove(self, run_id: str) -> None:
        await self._writer.run(lambda db: _remove(db, run_id))
        self.removals += 1


def summaries(
    db: Connection, which: str, values: Any, wanted: Wanted | None = None, limit: int | None = None
) -> list[RunSummary]:
    """The first `limit` that are wanted, of the runs that the clauses in `which` select."""
    with closing(db.execute(f"SELECT summary FROM runs {which}", values)) as rows:
        return list(islice(filter(wanted, (RunSummary.model_validate_json(row[0]) for row in rows)), limit))


def _append(db: Database, event: Event, summary: RunSummary, resting: Run | None) -> None:
    with transaction(db) as connection:
        connection.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?)", (summary.id, event.seq, event.type, event.model_dump_json())
        )
        connection.execute(
            "INSERT OR REPLACE INTO runs VALUES (:id, :created, :status, :json, :parent, :scheduled, :updated)",
            summary.model_dump() | {"json": summary.model_dump_json()},
        )
        connection.execute("DELETE FROM resting_runs WHERE id = ?", (summary.id,))
        if resting:
            connection.execute("INSERT INTO resting_runs VALUES (?, ?)", (summary.id, resting.model_dump_json()))


def _remove(db: Database, run_id: str) -> None:
    family = """
        WITH RECURSIVE family (id) AS (VALUES (?) UNION SELECT runs.id FROM runs JOIN family ON parent = family.id)
    """
    with transaction(db) as connection:
        for table, column in (("events", "run"), ("resting_runs", "id"), ("labels", "run"), ("runs", "id")):
            connection.execute(f"{family} DELETE FROM {table} WHERE {column} IN family", (run_id,))
