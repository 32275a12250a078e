"""Finds what must be masked or locked in a folder, before each command."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from appliance.core.errors import SandboxError
from appliance.sandbox.disk import ABSENT, Tree, lstat
from appliance.sandbox.edits import ancestors
from appliance.sandbox.rules import Rules

MAX_ENTRIES = 2_000_000
_SETTLED_NS = 2_000_000_000
"""File systems round their times, so a folder changed this recently could change again without showing it."""


@dataclass
class Findings:
    """Paths, each with whether it is a folder."""

    masked: dict[str, bool] = field(default_factory=dict)
    locked: dict[str, bool] = field(default_factory=dict)
    behind_links: list[Path] = field(default_factory=list)
    """Where links with hidden names lead."""


@dataclass(slots=True)
class _Listing:
    stamp: tuple[int, int] | None
    count: int
    folders: list[str]
    marked: list[tuple[str, str, bool]]


class Survey:
    """Remembers each folder's findings, so that later commands cost one `stat` for each unchanged folder."""

    def __init__(self, rules: Rules, skip: Path | None = None) -> None:
        self.rules = rules
        self._skip = skip and f"{skip}/"
        self._listings: dict[str, _Listing] = {}

    def look(self) -> Findings:
        findings, listings, count = Findings(), {}, 0
        pending, root = [""], f"{self.rules.root}/"
        while pending:
            prefix = pending.pop()
            if root + prefix == self._skip:
                continue
            try:
                listing = listings[prefix] = self._listing(root, prefix)
            except ABSENT:
                continue
            except OSError as error:
                if not prefix:
                    raise SandboxError(f"cannot list {self.rules.root}: {error.strerror}") from None
                # A secret in it could still be opened by name.
                findings.masked[prefix[:-1]] = True
                continue
            if (count := count + listing.count) > MAX_ENTRIES:
                raise SandboxError(f"{self.rules.root} holds more than {MAX_ENTRIES:,} files; choose a smaller folder")
            pending += listing.folders
            for path, treatment, folder in listing.marked:
                if treatment == "link":
                    findings.behind_links.append(Path(os.path.realpath(root + path)))
                elif treatment == "masked":
                    findings.masked[path] = folder
                elif not any(above in findings.locked for above in ancestors(path)):
                    findings.locked[path] = folder
        self._listings = listings
        self._mask_other_names(findings)
        return findings

    def _listing(self, root: str, prefix: str) -> _Listing:
        status = os.stat(root + prefix)
        stamp = (status.st_ino, status.st_ctime_ns)
        if (known := self._listings.get(prefix)) and known.stamp == stamp:
            return known
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        with os.scandir(root + prefix) as scan:
            entries = {entry.name: entry for entry in scan}
        listing = _Listing(stamp if settled else None, len(entries), [], [])
        candidates = self.rules.candidates(prefix, entries)
        for name, entry in entries.items():
            plain = entry.is_file(follow_symlinks=False)
            if plain and name not in candidates:
                continue
            path, folder = prefix + name, entry.is_dir(follow_symlinks=False)
            treatment = self.rules.treatment(path, not plain) if name in candidates else None
            if entry.is_symlink():
                if treatment == "masked":
                    listing.marked.append((path, "link", False))
                continue
            if not plain and not folder:
                # Sockets and pipes lead to the host's programs, even through a read-only mount.
                treatment = "masked"
            if treatment:
                listing.marked.append((path, treatment, folder))
            if folder and treatment != "masked":
                listing.folders.append(path + "/")
        return listing

    def _mask_other_names(self, findings: Findings) -> None:
        """A hard link is the same secret. They are rare, so only then is every file looked at."""
        statuses = (lstat(self.rules.root / path) for path, folder in findings.masked.items() if not folder)
        shared = {(status.st_dev, status.st_ino) for status in statuses if status and status.st_nlink > 1}
        if shared:
            for path, status in Tree(self.rules.root).walk("", lambda folder: folder not in findings.masked):
                if (status.st_dev, status.st_ino) in shared:
                    findings.masked[path] = False
