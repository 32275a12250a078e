"""A folder as a laptop and its mirror both describe it, so that they can find where they differ. Pure."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from appliance.changes.edits import Edit, Edits, Entry
from appliance.changes.moves import renamed_files
from appliance.changes.names import escaped, quoted, unquoted
from appliance.core.errors import UsageError
from appliance.core.laptop import Row, WireEdit

Listing = dict[str, Row]

GROUPS = 256
_DIGEST = re.compile(r"[0-9a-f]{64}")
_MOST_PATH_BYTES, _MOST_NAME_BYTES = 2048, 255


def group_of(path: str) -> int:
    return zlib.crc32(os.fsencode(path)) % GROUPS


def sums_of(listing: Mapping[str, Row]) -> tuple[str, ...]:
    groups: list[list[str]] = [[] for _ in range(GROUPS)]
    for path, (kind, mode, content, size, mtime_ns) in listing.items():
        groups[group_of(path)].append(f"{path}\0{kind}\0{mode}\0{content}\0{size}\0{mtime_ns}\0")
    return tuple(hashlib.sha256(os.fsencode("".join(sorted(lines)))).hexdigest()[:20] for lines in groups)


def within(listing: Mapping[str, Row], groups: Iterable[int]) -> Listing:
    wanted = set(groups)
    return {path: row for path, row in listing.items() if group_of(path) in wanted} if wanted else {}


def mirrored_mode(kind: str, mode: int) -> int:
    """The daemon has to read every file of a mirror, and to write in every folder."""
    return mode & 0o777 | {"file": 0o400, "folder": 0o700}[kind] if kind != "link" else 0


def contents_of(listing: Mapping[str, Row]) -> dict[str, int]:
    """The size of each content, by its digest."""
    return {content: size for kind, _, content, size, _ in listing.values() if kind == "file"}


def checked_path(path: str) -> str:
    """A path from the other machine, which must name something below the folder."""
    names = path.split("/")
    if "\0" in path or {"", ".", ".."} & set(names):
        raise UsageError(f"{quoted(path[:200])} is not a plain path inside the folder")
    if len(os.fsencode(path)) > _MOST_PATH_BYTES or any(len(os.fsencode(name)) > _MOST_NAME_BYTES for name in names):
        raise UsageError(f"the path {quoted(path[:200])} is too long")
    return path


def to_wire(listing: Mapping[str, Row]) -> Listing:
    """JSON cannot hold a name that is not UTF-8."""
    return {escaped(path): (row[0], row[1], escaped(row[2]), row[3], row[4]) for path, row in listing.items()}


def from_wire(rows: Mapping[str, Row]) -> Listing:
    listing: Listing = {}
    for name, (kind, mode, text, size, mtime_ns) in rows.items():
        path, content = checked_path(unquoted(name)), unquoted(text)
        _check_content(path, kind, content)
        listing[path] = kind, mirrored_mode(kind, mode), content, size, mtime_ns
    return listing


def edits_to_wire(edits: Edits) -> dict[str, WireEdit]:
    """Owners and attributes mean nothing on another machine, and stay behind."""

    def row(entry: Entry | None) -> Row | None:
        if entry is None or entry.kind == "special":
            return None
        return entry.kind, entry.mode & 0o777, escaped(entry.content), entry.size, entry.mtime_ns

    return {
        escaped(path): (row(e.before), row(e.after), e.raced, e.source and escaped(e.source), e.renamed)
        for path, e in edits.items()
    }


def edits_from_wire(rows: Mapping[str, WireEdit], digests: Mapping[str, str] | None = None) -> dict[str, Edit]:
    def entry(path: str, row: Row | None) -> Entry | None:
        if row is None:
            return None
        found = Entry(row[0], row[1], unquoted(row[2]), row[3], row[4])
        if found != found.as_unread() or found.kind != "file":
            _check_content(path, found.kind, found.content)
        return found

    edits = {}
    for name, (before, after, raced, source, renamed) in rows.items():
        path = checked_path(unquoted(name))
        edits[path] = Edit(entry(path, before), entry(path, after), raced, source and unquoted(source), renamed)
    for path, source in renamed_files(edits).items():
        if (moved := edits[path].after) and (digest := (digests or {}).get(escaped(path))):
            moved = replace(moved, digest=digest)
            edits[path], edits[source] = replace(edits[path], after=moved), edits[source].starting_from(moved)
    return edits


def _check_content(path: str, kind: str, content: str) -> None:
    if kind == "file" and not _DIGEST.fullmatch(content):
        raise UsageError(f"{quoted(path)} needs the SHA-256 of its content")
    if kind == "link" and (not 0 < len(os.fsencode(content)) < 4096 or "\0" in content):
        raise UsageError(f"the link {quoted(path)} has no usable target")
