"""Which new files git would ignore. Git itself is never run on the host in a workspace."""

import os
import re
from contextlib import suppress

from appliance.changes import fs
from appliance.changes.edits import Edits, ancestors, is_folder
from appliance.changes.ledger import Ledger
from appliance.core.formats.gitignore import Patterns, is_valid

_MAX_BYTES = 256 * 1024
_MOST_WILDCARDS = 4
"""More could make matching take hours. Such a line is passed over."""


def ignored_additions(edits: Edits, ledger: Ledger) -> set[str]:
    """Only the rules from before the run count, or a run could hide its own work."""
    ignores = _Ignores(ledger)
    added = (path for path, e in edits.items() if not (e.before or e.renamed or is_folder(e.after)))
    return {path for path in added if ignores.ignored(path, False)}


class _Ignores:
    def __init__(self, ledger: Ledger) -> None:
        self._workspace, self._blobs = fs.Tree(ledger.workspace), ledger.blobs
        self._applied = ledger.state.applied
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
        if path not in self._applied:
            with suppress(OSError), self._workspace.place(path) as place, fs.open_file(place) as file:
                content = file.read(_MAX_BYTES + 1)
        elif (entry := self._applied[path].before) and entry.kind == "file" and entry.size <= _MAX_BYTES:
            content = self._blobs.read(entry.content) if self._blobs.has(entry.content) else b""
        return os.fsdecode(content).removeprefix("\ufeff") if len(content) <= _MAX_BYTES else ""


def _usable(line: str) -> bool:
    return is_valid(line) and len(re.findall(r"\*+", line)) <= _MOST_WILDCARDS
