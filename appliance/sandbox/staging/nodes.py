"""What a layer has to hold, so that a command sees the workspace with the staged changes."""

import stat
from collections.abc import Mapping
from typing import Literal, NamedTuple

from appliance.changes import fs
from appliance.changes.edits import Edits, Entry, all_ancestors, buried, is_folder
from appliance.core.errors import SandboxError

BLOCK = 4096


class Node(NamedTuple):
    """What should be at a path. Equal labels mean equal contents."""

    source: Literal["folder", "staged", "moved", "workspace", "whiteout", "mount point"]
    label: str
    entry: Entry
    origin: str = ""
    """The workspace's file that it shows."""


Nodes = Mapping[str, Node | None]
"""None stands for nothing at that path."""

WHITEOUT = Node("whiteout", "whiteout", Entry("special"))


class CopyTooLargeError(SandboxError):
    """The workspace passes the limit on staging by copy."""


def label_of(entry: Entry) -> str:
    return f"{entry.kind} {entry.mode:o} {entry.content}"


def mount_point(folder: bool) -> Node:
    return Node("mount point", "mount point", Entry("folder" if folder else "file", 0o700))


def staged_node(entry: Entry) -> Node:
    return Node("folder" if entry.kind == "folder" else "staged", label_of(entry), entry)


def copy_of(origin: str, status: fs.Status) -> Node:
    label = f"workspace {status.st_ino} {status.st_size} {status.st_ctime_ns}"
    entry = Entry(fs.kind_of(status), status.st_mode & 0o777, "", status.st_size, status.st_mtime_ns)
    return Node("workspace", label, entry, origin)


def node_at(path: str, edits: Edits, workspace: fs.Tree) -> Node | None:
    if (edit := edits.get(path)) is None:
        return None
    if edit.after is None:
        return WHITEOUT if not buried(path, edits) and workspace.status(path) else None
    if edit.after.unread and edit.source:
        return Node("moved", f"moved {edit.source} {edit.after.content}", edit.after, edit.source)
    return staged_node(edit.after)


def folder_at(path: str, edits: Edits, workspace: fs.Tree) -> Node:
    if path in edits and (staged := edits[path].after) and is_folder(staged):
        return staged_node(staged)
    status = workspace.status(path)
    return staged_node(
        Entry("folder", stat.S_IMODE(status.st_mode) if status and stat.S_ISDIR(status.st_mode) else 0o755)
    )


def with_folders(wanted: Nodes, edits: Edits, workspace: fs.Tree) -> dict[str, Node]:
    nodes = {path: node for path, node in wanted.items() if node}
    for folder in all_ancestors(nodes):
        if folder not in nodes or nodes[folder].entry.kind != "folder":
            nodes[folder] = folder_at(folder, edits, workspace)
    return nodes


def copy_nodes(edits: Edits, workspace: fs.Tree, mounted: Mapping[str, bool], limit_mb: int) -> dict[str, Node]:
    """What is masked or locked gets mounted over, so an empty stand-in will do."""

    def entered(folder: str) -> bool:
        return folder not in mounted and (folder not in edits or is_folder(edits[folder].after))

    nodes: dict[str, Node | None] = {path: node_at(path, edits, workspace) for path, e in edits.items() if e.after}
    size = sum(node.entry.size for node in nodes.values() if node and node.source == "moved")
    for path, status in workspace.walk("", entered):
        kind = fs.kind_of(status)
        if path in mounted:
            nodes.setdefault(path, mount_point(mounted[path]))
        elif path not in edits:
            if kind == "folder":
                nodes[path] = staged_node(Entry(kind, stat.S_IMODE(status.st_mode), mtime_ns=status.st_mtime_ns))
            elif kind != "special":
                nodes[path] = copy_of(path, status)
            size += max(status.st_size, BLOCK)
        if size > limit_mb * 2**20:
            break
    if size > limit_mb * 2**20:
        raise CopyTooLargeError(
            f"{workspace.root} has to be staged by copy, and is larger than the limit of {limit_mb} MB; "
            "choose a smaller folder, raise sandbox.copy_mb, or see `appliance doctor` about overlays"
        )
    return with_folders(nodes, edits, workspace)
