"""A stage's durable record. One rename moves it from one state to the next."""

import os
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from appliance.changes import fs, identity, system
from appliance.changes.blobs import Blobs
from appliance.changes.edits import Edit, Edits, differing, from_json, inside, outside, stored_sizes, to_json
from appliance.changes.names import quoted
from appliance.changes.selection import summary
from appliance.core.errors import ConflictError, StorageError, UsageError
from appliance.core.stage import Change

_SHORT_CHAIN = 50


@dataclass(frozen=True)
class State:
    snapshot: int = 0
    staged: Edits = field(default_factory=dict)
    applied: Edits = field(default_factory=dict)
    earliest: int = 0
    """The first snapshot that can still be returned to."""
    journal: str = ""
    """The last journal that took effect."""
    pruned: bool = False
    """The contents that `applied` refers to are gone."""
    set_aside: tuple[int, ...] = ()
    """The snapshots at which work was discarded or undone, and can still be had back."""
    beneath: tuple[Edits, ...] = ()
    """Applied edits that can be undone only after those in `applied`. See `history`."""

    @cached_property
    def staged_inside(self) -> Edits:
        return inside(self.staged) if outside(self.staged) else self.staged

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        return tuple(summary(self.staged))

    @cached_property
    def applied_changes(self) -> tuple[Change, ...]:
        return tuple(summary(self.applied))

    @property
    def undoable(self) -> tuple[Edits, ...]:
        return () if self.pruned else (*self.beneath, self.applied)

    @property
    def is_blank(self) -> bool:
        return not (self.staged or self.applied or self.set_aside)


