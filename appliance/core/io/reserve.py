"""A little disk space that is kept back, so that on a full disk the daemon can still start and discard a run."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

NAME = "reserve"
_MOST_BYTES = 4 * 2**20


def _size(folder: Path) -> int:
    return min(_MOST_BYTES, shutil.disk_usage(folder).total // 16)


def keep(folder: Path) -> None:
    """Set the space aside, once there is enough to spare."""
    with suppress(OSError):
        size = _size(folder)
        if not (folder / NAME).exists() and shutil.disk_usage(folder).free >= 4 * size:
            with (folder / NAME).open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, size)


def release_if_full(folder: Path) -> bool:
    """Returns whether the disk is full, or all but full."""
    if not folder.is_dir() or shutil.disk_usage(folder).free >= 2 * _size(folder):
        return False
    (folder / NAME).unlink(missing_ok=True)
    return True
