"""Which of a folder's files go to the box, and what they hold."""

import hashlib
import os
import re
import stat
import sys
import time
import unicodedata
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from appliance.changes import fs, system
from appliance.changes.edits import all_ancestors, ancestors
from appliance.changes.listing import Listing, mirrored_mode
from appliance.changes.names import readable_size
from appliance.client.sending import MADE_BY_TOOLS, Secrets
from appliance.core.config.home import Home
from appliance.core.errors import TooLargeError
from appliance.core.formats.gitignore import Patterns
from appliance.core.laptop import MOST_MIRRORED
from appliance.laptop import history
from appliance.sandbox.mounts.git_ignores import Ignores, repository_above

Reason = Literal["secret", "ignored", "unreadable"]
Digests = dict[str, list[Any]]
"""For each file, its size, dates and inode, then its digest. While those stand, it is not read again."""

_COARSE_NS, _FINE_NS = 2_000_000_000, 20_000_000
"""How long after a change a file could change again and show the same dates."""


@dataclass
class Scan:
    listing: Listing = field(default_factory=dict)
    sources: dict[str, str | bytes] = field(default_factory=dict)
    """For each file, where it is or what it holds."""
    left_out: dict[str, Reason] = field(default_factory=dict)
    ruled_out: set[str] = field(default_factory=set)
    """Those that the rules leave out, whether or not they are also withheld."""
    digests: Digests = field(default_factory=dict)


def as_sent(name: str) -> str:
    """macOS may list a name with its accents apart, where git and whoever types it have them joined."""
    return unicodedata.normalize("NFC", name) if sys.platform == "darwin" else name


def mode_as_sent(kind: str, mode: int) -> int:
    """Windows makes its modes up."""
    return mirrored_mode(kind, mode if not system.WINDOWS else 0o755 if kind == "folder" else 0o644)


