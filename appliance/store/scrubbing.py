"""Making deleted rows unreadable. SQLite leaves them in free pages, in its journal and in its full-text indexes."""

import sqlite3
from contextlib import closing
from pathlib import Path

from appliance.core.errors import StorageError

_FULL_TEXT_TABLES = "SELECT name FROM sqlite_schema WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'"


def scrub(database: Path) -> None:
    """It blocks, on a connection of its own."""
    try:
        with closing(sqlite3.connect(database, timeout=30, isolation_level=None)) as db:
            for (table,) in db.execute(_FULL_TEXT_TABLES).fetchall():
                db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("it is in use")
    except sqlite3.Error as error:
        raise StorageError(f"deleted text may remain in {database} ({error}); try again") from None
