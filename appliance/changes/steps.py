"""Turns edits into the renames that install them. Pure, so that recovery works out the same steps again."""

from collections.abc import Collection
from dataclasses import dataclass, field

from appliance.changes.edits import Edits, Entry, child, name_of, parent
from appliance.changes.moves import moved_folders, renamed_files

Contents = dict[str, Entry]
"""What a path holds, keyed by the rest of each path, parents first."""


@dataclass
class Lift:
    """An original that is first renamed out of its place: to go elsewhere, or because its folder leaves without it."""

    path: str
    held: str
    dropped: Contents = field(default_factory=dict)
    """Empty for one that goes elsewhere."""


@dataclass
class Swap:
    """A path that is replaced as a whole."""

    path: str
    new: str
    old: str
    before: Contents = field(default_factory=dict)
    after: Contents = field(default_factory=dict)
    """What has to be built at `new`."""
    moved: bool = False
    """`new` is a lifted original."""

    @property
    def fills(self) -> bool:
        return self.moved or bool(self.after)


class Steps:
    def __init__(self, edits: Edits, token: str, copied: Collection[str]) -> None:
        """`copied` are the folders that move to another drive, and so have to be built there."""
        self.lifts: list[Lift] = []
        """Parents first."""
        self.swaps: list[Swap] = []
        """Parents first."""
        self.folder_sources = moved_folders(edits)
        self._edits, self._token = edits, token
        whole = {path: s for path, s in self.folder_sources.items() if edits[s].before == edits[path].after}
        self._sources = renamed_files(edits) | {path: s for path, s in whole.items() if path not in copied}
        self._targets = {source: path for path, source in self._sources.items()}
        self._numbers = {path: number for number, path in enumerate(sorted(edits))}
        self._old: dict[str, tuple[str, Contents]] = {}
        self._new: dict[str, tuple[str, Contents]] = {}
        for path in self._numbers:
            edit = edits[path]
            if edit.before and not edit.keeps_folder:
                self._take_away(path, edit.before)
            if edit.after and not edit.keeps_folder:
                self._put(path, edit.after)

    def _take_away(self, path: str, entry: Entry) -> None:
        if path in self._targets:
            if not self._carried(path):
                self.lifts.append(Lift(path, self._held(path)))
            return
        if parent(path) in self._targets:
            self.lifts.append(Lift(path, self._held(path)))
            self._old[path] = path, self.lifts[-1].dropped
        else:
            self._old[path] = self._old.get(parent(path)) or (path, self._swap_at(path).before)
        top, contents = self._old[path]
        contents[path[len(top) :]] = entry

    def _put(self, path: str, entry: Entry) -> None:
        if source := self._sources.get(path):
            if not self._carried(source):
                swap = self._swap_at(path)
                swap.new, swap.moved = self._held(source), True
            return
        top, contents = self._new[path] = self._new.get(parent(path)) or (path, self._swap_at(path).after)
        contents[path[len(top) :]] = entry

    def _carried(self, source: str) -> bool:
        """Whether renaming its folder already takes it where it belongs."""
        folder = self._targets.get(parent(source))
        return folder is not None and self._targets[source] == child(folder, name_of(source))

    def _swap_at(self, path: str) -> Swap:
        if not self.swaps or self.swaps[-1].path != path:
            name = self._temporary(path, str(len(self.swaps)))
            self.swaps.append(Swap(path, f"{name}.new", f"{name}.old"))
        return self.swaps[-1]

    def _held(self, path: str) -> str:
        return self._temporary(path, f"{self._numbers[path]}.held")

    def _temporary(self, path: str, label: str) -> str:
        """A name in the nearest folder that stays where it is throughout."""
        folder = parent(path)
        while folder in self._edits and not self._edits[folder].keeps_folder:
            folder = parent(folder)
        return child(folder, f".appliance-{self._token}-{label}")
