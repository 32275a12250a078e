"""Makes one new file, link or folder, with the owner and the attributes that it should have."""

import os
import stat

from appliance.changes import fs, system
from appliance.changes.blobs import Blobs
from appliance.changes.edits import Edits, Entry, parent
from appliance.changes.moves import moved_files


class Builder:
    def __init__(self, edits: Edits, folder_sources: dict[str, str], blobs: Blobs, workspace: fs.Tree) -> None:
        self._edits, self._blobs, self._workspace = edits, blobs, workspace
        self._sources = moved_files(edits) | folder_sources
        self._leaving = set(self._sources.values())

    def create(self, temporary: str, entry: Entry, path: str) -> None:
        """A folder is left open to its owner, since more may have to go into it."""
        predecessor = self._predecessor(path, entry)
        owner = self._owner(entry, predecessor, temporary)
        attributes = {**(entry.attributes or {}), **((predecessor and predecessor.attributes) or {})}
        with self._workspace.place(temporary) as place:
            if entry.kind == "link":
                os.symlink(entry.content, place)
                system.give(place, owner)
                system.date_link(place, entry.mtime_ns)
            elif entry.kind == "folder":
                os.mkdir(place, 0o700)
                system.give(place, owner)
                with self._workspace.folder(temporary) as folder:
                    system.set_attributes(folder, attributes)
                    os.chmod(folder, entry.mode | 0o700)
            else:
                with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL | system.BINARY, 0o600), "wb") as file:
                    self._blobs.copy(entry.content, file)
                    file.flush()
                    system.give(file.fileno(), owner)
                    system.set_attributes(file.fileno(), attributes)
                    status = os.fstat(file.fileno())
                    mode = entry.mode if entry.owner == (status.st_uid, status.st_gid) else entry.mode & ~0o6000
                    system.set_mode_and_date(file.fileno(), place, mode, self._date(path, entry))

    def renew_folder(self, path: str, entry: Entry) -> None:
        with self._workspace.folder(path) as folder:
            system.give(folder, entry.owner or (-1, -1))
            system.set_attributes(folder, entry.attributes or {})

    def _predecessor(self, path: str, entry: Entry) -> Entry | None:
        """What this is the next version of. An original that comes back takes nothing from a file that moves out."""
        if path not in self._sources and entry.owner and (path in self._leaving or self._edits[path].renewed):
            return None
        before = self._edits[self._sources.get(path, path)].before
        return before if before and before.kind == entry.kind else None

    def _owner(self, entry: Entry, predecessor: Entry | None, temporary: str) -> tuple[int, int]:
        """An original goes back to whom it belonged. Anything else belongs with what it follows, or with its folder."""
        if owner := entry.owner or (predecessor and predecessor.owner):
            return owner
        folder = self._workspace.status(parent(temporary))
        if system.user() != 0 or folder is None or not stat.S_ISDIR(folder.st_mode):
            return -1, -1
        return folder.st_uid, folder.st_gid

    def _date(self, path: str, entry: Entry) -> int | None:
        """An edited file is dated now, or a build made meanwhile would seem newer."""
        before = self._edits[path].before
        return entry.mtime_ns if entry.owner or before is None or before.content == entry.content else None
