"""Files in a backup's archive, with their links, their modes and their dates to the nanosecond."""

import io
import os
import shutil
import tarfile
from decimal import Decimal
from pathlib import Path, PurePath
from typing import BinaryIO

_MOST_READ_FIRST = 64 * 2**20


def _is_of_a_run(name: str) -> bool:
    """There a link is kept as one. The owner's own links are followed, as into a folder of dotfiles."""
    parts = PurePath(name).parts
    return len(parts) > 2 and parts[0] == "data"


def _entry(name: str, kind: bytes, status: os.stat_result) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.mtime = kind, status.st_mode & 0o777, int(status.st_mtime)
    entry.size = status.st_size if kind == tarfile.REGTYPE else 0
    entry.pax_headers = {"mtime": f"{Decimal(status.st_mtime_ns).scaleb(-9):f}"}
    return entry


def add(archive: tarfile.TarFile, name: str, path: Path, skipped: set[Path], unread: list[str]) -> None:
    """With all that is in it. `unread` gains a line for whatever cannot be read."""
    if path in skipped:
        return
    try:
        link = os.readlink(path) if _is_of_a_run(name) and path.is_symlink() else None
        status = os.stat(path, follow_symlinks=not link)
        inner = sorted(path.iterdir()) if not link and path.is_dir() else None
        file = path.open("rb") if not link and path.is_file() else None
    except FileNotFoundError:  # It went while the backup was made.
        return
    except OSError as error:
        unread.append(f"{path}: {error.strerror}")
        return
    if link:
        (entry := _entry(name, tarfile.SYMTYPE, status)).linkname = link
        archive.addfile(entry)
    if inner is not None and ((real := path.resolve()) not in skipped or real == path):
        archive.addfile(_entry(name, tarfile.DIRTYPE, status))
        for each in inner:
            add(archive, f"{name}/{each.name}", each, skipped | {real}, unread)
    if file:
        with file:
            _add_file(archive, _entry(name, tarfile.REGTYPE, os.fstat(file.fileno())), file)


def _add_file(archive: tarfile.TarFile, entry: tarfile.TarInfo, file: BinaryIO) -> None:
    """The size is written before the content, so a file that may be edited meanwhile is read first."""
    if entry.size <= _MOST_READ_FIRST:
        entry.size = len(content := file.read())
        file = io.BytesIO(content)
    archive.addfile(entry, file)


def extract(archive: tarfile.TarFile, folder: Path) -> None:
    """Nothing is written through a link. tarfile's own filter is missing from Debian 12's Python, 3.11.2."""
    folder, folders = folder.resolve(), []
    for entry in archive:
        name, path = PurePath(entry.name), folder / entry.name
        known = entry.isfile() or entry.isdir() or (entry.issym() and _is_of_a_run(entry.name))
        if not known or name.is_absolute() or os.path.realpath(path) != str(path):
            raise tarfile.TarError(f"{entry.name} does not belong in a backup")
        (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if entry.isdir():
            folders.append((path, entry))
            continue
        if entry.issym():
            path.symlink_to(entry.linkname)
        elif content := archive.extractfile(entry):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
        _give_mode_and_date(path, entry)
    for path, entry in reversed(folders):
        _give_mode_and_date(path, entry)


def _give_mode_and_date(path: Path, entry: tarfile.TarInfo) -> None:
    if not entry.issym():
        # The restore itself has to read and move all that is not a run's.
        needed = 0 if _is_of_a_run(entry.name) else 0o700 if entry.isdir() else 0o400
        path.chmod(entry.mode & 0o777 | needed)
    nanoseconds = int(Decimal(entry.pax_headers.get("mtime", entry.mtime)).scaleb(9))
    os.utime(path, ns=(nanoseconds, nanoseconds), follow_symlinks=False)
