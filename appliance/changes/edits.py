"""What a stage holds: for each touched path, what was there and what should be. Pure.

Paths are relative to the workspace, as `os.fsdecode` gives them. A deleted folder has an edit for everything in it,
so a set of edits is also the listing against which later additions are noticed. A move is two edits, and the one at
the far end names the other as its `source`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

Kind = Literal["file", "link", "folder", "special"]
T = TypeVar("T")

_UNREAD = "unread "


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Kind
    mode: int = 0
    content: str = ""
    """A file's digest or its `stamp`, or a link's target."""
    size: int = field(default=0, compare=False)
    mtime_ns: int = field(default=0, compare=False)
    owner: tuple[int, int] | None = field(default=None, compare=False)
    """Kept for the owner's own files, so that undo gives them back to the same user."""
    attributes: Mapping[str, bytes] | None = field(default=None, compare=False)
    """Their extended attributes, likewise."""
    digest: str = field(default="", compare=False)
    """Of an `unread` file, where it is known all the same."""

    @property
    def unread(self) -> bool:
        """A file that only moves is neither read nor stored. It is known by its size and date."""
        return self.kind == "file" and self.content.startswith(_UNREAD)

    @property
    def sha256(self) -> str:
        """A file's digest, or nothing if that is not known."""
        return self.digest if self.unread else self.content

    def as_unread(self) -> "Entry":
        if self.kind != "file":
            return self
        content = stamp(self.size, self.mtime_ns)
        return Entry("file", self.mode, content, self.size, self.mtime_ns, self.owner, None, self.sha256)


def same_content(one: Entry | None, other: Entry | None) -> bool:
    """Also where one of the two files was read, and the other only moved."""
    if one is None or other is None or one.unread == other.unread:
        return one == other
    if (one.kind, one.mode) != (other.kind, other.mode):
        return False
    return one.sha256 == other.sha256 if one.sha256 and other.sha256 else one.as_unread() == other.as_unread()


def stamp(size: int, mtime_ns: int) -> str:
    return f"{_UNREAD}{size} {mtime_ns}"


@dataclass(frozen=True, slots=True)
class Edit:
    before: Entry | None
    after: Entry | None
    raced: bool = False
    """The owner changed this path at a moment when the run could not see it, so installing the edit would lose that."""
    source: str | None = None
    """The path from which this file or link was moved."""
    renamed: bool = False
    """It was moved unchanged, so the original itself is renamed into place."""
    renewed: bool = False
    """Two applies replaced the original by its like. An undo still has its owner, date and attributes to bring back."""

    @property
    def keeps_folder(self) -> bool:
        return is_folder(self.before) and is_folder(self.after)

    @property
    def of_folder(self) -> bool:
        """By what it leaves or, for a deletion, by what it takes away."""
        return is_folder(self.after or self.before)

    @property
    def may_be_folder(self) -> bool:
        """A link can stand in for a folder, so it answers to folders' patterns too."""
        return any(entry.kind != "file" for entry in (self.before, self.after) if entry)

    def starting_from(self, before: Entry | None) -> "Edit":
        return Edit(before, self.after, self.raced, self.source, self.renamed, self.renewed)

    @property
    def matters(self) -> bool:
        return self.renamed or self.renewed or self.before != self.after


Edits = Mapping[str, Edit]


def inside(edits: Edits) -> dict[str, Edit]:
    """Those of the workspace. The others go by absolute paths: see `revisions`."""
    return {path: edit for path, edit in edits.items() if path[0] != "/"}


def outside(edits: Edits) -> dict[str, Edit]:
    return {path: edit for path, edit in edits.items() if path[0] == "/"}


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def child(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def ancestors(path: str) -> Iterator[str]:
    """Nearest first, without the workspace itself."""
    while path := parent(path):
        yield path


def all_ancestors(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder and folder not in found:
            found.add(folder)
            folder = parent(folder)
    return found


def under(folders: Collection[str], paths: Iterable[str]) -> list[str]:
    prefixes = tuple(f"{folder}/" for folder in folders)
    if len(prefixes) > 16:
        return [path for path in paths if any(folder in folders for folder in ancestors(path))]
    return [path for path in paths if path.startswith(prefixes)] if prefixes else []


def buried(path: str, edits: Edits) -> bool:
    """Whether a folder above this path has been deleted, or replaced by something else."""
    return any(folder in edits and not is_folder(edits[folder].after) for folder in ancestors(path))


def differing(old: Mapping[str, T], new: Mapping[str, T]) -> set[str]:
    """The paths at which two versions differ. It goes by identity, so it stays quick for a large stage."""
    if old is new:
        return set()
    find = old.get
    changed = {path for path, value in new.items() if find(path) is not value}
    added = sum(path not in old for path in changed)
    return changed if len(old) + added == len(new) else changed | (old.keys() - new.keys())


def stored_sizes(edits: Edits) -> dict[str, int]:
    """The size of each content that these edits need from the store, by its digest."""
    entries = (entry for edit in edits.values() for entry in (edit.before, edit.after))
    return {entry.content: entry.size for entry in entries if entry and entry.kind == "file" and not entry.unread}


def to_json(edits: Edits) -> dict[str, Any]:
    return {p: [_row(e.before), _row(e.after), e.raced, e.source, e.renamed, e.renewed] for p, e in edits.items()}


def from_json(rows: dict[str, Any]) -> dict[str, Edit]:
    """Rows of format 1 are shorter. They lack the attributes, and what is known of moves."""
    edits = {path: Edit(_entry(before), _entry(after), *rest) for path, (before, after, *rest) in rows.items()}
    return _with_moves(edits) if any(len(row) == 3 for row in rows.values()) else edits


def _row(entry: Entry | None) -> list[Any] | None:
    if entry is None:
        return None
    attributes = {name: value.hex() for name, value in entry.attributes.items()} if entry.attributes else None
    return [entry.kind, entry.mode, entry.content, entry.size, entry.mtime_ns, entry.owner, attributes, entry.digest]


def _entry(row: list[Any] | None) -> Entry | None:
    if row is None:
        return None
    kind, mode, content, size, mtime_ns, owner, *rest = row
    attributes = {name: bytes.fromhex(value) for name, value in rest[0].items()} if rest and rest[0] else None
    return Entry(kind, mode, content, size, mtime_ns, owner and (owner[0], owner[1]), attributes, *rest[1:])


def _with_moves(edits: dict[str, Edit]) -> dict[str, Edit]:
    """Format 1 held a move as a deletion and an addition of the same content."""
    deleted: dict[Entry, list[str]] = {}
    for path, edit in sorted(edits.items(), reverse=True):
        if edit.before and edit.before.size and not edit.after:
            deleted.setdefault(edit.before, []).append(path)
    for path, edit in sorted(edits.items()):
        if edit.after and not edit.before and deleted.get(edit.after):
            edits[path] = replace(edit, source=deleted[edit.after].pop())
    return edits
