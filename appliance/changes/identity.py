"""Telling whether a folder is still the one that a run saw, rather than a bare mount point or another drive."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from appliance.changes import system

_LANDMARKS = 32


@dataclass(frozen=True)
class Mark:
    """A device's number is no part of it, since that may change at every mount."""

    inode: int
    born_ns: int
    """0 where the file system does not say."""
    volume: int
    landmarks: dict[str, int]
    """Some of the names in the folder, each with its date."""

    def same_inode(self, other: "Mark") -> bool:
        if (self.inode, self.born_ns) != (other.inode, other.born_ns):
            return False
        # The top folders of two drives have the same inode number.
        return self.born_ns != 0 or self.volume == other.volume


def mark_of(folder: Path, landmarks: int = _LANDMARKS) -> Mark:
    dates = {}
    with os.scandir(folder) as entries:
        for entry in islice(entries, landmarks):
            with suppress(FileNotFoundError):
                dates[entry.name] = entry.stat(follow_symlinks=False).st_mtime_ns
    return Mark(os.stat(folder).st_ino, system.birth_ns(folder), system.volume_id(folder), dates)


def is_same(folder: Path, seen: Mark, *, restored: bool) -> bool:
    """`restored` says that the mark itself comes from a backup, so that the folder may well be a copy too."""
    if not folder.is_dir():
        return False
    now = mark_of(folder, 0)
    if now.same_inode(seen):
        return True
    present = {name: os.lstat(folder / name) for name in seen.landmarks if os.path.lexists(folder / name)}
    if restored:
        return bool(present) or not seen.landmarks
    if now.volume == seen.volume and now.born_ns != seen.born_ns:
        return False
    # FAT and some network file systems number their files afresh at each mount.
    return any(status.st_mtime_ns == seen.landmarks[name] for name, status in present.items())
