"""The SQLite file and its migrations."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlite_utils import Database, Migrations

from appliance.core.errors import StorageError

migrations = Migrations("appliance")


@migrations()
def keys_runs_and_events(db: Database) -> None:
    db.table("keys").create(
        {"digest": str, "name": str, "scopes": str, "created": float, "revoked": float}, pk="digest"
    )
    db.execute("CREATE UNIQUE INDEX live_key_names ON keys (name) WHERE revoked IS NULL")
    db.table("events").create({"run": str, "seq": int, "type": str, "data": str}, pk=("run", "seq"))
    # An index over the events, for listing: it can be rebuilt from them.
    runs = db.table("runs")
    runs.create({"id": str, "created": float, "status": str, "summary": str}, pk="id")
    runs.create_index(["created"])
    runs.create_index(["status", "created"])


@migrations()
def lineage_pairing_and_caps(db: Database) -> None:
    runs = db.table("runs")
    for name, kind in (("parent", str), ("scheduled", str), ("updated", float)):
        runs.add_column(name, kind)
    db.execute("UPDATE runs SET updated = json_extract(summary, '$.updated')")
    runs.create_index(["parent", "created"])
    runs.create_index(["scheduled", "created"])
    db.table("pairings").create({"digest": str, "name": str, "scopes": str, "expires": float}, pk="digest")
    db.table("tallies").create(
        {"day": str, "route": str, "model": str, "requests": int, "tokens": int}, pk=("day", "route", "model")
    )


@migrations()
def resting_runs(db: Database) -> None:
    # Like the summaries, this can be rebuilt from the events.
    db.table("resting_runs").create({"id": str, "run": str}, pk="id")


@migrations()
def people(db: Database) -> None:
    for table in ("keys", "pairings"):
        db.table(table).add_column("person", str)


@migrations()
def labels(db: Database) -> None:
    db.table("labels").create({"run": str, "title": str, "pinned": bool}, pk="run")


def open_database(path: Path) -> Database:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # SQLite gives its journal files the mode of this one.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        db = Database(sqlite3.connect(path, timeout=10, isolation_level=None), execute_plugins=False)
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"cannot open {path}: {error}") from None
    try:
        _refuse_newer(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        migrations.apply(db)
    except (sqlite3.Error, StorageError) as error:
        db.close()
        raise StorageError(f"cannot open {path}: {error}") from None
    return db


def _refuse_newer(db: Database) -> None:
    if db.table(migrations.migrations_table).exists():
        unknown = {done.name for done in migrations.applied(db)} - {known.name for known in migrations._migrations}
        if unknown:
            raise StorageError("it was written by a newer version of appliance; upgrade to read it")


@contextmanager
def transaction(db: Database) -> Iterator[sqlite3.Connection]:
    # A deferred transaction that reads and then writes fails as locked, rather than waiting its turn.
    try:
        with db.conn:
            db.conn.execute("BEGIN IMMEDIATE")
            yield db.conn
    except sqlite3.OperationalError as error:
        raise StorageError(f"cannot write to the database: {error}") from None
