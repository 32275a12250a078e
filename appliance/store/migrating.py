"""Whichever command is the first to run after `git pull`, the data is backed up before it is migrated."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlite_utils import Database

from appliance.core.config.home import Home
from appliance.core.errors import StorageError
from appliance.store.backup import back_up
from appliance.store.database import migrations, open_database


def before_upgrade(home: Home) -> Path:
    return home.data / time.strftime("before-upgrade-%F-%H%M%S.tar.gz")


def open_after_backup(home: Home) -> Database:
    if _needs_migrating(home.database) and not _is_saved(home):
        try:
            back_up(home, before_upgrade(home))
        except OSError as error:
            raise StorageError(f"this version must first back up the data, and cannot: {error}") from None
    return open_database(home.database)


def _needs_migrating(path: Path) -> bool:
    """What is wrong with one that cannot be read is for `open_database` to say."""
    if path.exists():
        with suppress(sqlite3.Error), closing(Database(sqlite3.connect(path, timeout=10), execute_plugins=False)) as db:
            # One without a key is new, and another command may be in the middle of making it.
            return db.table("keys").exists() and db.table("keys").count > 0 and bool(migrations.pending(db))
    return False


def _is_saved(home: Home) -> bool:
    """As it is when `appliance upgrade` starts the new version."""
    files = (file.stat() for file in (home.database, Path(f"{home.database}-wal")) if file.exists())
    changed = max(status.st_mtime for status in files if status.st_size)
    return any(saved.stat().st_mtime > changed for saved in home.data.glob("before-upgrade-*.tar.gz"))
