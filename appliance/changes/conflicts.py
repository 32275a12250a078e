"""Compares edits with the workspace as it is now, before any of them is installed."""

import os
import stat
from collections.abc import Iterator
from dataclasses import replace

from appliance.changes import system
from appliance.changes.edits import Edit, Edits, ancestors, is_folder, name_of, parent
from appliance.changes.fs import Tree
from appliance.changes.moves import renamed_files
from appliance.changes.names import folded, listed, quoted
from appliance.changes.selection import database_of, dependants
from appliance.core.errors import ConflictError


def outstanding(edits: Edits, workspace: Tree, refusal: str) -> dict[str, Edit]:
    """The edits that are still to be made. Raises `ConflictError` if making them would lose something."""
    due, conflicts = _compared(edits, workspace)
    if conflicts:
        named = listed([f"{quoted(path) or 'the workspace'} {what}" for path, what in sorted(conflicts.items())])
        raise ConflictError(f"{refusal}, because of changes made outside the run: {named}")
    return due


def blocked(edits: Edits, workspace: Tree) -> dict[str, str]:
    """Why each edit that cannot be made now cannot, as the rest of a sentence. The others can be made without them."""
    conflicts = _compared(edits, workspace)[1]
    reasons = {path: what for path, what in conflicts.items() if path in edits}
    for path, what in conflicts.items():
        if path not in edits and parent(path) in edits and not is_folder(edits[parent(path)].after):
            reasons.setdefault(parent(path), f"holds {quoted(path)}, which {what}")
    for path, edit in edits.items():
        for place in (parent(path) if edit.after else None, database_of(path)):
            if place is not None and place in conflicts and place not in edits:
                reasons.setdefault(path, f"needs {quoted(place) or 'the workspace'}, which {conflicts[place]}")
    return dict.fromkeys(dependants(edits, reasons), "belongs with a change that cannot be applied") | reasons


def _compared(edits: Edits, workspace: Tree) -> tuple[dict[str, Edit], dict[str, str]]:
    due, conflicts = {}, {}
    renames = renamed_files(edits)
    moving = {*renames, *renames.values()}
    leaving = {folded(path): path for path, edit in edits.items() if edit.before and not edit.after}
    for path, edit in edits.items():
        compared = edit.before if path in moving or (edit.before and edit.before.kind == "file") else edit.after
        try:
            now = workspace.entry_like(path, compared)
        except PermissionError:
            conflicts[path] = "can no longer be read"
            continue
        if now and not edit.before and _is_same_name(path, leaving.get(folded(path)), workspace):
            now = None
        made_already = now == edit.after or (is_folder(now) and is_folder(edit.after) and not is_folder(edit.before))
        if made_already and path not in moving and not edit.renewed:
            continue
        if now != edit.before or edit.raced:
            conflicts[path] = "was deleted" if now is None else "was added" if edit.before is None else "was changed"
        else:
            due[path] = replace(edit, before=now)
        if is_folder(now) and not is_folder(edit.after):
            if not _removable(path, workspace):
                conflicts[path] = "is a mount point or another user's folder, and cannot be deleted"
            for inner in (f"{path}/{name}" for name in workspace.names(path)):
                if inner not in edits or edits[inner].after:
                    conflicts[inner] = "was added"
    conflicts.update(_in_use({path: edits[path] for path in (*due, *conflicts) if path in edits}, workspace))
    for folder in {parent(path) for path, edit in due.items() if edit.after} - conflicts.keys():
        if folder in due and is_folder(due[folder].after):
            continue
        status = workspace.status(folder)
        if folder in due or not status or not stat.S_ISDIR(status.st_mode):
            conflicts[folder] = "was moved, deleted or replaced"
    return due, conflicts


def _is_same_name(path: str, other: str | None, workspace: Tree) -> bool:
    """Where case is folded, a file that is renamed from `a` to `A` seems to be at its new name already."""
    if other is None:
        return False
    pairs = zip((path, *ancestors(path)), (other, *ancestors(other)), strict=True)
    return any(name_of(new) != name_of(old) and name_of(new) not in workspace.names(parent(new)) for new, old in pairs)


def _in_use(edits: Edits, workspace: Tree) -> Iterator[tuple[str, str]]:
    """A program would go on writing to the file that it has open, which would no longer be the one at that path."""
    paths = {path for path, edit in edits.items() if edit.before and edit.before.kind == "file"}
    paths |= set(filter(None, map(database_of, edits)))
    statuses = {path: workspace.status(path) for path in paths}
    files = {path: (s.st_dev, s.st_ino) for path, s in statuses.items() if s and stat.S_ISREG(s.st_mode)}
    writers = system.writers(set(files.values()))
    for path, file in files.items():
        if file in writers:
            yield path, f"is open for writing in {writers[file]}, which has to be stopped first"


def _removable(folder: str, workspace: Tree) -> bool:
    """A folder is first renamed aside, which works even where emptying it later would not."""
    with workspace.folder(folder) as pinned:
        status = os.stat(pinned)
        allowed = status.st_uid == system.user() or os.access(pinned, os.W_OK)
        return allowed and status.st_dev == os.stat(f"{pinned}/..").st_dev