class Ledger:
    def __init__(self, folder: Path, workspace: Path) -> None:
        self.folder = folder
        self.workspace = workspace
        self.blobs = Blobs(folder / "blobs")
        self._marks: tuple[identity.Mark, identity.Mark | None] | None = None
        """Of the workspace as the run saw it, and of this folder at that time."""
        self._drives: dict[str, identity.Mark] = {}
        """Of what was mounted inside it."""
        self._chain = 0
        """How many snapshots in a row hold only their difference from the one before."""
        self._creating = threading.Lock()
        self.state = self.stored()
        if self._marks is None and self.state.is_blank:
            self.note_workspace()

    @staticmethod
    def workspace_of(folder: Path) -> Path | None:
        document = _document(folder)
        return Path(document["workspace"]) if document else None

    def stored(self) -> State:
        document = _document(self.folder)
        if document is None:
            return State()
        if os.path.realpath(document["workspace"]) != os.path.realpath(self.workspace):
            raise UsageError(f"this run works in {document['workspace']}, and cannot move to {self.workspace}")
        if marks := document.get("marks"):
            self._marks = identity.Mark(**marks[0]), identity.Mark(**marks[1])
        self._drives = {path: identity.Mark(**mark) for path, mark in document.get("drives", {}).items()}
        beneath = tuple(map(from_json, document.get("beneath", ())))
        staged, self._chain = self._read_snapshot(document["snapshot"])
        history = document["earliest"], document["journal"], document["pruned"], tuple(document.get("set_aside", ()))
        return State(document["snapshot"], staged, from_json(document["applied"]), *history, beneath)

    def note_workspace(self, *, afresh: bool = False) -> None:
        """From the next commit on, the folder that is there now is the workspace.

        A drive that is missing from it is still expected, unless `afresh`.
        """
        self._drives = {} if afresh else {drive: self._drives[drive] for drive in self.absent_drives()}
        self._note_new_drives()
        with suppress(OSError):
            self._marks = identity.mark_of(self.workspace), None

    def _note_new_drives(self) -> None:
        for drive in system.mount_points(self.workspace) - self._drives.keys():
            with suppress(OSError):
                self._drives[drive] = identity.mark_of(self.workspace / drive)

    def has_workspace(self) -> bool:
        if self._marks is None or self.workspace.is_symlink():
            return self.workspace.is_dir() and not self.workspace.is_symlink()
        return self._is_same("", self._marks[0])

    def absent_drives(self) -> list[str]:
        """The folders in the workspace where the run saw a drive that is not there now."""
        return [drive for drive, seen in self._drives.items() if not self._is_same(drive, seen)]

    def _is_same(self, path: str, seen: identity.Mark) -> bool:
        own = self._marks[1] if self._marks else None
        restored = own is not None and not identity.mark_of(self.folder, 0).same_inode(own)
        return identity.is_same(self.workspace / path, seen, restored=restored)

    def require_workspace(self, refusal: str) -> None:
        if not self.has_workspace():
            raise ConflictError(
                f"{refusal}, because {quoted(str(self.workspace))} is not the folder that the run saw: "
                "it was moved, deleted or replaced, or its drive is not mounted"
            )

    def staged_at(self, snapshot: int) -> Edits:
        return self._read_snapshot(snapshot)[0]

    def create(self) -> None:
        with self._creating:
            if (self.folder / "ledger.json").exists():
                return
            fs.make_private(self.folder)
            for name in ("blobs", "snapshots"):
                (self.folder / name).mkdir(exist_ok=True)
            system.flush([self.folder.parent])
            self.commit(self.state)

    def advanced(self, staged: Edits) -> State:
        return replace(self.state, snapshot=self.state.snapshot + 1, staged=staged)

    def setting_aside(self, state: State, edits: Edits) -> State:
        """Keep work that is discarded or undone. Returns the state that names it."""
        fs.save(self._aside_file(state.snapshot), {"edits": to_json(edits)})
        return replace(state, set_aside=(*state.set_aside, state.snapshot))

    def set_aside_at(self, snapshot: int) -> Edits:
        return from_json(_required(self._aside_file(snapshot))["edits"])

    def commit(self, state: State) -> None:
        chain = self._chain if state.snapshot == self.state.snapshot else self._write_snapshot(state)
        if self._marks and self._marks[1] is None:
            self._marks = self._marks[0], identity.mark_of(self.folder, 0)
        if state.staged and state.snapshot != self.state.snapshot:
            self._note_new_drives()
        document = {
            "workspace": str(self.workspace),
            "marks": [asdict(mark) for mark in self._marks or () if mark],
            "snapshot": state.snapshot,
            "applied": to_json(state.applied),
            "beneath": [to_json(layer) for layer in state.beneath],
            "drives": {path: asdict(mark) for path, mark in self._drives.items()},
            "earliest": state.earliest,
            "journal": state.journal,
            "pruned": state.pruned,
            "set_aside": state.set_aside,
        }
        try:
            fs.save(self.folder / "ledger.json", document)
        except OSError:
            # The rename may have happened before the error.
            self.state = self.stored()
            raise
        self.state, self._chain = state, chain

    def forget_history(self) -> None:
        """Delete what the present snapshot, an undo and the work set aside do not need. It must be the earliest."""
        state, present = self.state, self._snapshot_file(self.state.snapshot)
        if self._chain:
            fs.save(present, {"staged": to_json(state.staged)})
            self._chain = 0
        fs.keep_only(present.parent, {file.name for file in (present, *map(self._aside_file, state.set_aside))})
        kept = [state.staged, *state.undoable, *map(self.set_aside_at, state.set_aside)]
        fs.keep_only(self.blobs.folder, {digest for edits in kept for digest in stored_sizes(edits)})

    def _write_snapshot(self, state: State) -> int:
        """A small step in a large stage is written as its difference. Returns the length of the chain."""
        staged, file = state.staged, self._snapshot_file(state.snapshot)
        changed = differing(self.state.staged, staged)
        if 2 * len(changed) >= len(staged) or self._chain >= max(_SHORT_CHAIN, len(staged) // 8):
            fs.save(file, {"staged": to_json(staged)})
            return 0
        rows = to_json({path: staged[path] for path in changed if path in staged})
        fs.save(file, {"staged": rows, "base": self.state.snapshot, "dropped": list(changed - staged.keys())})
        return self._chain + 1

    def _read_snapshot(self, snapshot: int) -> tuple[Edits, int]:
        documents = []
        while snapshot:
            documents.append(_required(self._snapshot_file(snapshot)))
            snapshot = documents[-1].get("base", 0)
        staged: dict[str, Edit] = {}
        for document in reversed(documents):
            for path in document.get("dropped", ()):
                del staged[path]
            staged.update(from_json(document["staged"]))
        return staged, max(len(documents) - 1, 0)

    def _snapshot_file(self, snapshot: int) -> Path:
        return self.folder / "snapshots" / f"{snapshot}.json"

    def _aside_file(self, snapshot: int) -> Path:
        return self.folder / "snapshots" / f"aside-{snapshot}.json"


def applied_in(folder: Path, workspace: Path) -> Edits:
    """What the ledger in this folder has applied to this workspace."""
    document = _document(folder)
    return from_json(document["applied"]) if document and document["workspace"] == str(workspace) else {}


def _document(folder: Path) -> dict[str, Any] | None:
    document = fs.load(folder / "ledger.json")
    if document is not None and "workspace" not in document:
        raise StorageError(f"{folder / 'ledger.json'} is damaged, or was written by another version of the appliance")
    return document


def _required(file: Path) -> dict[str, Any]:
    if (document := fs.load(file)) is None:
        raise StorageError(f"{file} is missing")
    return document


def stored_bytes(folder: Path, parts: tuple[str, ...] = ("blobs", "snapshots")) -> int:
    total = 0
    for name in parts:
        with os.scandir(folder / name) as files:
            total += sum(file.stat().st_size for file in files)
    return total
