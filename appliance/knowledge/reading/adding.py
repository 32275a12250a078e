"""Putting a new file into a collection's folder. This runs in the collection's own process."""

import os
import secrets
from contextlib import suppress
from itertools import count
from pathlib import Path

from appliance.knowledge.reading.walking import Filter

_LONGEST_NAME = 200


def add_file(admitted: Filter, folder: str, name: str, content: bytes) -> str:
    """Gives its path. It appears whole or not at all, replaces nothing, and goes only where it will be indexed."""
    parts = [*filter(None, folder.split("/")), name]
    if "/" in name or not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
        raise ValueError(f"{name[:80]!r} cannot be a file's name")
    place = Path(f"{admitted.root}/", *parts[:-1])
    if place.resolve() != place or not place.is_dir():
        raise ValueError(f"there is no folder {folder[:200]!r} in it")
    steps = [f"{'/'.join(parts[:end])}/" for end in range(1, len(parts))]
    if not all(admitted.admits(path, ()) for path in (*steps, "/".join(parts))):
        raise ValueError(f"the collection leaves out files like {'/'.join(parts)}")
    draft, stem, ending = place / f".appliance-{secrets.token_hex(8)}", *os.path.splitext(name)
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        for number in count(1):
            free = place / (name if number == 1 else f"{stem}-{number}{ending}")
            with suppress(FileExistsError):
                if free.is_file() and free.stat().st_size == len(content) and free.read_bytes() == content:
                    break  # It was sent again, because the answer was lost.
                # The name is taken first, since many disks have neither hard links nor a rename that refuses.
                free.touch(exist_ok=False)
                draft.replace(free)
                break
    except OSError as error:
        raise ValueError(f"the folder cannot be written: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
    return "/".join([*parts[:-1], free.name])
