"""The client of the commands on a laptop. It keeps mirrors current, and does the errands that runs wait for."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any

from appliance.changes import fs
from appliance.client import Client, Run, RunSummary
from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, StorageError, UsageError
from appliance.core.laptop import AWAITS_LAPTOP, Mirror
from appliance.core.review import Of, Review
from appliance.laptop import folders, sync
from appliance.laptop.folders import Folder

if TYPE_CHECKING:
    from appliance.core.laptop import Orders


class LaptopClient(Client):
    def __init__(self, home: Home, say: sync.Say) -> None:
        super().__init__()
        self._home, self._say = home, say

    def recover(self) -> None:
        for folder in folders.every(self._home, "runs/*/errand.json"):
            from appliance.laptop import errands  # Not above, since a run starts sooner without it.

            try:
                with folder.taken():
                    errands.recover(self._link, folder, self._say)
            except StorageError as error:
                self._say(str(error))

    def start(
        self, task: str, files: Sequence[str | PathLike[str]] = (), idempotency_key: str | None = None, **options: Any
    ) -> Run:
        """With `here`, a folder of this machine, the run works on that. `include` adds ignored files of it."""
        here, include = options.pop("here", None), options.pop("include", None)
        folder = folders.at(self._home, here) if here else None
        has_staged = False
        if options.get("continues"):
            earlier = super().get(options["continues"])
            own = self._folder_of(earlier)
            if folder and (own is None or own.name != folder.name):
                where = earlier.laptop.folder if earlier.laptop else f"{earlier.workspace} on the box"
                raise UsageError(f"run {earlier.id} works in {where}, and cannot be continued here")
            folder, has_staged = own, bool(earlier.staged)
            if folder:
                folder.require_seen_by(earlier.id, has_staged=has_staged)
        elif folder:
            include, options["mirror"] = include or (), folder.name
        if folder:
            self._send(folder, include)
        elif include:
            raise UsageError("--include adds to what --here sends; give both")
        run = super().start(task, files, idempotency_key, **options)
        if folder:
            with folder.taken():
                folder.note_seen_by(run.id, afresh=not has_staged)
        return run

    def get(self, run_id: str) -> Run:
        run = super().get(run_id)
        with suppress(ConflictError):  # The run now says so itself.
            self._carry_out(run)
        return super().get(run.id) if run.reason_code == AWAITS_LAPTOP else run

    def runs(self, status: str | None = None, limit: int = 50, task: str | None = None) -> list[RunSummary]:
        for run in super().runs("waiting", 10_000) if self._home.laptop.exists() else ():
            if run.reason_code == AWAITS_LAPTOP and (folder := self._folder_of(run)):
                with folder.taken():
                    self._catch_up(folder, [run.id])
        return super().runs(status, limit, task)

    def apply(
        self,
        run_id: str,
        paths: Sequence[str] = (),
        snapshot: int | None = None,
        force: bool = False,
        skip_conflicts: bool = False,
    ) -> Run:
        if skip_conflicts:
            self._refresh(run_id)
        run = super().apply(run_id, paths, snapshot, force, skip_conflicts)
        return super().get(run.id) if self._carry_out(run) else run

    def undo(self, run_id: str, paths: Sequence[str] = (), skip_conflicts: bool = False) -> Run:
        if skip_conflicts:
            self._refresh(run_id)
        run = super().undo(run_id, paths, skip_conflicts)
        return super().get(run.id) if self._carry_out(run) else run

    def review(self, run_id: str, of: Of | None = None) -> Review:
        self._refresh(run_id)
        return super().review(run_id, of)

    def resume(self, run_id: str) -> Run:
        if (run := self.get(run_id)).status != "running" and (folder := self._folder_of(run)):
            folder.require_seen_by(run.id, has_staged=True)
            self._send(folder, None)
        return super().resume(run_id)

    def delete(self, run_id: str, force: bool = False) -> str:
        deleted = super().delete(run_id, force)
        for kept in self._home.laptop.glob("*/runs/*"):
            if kept.name == deleted and not (kept / "errand.json").exists():
                fs.remove(kept)
        return deleted

    def mirrors(self) -> list[Mirror]:
        return [Mirror.model_validate(row) for row in self._call("GET", "/v1/mirrors").json()["mirrors"]]

    def remove_mirror(self, name: str) -> None:
        self._call("DELETE", f"/v1/mirrors/{name}")

    def _folder_of(self, run: RunSummary) -> Folder | None:
        return folders.named(self._home, run.laptop.mirror) if run.laptop else None

    def _send(self, folder: Folder, include: Sequence[str] | None) -> None:
        if not folder.path.is_dir():
            raise UsageError(f"the folder {folder.path} is no longer there")
        with folder.taken():
            if include is not None:
                folder.include(include)
            compared = sync.compare(self._link, folder)
            self._catch_up(folder, awaited := compared[1].awaited)
            sync.send(self._link, folder, self._say, None if awaited else compared)

    def _refresh(self, run_id: str) -> None:
        """The box knows of a conflict only once it is in the mirror."""
        run = super().get(run_id)
        if run.changes and (folder := self._folder_of(run)) and folder.is_as_seen_by(run.id):
            with folder.taken():
                if (compared := sync.compare(self._link, folder))[1].exists:
                    sync.send(self._link, folder, self._say, compared)

    def _carry_out(self, run: RunSummary) -> bool:
        if run.reason_code != AWAITS_LAPTOP or (folder := self._folder_of(run)) is None:
            return False
        with folder.taken():
            self._errand(folder, run.id)
        return True

    def _catch_up(self, folder: Folder, run_ids: Sequence[str]) -> None:
        """Do what was asked for elsewhere, such as on the phone."""
        for run_id in run_ids:
            try:
                if orders := self._errand(folder, run_id):
                    done = "Applied" if orders.action == "apply" else "Undid"
                    self._say(f"{done} run {run_id} in {folder.path}, as was asked earlier.")
            except ConflictError as error:
                self._say(f"Run {run_id}: {error}")

    def _errand(self, folder: Folder, run_id: str) -> "Orders | None":
        from appliance.laptop import errands

        return errands.carry_out(self._link, folder, run_id, self._say)
