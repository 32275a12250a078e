"""The daemon's stages, one folder each. This is the package's entry point."""

import logging
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from appliance.changes import fs, install, transaction
from appliance.changes.conflicts import blocked
from appliance.changes.edits import Edits, inside, outside
from appliance.changes.ledger import Ledger
from appliance.changes.listing import edits_to_wire
from appliance.changes.names import escaped, listed, quoted
from appliance.changes.selection import chosen, confined, summary
from appliance.changes.transfer import Piece
from appliance.core.config.home import Home
from appliance.core.config.sandbox import SandboxConfig
from appliance.core.config.schema import Config
from appliance.core.documents import Reader
from appliance.core.errors import ApplianceError, ConflictError, UsageError
from appliance.core.io import reserve
from appliance.core.stage import Access, Change, Command, Job, Moved, Outcome, Stage
from appliance.core.value import JsonObject
from appliance.sandbox import lasting_tmp
from appliance.sandbox.locks import FolderLocks, StageLock, in_thread
from appliance.sandbox.mounts.arguments import OUTPUTS
from appliance.sandbox.mounts.path_policy import usable_folder
from appliance.sandbox.mounts.plan import MountPlan
from appliance.sandbox.staging import external_files, on_laptop, pruning, review
from appliance.sandbox.staging.nodes import label_of
from appliance.sandbox.views import Views

T = TypeVar("T")

log = logging.getLogger(__name__)


def _checked(name: str, role: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,127}", name, re.ASCII):
        raise UsageError(f"{name!r} cannot name {role}: use letters, digits, dots and dashes")
    return name


