"""Finds what must be masked or locked in a folder, before each command."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from appliance.changes.fs import ABSENT, Tree, lstat, open_file
from appliance.core.errors import SandboxError
from appliance.sandbox.mounts.path_policy import HIDDEN, RUN_BY_HOST, Rules, can_enter

MAX_ENTRIES = 2_000_000
_SETTLED_NS = 2_000_000_000
"""File systems round their times, so a folder changed this recently could change again without showing it."""


@dataclass
class Findings:
    masked: dict[str, bool] = field(default_factory=dict)
    """Paths, each with whether it is a folder, as for `locked`."""
    locked: dict[str, bool] = field(default_factory=dict)
    leads: list[tuple[Path, str]] = field(default_factory=list)
    """Ways from a forbidden name to somewhere else, which is then forbidden for the same reason."""


@dataclass(slots=True)
class _Listing:
    stamp: tuple[int, int] | None
    count: int
    folders: list[tuple[str, bool]]
    marked: list[tuple[str, str, bool]]
    links: list[tuple[str, str]]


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
        self._listings = listings
        if self._other_names is None:
            self._other_names = self._hard_links(findings.masked)
        findings.masked |= dict.fromkeys(self._other_names, False)
        return findings

    def _collect(self, listing: _Listing, findings: Findings) -> None:
        for path, reason in listing.links:
            findings.leads.append((self.rules.root / path, reason))
        for path, reason, folder in listing.marked:
            if reason == HIDDEN:
                findings.masked[path] = folder
                continue
            if os.path.basename(path) == ".git":
                findings.leads += [(place, RUN_BY_HOST) for place in _named_by_git(self.rules.root / path)]
            findings.locked[path] = folder

    def _listing(self, root: str, prefix: str, locked: bool) -> _Listing:
        status = os.stat(root + prefix)
        stamp = (status.st_ino, status.st_ctime_ns)
        if (known := self._listings.get(prefix)) and known.stamp == stamp:
            return known
        self._other_names = None
        if not can_enter(root + prefix, status):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        with os.scandir(root + prefix) as scan:
            entries = {entry.name: entry for entry in scan}
        listing = _Listing(stamp if settled else None, len(entries), [], [], [])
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


def _named_by_git(git: Path) -> Iterator[Path]:
    """Where a `.git` file says the repository is, and where a repository's config says its hooks are."""
    for file, setting in (
        (git, rb"^gitdir: ([^\r\n]+)"),
        (git / "config", rb'^[ \t]*hookspath *= *"?([^"#;\s](?:[^"#;\n]*[^"#;\s])?)'),
    ):
        with suppress(OSError), open_file(str(file)) as text:
            for place in re.findall(setting, text.read(2**16).replace(b"\0", b""), re.IGNORECASE | re.MULTILINE):
                yield git.parent / os.path.expanduser(os.fsdecode(place))
