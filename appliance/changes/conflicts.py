"""Compares edits with the workspace as it is now, before any of them is installed."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

from appliance.changes import fs, system
from appliance.changes.authors import Authors
from appliance.changes.edits import Edit, Edits, Entry, ancestors, is_folder, name_of, parent, under
from appliance.changes.history import reversed_edits
from appliance.changes.ledger import Ledger
from appliance.changes.moves import renamed_files
from appliance.changes.names import folded, quoted, with_reasons
from appliance.changes.selection import database_of, dependants, groups
from appliance.core.errors import ConflictError

_UNPLUGGED = "is not the drive that the run saw there; mount that again"


def outstanding(edits: Edits, ledger: Ledger, refusal: str) -> dict[str, Edit]:
    """The edits that are still to be made. Raises `ConflictError` if making them would lose something."""
    found = _Comparison(edits, ledger)
    if found.conflicts:
        named = with_reasons(found.conflicts)
        advice = ". `runs diff` shows them, and --skip-conflicts goes on without them" if len(edits) > 1 else ""
        raise ConflictError(f"{refusal}, because of changes made outside the run: {named}{advice}")
    return found.due()


def blocked(edits: Edits, ledger: Ledger, *, backwards: bool = False) -> dict[str, str]:
    """Why each edit cannot be made or undone now, as the rest of a sentence. The others can be without them."""
    if edits and not ledger.has_workspace():
        return dict.fromkeys(edits, "is for a folder that was moved, replaced or unmounted")
    steps = reversed_edits(edits) if backwards else edits
    if not (conflicts := _Comparison(steps, ledger).conflicts):
        return {}
    reasons = {path: what for path, what in conflicts.items() if path in steps}
    for path, what in conflicts.items():
        if path not in steps and parent(path) in steps and not is_folder(steps[parent(path)].after):
            reasons.setdefault(parent(path), f"holds {quoted(path)}, which {what}")
    for path, edit in steps.items():
        drives = (folder for folder in ancestors(path) if conflicts.get(folder) == _UNPLUGGED)
        for place in (*drives, parent(path) if edit.after else None, database_of(path)):
            if place is not None and place in conflicts:
                reasons.setdefault(path, f"needs {quoted(place) or 'the workspace'}, which {conflicts[place]}")
    causes, group_of = dependants(edits, reasons, backwards=backwards), groups(edits)
    spoilt = {group_of[path]: cause for path, cause in causes.items() if path in group_of}
    causes = {path: spoilt[group] for path, group in group_of.items() if group in spoilt} | causes
    waiting = dependants(edits, causes, backwards=backwards)
    return {p: f"goes with {quoted(causes[via])}, which {reasons[causes[via]]}" for p, via in waiting.items()} | reasons


class _Comparison:
    def __init__(self, edits: Edits, ledger: Ledger) -> None:
        self.conflicts: dict[str, str] = {}
        self._edits, self._workspace, self._authors = edits, fs.Tree(ledger.workspace), Authors(ledger)
        self._names = cache(lambda folder: set(fs.Tree(ledger.workspace).names(folder)))
        self._renames = renamed_files(edits)
        self._moving = {*self._renames, *self._renames.values()}
        self._found: dict[str, Entry | None] = {}
        """What is at each path whose edit is still to be made."""
        absent = ledger.absent_drives()
        self.conflicts |= {drive: _UNPLUGGED for drive in absent if drive in edits or under([drive], edits)}
        paths = edits.keys() - {*absent, *under(absent, edits)}
        self._statuses = self._workspace.statuses(paths | set(filter(None, map(database_of, paths))))
        for path in paths:
            try:
                self._compare(path, edits[path])
            except PermissionError:
                self.conflicts[path] = "can no longer be read"
        self.conflicts.update(self._in_use())
        self._check_folders()

    def due(self) -> dict[str, Edit]:
        """With each original as it now is, since its date, owner and attributes may have changed."""
        due = {path: self._edits[path].starting_from(now) for path, now in self._found.items()}
        # Where the owner has deleted the source already, what is left to do is no move.
        due |= {path: replace(e, source=None) for path, e in due.items() if e.source and e.source not in due}
        for path, source in self._renames.items():
            if due[path].after != due[source].before:
                due[path] = replace(due[path], after=due[source].before)
        return due

    def _compare(self, path: str, edit: Edit) -> None:
        now = self._now(path, edit)
        made_already = now == edit.after or (is_folder(now) and is_folder(edit.after) and not is_folder(edit.before))
        if made_already and path not in self._moving and not edit.renewed:
            return
        if edit.renewed and edit.before == edit.after != now and path not in self._moving:
            return  # It would only bring back dates and attributes, and no review lists it.
        if edit.raced or not (now == edit.before or self._only_redated(path, now, edit.before)):
            what = "was deleted" if now is None else "was added" if edit.before is None else "was changed"
            self.conflicts[path] = f"{what} {self._authors.of(path, self._statuses.get(path))}"
        else:
            digest = edit.before.digest if edit.before else ""
            self._found[path] = replace(now, digest=digest) if now and digest else now
        if is_folder(now) and not is_folder(edit.after):
            if not removable(path, self._workspace):
                self.conflicts[path] = "is a mount point or another user's folder, and cannot be deleted"
            for inner in (f"{path}/{name}" for name in self._workspace.names(path)):
                if inner not in self._edits or self._edits[inner].after:
                    self.conflicts[inner] = f"was added {self._authors.of(inner, self._workspace.status(inner))}"

    def _now(self, path: str, edit: Edit) -> Entry | None:
        expected = edit.before if path in self._moving or (edit.before and edit.before.kind == "file") else edit.after
        if path not in self._statuses:
            return self._workspace.entry_like(path, expected)
        if (status := self._statuses[path]) is None or (not edit.before and self._is_same_name(path)):
            return None
        if expected and expected.unread and stat.S_ISREG(status.st_mode):
            return fs.unread(status)
        return self._workspace.entry_like(path, expected)

    def _only_redated(self, path: str, now: Entry | None, before: Entry | None) -> bool:
        """A file that only moves is known by its size and date. With another date, its content decides."""
        if not (now and before and before.digest and now.unread and (now.size, now.mode) == (before.size, before.mode)):
            return False
        read = self._workspace.entry(path)
        return read is not None and read.content == before.digest

    @cached_property
    def _leaving(self) -> Mapping[str, str]:
        return {folded(path): path for path, edit in self._edits.items() if edit.before and not edit.after}

    def _is_same_name(self, path: str) -> bool:
        """Where case is folded, a file that is renamed from `a` to `A` seems to be at its new name already."""
        if (other := self._leaving.get(folded(path))) is None:
            return False
        pairs = zip((path, *ancestors(path)), (other, *ancestors(other)), strict=True)
        names = self._names
        return any(name_of(new) != name_of(old) and name_of(new) not in names(parent(new)) for new, old in pairs)

    def _in_use(self) -> Iterator[tuple[str, str]]:
        """A program would go on writing to the file that it has open, which would no longer be the one at that path."""
        edits = {path: self._edits[path] for path in (*self._found, *self.conflicts) if path in self._edits}
        paths = {path for path, edit in edits.items() if edit.before and edit.before.kind == "file"}
        statuses = ((path, self._statuses.get(path)) for path in (*paths, *filter(None, map(database_of, edits))))
        files = {path: (s.st_dev, s.st_ino) for path, s in statuses if s and stat.S_ISREG(s.st_mode)}
        writers = system.writers(set(files.values()))
        for path, file in files.items() if writers else ():
            if file in writers:
                yield path, f"is open for writing in {writers[file]}, which has to be stopped first"

    def _check_folders(self) -> None:
        edits, due = self._edits, self._found
        for folder in {parent(path) for path in due if edits[path].after} - self.conflicts.keys():
            if folder in due and is_folder(edits[folder].after):
                continue
            if folder in due or not self._workspace.is_folder(folder):
                self.conflicts[folder] = "was moved, deleted or replaced"


def removable(folder: str, workspace: fs.Tree) -> bool:
    """A folder is first renamed aside, which works even where emptying it later would not."""
    with workspace.folder(folder) as pinned:
        allowed = os.stat(pinned).st_uid == system.user() or os.access(pinned, os.W_OK)
    return allowed and workspace.device(folder) == workspace.device(parent(folder))
