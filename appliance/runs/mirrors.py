"""The box's copies of laptops' folders. Only what a laptop sends ever changes one. All of it blocks.

mirrors/KEY/NAME/about.json     whose folder it is, its size, and the sums of its listing
                 listing.json   what is in it. It is missing while an update is made, or after a crash in one.
                 files/FOLDER   the workspace of its runs
                 incoming/      contents that have arrived, and wanted.json, which lists those asked for
"""

import os
import re
import shutil
import stat
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from appliance.changes import fs, system
from appliance.changes.edits import parent
from appliance.changes.listing import Listing, checked_path, contents_of, from_wire, sums_of, to_wire, within
from appliance.changes.names import quoted, readable_size, unquoted
from appliance.changes.transfer import Incoming
from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, NotFoundError, StorageError, TooLargeError, UsageError
from appliance.core.keys import Key
from appliance.core.laptop import MOST_MIRRORED, LaptopFolder, Mirror, MirrorUpdate, Row
from appliance.runs import attachments

MOST_MIRRORS = 100
"""For one key."""

_turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


def folder_of(home: Home, key: Key, name: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{32}", name):
        raise UsageError("a mirror's name is 32 hexadecimal digits")
    return home.mirrors / attachments.prefix_of(key) / name


def workspace_of(home: Home, key: Key, name: str) -> tuple[Path, LaptopFolder]:
    folder = folder_of(home, key, name)
    if (about := _about(folder)) is None or not (folder / "listing.json").exists():
        raise NotFoundError(f"this key has no mirror {name}, or it is not complete; `run --here` sends the folder")
    return _files(folder, about["folder"]), LaptopFolder(mirror=name, folder=about["folder"], key=key.name)


def of_key(home: Home, key: Key) -> list[Mirror]:
    found = []
    for folder in sorted((home.mirrors / attachments.prefix_of(key)).glob("*")):
        if about := _about(folder):
            counts = {name: about[name] for name in ("folder", "files", "bytes")}
            found.append(Mirror(name=folder.name, used=_last_used(folder), **counts))
    return found


def compare(home: Home, key: Key, name: str, sums: tuple[str, ...]) -> tuple[list[int], Listing] | None:
    """The groups of paths in which the mirror differs, with its rows in them. None if there is no such mirror."""
    with _taken(folder_of(home, key, name)) as folder:
        if (about := _about(folder)) is None:
            return None
        os.utime(folder / "about.json")
        own = about["sums"] if (folder / "listing.json").exists() else None
        if own == list(sums):
            return [], {}
        listing = _listing(folder, about)
        groups = [group for group, pair in enumerate(zip(sums, sums_of(listing), strict=True)) if pair[0] != pair[1]]
        return groups, to_wire(within(listing, groups))


def update(home: Home, key: Key, name: str, wanted: MirrorUpdate, upload_mb: int) -> dict[str, int]:
    """Make the update if all its contents are here. Otherwise return how much of each missing one has arrived."""
    rows, removed = from_wire(wanted.rows), {checked_path(unquoted(path)) for path in wanted.removed}
    with _taken(folder_of(home, key, name)) as folder:
        about = _about(folder) or {"folder": wanted.folder, "sums": None, "files": 0, "bytes": 0}
        old = _listing(folder, about) if folder.exists() else {}
        new = {path: row for path, row in old.items() if path not in removed} | rows
        if stray := [path for path in new if parent(path) and new.get(parent(path), [""])[0] != "folder"]:
            raise UsageError(f"{quoted(stray[0])} would not be in a folder")
        size = sum(row[3] for row in new.values())
        _require_room(home, key, name, len(new), size, upload_mb)
        files, incoming = _files(folder, about["folder"]), Incoming(folder / "incoming")
        home.mirrors.mkdir(mode=0o700, exist_ok=True)
        files.mkdir(parents=True, exist_ok=True)
        about |= {"bytes": max(size, about["bytes"])}
        fs.save(folder / "about.json", about)
        fresh = {path: row for path, row in rows.items() if row[0] == "file" and not _same_content(old.get(path), row)}
        sizes = contents_of(fresh)
        if any(sizes[row[2]] != row[3] for row in fresh.values()):
            raise UsageError("two files with the same content cannot differ in size")
        fs.keep_only(incoming.folder, sizes)
        _reuse(old, files, incoming, sizes)
        if missing := incoming.missing(sizes):
            fs.save(folder / "wanted.json", {"sizes": sizes}, durable=False)
            return missing
        for record in ("listing.json", "wanted.json"):
            (folder / record).unlink(missing_ok=True)
        system.flush([folder])
        _install(fs.Tree(files), old, removed, rows, fresh, incoming)
        _record(folder, about, new)
        return {}


def receive(home: Home, key: Key, name: str, packed: bytes) -> None:
    with _taken(folder_of(home, key, name)) as folder:
        if (wanted := _loaded(folder / "wanted.json")) is None:
            raise ConflictError("this mirror waits for no files; send the list of its changes first")
        Incoming(folder / "incoming").take(packed, wanted["sizes"])


def remove(folder: Path) -> None:
    with _taken(folder):
        (folder / "about.json").unlink(missing_ok=True)
        fs.remove(folder)


def drop_unused(home: Home, days: float, needed: Collection[str]) -> None:
    for folder in home.mirrors.glob("*/*"):
        if folder.name not in needed and _last_used(folder) < time.time() - days * 86_400:
            remove(folder)


@contextmanager
def _taken(folder: Path) -> Iterator[Path]:
    """One key's mirrors take turns, since they share its quota."""
    with _turns[folder.parent]:
        yield folder


def _last_used(folder: Path) -> float:
    status = fs.lstat(folder / "about.json") or fs.lstat(folder)
    return status.st_mtime if status else 0


def _loaded(file: Path) -> dict[str, Any] | None:
    """A mirror can be sent again, so a damaged record counts as none."""
    with suppress(StorageError):
        return fs.load(file)
    return None


def _about(folder: Path) -> dict[str, Any] | None:
    return _loaded(folder / "about.json")


def _files(folder: Path, on_laptop: str) -> Path:
    """It keeps the folder's name, since build tools take a project's name from that."""
    name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", on_laptop)[-1])[:60].strip(".")
    return folder / "files" / (name or "folder")


def _listing(folder: Path, about: dict[str, Any]) -> Listing:
    if stored := _loaded(folder / "listing.json"):
        return {path: tuple(row) for path, row in stored["rows"].items()}
    tree, found = fs.Tree(_files(folder, about["folder"])), Listing()
    for path, _ in tree.walk(""):
        if (entry := tree.entry(path)) and entry.kind != "special":
            found[path] = entry.kind, entry.mode, entry.content, entry.size, entry.mtime_ns * (entry.kind == "file")
    # Until the first update is whole, no run may start on it.
    if about["sums"] is not None:
        _record(folder, about, found)
    return found


def _record(folder: Path, about: dict[str, Any], listing: Listing) -> None:
    sizes = [row[3] for row in listing.values() if row[0] != "folder"]
    about |= {"sums": list(sums_of(listing)), "files": len(sizes), "bytes": sum(sizes)}
    fs.save(folder / "about.json", about)
    fs.save(folder / "listing.json", {"rows": listing})


def _require_room(home: Home, key: Key, name: str, count: int, size: int, upload_mb: int) -> None:
    if count > MOST_MIRRORED:
        raise TooLargeError(f"a mirror may hold {MOST_MIRRORED:,} files and folders, and this one has {count:,}")
    if size > upload_mb << 20:
        raise TooLargeError(f"the folder takes {readable_size(size)}, and `server.upload_mb` allows {upload_mb} MB")
    others = [mirror for mirror in of_key(home, key) if mirror.name != name]
    uploads = (file for upload in attachments.folders_of(home, key) for file in upload.rglob("*"))
    taken = sum(status.st_size for status in map(fs.lstat, uploads) if status and stat.S_ISREG(status.st_mode))
    taken += sum(mirror.bytes for mirror in others)
    quota_mb = attachments.RUNS_WORTH * upload_mb
    if len(others) >= MOST_MIRRORS or taken + size > quota_mb << 20:
        raise TooLargeError(
            f"this key may keep {MOST_MIRRORS} mirrors, and {quota_mb} MB in its mirrors and uploads together; "
            "make room with `appliance mirrors remove`, or raise `server.upload_mb`"
        )


def _same_content(old: Row | None, new: Row) -> bool:
    return old is not None and (old[0], old[2], old[3]) == (new[0], new[2], new[3])


def _reuse(old: Listing, files: Path, incoming: Incoming, sizes: dict[str, int]) -> None:
    """A file that was moved or copied on the laptop need not be sent again."""
    incoming.folder.mkdir(exist_ok=True)
    known = {row[2]: path for path, row in old.items() if row[0] == "file" and row[2] in sizes}
    for digest, path in known.items():
        if not (incoming.folder / digest).exists():
            with suppress(*fs.ABSENT), fs.Tree(files).place(path) as place:
                shutil.copyfile(place, incoming.folder / digest)


def _install(tree: fs.Tree, old: Listing, removed: set[str], rows: Listing, fresh: Listing, incoming: Incoming) -> None:
    replaced = {path for path, row in rows.items() if path in old and (old[path][0] != row[0] or row[0] == "link")}
    for path in sorted((removed & old.keys() - rows.keys()) | replaced, reverse=True):
        with tree.place(path) as place:
            fs.remove(place)
    uses = Counter(row[2] for row in fresh.values())
    for path, (kind, mode, content, _, mtime_ns) in sorted(rows.items()):
        with tree.place(path) as place:
            if kind == "link":
                os.symlink(content, place)
                continue
            if kind == "folder" and (path not in old or path in replaced):
                os.mkdir(place)
            if path in fresh:
                source, uses[content] = incoming.folder / content, uses[content] - 1
                os.replace(shutil.copyfile(source, incoming.folder / "copy") if uses[content] else source, place)
            os.chmod(place, mode)
            if kind == "file":
                os.utime(place, ns=(mtime_ns, mtime_ns))
    touched = {*(path for path, row in rows.items() if row[0] != "link"), *map(parent, (*rows, *removed))}
    system.flush([tree.root / path for path in touched if (s := tree.status(path)) and not stat.S_ISLNK(s.st_mode)])
