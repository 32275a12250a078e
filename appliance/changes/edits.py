"""What a stage holds: for each touched path, what was there and what should be. Pure.

Paths are relative to the workspace, as `os.fsdecode` gives them. A deleted folder has an edit for everything in it,
so a set of edits is also the listing against which later additions are noticed.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from appliance.changes.names import escaped, unescaped
from appliance.core.errors import NotFoundError
from appliance.core.stage import Change

Kind = Literal["file", "link", "folder", "special"]


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Kind
    mode: int = 0
    content: str = ""
    """A file's digest, or a link's target."""
    size: int = field(default=0, compare=False)
    mtime_ns: int = field(default=0, compare=False)
    owner: tuple[int, int] | None = field(default=None, compare=False)
    """Kept for the owner's own files, so that undo gives them back to the same user."""


@dataclass(frozen=True, slots=True)
class Edit:
    before: Entry | None
    after: Entry | None
    raced: bool = False
    """The owner changed this path at a moment when the run could not see it, so installing the edit would lose that."""

    @property
    def keeps_folder(self) -> bool:
        return is_folder(self.before) and is_folder(self.after)


Edits = Mapping[str, Edit]


def inside(edits: Edits) -> dict[str, Edit]:
    """Those of the workspace. The others go by absolute paths: see `revisions`."""
    return {path: edit for path, edit in edits.items() if not path.startswith("/")}


def outside(edits: Edits) -> dict[str, Edit]:
    return {path: edit for path, edit in edits.items() if path.startswith("/")}


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    """Nearest first, without the workspace itself."""
    while path := parent(path):
        yield path


def all_ancestors(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        for folder in ancestors(path):
            if folder in found:
                break
            found.add(folder)
    return found


def buried(path: str, edits: Edits) -> bool:
    """Whether a folder above this path has been deleted, or replaced by something else."""
    return any(folder in edits and not is_folder(edits[folder].after) for folder in ancestors(path))


def summary(edits: Edits) -> list[Change]:
    """A folder that comes or goes is listed only when nothing in it speaks for it."""
    implied = all_ancestors(edits)
    changes = []
    for path, edit in sorted(edits.items()):
        if edit.before and edit.after:
            changes.append(Change(path=escaped(path), kind="modified"))
        elif path not in implied:
            changes.append(Change(path=escaped(path), kind="added" if edit.after else "deleted"))
    return changes


def chosen(edits: Edits, names: Iterable[str]) -> dict[str, Edit]:
    """The edits at or under these paths, with the new folders that they need."""
    wanted = set()
    known = edits.keys() | all_ancestors(edits)
    for name in names:
        path = unescaped(name)
        if path == ".":
            return dict(edits)
        if path not in known:
            raise NotFoundError(f"the run did not change {name!r}")
        wanted.add(path)
    picked = {path: edit for path, edit in edits.items() if path in wanted or not wanted.isdisjoint(ancestors(path))}
    for folder in all_ancestors(path for path, edit in picked.items() if edit.after):
        if folder in edits and not edits[folder].keeps_folder:
            picked[folder] = edits[folder]
    return picked


def without(edits: Edits, refused: Iterable[str]) -> dict[str, Edit]:
    """Take edits back, along with those that make no sense without them."""
    dropped = set(refused)
    for folder in all_ancestors(path for path in dropped if edits[path].before):
        if folder in edits and not is_folder(edits[folder].after):
            dropped.add(folder)
    no_folder = {path for path in dropped if not is_folder(edits[path].before)}
    kept = {path: edit for path, edit in edits.items() if path not in dropped and no_folder.isdisjoint(ancestors(path))}
    scaffolding = {folder for folder in all_ancestors(dropped) if folder in kept and kept[folder].before is None}
    scaffolding -= all_ancestors(kept.keys() - scaffolding)
    return {path: edit for path, edit in kept.items() if path not in scaffolding}


def combined(earlier: Edits, later: Edits) -> dict[str, Edit]:
    """Two applies as one. An edit by the owner between them must stop an undo, which would otherwise erase it."""
    edits = dict(earlier)
    for path, edit in later.items():
        if first := edits.pop(path, None):
            edit = replace(edit, before=first.before, raced=first.raced or first.after != edit.before)
        if edit.before != edit.after:
            edits[path] = edit
    return edits


def reversed_edits(edits: Edits) -> dict[str, Edit]:
    return {path: Edit(edit.after, edit.before, edit.raced) for path, edit in edits.items()}


def digests(edits: Edits) -> set[str]:
    entries = (entry for edit in edits.values() for entry in (edit.before, edit.after))
    return {entry.content for entry in entries if entry and entry.kind == "file"}


def to_json(edits: Edits) -> dict[str, Any]:
    def row(entry: Entry | None) -> list[Any] | None:
        if entry is None:
            return None
        return [entry.kind, entry.mode, entry.content, entry.size, entry.mtime_ns, entry.owner]

    return {path: [row(edit.before), row(edit.after), edit.raced] for path, edit in edits.items()}


def from_json(rows: dict[str, Any]) -> dict[str, Edit]:
    def entry(row: list[Any] | None) -> Entry | None:
        if row is None:
            return None
        kind, mode, content, size, mtime_ns, owner = row
        return Entry(kind, mode, content, size, mtime_ns, owner and (owner[0], owner[1]))

    return {path: Edit(entry(before), entry(after), raced) for path, (before, after, raced) in rows.items()}
