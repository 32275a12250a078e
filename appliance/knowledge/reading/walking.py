"""Listing a collection's files, without what is ignored, excluded or secret. Links are never followed."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from appliance.documents.kinds import is_read

IGNORE_FILES = (".gitignore", ".ignore", ".applianceignore")
_NEVER = {".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", ".cache", "@eaDir", "#recycle", "lost+found"}
_NEVER_BEGINS = ("._", "~$", ".~lock.", ".appliance-", ".Trash", ".DS_Store")
_MOST_IGNORE_BYTES = 2**20

Ignores = tuple[tuple[str, GitIgnoreSpec], ...]
"""The ignore files above a place, outermost first, each with its folder."""


def _spec(lines: Sequence[str]) -> GitIgnoreSpec:
    # Git passes over a line that is no pattern, where pathspec would refuse the whole file.
    patterns: list[Any] = []
    for line in lines:
        try:
            patterns += GitIgnoreSpec.from_lines([line]).patterns
        except ValueError:
            continue
    return GitIgnoreSpec(patterns)


class Filter:
    def __init__(
        self, root: str, include: Sequence[str], exclude: Sequence[str], secrets: Sequence[str], homes: Sequence[str]
    ) -> None:
        """A secret's pattern that starts with `//` is matched against the absolute path. Case never matters."""
        self.root = os.path.realpath(root).rstrip("/")
        self._homes = {f"{home}/" for home in homes}
        self._include = _spec([line.lower() for line in include]) if include else None
        self._exclude = _spec([line.lower() for line in exclude])
        self._secrets = _spec([line.lower() for line in secrets if not line.startswith("//")])
        self._absolute = _spec([line.lower()[1:] for line in secrets if line.startswith("//")])
        names = _spec([line.lower() for line in secrets if "/" not in line.rstrip("/")])
        whole = f"{self.root}/"
        self.root_is_secret = whole in self._homes or any(s.match_file(whole.lower()) for s in (names, self._absolute))

    def admits(self, path: str, ignores: Ignores) -> bool:
        """A folder's path ends with a slash."""
        name, lower = path.rstrip("/").rpartition("/")[2], path.lower()
        if name in _NEVER or name.startswith(_NEVER_BEGINS) or name in IGNORE_FILES:
            return False
        if self._secrets.match_file(lower) or self._absolute.match_file(f"{self.root.lower()}/{lower}"):
            return False
        if self._exclude.match_file(lower) or f"{self.root}/{path}" in self._homes:
            return False
        for folder, spec in reversed(ignores):
            if (ignored := spec.check_file(path[len(folder) :]).include) is not None:
                if ignored:
                    return False
                break
        return path.endswith("/") or self._include is None or self._include.match_file(lower)


@dataclass
class Walk:
    """One pass over the folder, or over some paths in it."""

    filter: Filter
    only: Collection[str] | None = None
    mounts: list[str] = field(default_factory=list)
    """Folders that are on another file system than their parent."""
    unlisted: dict[str, str] = field(default_factory=dict)
    """Folders that could not be listed, with the cause."""

    def __iter__(self) -> Iterator[tuple[str, str] | None]:
        """Each file with a stamp that changes when it does, and None for whatever is passed over."""
        wanted = set(self.only or ())
        on_the_way = {path[:at] for path in wanted for at, character in enumerate(path) if character == "/"}
        device = os.stat(f"{self.filter.root}/").st_dev
        pending: list[tuple[str, Ignores, bool, int]] = [("", (), self.only is None, device)]
        while pending:
            folder, ignores, whole, device = pending.pop()
            try:
                with os.scandir(f"{self.filter.root}/{folder}") as listing:
                    entries = list(listing)
                ignores += tuple((folder, _spec(_lines(entry.path))) for entry in _ignore_files(entries))
                for entry in entries:
                    path, found = folder + entry.name, None
                    inside = whole or path in wanted
                    if (inside or path in on_the_way) and entry.is_dir(follow_symlinks=False):
                        if self.filter.admits(f"{path}/", ignores) and (status := _status(entry)):
                            pending.append((f"{path}/", ignores, inside, status.st_dev))
                            self.mounts += [path] * (status.st_dev != device)
                    elif inside and entry.is_file(follow_symlinks=False) and self.filter.admits(path, ignores):
                        found = _stamped(path, entry)
                    yield found
            except OSError as error:
                if not folder:
                    raise
                if not isinstance(error, FileNotFoundError):
                    self.unlisted[folder.rstrip("/")] = error.strerror or str(error)


def _ignore_files(entries: Sequence[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    found = [entry for entry in entries if entry.name in IGNORE_FILES and entry.is_file()]
    return sorted(found, key=lambda entry: IGNORE_FILES.index(entry.name))


def _lines(file: str) -> list[str]:
    with Path(file).open(encoding="utf-8-sig", errors="surrogateescape") as opened:
        return opened.read(_MOST_IGNORE_BYTES).splitlines()


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return None


def _stamped(path: str, entry: os.DirEntry[str]) -> tuple[str, str] | None:
    if not is_read(path):
        return path, ""
    # The time of change as well, since a copy can keep both the size and the time of modification.
    status = _status(entry)
    return status and (path, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
