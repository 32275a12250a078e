"""Edits from the box, checked by the laptop's own rules and fitted to its file system."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache

from appliance.changes import fs, system
from appliance.changes.edits import Edit, Edits, Entry, all_ancestors, ancestors, child, is_folder, name_of, parent
from appliance.changes.moves import moved_files, moved_folders, renamed_files
from appliance.changes.names import folded, with_reasons
from appliance.client.sending import Secrets
from appliance.core.errors import ConflictError
from appliance.core.stage import Access
from appliance.laptop.folders import Folder
from appliance.laptop.scan import Scan, as_sent, mode_as_sent
from appliance.sandbox.mounts.path_policy import HIDDEN
from appliance.sandbox.mounts.plan import MountPlan

_NOT_ON_WINDOWS = re.compile(
    r'[<>:"\\|?*\x00-\x1f]|[. ]\Z|~\d|\A(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|\Z)', re.IGNORECASE
)
"""Separators, streams, devices, and the short or padded names by which another file can be reached."""


def admitted(edits: Edits, folder: Folder, scan: Scan) -> dict[str, Edit]:
    """Raises `ConflictError` unless every one of them may be made."""
    _refuse(_misnamed(edits))
    _refuse({path: why for path, edit in edits.items() if (why := _unsent(path, edit, scan))})
    tree = fs.Tree(folder.path)
    spelled = speller(tree)
    left_out = set(map(spelled, scan.left_out))
    edits = {spelled(path): replace(e, source=e.source and spelled(e.source)) for path, e in edits.items()}
    along = _taken_along(moving_with(edits, left_out), tree)
    _refuse(dict.fromkeys(along.keys() & edits.keys(), "is where a file that was not sent to the box would move"))
    _refuse(_stranded(edits, left_out - along.keys(), scan))
    edits = _sparing_unsent(edits, left_out - along.keys())
    _refuse(_forbidden(edits, along, folder))
    return _with_local_modes(edits, tree) | along


def moving_with(edits: Edits, left_out: Iterable[str]) -> dict[str, str]:
    """Where each path goes that was not sent and lies in a folder that moves."""
    targets = {source: path for path, source in moved_folders(edits).items()}
    return {path: child(targets[parent(path)], name_of(path)) for path in left_out if parent(path) in targets}


def _taken_along(moves: Mapping[str, str], tree: fs.Tree) -> dict[str, Edit]:
    """A folder moves whole, so its secrets and ignored files move with it, unread."""
    edits = {}
    for top, target in moves.items():
        for path in (top, *(inner for inner, _ in tree.walk(top))):
            if entry := tree.entry(path, None):
                source = None if is_folder(entry) else path
                edits[path] = Edit(entry, None)
                edits[target + path[len(top) :]] = Edit(None, entry, source=source, renamed=source is not None)
    return edits


def _refuse(reasons: dict[str, str]) -> None:
    if reasons:
        raise ConflictError(f"nothing was applied: {with_reasons(reasons)}")


def _misnamed(edits: Edits) -> dict[str, str]:
    reasons, renamed = {}, renamed_files(edits)
    for path, edit in edits.items():
        if system.WINDOWS and any(map(_NOT_ON_WINDOWS.search, path.split("/"))):
            reasons[path] = "is a name that Windows cannot hold"
        elif edit.after and edit.after.unread and path not in renamed:
            reasons[path] = "came without its content"
    return reasons


def _unsent(path: str, edit: Edit, scan: Scan) -> str | None:
    """The run could not know of it, so it must not replace it."""
    if path in scan.left_out and not is_folder(edit.after) and edit.before is None:
        return "is here but was not sent to the box; apply the other paths, or delete it first"
    return None


def _stranded(edits: Edits, left_out: Iterable[str], scan: Scan) -> dict[str, str]:
    """A folder that moved and was made again cannot be told from one that was emptied, so nothing can follow it."""
    refilled = all_ancestors(path for path, edit in edits.items() if edit.after)
    doubtful = {path for path in left_out if parent(path) in refilled}
    if not doubtful:
        return {}
    targets = {source: path for path, source in moved_files(edits).items()}
    new = {path for path, edit in edits.items() if is_folder(edit.after) and not edit.before}
    homes: dict[str, set[str | None]] = {parent(path): set() for path in doubtful}
    for path in scan.sources:
        for folder in homes.keys() & ancestors(path):
            target, rest = targets.get(path, ""), path[len(folder) :]
            homes[folder].add(target.removesuffix(rest) if target.endswith(rest) else None)
    moved = {folder for folder, found in homes.items() if len(found) == 1 and found <= new}
    why = "was not sent to the box, and its folder was moved and made again; put it aside first"
    return {path: why for path in doubtful if parent(path) in moved}


def _sparing_unsent(edits: Edits, left_out: Iterable[str]) -> dict[str, Edit]:
    """As with git, a folder that the run deleted stays for the sake of the ignored files in it."""
    holding = all_ancestors(path for path in left_out if path not in edits)
    return {path: edit for path, edit in edits.items() if path not in holding or edit.after}


def speller(tree: fs.Tree) -> Callable[[str], str]:
    """Gives a path with each name as this file system lists it."""

    @cache
    def names(folder: str) -> dict[str, str]:
        return {as_sent(name): name for name in tree.names(folder)}

    def spelled(path: str) -> str:
        if path.isascii():
            return path
        folder = spelled(parent(path))
        return child(folder, names(folder).get(name_of(path), name_of(path)))

    return spelled


def _forbidden(edits: Edits, along: Edits, folder: Folder) -> dict[str, str]:
    """The box's own check, with this machine's paths. A name is also judged as a folding file system would take it."""
    plan = MountPlan(folder.path, Access(), folder.home, [], folder.runs)
    barred, secrets = plan.barred(), Secrets(folder.record.secrets, folder.record.include)
    reasons = plan.rules.admit({**edits, **along}, barred, anew=True)[1]
    barred_folded = {folded(path): reason for path, reason in barred.items()}
    for path, edit in edits.items():
        if secrets.matches(path, edit.may_be_folder):
            reasons[path] = HIDDEN
        elif reason := plan.rules.forbidden(folded(path), edit.may_be_folder, barred_folded):
            reasons.setdefault(path, reason)
    return reasons


def _with_local_modes(edits: Edits, tree: fs.Tree) -> dict[str, Edit]:
    """A mirror cannot hold every mode. Where the run left a mode alone, the laptop's own stands."""
    modes = {}
    for path, edit in edits.items():
        now = tree.entry(path, None) if edit.before else None
        if now and edit.before and (now.kind, mode_as_sent(now.kind, now.mode)) == (edit.before.kind, edit.before.mode):
            modes[path] = now.mode

    def after(path: str, edit: Edit) -> Entry | None:
        origin = edit.source if edit.source and edit.source in edits else path
        before, entry = edits[origin].before, edit.after
        if entry and before and origin in modes and (entry.kind, entry.mode) == (before.kind, before.mode):
            return replace(entry, mode=modes[origin] & (0o7777 if edit.renamed or is_folder(entry) else 0o777))
        return entry and replace(entry, mode=system.mode_as_kept(path, entry.kind, entry.mode))

    return {
        path: replace(
            e, before=e.before and replace(e.before, mode=modes.get(path, e.before.mode)), after=after(path, e)
        )
        for path, e in edits.items()
    }
