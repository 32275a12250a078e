"""Which edits an apply or an undo takes, given what a person chose and what the workspace now holds."""

from collections import defaultdict
from collections.abc import Sequence

from appliance.changes.conflicts import blocked, removable
from appliance.changes.edits import Edits, all_ancestors, child, is_folder, parent
from appliance.changes.fs import Tree
from appliance.changes.ledger import Ledger
from appliance.changes.moves import moved_folders
from appliance.changes.selection import chosen, completed, listed_paths


def choose(ledger: Ledger, names: Sequence[str] | None, *, undo: bool, skip_conflicts: bool = False) -> Edits:
    """If everything is in conflict, nothing is skipped, so that the refusal says why."""
    edits = ledger.state.applied if undo else ledger.state.staged
    taken = edits if names is None else chosen(edits, names, backwards=undo)
    if skip_conflicts and (held := blocked(edits, ledger, backwards=undo)):
        free = (taken.keys() & listed_paths(edits)) - held.keys()
        taken = completed(edits, free, backwards=undo) if free else taken
    if len(taken) == len(edits):
        return edits
    taken = _with_emptied_folders(edits, taken, Tree(ledger.workspace), undo)
    rest = {path: edit for path, edit in edits.items() if path not in taken}
    return taken if listed_paths(rest) else edits


def _with_emptied_folders(edits: Edits, taken: Edits, workspace: Tree, undo: bool) -> Edits:
    """A folder that was to go does so with its last file. No review lists it, so nobody could have chosen it."""
    result, inside = dict(taken), defaultdict(list)
    for path in edits:
        inside[parent(path)].append(path)
    moved = moved_folders(edits)
    for folder in sorted((all_ancestors(taken) & edits.keys()) - {*taken, *moved, *moved.values()}, reverse=True):
        edit = edits[folder]
        now, then = (edit.after, edit.before) if undo else (edit.before, edit.after)
        present = (child(folder, name) for name in workspace.names(folder))
        goes = is_folder(now) and then is None and not edit.raced and workspace.entry(folder, None) == now
        if goes and removable(folder, workspace) and all(path in result for path in (*inside[folder], *present)):
            result[folder] = edit
    return result
