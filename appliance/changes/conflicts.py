"""Compares edits with the workspace as it is now, before any of them is installed."""

import os
import stat

from appliance.changes.edits import Edit, Edits, is_folder, parent
from appliance.changes.fs import Tree
from appliance.changes.names import listed, quoted
from appliance.core.errors import ConflictError


def outstanding(edits: Edits, workspace: Tree, refusal: str) -> dict[str, Edit]:
    """The edits that are still to be made. Raises `ConflictError` if making them would lose something."""
    due, conflicts = {}, {}
    for path, edit in edits.items():
        try:
            now = workspace.entry(path)
        except PermissionError:
            conflicts[path] = "can no longer be read"
            continue
        if now == edit.after or (is_folder(now) and is_folder(edit.after) and not is_folder(edit.before)):
            continue
        if now != edit.before or edit.raced:
            conflicts[path] = "was deleted" if now is None else "was added" if edit.before is None else "was changed"
        else:
            due[path] = Edit(now, edit.after)
        if is_folder(now) and not is_folder(edit.after):
            if not _removable(path, workspace):
                conflicts[path] = "is a mount point or another user's folder, and cannot be deleted"
            for inner in (f"{path}/{name}" for name in workspace.names(path)):
                if inner not in edits or edits[inner].after:
                    conflicts[inner] = "was added"
    for folder in {parent(path) for path, edit in due.items() if edit.after} - conflicts.keys():
        if folder in due and is_folder(due[folder].after):
            continue
        status = workspace.status(folder)
        if folder in due or not status or not stat.S_ISDIR(status.st_mode):
            conflicts[folder or "the workspace"] = "was moved, deleted or replaced"
    if conflicts:
        named = listed([f"{quoted(path)} {what}" for path, what in sorted(conflicts.items())])
        raise ConflictError(f"{refusal}, because of changes made outside the run: {named}")
    return due


def _removable(folder: str, workspace: Tree) -> bool:
    """A folder is first renamed aside, which works even where emptying it later would not."""
    with workspace.folder(folder) as pinned:
        status = os.stat(pinned)
        allowed = status.st_uid == os.geteuid() or os.access(pinned, os.W_OK)
        return allowed and status.st_dev == os.stat(f"{pinned}/..").st_dev
