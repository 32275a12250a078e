"""Writing a task's starting files, and reading back what a run left."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from appliance.evals.judge import Entry, Tree
from appliance.evals.suite import MAX_MB


def lay_out(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir()
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def read_tree(folder: Path) -> Tree:
    """Everything but folders. The model made some of it, so no link is followed and no size is trusted."""
    tree = {}
    room = 2 * MAX_MB * 2**20
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                continue
            readable = stat.S_ISREG(status.st_mode) and status.st_size <= room and os.access(path, os.R_OK)
            room -= status.st_size if readable else 0
            tree[path.relative_to(folder).as_posix()] = Entry(status.st_mode, path.read_bytes() if readable else None)
    return tree
