"""A stage's durable record. One rename moves it from one state to the next."""

import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from appliance.changes import fs
from appliance.changes.blobs import Blobs
from appliance.changes.edits import Edits, digests, from_json, to_json
from appliance.core.errors import StorageError, UsageError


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


class Ledger:
    def __init__(self, folder: Path, workspace: Path) -> None:
        self.folder = folder
        self.workspace = workspace
        self.blobs = Blobs(folder / "blobs")
        self.state = self.stored()
        self._creating = threading.Lock()

    @staticmethod
    def workspace_of(folder: Path) -> Path | None:
        document = fs.load(folder / "ledger.json")
        return Path(document["workspace"]) if document else None

    def stored(self) -> State:
        document = fs.load(self.folder / "ledger.json")
        if document is None:
            return State()
        if document["workspace"] != str(self.workspace):
            raise UsageError(f"this run works in {document['workspace']}, and cannot move to {self.workspace}")
        snapshot, applied = document["snapshot"], from_json(document["applied"])
        return State(
            snapshot, self.staged_at(snapshot), applied, document["earliest"], document["journal"], document["pruned"]
        )

    def staged_at(self, snapshot: int) -> Edits:
        if snapshot == 0:
            return {}
        document = fs.load(self._snapshot_file(snapshot))
        if document is None:
            raise StorageError(f"{self._snapshot_file(snapshot)} is missing")
        return from_json(document["staged"])

    def create(self) -> None:
        with self._creating:
            if (self.folder / "ledger.json").exists():
                return
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            for name in ("blobs", "snapshots"):
                (self.folder / name).mkdir(exist_ok=True)
            fs.flush([self.folder.parent])
            self.commit(self.state)

    def advanced(self, staged: Edits) -> State:
        return replace(self.state, snapshot=self.state.snapshot + 1, staged=staged)

    def commit(self, state: State) -> None:
        if state.snapshot != self.state.snapshot:
            fs.save(self._snapshot_file(state.snapshot), {"staged": to_json(state.staged)})
        document = {
            "workspace": str(self.workspace),
            "snapshot": state.snapshot,
            "applied": to_json(state.applied),
            "earliest": state.earliest,
            "journal": state.journal,
            "pruned": state.pruned,
        }
        try:
            fs.save(self.folder / "ledger.json", document)
        except OSError:
            # The rename may have happened before the error.
            self.state = self.stored()
            raise
        self.state = state

    def forget_history(self) -> None:
        """Delete what neither the present snapshot nor an undo needs. It must be the earliest snapshot."""
        for file in (self.folder / "snapshots").glob("*"):
            if file != self._snapshot_file(self.state.snapshot):
                file.unlink()
        self.blobs.keep_only(digests(self.state.staged) | digests({} if self.state.pruned else self.state.applied))

    def _snapshot_file(self, snapshot: int) -> Path:
        return self.folder / "snapshots" / f"{snapshot}.json"


def stored_bytes(folder: Path) -> int:
    total = 0
    for name in ("blobs", "snapshots"):
        with os.scandir(folder / name) as files:
            total += sum(file.stat().st_size for file in files)
    return total
