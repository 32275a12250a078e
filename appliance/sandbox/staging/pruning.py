"""Keeps undo data and discarded work within their age and size. Changes that wait are never dropped."""

import logging
import os
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from appliance.changes import fs
from appliance.changes.install import JOURNAL
from appliance.changes.ledger import Ledger, stored_bytes
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.errors import ApplianceError

log = logging.getLogger(__name__)

MARK = "pruned"
"""Spares later passes from reading a stage that has nothing more to give."""


def prune(stages: Path, config: SandboxConfig, in_use: Collection[str]) -> None:
    oldest, room, latest = time.time() - config.undo_days * 86400, config.undo_mb * 2**20, True
    files = (file for file in stages.glob("*/ledger.json") if not (file.parent / MARK).exists())
    for changed, folder in sorted(((file.stat().st_mtime, file.parent) for file in files), reverse=True):
        try:
            if folder.name in in_use or (ledger := _finished(folder)) is None:
                continue
            if changed >= oldest and stored_bytes(folder, ("blobs",)) > room:
                _drop_history(ledger, changed)
            size = stored_bytes(folder, ("blobs",))
            # The latest run can be undone whatever its size. That takes no room from the others.
            if changed < oldest or (size > room and not latest):
                _strip(ledger)
            elif size <= room:
                room -= size
            latest = latest and not (ledger.state.applied or ledger.state.set_aside)
        except (ApplianceError, OSError) as error:
            log.warning("the undo data of run %s could not be pruned: %s", folder.name, error)


def _finished(folder: Path) -> Ledger | None:
    workspace = Ledger.workspace_of(folder)
    if workspace is None or (folder / JOURNAL).exists() or (folder / "layer/running").exists():
        return None
    ledger = Ledger(folder, workspace)
    return None if ledger.state.staged else ledger


def _drop_history(ledger: Ledger, changed: float) -> None:
    """Earlier snapshots go first, since an undo does without them."""
    ledger.commit(replace(ledger.state, earliest=ledger.state.snapshot))
    os.utime(ledger.folder / "ledger.json", (changed, changed))
    ledger.forget_history()


def _strip(ledger: Ledger) -> None:
    """The list of what was applied stays."""
    state = ledger.state
    ledger.commit(replace(state, earliest=state.snapshot, pruned=bool(state.applied), set_aside=(), beneath=()))
    ledger.forget_history()
    for name in ("layer", "middle", "throwaway", "output", "baseline.json"):
        fs.remove(ledger.folder / name)
    (ledger.folder / MARK).touch()
