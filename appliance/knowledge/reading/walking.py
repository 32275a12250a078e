"""Listing a collection's files, without what is ignored, excluded or secret. Links are never followed."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from appliance.core.formats.gitignore import Patterns, is_valid
from appliance.documents.kinds import VERSION, is_read

IGNORE_FILES = (".gitignore", ".ignore", ".applianceignore")
_NEVER = {
    *(".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", ".cache", "lost+found"),
    # Earlier versions and deleted files, as programs that sync and NAS boxes keep them.
    *(".stversions", ".stfolder", ".stignore", ".dropbox.cache", ".sync", ".SynologyWorkingDirectory", "@eaDir"),
    *("#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", ".@__thumb", ".recycle", ".trash", "$RECYCLE.BIN"),
    *(".snapshot", ".snapshots", ".zfs", "System Volume Information"),
    # The bookkeeping of mail programs, in a Maildir.
    *(".uidvalidity", ".isyncuidmap.db", ".notmuch", "dovecot-keywords", "maildirfolder", "maildirsize"),
}
_NEVER_BEGINS = (
    *("._", "~$", ".~lock.", ".appliance-", ".Trash", ".trashed-", ".DS_Store", ".syncthing.", "~syncthing~"),
    *(".mbsyncstate", "dovecot-uid", "dovecot.index", "dovecot.list.index", "dovecot.mailbox.log"),
)
_MOST_IGNORE_BYTES = 2**20

Ignores = tuple[tuple[str, Patterns], ...]
"""The ignore files above a place, outermost first, each with its folder."""


def _patterns(lines: Sequence[str]) -> Patterns:
    """Like git, pass over a line that is not a valid pattern."""
    return Patterns(filter(is_valid, lines), as_git=True)


class Filter:
    def __init__(
        self, root: str, include: Sequence[str], exclude: Sequence[str], secrets: Sequence[str], homes: Sequence[str]
    ) -> None:
        """A secret's pattern that starts with `//` is matched against the absolute path. Case never matters."""
        self.root = os.path.realpath(root).rstrip("/")
        self._homes = {f"{home}/" for home in homes}
        self._include = _patterns([line.lower() for line in include]) if include else None
        self._exclude = _patterns([line.lower() for line in exclude])
        self._secrets = _patterns([line.lower() for line in secrets if not line.startswith("//")])
        self._absolute = _patterns([line.lower()[1:] for line in secrets if line.startswith("//")])
        names = _patterns([line.lower() for line in secrets if "/" not in line.rstrip("/")])
        self._lower_root = self.root.lower().removeprefix("/")
        named = bool(self.root) and any(each.matches(self._lower_root, True) for each in (names, self._absolute))
        self.root_is_secret = named or f"{self.root}/" in self._homes

    def admits(self, path: str, ignores: Ignores) -> bool:
        """A folder's path ends with a slash."""
        is_folder, bare = path.endswith("/"), path.rstrip("/")
        name, lower = bare.rpartition("/")[2], bare.lower()
        if name in _NEVER or name.startswith(_NEVER_BEGINS) or name in IGNORE_FILES:
            return False
        absolute = f"{self._lower_root}/{lower}".removeprefix("/")
        if self._secrets.matches(lower, is_folder) or self._absolute.matches(absolute, is_folder):
            return False
        if self._exclude.matches(lower, is_folder) or f"{self.root}/{path}" in self._homes:
            return False
        verdicts = (patterns.verdict(bare[len(folder) :], is_folder) for folder, patterns in reversed(ignores))
        if next((ignored for ignored in verdicts if ignored is not None), False):
            return False
        return is_folder or self._include is None or self._include.matches(lower)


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
        on_the_way = {str(above) for path in wanted for above in PurePosixPath(path).parents}
        device = os.stat(f"{self.filter.root}/").st_dev
        pending: list[tuple[str, Ignores, bool, int]] = [("", (), self.only is None, device)]
        while pending:
            folder, ignores, whole, device = pending.pop()
            try:
                with os.scandir(f"{self.filter.root}/{folder}") as listing:
                    entries = list(listing)
                ignores += tuple((folder, _patterns(_lines(entry.path))) for entry in _ignore_files(entries))
                for entry in entries:
                    path, found = folder + entry.name, None
                    inside = whole or path in wanted
                    if (inside or path in on_the_way) and entry.is_dir(follow_symlinks=False):
                        if self.filter.admits(f"{path}/", ignores) and (status := _status(entry)):
                            pending.append((f"{path}/", ignores, inside, status.st_dev))
                            if status.st_dev != device:
                                self.mounts.append(path)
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
    return status and (path, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {VERSION}")
