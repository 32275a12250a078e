"""The index's SQLite file. It holds nothing that cannot be rebuilt, so one that cannot be used is made anew."""

import asyncio
import logging
import os
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from appliance.core.errors import StorageError
from appliance.knowledge.keywords import TOKENIZER

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

_FIRST_SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE collections (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, path TEXT, place TEXT);
CREATE TABLE files (
    id INTEGER PRIMARY KEY, collection INTEGER, path BLOB, stamp TEXT, state TEXT, cause TEXT, UNIQUE (collection, path)
);
CREATE INDEX files_by_state ON files (collection, state);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, file INTEGER, collection INTEGER, digest BLOB,
    heading TEXT, page INTEGER, line INTEGER, text TEXT, lead TEXT, stretch INTEGER
);
CREATE INDEX chunks_by_file ON chunks (file);
CREATE INDEX chunks_by_digest ON chunks (collection, digest);
-- A row for each stretch of neighbouring chunks, under the id of its first.
CREATE VIRTUAL TABLE words USING fts5 (name, text, tokenize = '{TOKENIZER}');
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB, collection INTEGER, vector BLOB, UNIQUE (digest, collection)
);
-- Chunks that wait for a vector, and vectors that may have lost their last chunk.
CREATE TABLE backlog (collection INTEGER, digest BLOB, UNIQUE (collection, digest));
CREATE TABLE orphans (collection INTEGER, digest BLOB, UNIQUE (collection, digest));
-- Tells the search worker which of the vectors in its memory to forget.
CREATE TABLE dropped (id INTEGER PRIMARY KEY AUTOINCREMENT, vector INTEGER);
CREATE TRIGGER vector_dropped AFTER DELETE ON vectors BEGIN INSERT INTO dropped (vector) VALUES (old.id); END;
CREATE TABLE runs (id INTEGER PRIMARY KEY, run TEXT UNIQUE, updated REAL, text TEXT);
CREATE VIRTUAL TABLE run_words USING fts5 (text, tokenize = '{TOKENIZER}');
"""
_MIGRATIONS = (
    _FIRST_SCHEMA,
    # Every file is read again, with OCR and attachments. Chunks that come out the same keep their vectors.
    """
    ALTER TABLE files ADD COLUMN digest TEXT;
    ALTER TABLE files ADD COLUMN day TEXT;
    ALTER TABLE files ADD COLUMN left_out TEXT;
    ALTER TABLE files ADD COLUMN quick INTEGER DEFAULT 1;
    DROP INDEX files_by_state;
    CREATE INDEX files_by_state ON files (collection, state, quick);
    CREATE INDEX files_in_part ON files (collection) WHERE left_out IS NOT NULL;
    CREATE INDEX files_by_digest ON files (digest);
    -- What the model found for one field in one version of a file. `found` is JSON.
    CREATE TABLE findings (digest TEXT, field TEXT, found TEXT, PRIMARY KEY (digest, field)) WITHOUT ROWID;
    UPDATE files SET state = 'pending' WHERE state = 'indexed';
    DELETE FROM runs;
    DELETE FROM run_words;
    """,
    # Past runs, by each message with its answer. `shelf` is whose it is to recall, and the collection of its vector.
    """
    DROP TABLE runs;
    DELETE FROM run_words;
    CREATE TABLE runs (id INTEGER PRIMARY KEY, run TEXT UNIQUE, updated REAL, summary TEXT);
    CREATE INDEX run_stamps ON runs (run, updated);
    CREATE VIRTUAL TABLE run_spellings USING fts5 (text);
    CREATE TABLE exchanges (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, at REAL, shelf INTEGER, vector INTEGER, text TEXT
    );
    CREATE INDEX exchanges_by_run ON exchanges (run);
    CREATE INDEX exchanges_by_vector ON exchanges (vector) WHERE shelf IS NOT NULL;
    CREATE TRIGGER exchange_dropped AFTER DELETE ON exchanges BEGIN
        DELETE FROM run_words WHERE rowid = old.id;
        DELETE FROM vectors WHERE id = old.vector;
    END;
    CREATE TRIGGER exchange_vector_dropped AFTER DELETE ON vectors WHEN old.collection < 0 BEGIN
        UPDATE exchanges SET vector = NULL WHERE vector = old.id AND shelf IS NOT NULL;
    END;
    """,
)
"""Add one when the schema, the chunks or the keywords change."""
VERSION = len(_MIGRATIONS)


class Database:
    """One thread writes, and a few others read meanwhile. A job is a function whose first argument is a connection."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        self._connections: list[sqlite3.Connection] = []
        self._writer, self._readers = ThreadPoolExecutor(1), ThreadPoolExecutor(4)
        self._opening = threading.Lock()
        self._damaged = path.with_suffix(".damaged")

    async def read(self, job: Callable[Concatenate[sqlite3.Connection, P], T], *a: P.args, **k: P.kwargs) -> T:
        return await asyncio.wrap_future(self._readers.submit(self._run, "BEGIN", lambda db: job(db, *a, **k)))

    async def write(self, job: Callable[Concatenate[sqlite3.Connection, P], T], *a: P.args, **k: P.kwargs) -> T:
        work = self._writer.submit(self._run, "BEGIN IMMEDIATE", lambda db: job(db, *a, **k))
        return await asyncio.wrap_future(work)

    def close(self) -> None:
        for threads in (self._readers, self._writer):
            threads.shutdown(cancel_futures=True)
        for connection in self._connections:
            connection.close()

    def _run(self, begin: str, job: Callable[[sqlite3.Connection], T]) -> T:
        try:
            if not hasattr(self._local, "db"):
                with self._opening:
                    self._local.db = self._connect() if self._connections else self._open()
                    self._connections.append(self._local.db)
            with self._local.db:
                self._local.db.execute(begin)
                return job(self._local.db)
        except (sqlite3.Error, OSError) as error:
            if _is_damage(error):
                self._damaged.touch()
                raise StorageError(f"the index is damaged ({error}); restart the daemon to rebuild it") from None
            raise StorageError(f"the index cannot be used: {error}") from None

    def _open(self) -> sqlite3.Connection:
        if self.path.exists() and not self._damaged.exists():
            try:
                db = self._connect()
                if 1 <= (version := db.execute("PRAGMA user_version").fetchone()[0]) <= VERSION:
                    _migrate(db, version)
                    db.execute("DELETE FROM dropped")
                    return db
                db.close()
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise
            log.warning("%s is damaged or of a newer version, and will be rebuilt", self.path)
        for file in (*(Path(f"{self.path}{suffix}") for suffix in ("-wal", "-shm", "")), self._damaged):
            file.unlink(missing_ok=True)
        os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        db = self._connect()
        _migrate(db, 0)
        return db

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000")
        except sqlite3.Error:
            db.close()
            raise
        return db


def _migrate(db: sqlite3.Connection, version: int) -> None:
    if version < VERSION:
        db.executescript(f"BEGIN; {''.join(_MIGRATIONS[version:])} PRAGMA user_version = {VERSION}; COMMIT;")


def _is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
