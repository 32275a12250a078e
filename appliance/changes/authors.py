"""Who changed a file outside a run, as far as that can be known."""

import time
from contextlib import suppress
from functools import cached_property

from appliance.changes import fs
from appliance.changes.edits import Edits
from appliance.changes.ledger import Ledger, applied_in
from appliance.core.errors import ApplianceError

_LATEST_RUNS = 20
_SECONDS_TO_APPLY = 600


class Authors:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def of(self, path: str, status: fs.Status | None) -> str:
        """As the end of a sentence. The system records no editor, so only another run can be named."""
        when = time.strftime(" on %Y-%m-%d at %H:%M", time.localtime(status.st_ctime)) if status else ""
        for run, recorded, applied in self._others:
            if (edit := applied.get(path)) is None:
                continue
            if status is None or edit.after is None:
                fits = status is None and edit.after is None
            else:
                same_size = edit.after.kind != "file" or edit.after.size == status.st_size
                fits = same_size and status.st_mtime <= recorded and status.st_ctime > recorded - _SECONDS_TO_APPLY
            if fits:
                return f"by run {run}{when}"
        return f"by you or another program{when}"

    @cached_property
    def _others(self) -> list[tuple[str, float, Edits]]:
        """The latest runs in the same workspace, each with when it was last recorded and what it has applied."""
        own, found = self._ledger.folder, []
        dated = [(s.st_mtime, f.parent) for f in own.parent.glob("*/ledger.json") if (s := fs.lstat(f))]
        for recorded, folder in sorted(dated, reverse=True)[:_LATEST_RUNS]:
            with suppress(ApplianceError, OSError):
                if folder != own:
                    found.append((folder.name, recorded, applied_in(folder, self._ledger.workspace)))
        return found
