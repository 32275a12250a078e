"""Tells a SQLite database that was only read from one that was changed.

A reader in the sandbox cannot see the locks of the program that owns the database. On closing, it therefore folds the
write-ahead log into its copy of the database and deletes the log. The files then differ, though their pages do not.
SQLite itself is not run here, since the files are the model's.
"""

import hashlib
import struct
from collections.abc import Iterator
from typing import BinaryIO

LOGS = ("-wal", "-shm", "-journal")

_MAGIC = b"SQLite format 3\0"
_LOG_HEADER, _FRAME_HEADER = 32, 24

Pages = dict[int, bytes]
"""Digests, by page number."""


def page_size(database: BinaryIO) -> int | None:
    """None if the file is no database."""
    database.seek(0)
    header = database.read(18)
    if len(header) < 18 or not header.startswith(_MAGIC):
        return None
    size = int.from_bytes(header[16:], "big")
    return 65536 if size == 1 else size if size >= 512 else None


def same_pages(
    old: BinaryIO, old_log: BinaryIO | None, new: BinaryIO, new_log: BinaryIO | None, *, log_has_grown: bool
) -> bool:
    """With `log_has_grown`, the old database has had commits since the new one was copied from it."""
    size = page_size(old)
    if size is None or page_size(new) != size:
        return False
    wanted = _pages(new, size)
    wanted_count = len(wanted)
    for pages, wanted_count in _commits(new_log, size):  # noqa: B007
        wanted |= pages
    present = _pages(old, size)
    wrong = {number for number in range(1, wanted_count + 1) if present.get(number) != wanted.get(number)}
    same = not wrong and len(present) == wanted_count
    for pages, count in _commits(old_log, size):
        if same and log_has_grown:
            return True
        wrong -= pages.keys()
        wrong |= {number for number, page in pages.items() if number <= wanted_count and page != wanted.get(number)}
        same = not wrong and count == wanted_count
    return same


def _pages(database: BinaryIO, size: int) -> Pages:
    database.seek(0)
    return {number: _digest(page) for number, page in enumerate(iter(lambda: database.read(size), b""), start=1)}


def _commits(log: BinaryIO | None, size: int) -> Iterator[tuple[Pages, int]]:
    """Each commit's pages, and how many the database then has. Frames with another salt are from an earlier log."""
    if log is None:
        return
    salt = log.read(_LOG_HEADER)[16:24]
    pages: Pages = {}
    while len(frame := log.read(_FRAME_HEADER + size)) == _FRAME_HEADER + size and frame[8:16] == salt:
        number, count = struct.unpack_from(">II", frame)
        pages[number] = _digest(frame[_FRAME_HEADER:])
        if count:
            yield pages, min(count, 2**24)
            pages = {}


def _digest(page: bytes) -> bytes:
    return hashlib.sha256(page).digest()[:16]
