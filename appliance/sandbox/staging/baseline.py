"""The workspace as it was when a run was set to work, so that what the owner changes afterwards can be told apart.

A model writes from what it read in an earlier step, and nobody knows what a command read. So the files are noted
before the first one: the smaller by their content, the others by identity, size and date. Past the limits, and with
no baseline, any sign of a change counts as one.
"""

import stat
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from appliance.changes import fs
from appliance.changes.edits import ancestors, child
from appliance.changes.ledger import Ledger
from appliance.core.errors import StorageError

FILE = "baseline.json"
_MOST_NOTED = 20_000
_MOST_READ, _MOST_READ_BYTES = 1000, 32 * 2**20
_SKEW_NS = 2_000_000_000


class _Noted(NamedTuple):
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    digest: str = ""

    @classmethod
    def of(cls, status: fs.Status) -> "_Noted":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class _Baseline(NamedTuple):
    since_ns: int
    noted: dict[str, _Noted]


def _note(workspace: fs.Tree, since_ns: int, hidden: Callable[[str, bool], bool]) -> dict[str, _Noted]:
    """The shallowest paths first. What has changed already is left out."""
    noted, files, pending = dict[str, _Noted](), [], deque([""])
    while pending and len(noted) < _MOST_NOTED:
        folder = pending.popleft()
        with suppress(PermissionError):
            paths = [child(folder, name) for name in workspace.names(folder) if name != ".git"]
            for path, status in workspace.statuses(paths[: _MOST_NOTED - len(noted)]).items():
                if status and stat.S_ISDIR(status.st_mode):
                    if not (_was_renamed(status, since_ns) or hidden(path, True)):
                        noted[path] = _Noted.of(status)
                        pending.append(path)
                elif status and not _is_after(status.st_ctime_ns, since_ns):
                    noted[path] = _Noted.of(status)
                    files.append((status.st_size, path))
    room = _MOST_READ_BYTES
    for size, path in sorted(files)[:_MOST_READ]:
        with suppress(OSError):
            if (room := room - size) >= 0 and not hidden(path, False) and (entry := workspace.entry(path)):
                noted[path] = noted[path]._replace(digest=entry.content)
    return noted


class Notes:
    """What one stage knows of its workspace's past."""

    def __init__(self, ledger: Ledger, linked: Collection[str]) -> None:
        self._ledger, self._linked = ledger, linked

    @cached_property
    def _baseline(self) -> _Baseline:
        with suppress(StorageError):  # It is never flushed, so a power cut may have left half of it.
            if saved := fs.load(self._ledger.folder / FILE):
                return _Baseline(saved["since_ns"], {path: _Noted(*row) for path, row in saved["noted"].items()})
        return _Baseline(0, {})

    def take(self, since: float | None, hidden: Callable[[str, bool], bool]) -> None:
        folder = self._ledger.folder
        if since is None:
            self._baseline = _Baseline(0, {})
            (folder / FILE).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()  # A run that never wrote keeps no stage.
        elif self._baseline.since_ns != (since_ns := int(since * 1e9)):
            self._baseline = _Baseline(since_ns, _note(fs.Tree(self._ledger.workspace), since_ns, hidden))
            with suppress(OSError):  # Without it, a later stretch of the run only finds more conflicts.
                if self._baseline.noted:
                    fs.make_private(folder)
                    fs.save(folder / FILE, self._baseline._asdict(), durable=False)

    def take_over(self, other: "Notes") -> None:
        if not self._baseline.since_ns:
            self._baseline = other._baseline

    def changed_since(self, since_ns: int) -> Callable[[str], bool]:
        return _Changes(self._baseline, fs.Tree(self._ledger.workspace), since_ns, self._linked)


class _Changes:
    """Says which paths were changed outside the run since a moment."""

    def __init__(self, baseline: _Baseline, workspace: fs.Tree, since_ns: int, linked: Collection[str]) -> None:
        """`linked` are the originals whose ctime the stage itself has changed."""
        self._noted = baseline.noted if baseline.since_ns == since_ns else {}
        self._workspace, self._since_ns, self._linked = workspace, since_ns, linked
        self._swapped: dict[str, bool] = {}

    def __call__(self, path: str) -> bool:
        if (status := self._workspace.status(path)) is None:
            return False
        if then := self._noted.get(path):
            now = _Noted.of(status)
            if stat.S_ISDIR(status.st_mode):
                return now.inode != then.inode
            if then.digest and now[:4] != then[:4]:
                with suppress(PermissionError):
                    return (entry := self._workspace.entry(path)) is None or entry.content != then.digest
            return now[:3] != then[:3]
        moment = status.st_mtime_ns if path in self._linked else status.st_ctime_ns
        return _is_after(moment, self._since_ns) or any(map(self._is_swapped, ancestors(path)))

    def _is_swapped(self, folder: str) -> bool:
        """Another folder has taken its name, which leaves the dates of the files in it alone."""
        if folder not in self._swapped:
            status, then = self._workspace.status(folder), self._noted.get(folder)
            swapped = status and (status.st_ino != then.inode if then else _was_renamed(status, self._since_ns))
            self._swapped[folder] = bool(swapped)
        return self._swapped[folder]


def _was_renamed(folder: fs.Status, since_ns: int) -> bool:
    """Adding a file to a folder moves both of its dates. Renaming it moves one."""
    return _is_after(folder.st_ctime_ns, since_ns) and folder.st_ctime_ns != folder.st_mtime_ns


def _is_after(moment_ns: int, since_ns: int) -> bool:
    """A date in the future only shows that the clock was once wrong, as it often is on a box with no network."""
    return since_ns < moment_ns < time.time_ns() + _SKEW_NS
