"""A folder in a few lines. Every entry at its top has a place, and deeper ones get the room that is left. Pure."""

import fnmatch
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from posixpath import splitext

from appliance.core.formats.sizes import spell_size

NOT_ENTERED = (".git", ".venv", "node_modules", "__pycache__")
_LARGE_BYTES = 20_000
_SHORTEST_SERIES = 5
_UNFOLDED_CHARACTERS = 300
_MOST_ENDINGS = 4
_EXAMPLES = 3
_TOP_SHARE = 3
"""The top's own entries may take this many times the room, before its files are only counted."""


@dataclass(frozen=True)
class Listing:
    paths: tuple[str, ...] = ()
    """Sorted. A folder's ends with a slash."""
    complete: bool = True
    sizes: Mapping[str, int] = field(default_factory=dict)
    modified: Mapping[str, float] = field(default_factory=dict)
    """These two are known for each file that can be read."""

    def would_hold(self, path: str) -> bool:
        """Whether a file's absence from the listing means that it does not exist."""
        return self.complete and not path.startswith("/") and not {*path.split("/")} & {*NOT_ENTERED}


def quoted(path: str) -> str:
    """As `ls` does it. A model copies a name into a command as it saw it."""
    return path if re.fullmatch(r"[\w./+,=@%-]+", path) else shlex.quote(path.replace("\n", "\\n"))


def folder_map(listing: Listing, room: int, top: str = "") -> list[str]:
    """About `room` characters. Folders are opened from the top down, those that take the least room first."""
    tree = _Tree(listing, top)
    if sum(len(path) + 1 for path in listing.paths) <= room:
        return [tree.line(path) for path in listing.paths if not tree.entries.get(path)]
    lines = tree.opened(top, room * _TOP_SHARE, count_files=True)
    left = max(room - _size(lines), room // 2)
    waiting: list[tuple[int, int, str, dict[str, str]]] = []
    newly_shown = list(lines)
    while True:
        for folder in filter(tree.entries.get, newly_shown):
            inside = tree.opened(folder, room // 4)
            heappush(waiting, (folder.count("/"), _size(inside), folder, inside))
        if not waiting:
            return [lines[path] for path in sorted(lines)]
        _, size, folder, inside = heappop(waiting)
        newly_shown = list(inside) if size <= left else []
        if newly_shown:
            lines, left = lines | inside, left - size
            if len(inside) < _SHORTEST_SERIES and not any(map(tree.entries.get, inside)):
                del lines[folder]  # So few lines need no sum.


def _size(lines: Mapping[str, str]) -> int:
    return sum(len(line) + 1 for line in lines.values())


class _Tree:
    def __init__(self, listing: Listing, top: str) -> None:
        self._listing = listing
        self.entries = defaultdict[str, list[str]](list)
        self._endings = defaultdict[str, Counter[str]](Counter)
        """For each folder, of all the files below it."""
        for path in listing.paths:
            folder = _parent(path)
            self.entries[folder].append(path)
            while not path.endswith("/") and len(folder) > len(top):
                self._endings[folder][_ending(path)] += 1
                folder = _parent(folder)

    def line(self, path: str) -> str:
        if endings := self._endings.get(path):
            return f"{quoted(path)} ({'' if self._listing.complete else 'at least '}{_counted(endings)})"
        size = self._listing.sizes.get(path, 0)
        return f"{quoted(path)} ({spell_size(size)})" if size >= _LARGE_BYTES else quoted(path)

    def opened(self, folder: str, room: int, count_files: bool = False) -> dict[str, str]:
        """A line for each entry or, if those are too many, for each series of files whose names differ in figures."""
        lines = {path: self.line(path) for path in self.entries[folder]}
        if _size(lines) <= min(room, _UNFOLDED_CHARACTERS):
            return lines
        series = defaultdict[str, list[str]](list)
        for path in (files := [path for path in lines if not path.endswith("/")]):
            series[re.sub(r"\d+", "0", path)].append(path)
        for first, *rest in (
            sorted(paths, key=_figures) for paths in series.values() if len(paths) >= _SHORTEST_SERIES
        ):
            lines[first] = _series([first, *rest], files)
            for path in rest:
                del lines[path]
        if count_files and files and _size(lines) > room:
            lines = {path: line for path, line in lines.items() if path.endswith("/")} | {files[0]: _summary(files)}
        return lines


def _series(paths: Sequence[str], beside: Sequence[str]) -> str:
    """As a wildcard that a command can take, if one fits these files and no other."""
    folder = _parent(paths[0])
    first, last = (path.removeprefix(folder) for path in (paths[0], paths[-1]))
    wildcard = folder + re.sub(r"\d+(?:[-_.]\d+)*", "*", first)
    if quoted(paths[0]) == paths[0] and len(fnmatch.filter(beside, wildcard)) == len(paths):
        return f"{wildcard} ({len(paths)} files, from {first} to {last})"
    return f"{quoted(paths[0])} ({len(paths)} files like it, up to {quoted(last)})"


def _figures(path: str) -> list[int]:
    return [int(figure) for figure in re.findall(r"\d+", path)]


def _parent(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]


def _ending(path: str) -> str:
    ending = splitext(path)[1].lower()
    return ending if ending[1:].isalnum() and len(ending) < 8 else "other"


def _counted(endings: Counter[str]) -> str:
    usual = endings.most_common(_MOST_ENDINGS)
    rest = endings.total() - sum(count for _, count in usual)
    kinds = [f"{count} {ending}" for ending, count in usual] + [f"{rest} more"] * (rest > 0)
    return f"{endings.total()} file{'s' * (endings.total() > 1)}: {', '.join(kinds)}"


def _summary(files: Sequence[str]) -> str:
    examples = files[:: -(-len(files) // _EXAMPLES)]
    return f"({_counted(Counter(map(_ending, files)))}, such as {', '.join(map(quoted, examples))})"
