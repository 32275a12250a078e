"""The calendars in some collections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from appliance.core.errors import ApplianceError
from appliance.documents.kinds import CALENDARS
from appliance.knowledge import records
from appliance.knowledge.collection import Collection
from appliance.knowledge.database import Database

_MOST_FILES = 50_000
_NAMED = " OR ".join(f"CAST(path AS TEXT) LIKE '%{suffix}'" for suffix in CALENDARS)


@dataclass(frozen=True)
class IndexedCalendars:
    """Implements the `Calendars` of the tool `agenda`."""

    db: Database
    collections: Callable[[], Sequence[Collection]]

    async def exist(self) -> bool:
        for collection in self.collections():
            await collection.started_up()
            if await self.db.read(_calendars, collection.id, 1):
                return True
        return False

    async def read(self, most_bytes: int) -> tuple[dict[str, bytes], list[str]]:
        files, problems = dict[str, bytes](), list[str]()
        for collection in self.collections():
            if collection.scanning or collection.problem:
                problems.append(f"{collection.name}: {collection.problem or 'it is still being scanned'}")
            for path, cause in await self.db.read(_calendars, collection.id, _MOST_FILES + 1):
                name = f"{collection.name}/{records.spelt(path)}"
                if most_bytes < 0 or len(files) >= _MOST_FILES:
                    return files, [f"{name} and those after it are beyond the limit on calendars", *problems]
                try:
                    if cause:
                        raise ApplianceError(cause)
                    files[name] = await collection.content(records.spelt(path))
                    most_bytes -= len(files[name])
                except ApplianceError as error:
                    problems.append(f"{name}: {error}")
        return files, problems


def _calendars(db: Connection, collection: int, most: int) -> list[tuple[bytes, str | None]]:
    """Each with the cause, if it could not be indexed."""
    query = f"SELECT path, iif(state = 'failed', cause, NULL) FROM files WHERE collection = ? AND ({_NAMED}) LIMIT ?"
    return db.execute(query, (collection, most)).fetchall()