class Scanner:
    def __init__(self, root: Path, home: Home, include: Sequence[str], secrets: Sequence[str], known: Digests) -> None:
        self._root, self._known = root, known
        self._secrets, self._include = Secrets(secrets, include), Patterns(include)
        self._searched = all_ancestors(line.removeprefix("./").strip("/") for line in include)
        self._searches_all = any("/" in line.strip("/") and re.search(r"[*?\[]", line) for line in include)
        self._own = {str(home.config), str(home.data)}
        self._tracked: set[str] = set()
        self._withheld: Container[str] = ()
        self._scan, self._began = Scan(), time.time_ns()
        self._unread: dict[str, os.stat_result] = {}

    def scan(self, most_bytes: int, withheld: Container[str] = ()) -> Scan:
        """Sizes are added up before anything is read, so that too large a folder is refused at once."""
        self._withheld = withheld
        if repository_above(self._root):
            self._note_tracked(self._root, "")
        pending = [(str(self._root), "", Ignores(as_sent).from_above(self._root), False)]
        while pending:
            pending += self._folder(*pending.pop())
            if len(self._scan.listing) + len(self._unread) > MOST_MIRRORED:
                raise TooLargeError(
                    f"{self._root} has more than {MOST_MIRRORED:,} files and folders to send; "
                    "work in a folder inside it, or name more of them in .gitignore"
                )
        if (size := sum(status.st_size for status in self._unread.values())) > most_bytes:
            raise TooLargeError(
                f"{self._root} has {readable_size(size)} to send, and the box takes {most_bytes >> 20} MB "
                "(`server.upload_mb`); work in a folder inside it, or name the large files in .gitignore"
            )
        for path, status in self._unread.items():
            self._file(path, status)
        return self._scan

    def _note_tracked(self, folder: Path, prefix: str) -> None:
        paths = {prefix + path for path in history.tracked(folder)}
        self._tracked |= paths | all_ancestors(paths)

    def _folder(self, place: str, prefix: str, ignores: Ignores, passing: bool) -> list[tuple[str, str, Ignores, bool]]:
        """Returns the folders in it. `passing` is for an ignored one, entered for what is tracked or included in it."""
        try:
            with os.scandir(place) as listed:
                entries = {as_sent(entry.name): entry for entry in listed}
        except (*fs.ABSENT, PermissionError):
            if not prefix:
                raise
            self._scan.left_out[prefix[:-1]] = "unreadable"
            return []
        if entries.pop(".git", None) and not passing:
            self._history(Path(place, ".git"), f"{prefix}.git")
            self._note_tracked(Path(place), prefix)
            ignores = ignores.of_repository(Path(place))
        if ".gitignore" in entries:
            ignores = ignores.adding_file(Path(place, ".gitignore"))
        kinds = {name: entry.is_dir(follow_symlinks=False) for name, entry in entries.items()}
        ignored = set(kinds) if passing else ignores.among(kinds) | (MADE_BY_TOOLS & kinds.keys())
        secret, inner = self._secrets.among(prefix, kinds), []
        for name, entry in entries.items():
            path, folder = prefix + name, kinds[name]
            if name in ignored or name in secret:
                self._scan.ruled_out.add(path)
            unwanted = (name in ignored or path in self._withheld) and not self._include.matches(path, folder)
            if name in secret or (folder and entry.path in self._own):
                self._scan.left_out[path] = "secret"
            elif unwanted and path not in self._tracked and not (folder and self._may_hold_included(path)):
                self._scan.left_out[path] = "ignored"
            elif self._add(path, entry.path) == "folder":
                inner.append((entry.path, f"{path}/", ignores.entering(name), unwanted))
        return inner

    def _may_hold_included(self, folder: str) -> bool:
        return self._searches_all or folder in self._searched

    def _history(self, git: Path, path: str) -> None:
        for name, part in history.parts(git).items():
            inner = f"{path}/{name}"
            if isinstance(part, bytes):
                self._scan.listing[inner] = "file", 0o644, hashlib.sha256(part).hexdigest(), len(part), 0
                self._scan.sources[inner] = part
            elif not self._add_whole(inner, str(part)):
                continue
            for folder in ancestors(inner):
                self._scan.listing.setdefault(folder, ("folder", 0o755, "", 0, 0))

    def _add_whole(self, path: str, place: str) -> bool:
        if (kind := self._add(path, place)) == "folder":
            with suppress(OSError):
                for name in os.listdir(place):
                    self._add_whole(f"{path}/{name}", os.path.join(place, name))
        return kind is not None

    def _add(self, path: str, place: str) -> str | None:
        """Returns its kind, unless it has gone or cannot be sent."""
        if (status := fs.lstat(place)) is None:
            return None
        if (kind := fs.kind_of(status)) == "special" or system.is_junction(status):
            self._scan.left_out[path] = "unreadable"
            return None
        if kind == "file":
            self._unread[path], self._scan.sources[path] = status, place
        else:
            target = os.readlink(place).replace(os.sep, "/") if kind == "link" else ""
            self._scan.listing[path] = kind, mode_as_sent(kind, stat.S_IMODE(status.st_mode)), target, 0, 0
        return kind

    def _file(self, path: str, status: os.stat_result) -> None:
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        size, known = status.st_size, self._known.get(path)
        if known and known[:4] == stamp:
            digest = known[4]
        else:
            try:
                digest, size = _digest(str(self._scan.sources[path]), size)
            except fs.ABSENT:
                return
            except OSError:
                self._scan.left_out[path] = "unreadable"
                return
        margin = _FINE_NS if status.st_mtime_ns % 10**7 else _COARSE_NS
        if size == status.st_size and abs(self._began - max(status.st_ctime_ns, status.st_mtime_ns)) > margin:
            self._scan.digests[path] = [*stamp, digest]
        self._scan.listing[path] = "file", mode_as_sent("file", status.st_mode), digest, size, status.st_mtime_ns


def _digest(place: str, size: int) -> tuple[str, int]:
    """Of no more than `size` bytes, so that a log which grows meanwhile can still be sent as it was."""
    digest, left = hashlib.sha256(), size
    with fs.open_file(place) as file:
        while left and (chunk := file.read(min(left, 2**20))):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest(), size - left
