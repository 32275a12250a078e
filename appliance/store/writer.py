"""The daemon's writes to its database. A commit waits for the disk, so it is never made on the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sqlite_utils import Database

from appliance.store.database import open_database

T = TypeVar("T")


class Writer:
    """One thread with a connection of its own. It does the work in the order given."""

    def __init__(self, path: Path) -> None:
        self._thread = ThreadPoolExecutor(1, "database")
        self._db = self._thread.submit(open_database, path).result()

    def submit(self, work: Callable[[Database], T]) -> Future[T]:
        return self._thread.submit(work, self._db)

    async def run(self, work: Callable[[Database], T]) -> T:
        return await asyncio.wrap_future(self.submit(work))

    def close(self) -> None:
        self.submit(Database.close)
        self._thread.shutdown()
