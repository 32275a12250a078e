"""Reading a small file within its limit, and writing one that appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from appliance.core.formats.parsing import MAX_BYTES

Sync = Literal["nothing", "content", "content and name"]
"""What is flushed to the disk. After a power cut, a file whose content was not flushed may be empty, and one whose
name was not may be the earlier version."""


def read_small(file: Path) -> bytes:
    """One byte past the limit at most, which `decode` then refuses."""
    with file.open("rb") as opened:
        return opened.read(MAX_BYTES + 1)


def draft_of(target: Path, *, per_process: bool = False) -> Path:
    """The hidden name under which a file or folder is written, until it is whole."""
    process = f".{os.getpid()}" if per_process else ""
    return target.with_name(f".{target.name}{process}.part")


def settle(finished: Path, target: Path, sync: Sync = "content") -> None:
    """Rename a finished draft over its target."""
    if sync != "nothing":
        _flush(finished, os.O_RDWR)
    finished.replace(target)
    if sync == "content and name" and os.name != "nt":  # Windows cannot open a folder.
        _flush(target.parent, os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(target: Path, *, sync: Sync = "content", per_process: bool = False) -> Iterator[Path]:
    """Yield a path to write. It becomes the target unless the block fails.

    Use `per_process` where several processes may write the same target at once. Otherwise the draft has a fixed name,
    so that the next write reuses one that a crash left behind.
    """
    draft = draft_of(target, per_process=per_process)
    try:
        yield draft
        settle(draft, target, sync)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def save(file: Path, content: bytes) -> None:
    """A new file is for its owner alone. A symlink, as into a folder of dotfiles, is written through and not over."""
    file = file.resolve()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(file) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)
