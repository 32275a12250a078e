"""A backup: all that the owner wrote and that runs left, without what can be fetched or built again."""

import gzip
import io
import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from sqlite_utils import Database

from appliance.changes import fs
from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, StorageError, UsageError
from appliance.core.io import reserve
from appliance.core.io.files import replacing
from appliance.store.archive import add, extract
from appliance.store.database import open_database, transaction

FORMAT = 2
_MANIFEST = "backup.json"
_DATABASE = "appliance.db"
_DATA = ("owner.key", "scratch", "inputs", "task-state", "evals", "chat-history", "stages")
_NOT_CONFIG = (
    *(*_DATA, "models", "cache", "tuning", "envs", "uploads", "mirrors", "laptop", "logs"),
    *("daemon.json", "daemon.users", "daemon.log", reserve.NAME),
)
"""Where config and data share a folder."""
_NOT_CONFIG_PREFIXES = (
    _DATABASE,
    "index.db",
    "before-restore-",
    "before-upgrade-",
    ".restore-",
    ".bundle-",
    ".backup-",
    "login.json",
)
_MIGRATED = ("stages", "task-state")
_OF_DAMAGE = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    ArithmeticError,
)
_OF_A_STAGE = ("ledger.json", "snapshots", "blobs", "output", "tmp", "baseline.json")
"""In this order: each names only what was written before it, so a stage that moves on meanwhile is still whole."""


def back_up(home: Home, target: Path) -> list[str]:
    """Returns a line for each file or folder that could not be read, and was left out."""
    unread: list[str] = []
    if not home.config_file.exists():
        raise UsageError(f"there is no {home.config_file}, and so nothing to back up")
    target = target.resolve()
    if target.exists() and not target.is_file():
        raise UsageError(f"{target} is a device or a pipe; name a file for the backup")
    with replacing(target) as draft, tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as scratch:
        draft.touch(mode=0o600)
        # The log first, so that it is never ahead of the stages: a restore then sees only what a crash could leave.
        _copy_database(home.database, Path(scratch, _DATABASE))
        with tarfile.open(draft, "w:gz", compresslevel=1) as archive:
            manifest = tarfile.TarInfo(_MANIFEST)
            manifest.size = len(text := json.dumps({"format": FORMAT, "created": time.time()}).encode())
            archive.addfile(manifest, io.BytesIO(text))
            archive.add(Path(scratch, _DATABASE), f"data/{_DATABASE}")
            for name, path in _contents(home):
                add(archive, name, path, {draft, target, Path(scratch)}, unread)
    return unread


def _copy_database(database: Path, target: Path) -> None:
    """It is not migrated, so that a backup made before an upgrade still suits the earlier version."""
    if not database.exists():
        open_database(database).close()
    try:
        with closing(sqlite3.connect(database, timeout=10)) as db, closing(sqlite3.connect(target)) as copy:
            db.backup(copy)
    except sqlite3.Error as error:
        raise StorageError(f"cannot copy {database}: {error}") from None


def _own_files(home: Home) -> list[Path]:
    found = sorted(home.config.iterdir()) if home.config.exists() else []
    data = _NOT_CONFIG if home.config == home.data else ()
    return [path for path in found if path.name not in data and not path.name.startswith(_NOT_CONFIG_PREFIXES)]


def _contents(home: Home) -> Iterator[tuple[str, Path]]:
    yield from ((f"config/{path.name}", path) for path in _own_files(home))
    yield from ((f"data/{name}", home.data / name) for name in _DATA if name != "stages")
    for stage in sorted(home.stages.glob("*")):
        yield from ((f"data/stages/{stage.name}/{part}", stage / part) for part in _OF_A_STAGE)


def restore(home: Home, source: Path, force: bool) -> Path | None:
    """The caller holds the home against a daemon. Returns where what was there has been put."""
    databases = home.data.glob(f"{_DATABASE}*")
    present = [*_own_files(home), *databases, *filter(os.path.lexists, (home.data / name for name in _DATA))]
    present = [path for path in present if path.resolve() != source.resolve()]
    if present and not force:
        raise ConflictError(f"this home already has {present[0].name}; with --force what is there is moved aside")
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=home.data) as scratch:
        unpacked = _unpack(source, Path(scratch))
        with closing(open_database(unpacked / "data" / _DATABASE)) as db:
            db.table("keys").upsert_all(_revoked_keys(home.database), pk="digest")
            with transaction(db) as connection:
                connection.execute("DELETE FROM pairings")  # A code may have been used since.
        aside = Path(tempfile.mkdtemp(prefix=time.strftime("before-restore-%F-"), dir=home.data)) if present else None
        for path in present:
            _move(path, Path(str(aside), path.name))
        for part, folder in (("config", home.config), ("data", home.data)):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in (unpacked / part).iterdir():
                _move(path, folder / path.name)
    return aside


def _revoked_keys(database: Path) -> list[dict[str, object]]:
    """As far as it can say: its damage may be the reason for the restore."""
    if database.exists():
        with suppress(sqlite3.Error), closing(Database(database, execute_plugins=False)) as db:
            return list(db.query("SELECT * FROM keys WHERE revoked IS NOT NULL"))
    return []


def restore_runs(home: Home, source: Path) -> None:
    """Only what a newer daemon may have migrated, and exactly as it was saved. The caller holds the home."""
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=home.data) as scratch:
        saved = _unpack(source, Path(scratch)) / "data"
        for path in (*home.data.glob(f"{_DATABASE}*"), *(home.data / name for name in _MIGRATED)):
            fs.remove(path)
        for name in (_DATABASE, *_MIGRATED):
            if (saved / name).exists():
                (saved / name).rename(home.data / name)
                (home.data / name).chmod(0o600 if name == _DATABASE else 0o700)


def _move(source: Path, target: Path) -> None:
    """The config and the data may each have a folder of one name, such as `inputs`."""
    if source.is_dir() and target.is_dir() and not (source.is_symlink() or target.is_symlink()):
        for inner in source.iterdir():
            _move(inner, target / inner.name)
        source.rmdir()
    else:
        shutil.move(source, target)


def _unpack(source: Path, folder: Path) -> Path:
    try:
        with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            extract(archive, folder)
            while stream.read(2**20):  # To its end, where the checksum is.
                pass
        if json.loads((folder / _MANIFEST).read_bytes())["format"] > FORMAT:
            raise StorageError(f"{source} was written by a newer version of appliance; upgrade to restore it")
        (folder / "config/config.toml").stat()
        (folder / "data" / _DATABASE).chmod(0o600)
    except (*_OF_DAMAGE, FileNotFoundError) as error:
        cause = "it does not exist" if not source.exists() else "it is damaged, or is not a backup"
        raise UsageError(f"{source} cannot be restored, and nothing was changed: {cause}") from error
    return folder
