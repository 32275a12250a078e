"""Reading a small file within its limit, and writing one that appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.core.formats.parsing import MAX_BYTES


def read_small(file: Path) -> bytes:
    """One byte past the limit at most, which `decode` then refuses."""
    with file.open("rb") as opened:
        return opened.read(MAX_BYTES + 1)


def settle(finished: Path, target: Path) -> None:
    """Rename only once the bytes are on the disk, so that a power cut cannot leave a hollow file by that name."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(target)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write. It becomes the target unless the block fails."""
    draft = target.with_name(f".{target.name}.part")
    try:
        yield draft
        settle(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def save(file: Path, content: bytes) -> None:
    """A new file is for its owner alone. A symlink, as into a folder of dotfiles, is written through and not over."""
    file = file.resolve()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(file) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)
