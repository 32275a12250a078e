"""A run's own `/tmp`. It lies on the disk beside the stage, so it outlasts a wait for a person and a restart."""

import os
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from appliance.changes import fs
from appliance.core.stage import Command, Outcome
from appliance.sandbox.mounts.arguments import Layout
from appliance.sandbox.process.launcher import Cancel, launch
from appliance.sandbox.process.watchdog import Limits, holds_more

NAME = "tmp"
KEPT_DAYS = 7


class LastingTmp:
    def __init__(self, stage: Path, most_bytes: int) -> None:
        self.folder, self._most_bytes = stage / NAME, most_bytes
        self.is_overfull = False

    def create(self) -> None:
        fs.make_private(self.folder.parent)
        self.folder.mkdir(exist_ok=True)

    def remove(self) -> None:
        fs.remove(self.folder)
        self.is_overfull = False

    def launch(
        self,
        layout: Layout,
        command: Command,
        limits: Limits,
        cancel: Cancel,
        on_output: Callable[[bytes], None] | None,
    ) -> Outcome:
        """Whatever earlier commands did to it, it can be entered, and nothing but a folder lies where a mount goes."""
        os.chmod(self.folder, 0o700)
        os.utime(self.folder)
        for name in layout.places_in_tmp:
            if (status := fs.lstat(self.folder / name)) and not stat.S_ISDIR(status.st_mode):
                os.unlink(self.folder / name)
        limits = replace(limits, tmp=self.folder, tmp_bytes=self._most_bytes)
        outcome = launch(replace(layout, tmp=self.folder), command, limits, cancel, on_output)
        if outcome.limit == "tmp" or (command.keeps_tmp and holds_more(self.folder, self._most_bytes)):
            self.is_overfull = True
            return replace(outcome, limit=outcome.limit or "tmp")
        return outcome


def drop_old(stages: Path, in_use: Collection[str]) -> None:
    for tmp in stages.glob(f"*/{NAME}"):
        with suppress(OSError):
            if tmp.parent.name not in in_use and tmp.stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                fs.remove(tmp)
