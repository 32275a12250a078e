"""File operations that survive a power cut, and that a symbolic link cannot redirect."""

import errno
import hashlib
import json
import os
import secrets
import stat
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from appliance.changes import system
from appliance.changes.edits import Entry, Kind, ancestors, parent, stamp
from appliance.core.errors import StorageError
from appliance.core.io.files import replacing

FORMAT = 3
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}
_DEEP = 1024
"""Bytes of a path, well below the most that the system takes."""

ABSENT = (FileNotFoundError, NotADirectoryError)

Status = os.stat_result
Digest = Callable[[BinaryIO], str] | None
"""How a file's content gets its name. With None the file is not read."""


def kind_of(status: os.stat_result) -> Kind:
    return _KINDS.get(stat.S_IFMT(status.st_mode), "special")


def digest_of(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    return digest.hexdigest()


def open_file(place: str) -> BinaryIO:
    """Open a regular file, and nothing that may have taken its place."""
    descriptor = os.open(place, os.O_RDONLY | system.NO_FOLLOW | system.BINARY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", place)
    return open(descriptor, "rb")


def start_of(file: str | Path, most: int) -> bytes:
    """Links are followed. It is empty unless they lead to a regular file that can be read."""
    with suppress(OSError), open_file(os.path.realpath(file)) as opened:
        return opened.read(most)
    return b""


def unread(status: os.stat_result) -> Entry:
    size, date = status.st_size, status.st_mtime_ns
    return Entry("file", stat.S_IMODE(status.st_mode), stamp(size, date), size, date, (status.st_uid, status.st_gid))


def describe(place: str, digest: Digest = digest_of) -> Entry:
    status = os.lstat(place)
    kind, mode, content, size = kind_of(status), stat.S_IMODE(status.st_mode), "", 0
    owner = status.st_uid, status.st_gid
    if kind == "file":
        size = status.st_size
        if digest is None:
            return unread(status)
        with open_file(place) as file:
            content = digest(file)
    elif kind == "link":
        content, mode = os.readlink(place), 0
    return Entry(kind, mode, content, size, status.st_mtime_ns, owner, system.attributes(place) or None)


class Tree:
    """A folder in which paths are looked up one step at a time, never through a link."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, path: str) -> AbstractContextManager[str]:
        """A name for the folder that stays true, whatever is renamed or linked meanwhile."""
        return system.pinned_folder("/" if path.startswith("/") else str(self.root), filter(None, path.split("/")))

    @contextmanager
    def place(self, path: str) -> Iterator[str]:
        folder, _, name = path.rpartition("/")
        with self.folder(folder) as pinned:
            yield f"{pinned}/{name}"

    def status(self, path: str) -> os.stat_result | None:
        try:
            with self.place(path) as place:
                return os.lstat(place)
        except ABSENT:
            return None

    def is_folder(self, path: str) -> bool:
        return (status := self.status(path)) is not None and stat.S_ISDIR(status.st_mode)

    def read(self, path: str, most: int) -> bytes | None:
        """The start of a regular file, if there is one that can be read."""
        with suppress(OSError), self.place(path) as place, open_file(place) as file:
            return file.read(most)
        return None

    def statuses(self, paths: Iterable[str]) -> dict[str, os.stat_result | None]:
        """Each folder is looked up once. Paths that may not be looked at are left out."""
        folders, found = defaultdict(list), dict[str, os.stat_result | None]()
        for path in paths:
            folders[path.rpartition("/")[0]].append(path)
        for folder, inside in folders.items():
            try:
                with self.folder(folder) as pinned:
                    found.update((path, lstat(f"{pinned}/{path.rpartition('/')[2]}")) for path in inside)
            except ABSENT:
                found.update(dict.fromkeys(inside))
            except PermissionError:
                continue
        return found

    def entry(self, path: str, digest: Digest = digest_of) -> Entry | None:
        try:
            with self.place(path) as place:
                return describe(place, digest)
        except ABSENT:
            return None

    def entry_like(self, path: str, expected: Entry | None) -> Entry | None:
        """An entry that can be compared with the expected one. The file is read only if that one was."""
        wanted = expected is not None and expected.kind == "file" and not expected.unread
        return self.entry(path, digest_of if wanted else None)

    @cached_property
    def mount_points(self) -> set[str]:
        return system.mount_points(self.root)

    def device(self, path: str) -> tuple[int, str] | None:
        """The file system and mount of this path or, if it is not there, of the nearest folder above it.

        A file can be renamed only between two places that have the same.
        """
        while (status := self.status(path)) is None and path:
            path = path.rpartition("/")[0]
        mount = next((folder for folder in (path, *ancestors(path)) if folder in self.mount_points), "")
        return (status.st_dev, mount) if status else None

    def crossing(self, moves: Mapping[str, str]) -> list[str]:
        """The far ends of those moves that lead to another drive."""
        device = cache(self.device)
        return [path for path, source in moves.items() if device(parent(path)) != device(parent(source))]

    def names(self, path: str) -> list[str]:
        try:
            with self.folder(path) as pinned:
                return os.listdir(pinned)
        except ABSENT:
            return []

    def walk(self, path: str, enter: Callable[[str], bool] = bool) -> Iterator[tuple[str, os.stat_result]]:
        """Everything under a folder that can be listed, parents first."""
        pending = [path]
        while pending:
            folder = pending.pop()
            try:
                with self.folder(folder) as pinned:
                    found = [(name, lstat(f"{pinned}/{name}")) for name in os.listdir(pinned)]
            except (*ABSENT, PermissionError):
                continue
            for name, status in found:
                if status:
                    child = f"{folder}/{name}" if folder else name
                    yield child, status
                    if stat.S_ISDIR(status.st_mode) and enter(child):
                        pending.append(child)


def lstat(place: str | Path) -> os.stat_result | None:
    try:
        return os.lstat(place)
    except ABSENT:
        return None


def make_private(folder: Path) -> None:
    """A folder that only its user can enter, as is the one above it."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)


def keep_only(folder: Path, names: Container[str]) -> None:
    for file in folder.glob("*"):
        if file.name not in names:
            file.unlink()


def trail(path: Path) -> tuple[dict[Path, str], Path]:
    """Each link that is followed on the way to an absolute path, with its target, and where the way ends."""
    links: dict[Path, str] = {}
    here, ahead, hops = Path(path.anchor or "/"), list(path.parts[1:]), 0
    while ahead:
        name = ahead.pop(0)
        step = here.parent if name == ".." else here / name
        if hops < 40 and os.path.islink(step):
            hops += 1
            links[step] = os.readlink(step)
            target = here / links[step]
            here, ahead = Path(target.anchor), [*target.parts[1:], *ahead]
        else:
            here = step
    return links, here


def remove(place: str | Path) -> None:
    """Remove whatever is there, however deep it goes. No file's mode is touched, since it may have other names."""
    status = lstat(place)
    if status is None:
        return
    if not stat.S_ISDIR(status.st_mode):
        os.unlink(place)
        return
    tree, pending = Tree(Path(place)), [""]
    _open_up(str(place))
    while pending:
        inner = _empty_of_files(tree, pending[-1])
        pending += inner
        if not inner and (folder := pending.pop()):
            with tree.place(folder) as emptied:
                os.rmdir(emptied)
    os.rmdir(place)


def _empty_of_files(tree: Tree, folder: str) -> list[str]:
    """Returns the folders that are left in it. One that lies very deep is first brought up to the top."""
    left = []
    with tree.folder(folder) as pinned:
        for name in os.listdir(pinned):
            place, path = f"{pinned}/{name}", f"{folder}/{name}".lstrip("/")
            if not stat.S_ISDIR(os.lstat(place).st_mode):
                os.unlink(place)
                continue
            _open_up(place)
            if len(path) > _DEEP:
                path = secrets.token_hex(8)
                os.rename(place, tree.root / path)
            left.append(path)
    return left


def _open_up(folder: str) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o700)


def save(file: Path, document: dict[str, Any], *, durable: bool = True) -> None:
    with replacing(file, sync="content and name" if durable else "nothing") as draft:
        draft.write_text(_as_json({"format": FORMAT, **document}), encoding="ascii")


def _as_json(document: dict[str, Any]) -> str:
    """Each table is encoded in slices, since no other thread runs during one call of the encoder."""

    def encoded(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        rows = iter(value.items())
        slices = iter(lambda: dict(islice(rows, 2000)), dict[str, Any]())
        return "{" + ", ".join(json.dumps(each)[1:-1] for each in slices) + "}"

    return "{" + ", ".join(f"{json.dumps(name)}: {encoded(value)}" for name, value in document.items()) + "}"


def load(file: Path) -> dict[str, Any] | None:
    try:
        document: dict[str, Any] = json.loads(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        raise StorageError(f"{file} is damaged") from None
    if document.get("format") not in range(1, FORMAT + 1):
        raise StorageError(f"{file} was written by another version of the appliance; upgrade to use it")
    return document
