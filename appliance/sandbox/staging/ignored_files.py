"""Which of a run's new files git would ignore."""

import re

from appliance.changes.edits import Edits, all_ancestors, child, is_folder, name_of, parent
from appliance.changes.fs import Tree
from appliance.changes.ledger import Ledger
from appliance.sandbox.mounts.git_ignores import Ignores

_MOST_BYTES = 256 * 1024
_MOST_WILDCARDS = 4
"""More could make matching take hours. Such a line is passed over."""


def ignored_additions(edits: Edits, ledger: Ledger, *, was_sent: bool) -> set[str]:
    """Only the rules from before the run count, or a run could hide its own work.

    For a workspace that `was_sent` to the box, no file outside it is read, whatever its `.git` names.
    """
    added = [path for path, e in edits.items() if not (e.before or e.renamed or is_folder(e.after))]
    if not added:
        return set()
    tree, none = Tree(ledger.workspace), Ignores(_usable)

    def original(path: str) -> bytes:
        if path not in ledger.state.applied:
            return tree.read(path, _MOST_BYTES) or b""
        entry = ledger.state.applied[path].before
        kept = entry and entry.kind == "file" and ledger.blobs.has(entry.content)
        return ledger.blobs.start(entry.content, _MOST_BYTES) if entry and kept else b""

    def inside(folder: str, outer: Ignores) -> Ignores:
        if not was_sent and tree.statuses([git := child(folder, ".git")]).get(git):
            outer = outer.of_repository(tree.root / folder)
        return outer.adding(original(child(folder, ".gitignore")))

    rules = {"": inside("", none.adding(original(".git/info/exclude")) if was_sent else none.from_above(tree.root))}
    for folder in sorted(all_ancestors(added)):
        # An ignored folder gets no rules, since nothing in it can be excepted.
        if (outer := rules.get(parent(folder))) and not outer.has(name_of(folder), True):
            rules[folder] = inside(folder, outer.entering(name_of(folder)))
    return {path for path in added if parent(path) not in rules or rules[parent(path)].has(name_of(path), False)}


def _usable(line: str) -> str:
    return line if len(re.findall(r"\*+", line)) <= _MOST_WILDCARDS else ""
