"""What each route has used today, for its caps."""

import logging
from datetime import date

from sqlite_utils import Database

from appliance.core.errors import StorageError
from appliance.store.database import transaction
from appliance.store.writer import Writer

log = logging.getLogger(__name__)


class Tallies:
    """Implements `Tally`. It counts in memory and saves soon after, so that no request waits for the disk."""

    def __init__(self, db: Database, writer: Writer) -> None:
        self._writer = writer
        self._day = str(date.today())
        rows = db.execute("SELECT route, model, requests, tokens FROM tallies WHERE day = ?", (self._day,))
        self._counts = {(route, model): (requests, tokens) for route, model, requests, tokens in rows}

    def today(self, route: str, model: str) -> tuple[int, int]:
        if self._day != str(date.today()):
            self._day, self._counts = str(date.today()), {}
        return self._counts.get((route, model), (0, 0))

    def add(self, route: str, model: str, requests: int, tokens: int) -> None:
        requests_before, tokens_before = self.today(route, model)
        counts = self._counts[route, model] = (requests_before + requests, tokens_before + tokens)
        row = (self._day, route, model, *counts)
        self._writer.submit(lambda db: _save(db, row))


def _save(db: Database, row: tuple[str, str, str, int, int]) -> None:
    try:
        with transaction(db) as connection:
            connection.execute("DELETE FROM tallies WHERE day < ?", row[:1])
            connection.execute("INSERT OR REPLACE INTO tallies VALUES (?, ?, ?, ?, ?)", row)
    except StorageError as error:
        log.warning("a route's use could not be saved: %s", error)
