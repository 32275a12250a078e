"""The laptop's own record of each folder that it has sent. Where files are written is decided by this, never the box.

laptop/MIRROR/folder.json    its path, what was included, and the box's limits as last heard
              digests.json   so that unchanged files are not read again
              runs/RUN/      a ledger with the run's undo data, and `errand.json` until the box has been told
"""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from appliance.changes import fs
from appliance.changes.ledger import Ledger
from appliance.core.config.home import Home
from appliance.core.config.secrets import SECRETS
from appliance.core.errors import StorageError, UsageError
from appliance.core.formats.gitignore import Patterns, literal
from appliance.core.value import Value
from appliance.laptop.scan import Scan, Scanner


class Record(Value):
    path: str
    include: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    """Paths that were left out before a run moved them, or changed the rules that named them. They still are."""
    secrets: tuple[str, ...] = ()
    """The box's `permissions.secrets`."""
    most_bytes: int = 2048 << 20
    undo_days: float = 30
    undo_mb: int = 8192


@dataclass
class Folder:
    home: Home
    name: str
    record: Record

    @property
    def path(self) -> Path:
        return Path(self.record.path)

    @property
    def runs(self) -> Path:
        return self._kept / "runs"

    @property
    def _kept(self) -> Path:
        return self.home.laptop / self.name

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Two commands in one folder take turns."""
        self._kept.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self._kept / "lock"):
            yield

    def note(self, **changes: object) -> None:
        record = self.record.model_copy(update=changes)
        if record != self.record or not (self._kept / "folder.json").exists():
            self.record = record
            fs.save(self._kept / "folder.json", {"record": record.model_dump()})

    def include(self, given: Sequence[str]) -> None:
        """Patterns, as in .gitignore. A full path in the folder stands for that one place."""
        inside = {line: Path(line).relative_to(self.path) for line in given if Path(line).is_relative_to(self.path)}
        lines = tuple(
            literal(inside[line].as_posix()) if line in inside else line.replace(os.sep, "/") for line in given
        )
        Patterns(lines)
        self.note(include=lines)

    def note_seen_by(self, run_id: str, *, afresh: bool) -> None:
        """The run's changes belong to the folder and the drives that are here now, and to no others."""
        ledger = self.ledger(run_id)
        ledger.note_workspace(afresh=afresh and not ledger.state.applied)
        ledger.create()
        ledger.commit(ledger.state)

    def require_seen_by(self, run_id: str, *, has_staged: bool) -> None:
        ledger = self.ledger(run_id)
        if has_staged or ledger.state.applied:
            ledger.require_workspace("nothing was sent")

    def is_as_seen_by(self, run_id: str) -> bool:
        ledger = self.ledger(run_id)
        return ledger.has_workspace() and not ledger.absent_drives()

    def ledger(self, run_id: str) -> Ledger:
        if not re.fullmatch(r"[0-9a-f]{12}", run_id):
            raise UsageError(f"{run_id[:40]!r} is not a run's id")
        return Ledger(self.runs / run_id, self.path)

    def same_secrets(self, other: Record) -> bool:
        return {*SECRETS, *self.record.secrets} == {*SECRETS, *other.secrets}

    def scan(self) -> Scan:
        known = {}
        with suppress(StorageError):
            known = (fs.load(self._kept / "digests.json") or {}).get("digests", {})
        record = self.record
        scanner = Scanner(self.path, self.home, record.include, record.secrets, known)
        scan = scanner.scan(record.most_bytes, set(record.withheld))
        if record.withheld:
            self.note(withheld=tuple(path for path in record.withheld if path not in scan.ruled_out))
        if scan.digests != known:
            fs.save(self._kept / "digests.json", {"digests": scan.digests}, durable=False)
        return scan


def at(home: Home, path: Path) -> Folder:
    path = Path(os.path.realpath(path))
    if Path.home().resolve().is_relative_to(path) or path == path.parent:
        raise UsageError(f"{path} holds far more than one piece of work; use --here in a folder inside it")
    if path.is_relative_to(home.config) or path.is_relative_to(home.data):
        raise UsageError(f"{path} is inside the appliance's own home; choose another folder")
    name = hashlib.sha256(_own_name(home) + os.fsencode(path)).hexdigest()[:32]
    return named(home, name) or Folder(home, name, Record(path=str(path)))


def named(home: Home, name: str) -> Folder | None:
    document = fs.load(home.laptop / name / "folder.json")
    return Folder(home, name, Record.model_validate(document["record"])) if document else None


def every(home: Home, holding: str = "folder.json") -> list[Folder]:
    names = {file.relative_to(home.laptop).parts[0] for file in home.laptop.glob(f"*/{holding}")}
    return [folder for name in sorted(names) if (folder := named(home, name))]


def _own_name(home: Home) -> bytes:
    """Two laptops may share a key, and have a folder at the same path."""
    fs.make_private(home.laptop)
    with FileLock(home.laptop / "lock"):
        if not (file := home.laptop / "name").exists():
            file.write_text(secrets.token_hex(16))
        return file.read_bytes()
