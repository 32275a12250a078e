"""The folder that a command writes into: an overlay's upper layer, or a copy of the workspace.

It is only a cache. Before a command it is brought in line with the snapshot, and afterwards it is compared with what
was put there. Nothing else touches it meanwhile, so plain paths are safe here.
"""

import errno
import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from appliance.changes import fs
from appliance.changes.blobs import Blobs
from appliance.changes.edits import Edits, Entry, all_ancestors, buried, parent
from appliance.core.errors import SandboxError

MAX_PATH = 2048
BLOCK = 4096
_OPAQUE = "user.overlay.opaque"


class Node(NamedTuple):
    """What should be at a path. Equal labels mean equal contents."""

    source: Literal["folder", "staged", "workspace", "whiteout", "mount point"]
    label: str
    entry: Entry


class Seen(NamedTuple):
    """What is at a path."""

    mode: int
    inode: int
    size: int
    ctime_ns: int
    label: str = ""

    @property
    def folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def same(self, other: "Seen") -> bool:
        return self.mode == other.mode if self.folder else self[:4] == other[:4]


def label_of(entry: Entry) -> str:
    return f"{entry.kind} {entry.mode:o} {entry.content}"


def _staged_node(entry: Entry) -> Node:
    return Node("folder" if entry.kind == "folder" else "staged", label_of(entry), entry)


def _with_folders(nodes: dict[str, Node], workspace: fs.Tree) -> dict[str, Node]:
    for folder in all_ancestors(nodes):
        if folder not in nodes or nodes[folder].entry.kind != "folder":
            status = workspace.status(folder)
            mode = stat.S_IMODE(status.st_mode) if status and stat.S_ISDIR(status.st_mode) else 0o755
            nodes[folder] = _staged_node(Entry("folder", mode))
    return nodes


def overlay_nodes(edits: Edits, workspace: fs.Tree) -> dict[str, Node]:
    nodes = {}
    for path, edit in edits.items():
        if edit.after:
            nodes[path] = _staged_node(edit.after)
        elif not buried(path, edits) and workspace.status(path):
            nodes[path] = Node("whiteout", "whiteout", Entry("special"))
    return _with_folders(nodes, workspace)


def copy_nodes(edits: Edits, workspace: fs.Tree, mounted: Mapping[str, bool], limit_mb: int) -> dict[str, Node]:
    """What is masked or locked gets mounted over, so an empty stand-in will do."""

    def entered(folder: str) -> bool:
        edit = edits.get(folder)
        return folder not in mounted and (edit is None or (edit.after is not None and edit.after.kind == "folder"))

    nodes, size = {}, 0
    for path, status in workspace.walk("", entered):
        kind, mode = fs.kind_of(status), stat.S_IMODE(status.st_mode)
        if path in mounted:
            nodes[path] = Node("mount point", "mount point", Entry("folder" if mounted[path] else "file", 0o700))
        elif kind == "folder" and path not in edits:
            nodes[path] = _staged_node(Entry(kind, mode))
        elif kind != "special" and path not in edits:
            label = f"workspace {status.st_ino} {status.st_size} {status.st_ctime_ns}"
            nodes[path] = Node("workspace", label, Entry(kind, mode & 0o777, "", status.st_size, status.st_mtime_ns))
        if path not in mounted and (size := size + max(status.st_size, BLOCK)) > limit_mb * 2**20:
            raise SandboxError(
                f"{workspace.root} has to be staged by copy, and is larger than the limit of {limit_mb} MB; "
                "choose a smaller folder, raise sandbox.copy_mb, or see `appliance doctor` about overlays"
            )
    nodes |= {path: _staged_node(edit.after) for path, edit in edits.items() if edit.after}
    return _with_folders(nodes, workspace)


