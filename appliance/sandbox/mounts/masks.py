"""Finds what must be masked or locked in a folder, before each command."""

import errno
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from appliance.changes import system
from appliance.changes.fs import ABSENT, Tree, lstat
from appliance.core.errors import SandboxError
from appliance.sandbox.mounts.git_files import is_repository, obeyed_by_git
from appliance.sandbox.mounts.path_policy import HIDDEN, RUN_BY_HOST, Rules, can_enter

MAX_ENTRIES = 2_000_000
_ALL_OWNERS_UP_TO = 20_000
"""In a workspace with more files, owners are looked up only in the folders that are likely to matter."""
SETTLED_NS = 2_000_000_000
"""File systems round their times, so a folder changed this recently could change again without showing it."""


@dataclass
class Findings:
    masked: dict[str, bool] = field(default_factory=dict)
    """Paths, each with whether it is a folder, as for `locked`."""
    locked: dict[str, bool] = field(default_factory=dict)
    leads: list[tuple[Path, str]] = field(default_factory=list)
    """Ways from a forbidden name to somewhere else, which is then forbidden for the same reason."""
    watched_links: list[str] = field(default_factory=list)
    """Links with a name such as `AGENTS.md`. What they lead to is watched as that name is."""
    repositories: list[str] = field(default_factory=list)
    """Bare repositories, which no name gives away."""


@dataclass(slots=True)
class _Listing:
    stamp: tuple[int, int] | None
    count: int
    folders: list[tuple[str, bool]]
    marked: list[tuple[str, str, bool]]
    links: list[tuple[str, str]]
    locked: bool
    foreign: bool
    """It belongs to another user or group."""
    repository: bool = False
    watched_links: tuple[str, ...] = ()
    foreign_files: list[str] | None = None


class Survey:
    """Remembers each folder's findings, so that later commands cost one `stat` for each unchanged folder."""

    def __init__(self, rules: Rules, skip: Path | None = None) -> None:
        self.rules = rules
        self._skip = skip and f"{skip}/"
        self._listings: dict[str, _Listing] = {}
        self._other_names: list[str] | None = None

    def look(self) -> Findings:
        findings, listings, count = Findings(), {}, 0
        pending, root = [("", False)], f"{self.rules.root}/"
        while pending:
            prefix, locked = pending.pop()
            if root + prefix == self._skip:
                continue
            try:
                listing = listings[prefix] = self._listing(root, prefix, locked)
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
            self._collect(listing, findings)
            if listing.repository:
                findings.repositories.append(prefix[:-1])
        self._listings = listings
        if self._other_names is None:
            self._other_names = self._hard_links(findings.masked)
        findings.masked |= dict.fromkeys(self._other_names, False)
        return findings

    def foreign(self, command: str) -> list[str]:
        """What belongs to another user or group and is not locked, as of the last look."""
        listings = {prefix: listing for prefix, listing in self._listings.items() if not listing.locked}
        everywhere = sum(listing.count for listing in listings.values()) <= _ALL_OWNERS_UP_TO
        paths = [prefix[:-1] for prefix, listing in listings.items() if prefix and listing.foreign]
        for prefix, listing in listings.items():
            if listing.foreign_files is None and (everywhere or prefix[:-1] in command):
                listing.foreign_files = []
                with suppress(OSError), os.scandir(self.rules.root / prefix) as scan:
                    files = (entry for entry in scan if entry.is_file(follow_symlinks=False) or entry.is_symlink())
                    listing.foreign_files = [
                        prefix + e.name for e in files if _is_foreign(e.stat(follow_symlinks=False))
                    ]
            paths += listing.foreign_files or ()
        return paths

    def _collect(self, listing: _Listing, findings: Findings) -> None:
        findings.watched_links += listing.watched_links
        for path, reason in listing.links:
            findings.leads.append((self.rules.root / path, reason))
        for path, reason, folder in listing.marked:
            if reason == HIDDEN:
                findings.masked[path] = folder
                continue
            if os.path.basename(path) == ".git":
                findings.leads += [(place, RUN_BY_HOST) for place in obeyed_by_git(self.rules.root / path)]
            findings.locked[path] = folder

    def _listing(self, root: str, prefix: str, locked: bool) -> _Listing:
        status = os.stat(root + prefix)
        stamp = (status.st_ino, status.st_ctime_ns)
        if (known := self._listings.get(prefix)) and known.stamp == stamp:
            return known
        self._other_names = None
        if not can_enter(root + prefix, status):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
        with os.scandir(root + prefix) as scan:
            entries = {entry.name: entry for entry in scan}
        listing = _Listing(stamp if settled else None, len(entries), [], [], [], locked, _is_foreign(status))
        listing.repository = not locked and "HEAD" in entries and is_repository(entries)
        candidates = self.rules.candidates(prefix, entries, locked=locked)
        for name, entry in entries.items():
            plain = entry.is_file(follow_symlinks=False)
            if plain and name not in candidates:
                continue
            path, folder = prefix + name, entry.is_dir(follow_symlinks=False)
            reason = self.rules.forbidden(path, not plain) if name in candidates else None
            if entry.is_symlink():
                # A link anywhere in a folder such as .git/hooks is run just as a file there would be.
                if reason is None and locked and self.rules.forbidden(prefix[:-1], True) == RUN_BY_HOST:
                    reason = RUN_BY_HOST
                listing.links += [(path, reason)] if reason else []
                if self.rules.watched(path, True):
                    listing.watched_links += (path,)
                continue
            if not plain and not folder:
                # Sockets and pipes lead to the host's programs, even through a read-only mount.
                reason = HIDDEN
            if reason:
                listing.marked.append((path, reason, folder))
            if folder and reason != HIDDEN:
                listing.folders.append((path + "/", locked or reason is not None))
        return listing

    def _hard_links(self, masked: dict[str, bool]) -> list[str]:
        """Other names for the same secrets. They are rare, so only when there are some is every file looked at."""
        statuses = (lstat(self.rules.root / path) for path, folder in masked.items() if not folder)
        shared = {(status.st_dev, status.st_ino) for status in statuses if status and status.st_nlink > 1}
        everything = Tree(self.rules.root).walk("", lambda folder: folder not in masked) if shared else ()
        return [path for path, status in everything if (status.st_dev, status.st_ino) in shared]


def _is_foreign(status: os.stat_result) -> bool:
    return (status.st_uid, status.st_gid) != (system.user(), system.group())
