"""Why staged changes have to wait for a person, whatever the mode. All of it blocks."""

from collections import defaultdict
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from appliance.changes.edits import Edits, ancestors, child, inside, name_of, outside, parent, stored_sizes, under
from appliance.changes.fs import Tree
from appliance.changes.ledger import Ledger
from appliance.changes.names import quoted, readable_size
from appliance.core.errors import ApplianceError
from appliance.core.formats.gitignore import Patterns
from appliance.core.formats.listing import first_of
from appliance.sandbox.mounts.plan import MountPlan
from appliance.sandbox.staging.checked_files import changed_checks
from appliance.sandbox.staging.external_files import is_task
from appliance.sandbox.staging.ignored_files import ignored_additions


def holds(ledger: Ledger, edits: Edits, plan: MountPlan, undo_mb: int) -> list[str]:
    if not edits:
        return []
    own, access = inside(edits), plan.access
    held = _watched(own, plan)
    expected, watched = Patterns(access.outputs), {path for paths in held.values() for path in paths}
    ignored = ignored_additions(own, ledger, was_sent=plan.was_sent) - watched
    held["it adds files that git ignores, and so would never show you"] = list(filterfalse(expected.matches, ignored))
    if access.check:
        held["it changes what its own check runs"] = changed_checks(access.check, own, Tree(ledger.workspace))
    reasons = []
    for why, paths in held.items():
        files = [path for path in paths if not edits[path].of_folder]
        reasons += [f"{why}: {first_of(sorted(files or paths), 10, quoted)}"] if paths else []
    kept = {digest: size for each in (*ledger.state.undoable, edits) for digest, size in stored_sizes(each).items()}
    if (size := sum(kept.values())) > undo_mb * 2**20:
        reasons.append(
            f"this change is too large to be undone later: its undo data would take {readable_size(size)}, "
            f"and sandbox.undo_mb allows {undo_mb} MB"
        )
    tasks = {path: edit for path, edit in sorted(outside(edits).items()) if is_task(path)}
    for why, removed in (("a task would start by itself later", False), ("a task would be removed", True)):
        names = [Path(path).stem for path, edit in tasks.items() if (edit.after is None) == removed]
        reasons += [f"{why}: {first_of(names, 10)}"] if names else []
    return reasons


def _watched(edits: Edits, plan: MountPlan) -> dict[str, list[str]]:
    """The paths that other programs run or obey, by the reason. A file counts also under a name that links to it."""
    links: dict[str, str] = {}
    with suppress(ApplianceError):  # Nothing can be applied to a workspace that cannot be looked at.
        links = plan.watched_links()
    found = defaultdict(list)
    folders = defaultdict(list)
    for path in edits:
        folders[parent(path)].append(name_of(path))
    likely = (child(folder, name) for folder, own in folders.items() for name in plan.rules.maybe_watched(folder, own))
    for path in sorted({*likely, *(edits.keys() & links), *under(links, edits)}):
        names = [path, *(links[step] for step in (path, *ancestors(path)) if step in links)] if links else [path]
        folder = edits[path].may_be_folder
        if why := next(filter(None, (plan.rules.watched(name, folder or name != path) for name in names)), None):
            found[why].append(path)
    return dict(found)
