"""A run's own `/tmp`. It lies on the disk beside the stage, so it outlasts a wait for a person and a restart."""

import os
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from appliance.changes import fs
from appliance.sandbox.mounts.arguments import Layout

NAME = "tmp"
KEPT_DAYS = 7


def create(tmp: Path) -> None:
    tmp.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    tmp.parent.mkdir(mode=0o700, exist_ok=True)
    tmp.mkdir(exist_ok=True)


def shown_in(layout: Layout, tmp: Path) -> Layout:
    """Whatever earlier commands did to it, it can be entered, and nothing but a folder lies where a mount goes."""
    os.chmod(tmp, 0o700)
    os.utime(tmp)
    for name in layout.places_in_tmp:
        if (status := fs.lstat(tmp / name)) and not stat.S_ISDIR(status.st_mode):
            os.unlink(tmp / name)
    return replace(layout, tmp=tmp)


def drop_old(stages: Path, in_use: Collection[str]) -> None:
    for tmp in stages.glob(f"*/{NAME}"):
        with suppress(OSError):
            if tmp.parent.name not in in_use and tmp.stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                fs.remove(tmp)