class Layer:
    def __init__(self, folder: Path, workspace: fs.Tree, blobs: Blobs) -> None:
        self.folder = folder
        self.files = folder / "files"
        self.work = folder / "work"
        self.index: dict[str, Seen] = {}
        self._workspace = workspace
        self._blobs = blobs

    def clear(self) -> None:
        self.index = {}
        fs.remove(self.folder)

    def fill(self, nodes: Mapping[str, Node]) -> None:
        """Make the folder hold just these, touching only what differs."""
        self.files.mkdir(parents=True, exist_ok=True)
        self.work.mkdir(exist_ok=True)
        os.chmod(self.files, stat.S_IMODE(os.stat(self._workspace.root).st_mode) | 0o700)
        stale = [path for path, seen in self.index.items() if not _serves(seen, nodes.get(path))]
        for path in sorted(stale, reverse=True):
            self._allow_writing(parent(path))
            fs.remove(self._place(path))
            del self.index[path]
        for path in sorted(nodes.keys() - self.index.keys()):
            self._allow_writing(parent(path))
            if self._make(path, nodes[path]):
                self._note(path, nodes[path].label)
        for path, node in nodes.items():
            if node.entry.kind == "folder":
                mode = _readable(stat.S_IFDIR | node.entry.mode)
                if (self.index[path].mode, self.index[path].label) != (mode, node.label):
                    os.chmod(self._place(path), stat.S_IMODE(mode))
                    self._note(path, node.label)

    def scan(self) -> dict[str, Seen]:
        """What is there now, parents first."""
        found, pending = {}, [""]
        os.chmod(self.files, 0o700)
        while pending:
            prefix = pending.pop()
            for name in os.listdir(self._place(prefix)):
                path = prefix + name
                if len(os.fsencode(path)) > MAX_PATH:
                    raise OSError(errno.ENAMETOOLONG, f"a path is longer than the limit of {MAX_PATH} bytes")
                status = os.lstat(self._place(path))
                if _readable(status.st_mode) != status.st_mode:
                    os.chmod(self._place(path), stat.S_IMODE(_readable(status.st_mode)))
                    status = os.lstat(self._place(path))
                found[path] = Seen(status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns)
                if stat.S_ISDIR(status.st_mode):
                    pending.append(path + "/")
        return found

    def adopt(self, found: Mapping[str, Seen], labels: Mapping[str, str], opaque: Collection[str] = ()) -> None:
        """Take a scan as the new index, so that what a command wrote need not be written again."""
        for path in opaque:
            # Left opaque, it would hide what the owner adds later. `fill` puts whiteouts in its place.
            os.chmod(self._place(path), 0o700)
            os.removexattr(self._place(path), _OPAQUE)
            os.chmod(self._place(path), stat.S_IMODE(found[path].mode))
        known = {path: seen.label for path, seen in self.index.items() if path in found and seen.same(found[path])}
        self.index = {path: seen._replace(label=labels.get(path, known.get(path, ""))) for path, seen in found.items()}

    def is_opaque(self, path: str) -> bool:
        with suppress(OSError):
            return os.getxattr(self._place(path), _OPAQUE) == b"y"
        return False

    def describe(self, path: str, blobs: Blobs | None) -> Entry:
        return fs.describe(self._place(path), blobs.add if blobs else lambda _: "unread")

    def _place(self, path: str) -> str:
        return f"{self.files}/{path}"

    def _note(self, path: str, label: str) -> None:
        status = os.lstat(self._place(path))
        self.index[path] = Seen(status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns, label)

    def _allow_writing(self, folder: str) -> None:
        if folder and self.index[folder].mode & 0o700 != 0o700:
            os.chmod(self._place(folder), 0o700)
            self._note(folder, "")

    def _make(self, path: str, node: Node) -> bool:
        place, entry = self._place(path), node.entry
        if entry.kind == "folder":
            os.mkdir(place, 0o700)
        elif node.source == "whiteout":
            os.mknod(place, stat.S_IFCHR, 0)
        elif node.source == "workspace":
            return self._copy_in(path, entry)
        elif entry.kind == "link":
            os.symlink(entry.content, place)
        else:
            with open(place, "xb") as target:
                if node.source == "staged":
                    self._blobs.copy(entry.content, target)
            self._finish(place, entry)
        return True

    def _copy_in(self, path: str, entry: Entry) -> bool:
        try:
            with self._workspace.place(path) as original:
                if entry.kind == "link":
                    os.symlink(os.readlink(original), self._place(path))
                    return True
                with fs.open_file(original) as source, open(self._place(path), "xb") as target:
                    shutil.copyfileobj(source, target, 2**20)
        except (*fs.ABSENT, PermissionError):
            return False
        self._finish(self._place(path), entry)
        return True

    def _finish(self, place: str, entry: Entry) -> None:
        os.chmod(place, stat.S_IMODE(_readable(stat.S_IFREG | entry.mode)))
        os.utime(place, ns=(entry.mtime_ns, entry.mtime_ns))


def _serves(seen: Seen, node: Node | None) -> bool:
    if node is None:
        return False
    if node.entry.kind == "folder":
        return seen.folder
    return not seen.folder and seen.label == node.label


def _readable(mode: int) -> int:
    """An ordinary user could neither record nor undo what they may not read."""
    if os.geteuid() == 0:
        return mode
    return mode | {stat.S_IFDIR: 0o500, stat.S_IFREG: 0o400}.get(stat.S_IFMT(mode), 0)
