"""Every call that differs between Linux, macOS and Windows. Where one is lacking, the nearest safe thing is done."""

import ctypes
import errno
import os
import re
import stat
import struct
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

LINUX = sys.platform == "linux"
WINDOWS = sys.platform == "win32"
BINARY: int = getattr(os, "O_BINARY", 0)
NO_FOLLOW: int = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

_FLUSH_SINGLY = 64
_JUNCTION = 0xA0000003
_BOUND_TO_CONTENT = ("security.capability", "security.ima", "security.evm")
"""These grant privileges to one content, or sign it, so they must not pass to another."""
_AT_FDCWD, _STATX_BTIME, _STATX_BYTES, _BTIME_OFFSET = -100, 0x800, 256, 80

FileId = tuple[int, int]
"""A device and an inode."""


def user() -> int:
    return -1 if WINDOWS else os.geteuid()


def group() -> int:
    return -1 if WINDOWS else os.getegid()


def is_junction(status: os.stat_result) -> bool:
    """Windows has links to folders that pass for folders."""
    return getattr(status, "st_reparse_tag", None) == _JUNCTION


@contextmanager
def pinned_folder(root: str, names: Iterable[str]) -> Iterator[str]:
    """A path to a folder below `root`, reached through no link. On Linux it stays true whatever is renamed."""
    if not LINUX:
        yield _checked_folder(root, names)
        return
    flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open(root, flags)
    try:
        for name in names:
            outer, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(outer)
        yield f"/proc/self/fd/{descriptor}/."
    finally:
        os.close(descriptor)


def _checked_folder(root: str, names: Iterable[str]) -> str:
    place = root
    for name in names:
        place = os.path.join(place, name)
        status = os.lstat(place)
        if not stat.S_ISDIR(status.st_mode) or is_junction(status):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), place)
    return place


def attributes(place: str) -> dict[str, bytes]:
    """The extended attributes, access lists among them."""
    found = {}
    with suppress(OSError):
        for name in os.listxattr(place, follow_symlinks=False) if LINUX else ():
            if name not in _BOUND_TO_CONTENT:
                found[name] = os.getxattr(place, name, follow_symlinks=False)
    return found


def set_attributes(target: int | str, values: Mapping[str, bytes]) -> None:
    """Those that this user may not set, or that the file system cannot hold, are left out."""
    for name, value in values.items() if LINUX else ():
        try:
            os.setxattr(target, name, value)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.EINVAL):
                raise


def give(target: int | str, owner: tuple[int, int]) -> None:
    """Set the user and the group, or else the group, as far as this user may."""
    for attempt in () if WINDOWS else (owner, (-1, owner[1])):
        with suppress(OSError):
            if isinstance(target, int):
                os.fchown(target, *attempt)
            else:
                os.lchown(target, *attempt)
            return


def set_mode_and_date(descriptor: int, place: str, mode: int, mtime_ns: int | None) -> None:
    target = place if WINDOWS else descriptor
    if mtime_ns is not None:
        os.utime(target, ns=(mtime_ns, mtime_ns))
    os.chmod(target, mode)


def mode_as_kept(path: str, kind: str, mode: int) -> int:
    """Windows keeps only whether a file may be written, and makes the rest up from its name."""
    if not WINDOWS or kind == "link":
        return mode
    runs = kind == "folder" or path.lower().endswith((".exe", ".com", ".bat", ".cmd"))
    return (0o666 if mode & 0o200 else 0o444) | (0o111 if runs else 0)


def date_link(place: str, mtime_ns: int) -> None:
    if os.utime in os.supports_follow_symlinks:
        os.utime(place, ns=(mtime_ns, mtime_ns), follow_symlinks=False)


def flush(places: Collection[str | Path]) -> None:
    """Put these files and folders on the disk. Many are quicker to flush by whole file systems."""
    flushed_devices = set()
    for place in places:
        if WINDOWS and (os.path.isdir(place) or not os.access(place, os.W_OK)):
            continue
        descriptor = os.open(place, os.O_RDWR if WINDOWS else os.O_RDONLY | os.O_NONBLOCK)
        try:
            if len(places) <= _FLUSH_SINGLY or not LINUX:
                os.fsync(descriptor)
            elif (device := os.fstat(descriptor).st_dev) not in flushed_devices:
                flushed_devices.add(device)
                if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)


def birth_ns(place: str | Path) -> int:
    """When a file or folder was made, or 0 if its file system does not say."""
    if not LINUX:
        return int(getattr(os.stat(place), "st_birthtime", 0) * 1e9)
    answer = ctypes.create_string_buffer(_STATX_BYTES)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if statx is None or statx(_AT_FDCWD, os.fsencode(place), 0, _STATX_BTIME, answer):
        return 0
    if not struct.unpack_from("I", answer)[0] & _STATX_BTIME:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds)


def volume_id(place: str | Path) -> int:
    """On most file systems this outlasts a remount, which a device's number does not."""
    return os.stat(place).st_dev if WINDOWS else os.statvfs(place).f_fsid


def mount_points(folder: Path) -> set[str]:
    """Those below a folder, relative to it. Only Linux can tell."""
    prefix, lines = f"{folder}/", Path("/proc/self/mountinfo").read_bytes().split(b"\n") if LINUX else []
    written = (line.split(b" ")[4] for line in lines if line)
    points = (os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), each)) for each in written)
    return {point.removeprefix(prefix) for point in points if point.startswith(prefix)}


def writers(files: Collection[FileId]) -> dict[FileId, str]:
    """Which of these a process has open for writing, each with that process. Only Linux can tell."""
    found: dict[FileId, str] = {}
    for process in filter(str.isdigit, os.listdir("/proc")) if LINUX and files else ():
        for file in _open_for_writing(process):
            if file in files and file not in found:
                with suppress(OSError):
                    name = Path(f"/proc/{process}/comm").read_text(errors="replace").strip()
                    found[file] = f"{name!a} (process {process})"
    return found


def _open_for_writing(process: str) -> Iterator[FileId]:
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{process}/fd"):
            link = f"/proc/{process}/fd/{descriptor}"
            with suppress(OSError):
                # The link's own mode says how the file was opened.
                if os.lstat(link).st_mode & stat.S_IWUSR:
                    status = os.stat(link)
                    yield status.st_dev, status.st_ino
