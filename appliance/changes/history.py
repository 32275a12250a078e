"""Sets of edits in time: one after another, and backwards. Pure."""

from collections.abc import Collection
from dataclasses import replace

from appliance.changes.edits import Edit, Edits
from appliance.changes.moves import moved_files, renamed_files


def reversed_edits(edits: Edits) -> dict[str, Edit]:
    back = {source: path for path, source in moved_files(edits).items()}
    renamed = set(renamed_files(edits).values())
    return {p: Edit(e.after, e.before, e.raced, back.get(p), p in renamed, e.renewed) for p, e in edits.items()}


def combined(earlier: Edits, later: Edits, disturbed: Collection[str]) -> dict[str, Edit]:
    """Two applies as one. The owner changed the `disturbed` paths between them, which must stop an undo."""
    first_moves, first_renames = moved_files(earlier), renamed_files(earlier)
    moves, renames = moved_files(later), renamed_files(later)
    left, renamed_away = set(moves.values()), set(renames.values())
    edits = dict(earlier)
    for path, edit in later.items():
        if first := earlier.get(path):
            edit = replace(edit, before=first.before, raced=first.raced or path in disturbed)
        if (step := moves.get(path)) is None:
            stayed = edit.after is not None and edit.after.kind != "folder" and path not in left
            edit = replace(edit, source=first_moves.get(path) if stayed else None, renamed=False)
        elif step in earlier:
            edit = _moved_on(edit, earlier, step, first_moves.get(step), set_aside=step not in first_renames)
        edits[path] = edit
    for path, source in first_renames.items():
        # It had only been renamed, so its content was first stored when the later apply replaced it.
        if path in later and path not in renamed_away:
            edits[source] = replace(edits[source], before=later[path].before)
    for path in earlier.keys() & later.keys():
        edit = edits[path]
        if edit.keeps_folder or (edit.before and edit.before == edit.after and not edit.renamed):
            edits[path] = replace(edit, renewed=True)
    return {path: edit for path, edit in _with_one_heir_each(edits).items() if edit.matters}


def _moved_on(edit: Edit, earlier: Edits, step: str, origin: str | None, *, set_aside: bool) -> Edit:
    """A file that the earlier apply had put at `step`."""
    if not set_aside:
        return replace(edit, source=origin)
    if origin is None and (before := earlier[step].before) and before.kind != "folder" and not before.unread:
        origin = step
    # What was renamed is the earlier apply's own work, which is in the store.
    return replace(edit, after=earlier[step].after if edit.renamed else edit.after, source=origin, renamed=False)


def _with_one_heir_each(edits: dict[str, Edit]) -> dict[str, Edit]:
    """A file that is back at its own path has not moved, and no original has moved to two places."""
    claimed = {edit.source for edit in edits.values() if edit.renamed}
    for path, edit in edits.items():
        if edit.source == path or (edit.source and not edit.renamed and edit.source in claimed):
            edits[path] = replace(edit, source=None, renamed=False)
        claimed.add(edit.source)
    return edits
