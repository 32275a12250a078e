"""Which new files git would ignore. Git itself is never run on the host in a workspace."""

import os
import re
from contextlib import suppress

from appliance.changes import fs
from appliance.changes.blobs import Blobs
from appliance.changes.edits import Edit, Edits, ancestors, is_folder
from appliance.core.formats.gitignore import Patterns, is_valid

_MAX_BYTES = 256 * 1024
_MOST_WILDCARDS = 4
"""More could make matching take hours. Passing such a line over only shows more in the diff."""


def without_ignored(edits: Edits, workspace: fs.Tree, blobs: Blobs) -> dict[str, Edit]:
    ignores = _Ignores(edits, workspace, blobs)
    return {path: e for path, e in edits.items() if e.before or not ignores.ignored(path, is_folder(e.after))}


class _Ignores:
    def __init__(self, edits: Edits, workspace: fs.Tree, blobs: Blobs) -> None:
        self._edits, self._workspace, self._blobs = edits, workspace, blobs
        self._files: dict[str, Patterns] = {}
        self._verdicts: dict[str, bool] = {}

    def ignored(self, path: str, folder: bool) -> bool:
        for above in reversed(list(ancestors(path))):
            if above not in self._verdicts:
                self._verdicts[above] = self._named(above, True)
            if self._verdicts[above]:
                return True
        return self._named(path, folder)

    def _named(self, path: str, folder: bool) -> bool:
        sources = [(f"{above}/.gitignore", path[len(above) + 1 :]) for above in ancestors(path)]
        for file, relative in (*sources, (".gitignore", path), (".git/info/exclude", path)):
            if file not in self._files:
                self._files[file] = Patterns(filter(_usable, re.split("\r?\n", self._text(file))))
            if (verdict := self._files[file].verdict(relative, folder)) is not None:
                return verdict
        return False

    def _text(self, path: str) -> str:
        content = b""
        if path not in self._edits:
            with suppress(OSError), self._workspace.place(path) as place, fs.open_file(place) as file:
                content = file.read(_MAX_BYTES + 1)
        elif (entry := self._edits[path].after) and entry.kind == "file" and entry.size <= _MAX_BYTES:
            content = self._blobs.read(entry.content)
        return os.fsdecode(content).removeprefix("\ufeff") if len(content) <= _MAX_BYTES else ""


def _usable(line: str) -> bool:
    return is_valid(line) and len(re.findall(r"\*+", line)) <= _MOST_WILDCARDS
