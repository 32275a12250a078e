"""Files of another user or group.

A sandbox knows one user and one group, and its overlay cannot change what belongs to any other. So what the daemon
itself may change is shown as a copy of its own.
"""

import fnmatch
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field

from appliance.changes.edits import Edits, buried, name_of
from appliance.changes.fs import Status, Tree
from appliance.changes.names import quoted
from appliance.sandbox.staging.nodes import BLOCK, Node, copy_of, folder_at

_UNNAMED_BYTES, _UNNAMED_FILES = 64 * 2**20, 2000
_MOST_EXPLAINED = 3
_MOST_PATTERNS = 20


@dataclass
class StandIns:
    nodes: dict[str, Node] = field(default_factory=dict)
    explanations: list[str] = field(default_factory=list)
    """Why a path that the command mentions has none, for if the command fails."""


def stand_ins(foreign: Iterable[str], command: str, edits: Edits, workspace: Tree, limit: int) -> StandIns:
    """Files that the command names come first, up to `limit` bytes. The others share a small allowance."""
    found, mentions = StandIns(), _Mentions(command)
    origins = {path: path for path in foreign}
    if not origins:
        return found
    moved = {path: e.source for path, e in edits.items() if e.renamed and e.source and e.source in origins}
    origins = {path: path for path in origins if path not in edits and not buried(path, edits)} | moved
    room, allowance, count = limit, _UNNAMED_BYTES, 0
    for rank, path in sorted((mentions.rank(path), path) for path in origins):
        if (status := workspace.status(origins[path])) is None:
            continue
        size, problem = max(status.st_size, BLOCK), None
        if not _may_change(workspace.root / origins[path], status):
            problem = "and the user that runs the appliance may not write to it"
        elif stat.S_ISDIR(status.st_mode):
            found.nodes[path] = folder_at(path, edits, workspace)
        elif rank == 0 and size <= room:
            found.nodes[path], room = copy_of(origins[path], status), room - size
        elif size <= allowance and count < _UNNAMED_FILES:
            found.nodes[path], allowance, count = copy_of(origins[path], status), allowance - size, count + 1
        elif rank == 0:
            problem = "and is too large to be changed here (see sandbox.copy_mb). The `move` tool can move it"
        else:
            problem = "so a command can change it only if it spells out its name. The `move` tool can move it"
        if problem and rank < 2 and len(found.explanations) < _MOST_EXPLAINED:
            owner = f"{status.st_uid}:{status.st_gid}"
            found.explanations.append(f"{quoted(path)} belongs to another user or group ({owner}), {problem}.")
    return found


def _may_change(place: os.PathLike[str], status: Status) -> bool:
    return stat.S_ISLNK(status.st_mode) or status.st_uid == os.geteuid() or os.access(place, os.R_OK | os.W_OK)


class _Mentions:
    def __init__(self, command: str) -> None:
        self._command = command
        self._words = set(re.findall(r"[^\s/'\";|&<>()=,]+", command))
        patterns = sorted(word for word in self._words if "*" in word and len(word) < 80)[:_MOST_PATTERNS]
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")

    def rank(self, path: str) -> int:
        """0 if the command has the file's name, 1 if it has its folder's or a pattern that fits, and otherwise 2."""
        name = name_of(path)
        if name in self._words or (not name.isalnum() and name in self._command):
            return 0
        return 1 if self._pattern.match(name) or not self._words.isdisjoint(path.split("/")) else 2
