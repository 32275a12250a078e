"""File operations that survive a power cut, and that a symbolic link cannot redirect."""

import ctypes
import errno
import hashlib
import json
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from appliance.changes.edits import Entry, Kind
from appliance.core.errors import StorageError
from appliance.core.io.files import replacing

FORMAT = 1
_FLUSH_SINGLY = 64
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW

ABSENT = (FileNotFoundError, NotADirectoryError)


def kind_of(status: os.stat_result) -> Kind:
    return _KINDS.get(stat.S_IFMT(status.st_mode), "special")


def digest_of(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    return digest.hexdigest()


def open_file(place: str) -> BinaryIO:
    """Open a regular file, and nothing that may have taken its place."""
    descriptor = os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", place)
    return open(descriptor, "rb")


def describe(place: str, digest: Callable[[BinaryIO], str] = digest_of) -> Entry:
    status = os.lstat(place)
    kind, mode, content, size = kind_of(status), stat.S_IMODE(status.st_mode), "", 0
    if kind == "file":
        with open_file(place) as file:
            content, size = digest(file), status.st_size
    elif kind == "link":
        content, mode = os.readlink(place), 0
    return Entry(kind, mode, content, size, status.st_mtime_ns, (status.st_uid, status.st_gid))


class Tree:
    """A folder in which paths are looked up one step at a time, never through a link."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def folder(self, path: str) -> Iterator[str]:
        """A name for the folder that stays true, whatever is renamed or linked meanwhile."""
        descriptor = os.open("/" if path.startswith("/") else self.root, _FOLDER)
        try:
            for name in filter(None, path.split("/")):
                outer, descriptor = descriptor, os.open(name, _FOLDER, dir_fd=descriptor)
                os.close(outer)
            yield f"/proc/self/fd/{descriptor}/."
        finally:
            os.close(descriptor)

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

    def entry(self, path: str, digest: Callable[[BinaryIO], str] = digest_of) -> Entry | None:
        try:
            with self.place(path) as place:
                return describe(place, digest)
        except ABSENT:
            return None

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


def trail(path: Path) -> tuple[dict[Path, str], Path]:
    """Each link that is followed on the way to an absolute path, with its target, and where the way ends."""
    links: dict[Path, str] = {}
    here, ahead, hops = Path("/"), list(path.parts[1:]), 0
    while ahead:
        name = ahead.pop(0)
        step = here.parent if name == ".." else here / name
        if hops < 40 and os.path.islink(step):
            hops += 1
            links[step] = os.readlink(step)
            here, ahead = Path("/"), [*(here / links[step]).parts[1:], *ahead]
        else:
            here = step
    return links, here


def flush(places: Collection[str | Path]) -> None:
    """Put these files and folders on the disk. Many are quicker to flush by whole file systems."""
    flushed_devices = set()
    for place in places:
        descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if len(places) <= _FLUSH_SINGLY:
                os.fsync(descriptor)
            elif (device := os.fstat(descriptor).st_dev) not in flushed_devices:
                flushed_devices.add(device)
                if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)


def remove(place: str | Path) -> None:
    """Remove whatever is there, however deep it goes and whatever its permissions."""
    status = lstat(place)
    if status is None:
        return
    if not stat.S_ISDIR(status.st_mode):
        os.unlink(place)
        return
    try:
        shutil.rmtree(place)
    except (PermissionError, RecursionError):
        folder, name = os.path.split(str(place).replace("/proc/self/", f"/proc/{os.getpid()}/", 1))
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, "--", name], cwd=folder, env={"PATH": os.defpath}, capture_output=True)
        if os.path.lexists(place):
            raise


def save(file: Path, document: dict[str, Any], *, durable: bool = True) -> None:
    with replacing(file, sync="content and name" if durable else "nothing") as draft:
        draft.write_text(json.dumps({"format": FORMAT, **document}), encoding="ascii")


def load(file: Path) -> dict[str, Any] | None:
    try:
        document: dict[str, Any] = json.loads(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        raise StorageError(f"{file} is damaged") from None
    if document.get("format") != FORMAT:
        raise StorageError(f"{file} was written by another version of the appliance; upgrade to use it")
    return document
