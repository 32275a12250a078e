"""One run's stage in the daemon: who may use it when, with its blocking work kept off the event loop."""

import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from appliance.changes import install, transaction
from appliance.changes.choosing import choose
from appliance.changes.edits import Edits, inside, outside
from appliance.changes.ledger import Ledger
from appliance.changes.names import escaped, with_reasons
from appliance.changes.selection import confined, summary
from appliance.changes.transfer import Piece
from appliance.core.config.home import Home
from appliance.core.documents import Reader
from appliance.core.errors import ConflictError, UsageError
from appliance.core.io import reserve
from appliance.core.laptop import Errand, Orders
from appliance.core.review import Of, Review, Standing, Version
from appliance.core.stage import Change, Command, Job, Moved, Outcome, Stage
from appliance.sandbox.locks import FolderLocks, StageLock, holding, in_thread
from appliance.sandbox.mounts.arguments import OUTPUTS
from appliance.sandbox.staging import external_files, on_laptop
from appliance.sandbox.staging.holds import holds
from appliance.sandbox.staging.nodes import label_of
from appliance.sandbox.staging.review import Reviewer
from appliance.sandbox.views import Views

T = TypeVar("T")


def checked_name(name: str, role: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,127}", name, re.ASCII):
        raise UsageError(f"{name!r} cannot name {role}: use letters, digits, dots and dashes")
    return name