class LiveStage:
    """Implements `Stage`."""

    def __init__(self, ledger: Ledger, views: Views, installing: FolderLocks, home: Home, undo_mb: int) -> None:
        self.ledger, self.views, self.lock = ledger, views, StageLock()
        self._installing, self._home, self._undo_mb = installing, home, undo_mb
        self._contents = threading.Lock()
        """Held while stored contents are read or deleted, so that a review need not wait for a running command."""

    @property
    def snapshot(self) -> int:
        return self.ledger.state.snapshot

    async def run(self, command: Command) -> Outcome:
        cancel = threading.Event()
        await self._keep_tmp_in_bounds()
        async with self.lock.take(alone=command.view == "write"):
            outcome = await in_thread(lambda: self.views.run(command, cancel), cancel)
        await self._keep_tmp_in_bounds()
        return outcome

    async def start_job(self, command: Command) -> Job:
        await self._keep_tmp_in_bounds()
        return await self._alone(lambda: self.views.start_job(command))

    async def _keep_tmp_in_bounds(self) -> None:
        """Left too full, it would stop every later command before that could delete anything."""
        if self.views.tmp_is_overfull:
            await self._alone(self.views.empty_tmp)

    async def move(self, source: str, destination: str) -> Moved:
        return await self._alone(lambda: self.views.move(source, destination))

    async def move_all(self, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
        return await self._alone(lambda: self.views.move_all(pairs))

    async def take_over(self, other: Stage) -> None:
        assert isinstance(other, LiveStage)
        await self._alone(_holding(other._contents, lambda: transaction.take_over(self.ledger, other.ledger)))

    async def digests(self) -> dict[str, str]:
        def digests() -> dict[str, str]:
            written = ((path, e.after) for path, e in self.ledger.state.staged.items() if e.after and not e.renamed)
            return {escaped(path): label_of(entry) for path, entry in written if entry.kind != "folder"}

        return await in_thread(digests)

    async def keep_output(self, name: str, content: bytes) -> str:
        def keep() -> None:
            folder = self.ledger.folder / "output"
            self.ledger.create()
            folder.mkdir(exist_ok=True)
            (folder / _checked(name, "an output")).write_bytes(content)

        await in_thread(keep)
        return f"{OUTPUTS}/{name}"

    async def revise(self, file: Path, change: Callable[[bytes | None], bytes | None]) -> None:
        await self._alone(lambda: external_files.revise(self.ledger, file, change))

    async def revisions(self) -> dict[str, bytes | None]:
        return await in_thread(_holding(self._contents, lambda: external_files.contents(self.ledger)))

    async def changes(self) -> list[Change]:
        return await in_thread(lambda: list(self.ledger.state.changes))

    async def applied(self) -> list[Change]:
        return await in_thread(lambda: summary(self.ledger.state.applied))

    async def holds(self, paths: Sequence[str] | None = None) -> list[str]:
        return await in_thread(lambda: self._holds(self._chosen(paths)))

    async def conflicts(self) -> dict[str, str]:
        def conflicts() -> dict[str, str]:
            state = self.ledger.state
            if state.staged and not self.ledger.has_workspace():
                return {
                    change.path: "is for a folder that was moved, replaced or unmounted" for change in state.changes
                }
            reasons = {
                escaped(path): why for path, why in blocked(state.staged, fs.Tree(self.ledger.workspace)).items()
            }
            return {change.path: reasons[change.path] for change in state.changes if change.path in reasons}

        return await in_thread(conflicts)

    async def confined(self, paths: Sequence[str]) -> list[str]:
        return await in_thread(lambda: [change.path for change in summary(confined(self.ledger.state.staged, paths))])

    async def diff(self, paths: Sequence[str] | None = None, *, binary: bool = False) -> bytes:
        def diff() -> bytes:
            reasons = self._holds(self.ledger.state.staged) if paths is None else []
            return review.diff(self.ledger, self.views.surroundings.rules, paths, reasons, binary=binary)

        return await in_thread(_holding(self._contents, diff))

    async def read(self, path: str) -> bytes:
        rules = self.views.surroundings.rules
        return await in_thread(_holding(self._contents, lambda: review.read(self.ledger, rules, path)))

    async def rewind(self, snapshot: int) -> None:
        await self._alone(lambda: transaction.rewind(self.ledger, snapshot))

    async def apply(self, paths: Sequence[str] | None = None) -> list[Change]:
        def apply() -> list[Change]:
            edits = self._chosen(paths)
            if edits:
                self.ledger.require_workspace("nothing was applied")
                self._refuse_forbidden(edits)
            return transaction.apply(self.ledger, edits)

        return await self._install(apply)

    async def undo(self) -> list[Change]:
        return await self._install(lambda: transaction.undo(self.ledger))

    async def for_laptop(self, action: str, snapshot: int, paths: Sequence[str] | None) -> JsonObject:
        def edits() -> JsonObject:
            if action == "undo":
                return on_laptop.for_undo(self.ledger)
            return edits_to_wire(inside(self._chosen_at(snapshot, paths)))

        return await in_thread(_holding(self._contents, edits))

    async def pieces(self, wanted: Sequence[Piece]) -> bytes:
        return await in_thread(_holding(self._contents, lambda: on_laptop.pieces(self.ledger, wanted)))

    async def done_on_laptop(self, action: str, snapshot: int, paths: Sequence[str] | None, token: str) -> None:
        if action == "undo":
            await self._install(lambda: on_laptop.record_undo(self.ledger, token))
        else:
            await self._install(lambda: on_laptop.record_apply(self.ledger, self._chosen_at(snapshot, paths), token))

    async def unstage(self, paths: Sequence[str]) -> None:
        await self._alone(lambda: transaction.unstage(self.ledger, paths))

    async def discard(self, purge: bool = False) -> bool:
        def discard() -> bool:
            if (self.ledger.folder / install.JOURNAL).exists():
                _settle(self.ledger, self._installing)
            self.views.empty_tmp()
            self.views.clear()  # First, since on a full disk this makes the room to record the rest.
            kept = not reserve.release_if_full(self._home.data) and not purge
            (transaction.discard if kept else transaction.purge)(self.ledger)
            return kept

        return await self._alone(_holding(self._contents, discard))

    async def restore(self) -> None:
        await self._alone(lambda: transaction.restore(self.ledger))

    async def release(self) -> None:
        await self._alone(self.views.release)

    async def _alone(self, work: Callable[[], T]) -> T:
        async with self.lock.take(alone=True):
            return await in_thread(work)

    async def _install(self, work: Callable[[], T]) -> T:
        def in_turn() -> T:
            self.views.drop_links()
            with self._installing.take(_folders(self.ledger)):
                return work()

        return await self._alone(in_turn)

    def _chosen(self, paths: Sequence[str] | None) -> Edits:
        staged = self.ledger.state.staged
        return staged if paths is None else chosen(staged, paths)

    def _chosen_at(self, snapshot: int, paths: Sequence[str] | None) -> Edits:
        staged = self.ledger.staged_at(snapshot)
        return staged if paths is None else chosen(staged, paths)

    def _holds(self, edits: Edits) -> list[str]:
        if not edits:
            return []
        links: dict[str, str] = {}
        with suppress(ApplianceError):  # Nothing can be applied to a workspace that cannot be looked at.
            links = self.views.surroundings.watched_links()
        reasons = review.holds(self.ledger, edits, self.views.surroundings.rules, links, self._undo_mb)
        if tasks := [Path(path).stem for path in sorted(outside(edits)) if external_files.is_task(path)]:
            reasons.append(f"a task would start by itself later: {listed(tasks)}")
        return reasons

    def _refuse_forbidden(self, edits: Edits) -> None:
        """Each command's changes were checked already, but the rules and the workspace may have changed since."""
        barred = self.views.surroundings.barred()
        if refused := self.views.surroundings.rules.admit(inside(edits), barred, anew=True)[1]:
            named = listed([f"{quoted(path)} {reason}" for path, reason in sorted(refused.items())])
            raise ConflictError(f"nothing was applied: {named}")


def _folders(ledger: Ledger) -> list[Path]:
    external = {**outside(ledger.state.staged), **outside(ledger.state.applied)}
    return [ledger.workspace, *map(Path, external)]


def _settle(ledger: Ledger, installing: FolderLocks) -> None:
    with installing.take(_folders(ledger)):
        install.settle(ledger)


def _holding(lock: threading.Lock, work: Callable[[], T]) -> Callable[[], T]:
    def locked() -> T:
        with lock:
            return work()

    return locked


class StageFolder:
    """Implements `Stages`."""

    def __init__(
        self, home: Home, config: SandboxConfig, host_programs: Iterable[Path | str] = (), reader: Reader | None = None
    ) -> None:
        """`host_programs` are files and shell commands. It is gone through afresh for each run."""
        self._home, self._config, self._programs = home, config, host_programs
        self._folder, self._reader = home.stages.resolve(), reader
        self._live: weakref.WeakValueDictionary[str, LiveStage] = weakref.WeakValueDictionary()
        self._opening = StageLock()
        self._installing = FolderLocks()

    async def reconfigure(self, config: Config) -> None:
        """For the stages that are opened from now on."""
        self._config = config.sandbox

    async def open(self, name: str, workspace: Path, access: Access) -> LiveStage:
        folder = self._folder / _checked(name, "a stage")
        async with self._opening.take(alone=True):
            stage = self._live.get(name)
            if stage is None:
                stage = self._live[name] = await in_thread(lambda: self._load(folder, workspace, access))
        if workspace != stage.ledger.workspace and workspace.resolve() != stage.ledger.workspace:
            raise UsageError(f"this run works in {stage.ledger.workspace}, and cannot move to {workspace}")
        if access != stage.views.surroundings.access:
            async with stage.lock.take(alone=True):
                stage.views.surroundings = await in_thread(lambda: self._mount_plan(stage.ledger, access))
        return stage

    async def remove(self, name: str, folders: Sequence[Path] = ()) -> None:
        folder = self._folder / _checked(name, "a stage")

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
        if access.mirror:  # It may have expired, and been sent again.
            ledger.note_workspace()
        views = Views(ledger, self._mount_plan(ledger, access), self._config)
        if known is None:
            views.surroundings.check()
        else:
            (folder / pruning.MARK).unlink(missing_ok=True)
            if ledger.has_workspace():
                if (folder / install.JOURNAL).exists():
                    _settle(ledger, self._installing)
                views.resume()
        return LiveStage(ledger, views, self._installing, self._home, self._config.undo_mb)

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
            _settle(Ledger(folder, self._followed(folder, workspace)), self._installing)
