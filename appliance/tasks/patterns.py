"""Finding the files that a task's `on_change` matches."""

import asyncio
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from appliance.changes.names import escaped, unescaped
from appliance.core.errors import NotFoundError, TooLargeError, UsageError
from appliance.core.formats.gitignore import Patterns
from appliance.core.rights import Rights
from appliance.core.tasks import Task
from appliance.runs.assembly import Services

T = TypeVar("T")

MOST_ENTRIES = 500_000

_WILDCARD = re.compile(r"[*?\[\\]")
_UNFINISHED = re.compile(r"^~\$|(~|\.(part|partial|filepart|crdownload|download|tmp|temp|swp))$", re.IGNORECASE)
"""The names under which browsers, editors and file servers write, before they rename."""
_CLUTTER = frozenset(("thumbs.db", "desktop.ini", "@eadir", "#recycle", "lost+found"))


class Stamp(NamedTuple):
    size: int
    modified: int
    changed: int = 0
    """When it was last written or moved. A copy keeps its old time of modification, but not this."""
    digest: str = ""


@dataclass
class Sighting:
    workspace: Path
    files: dict[str, Stamp] = field(default_factory=dict)
    """By their paths as a `Change` spells them, and not yet read."""
    devices: dict[str, int] = field(default_factory=dict)
    """For each of the patterns' folders that exists."""
    seconds: float = 0
    """The processor time that it took."""


class Matcher:
    """Patterns are those of .gitignore, in any letter case. One with no wildcard means just that file or folder."""

    def __init__(self, patterns: Sequence[str]) -> None:
        lines = [re.sub(r"^(!?)(\./)+", r"\1/", pattern.strip()) for pattern in patterns]
        lines = ["**" if line in (".", "/") else line for line in lines]
        lines = [line if _WILDCARD.search(line) or line.startswith(("!", "/")) else f"/{line}" for line in lines]
        self._patterns = Patterns([line.lower() for line in lines])
        wanted = [line for line in lines if not line.startswith("!")]
        # Hidden and unfinished files count only for a pattern that spells out their kind.
        self._hidden = any(re.search(r"(^|/)\.", line) for line in wanted)
        self._unfinished = any(map(_UNFINISHED.search, wanted))
        starts = {_WILDCARD.split(line)[0] for line in wanted}
        fixed = {(start if start in wanted else start.rpartition("/")[0]).strip("/") for start in starts}
        self._starts = sorted(
            path for path in fixed if not any(path != above and _is_within(path, above) for above in fixed)
        )

    def look(self, workspace: Path) -> Sighting:
        """Links are not followed, since they lead nowhere in the sandbox."""
        if not workspace.is_dir():
            raise UsageError(f"the workspace {workspace} does not exist; is its drive mounted?")
        found, pending, entries, began = Sighting(workspace), [], 0, time.thread_time()
        for start in self._starts:
            if (path := _as_spelt(workspace, start)) is None:
                continue
            is_folder = (workspace / path).is_dir()
            folder = path if is_folder else path.rpartition("/")[0]
            found.devices[folder] = (workspace / folder).stat().st_dev
            if is_folder:
                pending.append(path)
            else:
                self._note(found, path, workspace / path)
        while pending:
            folder = pending.pop()
            for entry in _entries(workspace / folder, required=folder in found.devices):
                if (entries := entries + 1) > MOST_ENTRIES:
                    raise TooLargeError(f"`on_change` covers over {MOST_ENTRIES:,} files; name a smaller folder")
                if self._is_passed_over(entry.name):
                    continue
                path = f"{folder}/{entry.name}" if folder else entry.name
                if entry.is_dir(follow_symlinks=False):
                    pending.append(path)
                elif entry.is_file(follow_symlinks=False):
                    self._note(found, path, entry)
        found.seconds = time.thread_time() - began
        return found

    def matches(self, path: str) -> bool:
        return self._patterns.matches(path.lower())

    def is_complete(self, sighting: Sighting) -> bool:
        """Whether every folder that is to be watched exists."""
        return all(
            any(_is_within(start.lower(), there.lower()) for there in sighting.devices) for start in self._starts
        )

    def _is_passed_over(self, name: str) -> bool:
        hidden = name.startswith(".") and not self._hidden
        return hidden or name.lower() in _CLUTTER or (not self._unfinished and bool(_UNFINISHED.search(name)))

    def _note(self, found: Sighting, path: str, file: Path | os.DirEntry[str]) -> None:
        if self.matches(path):
            try:
                status = file.stat(follow_symlinks=False)
            except FileNotFoundError:
                return
            found.files[escaped(path)] = Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


async def sight(services: Services, task: Task) -> Sighting:
    named, config = task.workspace or "", services.config
    Rights.of(config, task.person).require("workspaces", named)
    if named in config.workspaces:
        folder = services.home.config / config.workspaces[named].expanduser()
    elif not (folder := Path(os.path.expanduser(named))).is_absolute():
        raise NotFoundError(f"there is no workspace {named!r}; give a name from config.toml, or a full path")
    return await apart(lambda: Matcher(task.on_change).look(folder.resolve()))


async def apart(work: Callable[[], T]) -> T:
    """In a thread of its own, so that a hung mount holds up neither the shared threads nor the daemon's exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def with_digest(workspace: Path, path: str, stamp: Stamp) -> Stamp:
    """A file that cannot be read goes by its stamp, and so arrives again once it can be."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        with open(os.open(workspace / unescaped(path), flags), "rb") as file:
            return stamp._replace(digest=hashlib.file_digest(file, "sha256").hexdigest())
    except OSError:
        return stamp._replace(digest=f"unread {stamp.size} {stamp.modified}")


def _is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def _as_spelt(workspace: Path, path: str) -> str | None:
    """As the disk spells it, if it is there and no link leads to it."""
    names: list[str] = []
    for wanted in filter(None, path.split("/")):
        folder = workspace.joinpath(*names)
        if not os.path.lexists(folder / wanted):
            alike = (entry.name for entry in _entries(folder, required=False) if entry.name.lower() == wanted.lower())
            wanted = min(alike, default="")
        if not wanted or (folder / wanted).is_symlink():
            return None
        names.append(wanted)
    return "/".join(names)


def _entries(folder: Path, required: bool) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except PermissionError:
        if required:
            raise
        return []