class LiveStage:
    """Implements `Stage`."""

    def __init__(
        self, ledger: Ledger, views: Views, installing: FolderLocks, home: Home, undo_mb: int, reader: Reader | None
    ) -> None:
        self.ledger, self.views, self.lock = ledger, views, StageLock()
        self._installing, self._home, self._undo_mb, self._reader = installing, home, undo_mb, reader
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
        if self.views.tmp.is_overfull:
            await self._alone(self.views.empty_tmp)

    async def move(self, source: str, destination: str) -> Moved:
        return await self._alone(lambda: self.views.moving(lambda move: move.one(source, destination)))

    async def move_all(self, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
        return await self._alone(lambda: self.views.moving(lambda move: move.many(pairs)))

    async def take_over(self, other: Stage) -> None:
        assert isinstance(other, LiveStage)

        def take_over() -> None:
            self.views.notes.take_over(other.views.notes)
            transaction.take_over(self.ledger, other.ledger)

        await self._alone(holding(other._contents, take_over))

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
            (folder / checked_name(name, "an output")).write_bytes(content)

        await in_thread(keep)
        return f"{OUTPUTS}/{name}"

    async def revise(self, file: Path, change: Callable[[bytes | None], bytes | None]) -> None:
        await self._alone(lambda: external_files.revise(self.ledger, file, change))

    async def revisions(self) -> dict[str, bytes | None]:
        return await in_thread(holding(self._contents, lambda: external_files.contents(self.ledger)))

    async def changes(self) -> list[Change]:
        return await in_thread(lambda: list(self.ledger.state.changes))

    async def applied(self) -> list[Change]:
        return await in_thread(lambda: list(self.ledger.state.applied_changes))

    async def note_files(self, since: float | None) -> None:
        await self._alone(lambda: self.views.notes.take(since, self.views.surroundings.rules.hidden))

    async def holds(self, paths: Sequence[str] | None = None) -> list[str]:
        ledger, plan = self.ledger, self.views.surroundings
        return await in_thread(lambda: holds(ledger, choose(ledger, paths, undo=False), plan, self._undo_mb))

    async def confined(self, paths: Sequence[str]) -> list[str]:
        return await in_thread(lambda: [change.path for change in summary(confined(self.ledger.state.staged, paths))])

    async def review(self, of: Of | None = None) -> Review:
        return await self._reviewer().review(of)

    async def standing(self) -> Standing:
        return await self._reviewer().standing()

    async def diff(self, paths: Sequence[str] | None = None, *, binary: bool = False, of: Of | None = None) -> bytes:
        return await self._reviewer().diff(paths, of, binary=binary)

    async def theirs(self, paths: Sequence[str] | None = None, of: Of | None = None) -> bytes:
        return await self._reviewer().theirs(paths, of)

    async def read(self, path: str, version: Version = "after", of: Of | None = None) -> bytes:
        return await self._reviewer().read(path, version, of)

    def _reviewer(self) -> Reviewer:
        return Reviewer(self.ledger, self.views.surroundings, self._reader, self._contents, self._undo_mb)

    async def rewind(self, snapshot: int) -> None:
        await self._alone(lambda: transaction.rewind(self.ledger, snapshot))

    async def apply(self, paths: Sequence[str] | None = None, *, skip_conflicts: bool = False) -> list[Change]:
        def apply() -> list[Change]:
            if edits := choose(self.ledger, paths, undo=False, skip_conflicts=skip_conflicts):
                self.ledger.require_workspace("nothing was applied")
                self._refuse_forbidden(edits)
            return transaction.apply(self.ledger, edits)

        return await self._install(apply)

    async def undo(self, paths: Sequence[str] | None = None, *, skip_conflicts: bool = False) -> list[Change]:
        def undo() -> list[Change]:
            return transaction.undo(self.ledger, choose(self.ledger, paths, undo=True, skip_conflicts=skip_conflicts))

        return await self._install(undo)

    async def for_laptop(self, action: str, paths: Sequence[str] | None, *, skip_conflicts: bool) -> list[str] | None:
        return await in_thread(lambda: on_laptop.chosen_paths(self.ledger, action, paths, skip_conflicts))

    async def orders(self, number: int, errand: Errand) -> Orders:
        return await in_thread(holding(self._contents, lambda: on_laptop.orders(self.ledger, number, errand)))

    async def pieces(self, wanted: Sequence[Piece]) -> bytes:
        return await in_thread(holding(self._contents, lambda: on_laptop.pieces(self.ledger, wanted)))

    async def done_on_laptop(self, number: int, errand: Errand) -> list[Change]:
        return await self._install(lambda: on_laptop.record(self.ledger, number, errand))

    async def unstage(self, paths: Sequence[str]) -> None:
        await self._alone(lambda: transaction.unstage(self.ledger, paths))

    async def discard(self, purge: bool = False) -> bool:
        def discard() -> bool:
            if (self.ledger.folder / install.JOURNAL).exists():
                settle(self.ledger, self._installing)
            self.views.empty_tmp()
            self.views.backing.clear()  # First, since on a full disk this makes the room to record the rest.
            kept = not reserve.release_if_full(self._home.data) and not purge
            (transaction.discard if kept else transaction.purge)(self.ledger)
            return kept

        return await self._alone(holding(self._contents, discard))

    async def restore(self, which: int | None = None) -> list[Change]:
        return await self._alone(lambda: transaction.restore(self.ledger, which))

    async def release(self) -> None:
        await self._alone(self.views.release)

    async def _alone(self, work: Callable[[], T]) -> T:
        async with self.lock.take(alone=True):
            return await in_thread(work)

    async def _install(self, work: Callable[[], T]) -> T:
        def in_turn() -> T:
            if self.views.backing.is_overlay:  # Its layers hold links to the owner's files, and would be stale.
                self.views.backing.clear()
            with self._installing.take(_folders(self.ledger)):
                return work()

        return await self._alone(in_turn)

    def _refuse_forbidden(self, edits: Edits) -> None:
        """Each command's changes were checked already, but the rules and the workspace may have changed since."""
        barred = self.views.surroundings.barred()
        if refused := self.views.surroundings.rules.admit(inside(edits), barred, anew=True)[1]:
            raise ConflictError(f"nothing was applied: {with_reasons(refused)}")


def _folders(ledger: Ledger) -> list[Path]:
    external = {**outside(ledger.state.staged), **outside(ledger.state.applied)}
    return [ledger.workspace, *map(Path, external)]


def settle(ledger: Ledger, installing: FolderLocks) -> None:
    with installing.take(_folders(ledger)):
        install.settle(ledger)
