"""The daemon's stages, one folder each. This is the package's entry point."""

import asyncio
import logging
import os
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from appliance.changes import fs, install
from appliance.changes.ledger import Ledger
from appliance.core.config.home import Home
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.config.schema import Config
from appliance.core.documents import Reader
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.io import reserve
from appliance.core.stage import Access
from appliance.sandbox import lasting_tmp
from appliance.sandbox.live_stage import LiveStage, checked_name, settle
from appliance.sandbox.locks import FolderLocks, StageLock, in_thread
from appliance.sandbox.mounts.path_policy import usable_folder
from appliance.sandbox.mounts.plan import MountPlan
from appliance.sandbox.staging import pruning
from appliance.sandbox.views import Views

log = logging.getLogger(__name__)

_LARGE, _LINGER_SECONDS = 2000, 120
"""A stage with that many edits is slow to load, and stays in memory between the requests of one review."""


class StageFolder:
    """Implements `Stages`."""

    def __init__(
        self, home: Home, config: SandboxConfig, host_programs: Iterable[Path | str] = (), reader: Reader | None = None
    ) -> None:
        """`host_programs` are files and shell commands. It is gone through afresh for each run."""
        self._home, self._config, self._programs = home, config, host_programs
        self._folder, self._reader = home.stages.resolve(), reader
        self._live: weakref.WeakValueDictionary[str, LiveStage] = weakref.WeakValueDictionary()
        self._lingering: dict[LiveStage, asyncio.TimerHandle] = {}
        self._opening = StageLock()
        self._installing = FolderLocks()

    async def reconfigure(self, config: Config) -> None:
        """For the stages that are opened from now on."""
        self._config = config.sandbox

    async def open(self, name: str, workspace: Path, access: Access) -> LiveStage:
        folder = self._folder / checked_name(name, "a stage")
        async with self._opening.take(alone=True):
            stage = self._live.get(name)
            if stage is None:
                stage = self._live[name] = await in_thread(lambda: self._load(folder, workspace, access))
        if workspace != stage.ledger.workspace and workspace.resolve() != stage.ledger.workspace:
            raise UsageError(f"this run works in {stage.ledger.workspace}, and cannot move to {workspace}")
        if access != stage.views.surroundings.access:
            async with stage.lock.take(alone=True):
                stage.views.surroundings = await in_thread(lambda: self._mount_plan(stage.ledger, access))
        if access.mirror and not stage.ledger.has_workspace():  # It has expired, and been sent again.
            stage.ledger.note_workspace()
        if timer := self._lingering.pop(stage, None):
            timer.cancel()
        if len(stage.ledger.state.staged) + len(stage.ledger.state.applied) >= _LARGE:
            self._lingering[stage] = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._lingering.pop, stage)
        return stage

    async def remove(self, name: str, folders: Sequence[Path] = ()) -> None:
        folder = self._folder / checked_name(name, "a stage")

        def remove() -> None:
            self._settle(folder)
            (folder / "ledger.json").unlink(missing_ok=True)
            for each in (folder, *folders):
                fs.remove(each)

        stage = self._live.get(name)
        async with (stage.lock if stage else self._opening).take(alone=True):
            await in_thread(remove)
            if stage:
                stage.ledger.state = stage.ledger.stored()
                await in_thread(stage.views.release)
                self._live.pop(name, None)  # The next attempt at a conversation has the same name.

    async def recover(self) -> None:
        """Settle every apply and undo that a crash interrupted. One that cannot be is tried again when it is opened."""

        def recover() -> None:
            for file in self._folder.glob(f"*/{install.JOURNAL}"):
                try:
                    self._settle(file.parent)
                except (ApplianceError, OSError) as error:
                    log.warning("run %s was interrupted while changing files: %s", file.parent.name, error)

        await in_thread(recover)
        await self.prune()

    async def prune(self) -> None:
        """Drop undo data that is older than `undo_days` or beyond `undo_mb`. Changes that wait are never dropped."""
        async with self._opening.take(alone=True):
            in_use = set(self._live)
            await in_thread(lambda: pruning.prune(self._folder, self._config, in_use))
            await in_thread(lambda: lasting_tmp.drop_old(self._folder, in_use))
        await in_thread(lambda: reserve.keep(self._home.data))

    def _load(self, folder: Path, workspace: Path, access: Access) -> LiveStage:
        # A stage outlives its workspace, so that its changes can still be listed, fetched and discarded.
        known = Ledger.workspace_of(folder)
        if known is None:
            workspace = usable_folder(workspace, self._home, "workspace", mirror=access.mirror)
        elif os.path.realpath(workspace) == os.path.realpath(known):
            workspace = self._followed(folder, known)
        ledger = Ledger(folder, workspace)
        if access.mirror or ledger.state.is_blank:
            ledger.note_workspace(afresh=True)
        views = Views(ledger, self._mount_plan(ledger, access), self._config)
        if known is None:
            views.surroundings.check()
        else:
            (folder / pruning.MARK).unlink(missing_ok=True)
            if ledger.has_workspace():
                if (folder / install.JOURNAL).exists():
                    settle(ledger, self._installing)
                views.resume()
        return LiveStage(ledger, views, self._installing, self._home, self._config.undo_mb, self._reader)

    def _followed(self, folder: Path, known: Path) -> Path:
        """Where the workspace is now, if it was moved and a link was left behind."""
        if os.path.realpath(known) != str(known):
            with suppress(UsageError):
                moved = usable_folder(known, self._home, "workspace")
                if Ledger(folder, moved).has_workspace():
                    return moved
        return known

    def _mount_plan(self, ledger: Ledger, access: Access) -> MountPlan:
        return MountPlan(ledger.workspace, access, self._home, [*self._programs], ledger.folder / "output")

    def _settle(self, folder: Path) -> None:
        if (folder / install.JOURNAL).exists() and (workspace := Ledger.workspace_of(folder)):
            settle(Ledger(folder, self._followed(folder, workspace)), self._installing)
