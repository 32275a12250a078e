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
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from appliance.changes import fs
from appliance.changes.blobs import Blobs
from appliance.changes.edits import Entry, parent
from appliance.sandbox.staging.nodes import Node, Nodes

MAX_PATH = 2048
_OPAQUE = "user.overlay.opaque"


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


class Layer:
    def __init__(self, folder: Path, workspace: fs.Tree, blobs: Blobs, *, may_link: bool = False) -> None:
        """`may_link` is only for a layer that no command can write to, since a link is the owner's very file."""
        self.folder = folder
        self.files = folder / "files"
        self.work = folder / "work"
        self.index: dict[str, Seen] = {}
        self._workspace = workspace
        self._blobs = blobs
        self._may_link = may_link
        self.linked: set[str] = set()

    def clear(self) -> None:
        self.index = {}
        fs.remove(self.folder)

    def fill(self, nodes: Mapping[str, Node]) -> None:
        """Make the folder hold just these, touching only what differs."""
        self.update({**dict.fromkeys(self.index), **nodes})

    def update(self, nodes: Nodes) -> None:
        """Change these paths alone. The folders above each must be among them."""
        self.files.mkdir(parents=True, exist_ok=True)
        self.work.mkdir(exist_ok=True)
        os.chmod(self.files, stat.S_IMODE(os.stat(self._workspace.root).st_mode) | 0o700)
        stale = [path for path, node in nodes.items() if path in self.index and not _serves(self.index[path], node)]
        for path in sorted(stale, reverse=True):
            self._allow_writing(parent(path))
            fs.remove(self._place(path))
            del self.index[path]
        for path in sorted(path for path in nodes if path not in self.index):
            if node := nodes[path]:
                self._allow_writing(parent(path))
                if self._make(path, node):
                    self._note(path, node.label)
        for path, node in nodes.items():
            if node and node.entry.kind == "folder":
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

    def describe(self, path: str, digest: fs.Digest) -> Entry:
        """Owners and attributes in a layer are the sandbox's, and are not staged."""
        return replace(fs.describe(self._place(path), digest), owner=None, attributes=None)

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
            if entry.mtime_ns:
                _date(place, entry)
        elif node.source == "whiteout":
            os.mknod(place, stat.S_IFCHR, 0)
        elif node.origin:
            return (node.source == "moved" and self._link_in(path, node)) or self._copy_in(path, node)
        elif entry.kind == "link":
            os.symlink(entry.content, place)
            _date(place, entry)
        else:
            with open(place, "xb") as target:
                if node.source == "staged":
                    self._blobs.copy(entry.content, target)
            self._finish(place, entry)
        return True

    def _link_in(self, path: str, node: Node) -> bool:
        with suppress(OSError), self._workspace.place(node.origin) as original:
            if self._may_link and stat.S_ISREG(os.lstat(original).st_mode):
                os.link(original, self._place(path), follow_symlinks=False)
                self.linked.add(node.origin)
                return True
        return False

    def _copy_in(self, path: str, node: Node) -> bool:
        entry = node.entry
        try:
            with self._workspace.place(node.origin) as original:
                if entry.kind == "link":
                    os.symlink(os.readlink(original), self._place(path))
                    _date(self._place(path), entry)
                    return True
                with fs.open_file(original) as source, open(self._place(path), "xb") as target:
                    shutil.copyfileobj(source, target, 2**20)
        except (*fs.ABSENT, PermissionError):
            return False
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ELOOP):
                raise
            return False  # The owner has put another kind of thing in its place, which an apply will find.
        self._finish(self._place(path), entry)
        return True

    def _finish(self, place: str, entry: Entry) -> None:
        os.chmod(place, stat.S_IMODE(_readable(stat.S_IFREG | entry.mode)))
        _date(place, entry)


def _date(place: str, entry: Entry) -> None:
    os.utime(place, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)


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
