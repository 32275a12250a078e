"""Sets of edits in time: one after another, and backwards. Pure.

A run's applies add up to one set, so that one undo reverses them all. Where adding them up would lose a version, such
as one that the owner made between two of them, the earlier edits are kept in a layer beneath. They come up again once
the later ones are undone.
"""

from collections.abc import Sequence
from dataclasses import replace

from appliance.changes.edits import Edit, Edits, all_ancestors, ancestors, is_folder, parent, same_content
from appliance.changes.moves import moved_files, renamed_files
from appliance.changes.selection import listed_paths, tied

Layers = tuple[Edits, ...]
"""The oldest first."""


def reversed_edits(edits: Edits) -> dict[str, Edit]:
    back = {source: path for path, source in moved_files(edits).items()}
    renamed = set(renamed_files(edits).values())
    return {p: Edit(e.after, e.before, e.raced, back.get(p), p in renamed, e.renewed) for p, e in edits.items()}


def after_apply(applied: Edits, beneath: Layers, later: Edits) -> tuple[Edits, Layers]:
    if not (applied and later):
        return applied or later, beneath
    applied = _restamped(applied, later)
    buried = tied(applied, _clashes(applied, later))
    together = _combined({path: edit for path, edit in applied.items() if path not in buried}, later)
    if not listed_paths(together):  # They cancel out, which would leave nothing to undo.
        return later, (*beneath, applied)
    return together, (*beneath, {path: applied[path] for path in buried}) if buried else beneath


def after_undo(applied: Edits, beneath: Layers, undone: Edits) -> tuple[Edits, Layers]:
    top = {path: edit for path, edit in applied.items() if path not in undone}
    covered, layers = set(top), []
    for layer in reversed(beneath):
        above = all_ancestors(covered)
        held = tied(layer, (p for p in layer if p in above or not covered.isdisjoint((p, *ancestors(p)))))
        top |= {path: edit for path, edit in layer.items() if path not in held}
        layers.append({path: layer[path] for path in held})
        covered |= layer.keys()
    return top, tuple(filter(None, reversed(layers)))


def merged(one: Edits, other: Edits) -> Edits | None:
    """Both sets as one, whichever builds on the other. None if they are two versions of the same work."""
    both_make = {path for path, edit in one.items() if is_folder(edit.after) and other.get(path) == edit}
    orders: Sequence[tuple[Edits, Edits]] = ((one, other), (other, one))
    for earlier, whole in orders:
        later = {path: edit for path, edit in whole.items() if path not in both_make}
        if not _clashes(earlier, later):
            return {path: edit for path, edit in _combined(earlier, later).items() if not _is_idle(edit)}
    return None


def _is_idle(edit: Edit) -> bool:
    return edit.before == edit.after and not edit.source and is_folder(edit.after)


def _restamped(earlier: Edits, later: Edits) -> Edits:
    """A file that was only renamed can go back as it now is, whatever the owner has done to it since."""
    edits = dict(earlier)
    for path, source in renamed_files(earlier).items():
        if (
            path in later
            and (now := later[path].before)
            and now.kind == "file"
            and now.as_unread() != edits[path].after
        ):
            edits[path] = replace(edits[path], after=now.as_unread())
            edits[source] = replace(edits[source], before=now.as_unread())
    return edits


def _clashes(earlier: Edits, later: Edits) -> set[str]:
    """The earlier edits whose result the later ones did not start from."""
    found = {
        path for path in earlier.keys() & later.keys() if not same_content(earlier[path].after, later[path].before)
    }
    starts, ends = {**later, **earlier}, {**earlier, **later}
    for path in starts:
        if (folder := parent(path)) in starts and (
            (starts[path].before and not is_folder(starts[folder].before))
            or (ends[path].after and not is_folder(ends[folder].after))
        ):
            found |= {path, folder} & earlier.keys()
    return found


def _combined(earlier: Edits, later: Edits) -> dict[str, Edit]:
    first_moves, first_renames = moved_files(earlier), renamed_files(earlier)
    moves, renames = moved_files(later), renamed_files(later)
    left, renamed_away = set(moves.values()), set(renames.values())
    edits = dict(earlier)
    for path, edit in later.items():
        if first := earlier.get(path):
            edit = replace(edit, before=first.before, raced=first.raced or edit.raced)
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
    before = earlier[step].before
    if origin is None and before and edit.after and before.kind == edit.after.kind and not before.unread:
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
