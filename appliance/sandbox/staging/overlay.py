"""Shows a stage to a command through an overlay.

The upper layer holds the run's new content. Moves and deletions lie in a layer between that and the workspace, which
no command can write to. So a moved file can be a hard link to its original there, and that layer never has to be
scanned: a command costs the same however many moves are staged.
"""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from appliance.changes import fs
from appliance.changes.edits import Edits, all_ancestors, ancestors, differing, is_folder, under
from appliance.changes.ledger import Ledger
from appliance.sandbox.mounts.arguments import Mount, read_only
from appliance.sandbox.mounts.plan import Sight
from appliance.sandbox.staging.large_moves import LargeMoves, large_moves
from appliance.sandbox.staging.layer import Layer
from appliance.sandbox.staging.nodes import Node, Nodes, folder_at, node_at, with_folders


class Overlay:
    def __init__(self, ledger: Ledger) -> None:
        self._workspace = fs.Tree(ledger.workspace)
        self._middle = Layer(ledger.folder / "middle", self._workspace, ledger.blobs, may_link=True)
        # The kernel refuses a lower layer inside another. A stage inside its workspace has only the upper one.
        self.single = ledger.folder.is_relative_to(ledger.workspace)
        self.large = LargeMoves()
        self.stand_ins: Nodes = {}
        """Copies of other users' files and folders, which an overlay could not change."""
        self._can_link: bool | None = False if self.single else None
        self._edits: Edits = {}
        self._extra: Nodes = {}
        self._leaves: dict[str, Node] = {}
        self._users = Counter[str]()
        """For each folder of the middle layer, how many of `_leaves` lie below it."""

    @property
    def linked(self) -> set[str]:
        """The originals that have been linked, which has changed their ctime."""
        return self._middle.linked

    def clear(self) -> None:
        self._edits, self._extra, self._leaves, self._users = {}, {}, {}, Counter()
        self.large, self.stand_ins = LargeMoves(), {}
        self._middle.clear()

    def prepare(self, sight: Sight) -> dict[str, Node]:
        """Bring the middle layer up to date, and return what the upper one has to hold."""
        edits = sight.staged
        touched = differing(self._edits, edits)
        if touched and not self.links(edits):
            self.large = large_moves(edits, [*sight.masked, *sight.locked], self._workspace)
        extra = {path: node for path, node in self.stand_ins.items() if _may_stand_in(path, node, edits)}
        extra |= self.large.nodes
        if self.single:
            self._edits = edits
            wanted = {path: node_at(path, edits, self._workspace) for path in edits if path not in extra}
            return with_folders(wanted | extra, edits, self._workspace)
        self._refresh(edits, extra, touched)
        fresh = (path for path, edit in edits.items() if edit.after and not (edit.renamed and edit.after.unread))
        return with_folders({path: node_at(path, edits, self._workspace) for path in fresh}, edits, self._workspace)

    def links(self, edits: Edits) -> bool:
        """Whether moved files can be hard links, which needs the stage and the workspace on one file system."""
        if self._can_link is None:
            sources = (edit.source for edit in edits.values() if edit.source and edit.after and edit.after.unread)
            if source := next(sources, None):
                self._can_link = self._try_link(source)
        return self._can_link is not False

    def copied_bytes(self) -> int:
        """What moved files take where they have to be shown as copies."""
        moved = (node for node in self._leaves.values() if node.source == "moved")
        return sum(node.entry.size for node in moved) if self._can_link is False else 0

    def mounts(self, upper: Layer, *, writable: bool) -> list[Mount]:
        mounts = self._mount("", "", upper, writable, upper.work)
        for number, (path, source) in enumerate(self.large.folders.items()):
            (work := upper.folder / f"work-{number}").mkdir(exist_ok=True)
            mounts += self._mount(path, source, upper, writable, work)
        root = self._workspace.root
        mounts += [read_only(root / source, root / path) for path, source in self.large.files.items()]
        if self.single and not writable:
            mounts += [("--remount-ro", str(root / path)) for path in ("", *self.large.folders)]
        return mounts

    def _mount(self, path: str, source: str, upper: Layer, writable: bool, work: Path) -> list[Mount]:
        lowers = [self._workspace.root / source]
        if self._leaves:
            lowers.append(self._middle.files / path)
        words = [word for lower in lowers for word in ("--overlay-src", str(lower))]
        top, target = str(upper.files / path), str(self._workspace.root / path)
        if writable or self.single:
            return [(*words, "--overlay", top, str(work), target)]
        return [(*words, "--overlay-src", top, "--ro-overlay", target)]

    def _refresh(self, edits: Edits, extra: Nodes, touched: set[str]) -> None:
        # Whether a deletion needs a whiteout depends on whether the folders above it are still there.
        folders = {path for path in touched if is_folder((edits.get(path) or self._edits[path]).before)}
        touched = (
            touched | {*under(folders, edits)} | differing(self._extra, extra) | (extra.keys() ^ self._extra.keys())
        )
        for path in touched:
            node = extra[path] if path in extra else node_at(path, edits, self._workspace)
            if self._leaves.pop(path, None):
                self._users.subtract(ancestors(path))
            if node and (path in extra or node.source in ("moved", "whiteout")):
                self._leaves[path] = node
                self._users.update(ancestors(path))
        changes = {
            path: folder_at(path, edits, self._workspace) if self._users[path] else self._leaves.get(path)
            for path in touched | all_ancestors(touched)
        }
        if changes and (self._leaves or self._middle.index):
            self._middle.update(changes)
        self._edits, self._extra = edits, extra

    def _try_link(self, source: str) -> bool:
        self._middle.folder.mkdir(parents=True, exist_ok=True)
        with suppress(OSError), self._workspace.place(source) as original:
            os.link(original, self._middle.folder / "trial", follow_symlinks=False)
            self._middle.linked.add(source)
            os.unlink(self._middle.folder / "trial")
            return True
        return False


def _may_stand_in(path: str, node: Node | None, edits: Edits) -> bool:
    """Stand-ins are chosen for one command. The stage may have moved on since."""
    if path in edits:
        return node is not None and edits[path].renamed and edits[path].source == node.origin
    at_home = node is not None and node.origin in ("", path)
    return at_home and all(folder not in edits or edits[folder].keeps_folder for folder in ancestors(path))
