"""Which paths a command wrote and which it removed, from a scan of its layer."""

import stat
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from typing import BinaryIO

from appliance.changes import fs
from appliance.changes.edits import Edits, buried, is_folder, under
from appliance.changes.ledger import Ledger
from appliance.changes.selection import database_of
from appliance.sandbox.staging import databases
from appliance.sandbox.staging.layer import Layer, Seen


class Differences:
    def __init__(self, layer: Layer, ledger: Ledger, earlier: Edits, *, overlay: bool) -> None:
        self._layer, self._blobs, self._earlier = layer, ledger.blobs, earlier
        self._workspace = fs.Tree(ledger.workspace)
        self.found: Mapping[str, Seen] = layer.scan()
        self.opaque = [path for path, seen in self.found.items() if overlay and seen.folder and layer.is_opaque(path)]
        index, found = layer.index, self.found
        changed = {path for path, seen in found.items() if path not in index or not seen.same(index[path])}
        # Renaming a folder in a copy takes the mounts in it along, and leaves their stand-ins under new names.
        stand_ins = {seen.inode for seen in index.values() if seen.label == "mount point"}
        changed -= {path for path in changed if found[path].inode in stand_ins}
        self.gone = index.keys() - found.keys()
        if overlay:
            covered = [*self.opaque, *(path for path in changed if not found[path].folder)]
            self.gone |= self._shown_under(covered) - found.keys()
            self.gone |= {path for path in changed if stat.S_ISCHR(found[path].mode)}
        self.written = changed - self.gone

    def drop_database_reads(self, began_ns: int, readable: Collection[str]) -> list[str]:
        """Forget the databases that were only read. Returns those that another program rewrote during the command."""
        overtaken = []
        for path in sorted(readable):
            with ExitStack() as stack:
                old = self._open_old(path, stack)
                if old is None or path in self.gone or databases.page_size(old) is None:
                    continue
                new, log = self._open_new(path, stack), f"{path}-wal"
                old_log, new_log = self._open_old(log, stack), self._open_new(log, stack)
                if new is None or self._has_journal(path):
                    continue
                if not databases.same_pages(old, old_log, new, new_log, log_has_grown=self._newer(log, began_ns)):
                    if not self._newer(path, began_ns):
                        continue
                    overtaken.append(path)
            files = {path, *(path + ending for ending in databases.LOGS)}
            self.written -= files
            self.gone -= files
        return overtaken

    def opened_databases(self) -> set[str]:
        return set(filter(None, map(database_of, self.written | self.gone)))

    def _has_journal(self, path: str) -> bool:
        """A rollback journal that the command wrote is part of a change."""
        return f"{path}-journal" in self.written and self.found[f"{path}-journal"].size > 0

    def _newer(self, path: str, moment_ns: int) -> bool:
        status = self._workspace.status(path)
        return path not in self._earlier and status is not None and status.st_mtime_ns >= moment_ns

    def _open_old(self, path: str, stack: ExitStack) -> BinaryIO | None:
        if edit := self._earlier.get(path):
            if edit.after is None or edit.after.kind != "file":
                return None
            if not edit.after.unread:
                return stack.enter_context((self._blobs.folder / edit.after.content).open("rb"))
            path = edit.source or path
        with suppress(OSError), self._workspace.place(path) as place:
            return stack.enter_context(fs.open_file(place))
        return None

    def _open_new(self, path: str, stack: ExitStack) -> BinaryIO | None:
        if path not in self.written:
            return None if path in self.gone else self._open_old(path, stack)
        regular = stat.S_ISREG(self.found[path].mode)
        return stack.enter_context(fs.open_file(f"{self._layer.files}/{path}")) if regular else None

    def _shown_under(self, paths: Collection[str]) -> set[str]:
        """What the command could see under these paths, and so can have deleted."""

        def shown(folder: str) -> bool:
            return folder not in self._earlier or is_folder(self._earlier[folder].after)

        visible = (path for path in paths if shown(path) and not buried(path, self._earlier))
        folders = {path for path in visible if path in self._earlier or self._workspace.is_folder(path)}
        inner = {path for folder in folders for path, _ in self._workspace.walk(folder, shown)}
        return inner.union(under(folders, self._earlier))
