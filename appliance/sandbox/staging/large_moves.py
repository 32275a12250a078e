"""Where a moved file cannot be a hard link, the large ones are mounted at their new places, and the rest copied."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from appliance.changes.edits import Edits, all_ancestors, ancestors, is_folder, parent, under
from appliance.changes.fs import Tree
from appliance.changes.moves import moved_folders, renamed_files
from appliance.sandbox.staging.nodes import BLOCK, WHITEOUT, Node, folder_at, mount_point

WORTH_A_MOUNT = 16 * 2**20
_MOST_MOUNTS = 100


@dataclass
class LargeMoves:
    folders: dict[str, str] = field(default_factory=dict)
    """New paths, each with its old one, as for `files`. A folder is an overlay of its own."""
    files: dict[str, str] = field(default_factory=dict)
    """These are read-only."""
    nodes: dict[str, Node | None] = field(default_factory=dict)
    """What the layers must hold differently because of the mounts."""


def large_moves(edits: Edits, guarded: Iterable[str], workspace: Tree) -> LargeMoves:
    """A folder that holds a `guarded` path is never mounted, since the mask or the lock would not follow it."""
    sizes = {path: max(after.size, BLOCK) for path in renamed_files(edits) if (after := edits[path].after)}
    unsafe = all_ancestors(guarded)
    moved = {path: source for path, source in moved_folders(edits).items() if source not in unsafe}
    outermost = {path: source for path, source in moved.items() if moved.keys().isdisjoint(ancestors(path))}
    totals, carriers = Counter[str](), {}
    for path, size in sizes.items():
        folder = next((folder for folder in ancestors(path) if folder in outermost), None)
        if folder and edits[path].source == outermost[folder] + path[len(folder) :]:
            carriers[path] = folder
        totals[carriers.get(path, path)] += size
    large = LargeMoves()
    for path, size in totals.most_common(_MOST_MOUNTS):
        source = outermost.get(path) or edits[path].source
        if size < WORTH_A_MOUNT or not source or not _is_as_staged(source, edits, workspace):
            continue
        if path in outermost:
            large.folders[path] = source
            large.nodes |= {path: folder_at(path, edits, workspace)} | _left_behind(path, source, edits)
        else:
            large.files[path], large.nodes[path] = source, mount_point(False)
    return LargeMoves(
        large.folders, large.files, large.nodes | {p: None for p, f in carriers.items() if f in large.folders}
    )


def _is_as_staged(source: str, edits: Edits, workspace: Tree) -> bool:
    return workspace.entry(source, None) == edits[source].before


def _left_behind(folder: str, source: str, edits: Edits) -> dict[str, Node | None]:
    """What the old folder holds and the new one does not."""
    paths = (folder + path[len(source) :] for path in under([source], edits))
    absent = (path for path in paths if path not in edits or not edits[path].after)
    return {path: WHITEOUT for path in absent if parent(path) in edits and is_folder(edits[parent(path)].after)}
