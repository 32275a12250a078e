"""One task's `on_change`: keeping the record of its arrivals level with its folder, and with its runs."""

import asyncio
import hashlib
import math
import os
import posixpath
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from itertools import chain, pairwise
from pathlib import Path

from pydantic import TypeAdapter

from appliance.changes.names import unescaped
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, NotFoundError, TooLargeError
from appliance.core.events import FilesSettled
from appliance.core.notifications import Notification
from appliance.core.run import RunSummary, Status
from appliance.core.stage import Change
from appliance.core.tasks import CHANGED_FILE, OwedFile, Task, TaskResult
from appliance.runs.service import Runs
from appliance.tasks import state
from appliance.tasks.arrivals import Arrivals, Told
from appliance.tasks.patterns import Matcher, Sighting, Stamp, apart, sight, with_digest
from appliance.tasks.push.wording import about_set_aside
from appliance.tasks.task_file import find_task

RETRY_SECONDS = (15, 60, 300, 900)
"""After the first failure, the second, and so on. A new arrival waits for none of them."""
_BOX_FAULTS = ("sandbox_unavailable", "storage")
_LONGEST_BURST = 300
"""After this, a file that never stops changing no longer holds up the others."""


class Inbox:
    def __init__(self, runs: Runs, name: str, task: Task, push: Callable[[Notification], object]) -> None:
        self._runs, self._home, self._name, self._push = runs, runs.services.home, name, push
        self.task = task
        self.record = Arrivals.read(self._home, name)
        if self.record.version == 1:
            self.record = self._from_version_1()
        self.woken = asyncio.Event()
        """Set when there may be something new to see."""
        self._saved = ""
        self._looking, self._catching_up = asyncio.Lock(), asyncio.Lock()
        self._news = 0
        """Grows whenever a run is found to have moved on."""
        self._unsettled: dict[str, tuple[Stamp, float]] = {}
        """For each file that may be an arrival: how it is, and since when it has been so."""
        self._failed_at, self._false_starts = -math.inf, 0

    async def look(self, at_once: bool = False) -> Sighting:
        """Records what has arrived. Unless `at_once`, a file must first have stayed the same for a while."""
        async with self._looking:
            while (seen := await self._see(at_once)) is None:
                pass
            sighting, found = seen
            # An empty folder on another device is the mount point of a drive that has gone.
            if not self._runs_that_are("running") and (sighting.files or sighting.devices == self.record.devices):
                self.record.keep_only(sighting.files.keys())
                self.record = self.record.model_copy(update={"devices": sighting.devices})
            for path, stamp in found.items():
                del self._unsettled[path]
                if self.record.notice(path, stamp, time.time()):
                    self._failed_at, self._false_starts = -math.inf, 0
            with suppress(OSError):  # After a restart, what was not saved is found again in the folder and the log.
                self.save()
            return sighting

    async def _see(self, at_once: bool) -> tuple[Sighting, dict[str, Stamp]] | None:
        """The folder, and its changed files with their digests. None if a run has moved on meanwhile."""
        await self.catch_up()
        news, sighting = self._news, await sight(self._runs.services, self.task)
        self._begin(sighting)
        ready = self._settled(sighting, at_once)
        found = await apart(lambda: {path: with_digest(sighting.workspace, path, each) for path, each in ready.items()})
        has_changed = found or self.record.files.keys() - sighting.files.keys()
        for run_id in self._runs_that_are("waiting") if has_changed else ():
            with suppress(ApplianceError):
                async with self._runs.at_rest(run_id):  # An apply may be under way, and not yet in the log.
                    pass
        await self.catch_up()
        return (sighting, found) if news == self._news else None

    @asynccontextmanager
    async def telling(self, run_id: str, paths: Collection[str]) -> AsyncIterator[list[str]]:
        """Around the start of a run. The record comes first, so that no crash leaves a run that it does not know."""
        await self.catch_up()  # A person may have applied a run while the inputs were read.
        async with self._catching_up:
            told = self.record.tell(run_id, paths)
            self.save()
            yield told
        self._false_starts = 0

    def seconds_to_settle(self) -> float | None:
        if not (times := [since for _, since in self._unsettled.values()]):
            return None
        settle = self.task.settle_seconds
        return min(max(times) + settle, min(times) + max(settle, _LONGEST_BURST)) - time.monotonic()

    def seconds_to_run(self) -> float | None:
        """Until a run should start by itself. None if nothing is due."""
        if not (due := self.record.due()):
            return None
        failures = self._false_starts or min(self.record.owed[path].failures for path in due)
        pause = RETRY_SECONDS[min(failures, len(RETRY_SECONDS)) - 1] if failures else 0
        return self._failed_at + pause - time.monotonic()

    def note_ending(self, paths: Collection[str], result: TaskResult) -> bool:
        """Of an attempt that had no run. Returns whether it has failed to start before."""
        if result.outcome == "failed":
            # It is no fault of the files.
            self._false_starts, self._failed_at = self._false_starts + 1, time.monotonic()
            return self._false_starts > 1
        self._false_starts = 0
        if result.outcome == "skipped":
            self.record.put_off(paths)
        for path in paths if result.outcome == "reminded" else ():
            self.record.owed.pop(path, None)
        with suppress(OSError):
            self.save()
        return False

    def owed(self) -> list[OwedFile]:
        coming = [path for path in self._unsettled if path not in self.record.files]
        listed = [*self.record.listing(), *(OwedFile(path=path, since=time.time(), state="new") for path in coming)]
        return sorted(listed, key=lambda each: (each.state not in ("set_aside", "declined"), each.path))

    async def dismiss(self, paths: Collection[str] | None) -> None:
        await self.look(at_once=True)
        if unknown := [path for path in paths or () if path not in self.record.owed]:
            raise NotFoundError(
                f"task {self._name} owes no file {unknown[0][:200]!r}; `appliance tasks list` shows them"
            )
        for path in set(self.record.owed if paths is None else paths):
            del self.record.owed[path]
        self.save()

    def save(self) -> None:
        if (text := self.record.model_dump_json()) != self._saved:
            self.record.write(self._home, self._name)
            self._saved = text

    async def catch_up(self) -> None:
        """With what has become of the task's runs."""
        async with self._catching_up:
            runs = state.runs_of(self._home, self._runs.log, self._name) if self.record.watched else []
            for run_id in self.record.runs.keys() - {run.id for run in runs}:
                self.record.forget_run(run_id)
            for run in reversed(runs):
                told = self.record.runs.setdefault(run.id, Told())
                if told.status != run.status or (run.status != "running" and told.updated != run.updated):
                    await self._follow(run, told)
                    self._news += 1
                    self.woken.set()

    async def _follow(self, run: RunSummary, told: Told) -> None:
        history = [event for event in self._runs.log.events(run.id) if isinstance(event, FilesSettled)]
        applied, staged = (history[-1].applied, history[-1].staged) if history else ((), ())
        matcher = Matcher(self.task.on_change)
        for change in applied:
            if change.path[0] != "/" and matcher.matches(change.path):
                with suppress(ApplianceError, OSError):  # What cannot be shown to be the task's own is an arrival.
                    self.record.written(run.id, change.path, await self._left_at(run.id, change))
        self._unsettled = {path: each for path, each in self._unsettled.items() if path not in told.wrote}
        before, told.status, told.updated = told.status, run.status, run.updated
        # A report is applied at once, and says nothing of the work that it reports.
        worked = any(change.path != posixpath.normpath(self.task.report or ".") for change in applied)
        told.in_the_way = not worked and not (staged and concerned(staged) <= told.files.keys())
        if run.status == "failed" and not worked:
            self._failed_at = time.monotonic()
            if before != "failed" and (set_aside := self.record.failed(run.id, run.reason_code in _BOX_FAULTS)):
                self._push(about_set_aside(self._name, self.task, set_aside))
        elif run.status not in ("running", "waiting"):
            # Outputs are applied at once too, and the part of the work that waited may be what mattered.
            if (worked and not self.task.outputs) if run.reason_code == "discarded" else worked or run.status == "done":
                dropped = (earlier.staged for earlier, later in pairwise(history) if later.action == "discarded")
                left = concerned([*chain(*dropped), *(() if run.mode == "plan" else staged)]) - concerned(applied)
                self.record.handled(run.id, but=left)
                self._failed_at = -math.inf
            self.record.declined(run.id)
        self.record.undone(run.id, {change.path for change in applied}, run.undone, time.time())

    async def _left_at(self, run_id: str, change: Change) -> Stamp | None:
        if change.kind == "deleted":
            return None
        try:
            content = await (await self._runs.stage(run_id)).read(change.path)
        except TooLargeError:
            status = await apart((Path(self.record.watched[0]) / unescaped(change.path)).lstat)
            return Stamp(status.st_size, status.st_mtime_ns)
        return Stamp(-1, -1, digest=(await asyncio.to_thread(hashlib.sha256, content)).hexdigest())

    def _begin(self, sighting: Sighting) -> None:
        """Files that were there before a pattern was written are not new, and earlier runs were not for these."""
        record, watched = self.record, (os.fsencode(sighting.workspace).decode(errors="replace"), *self.task.on_change)
        if record.watched == watched:
            return
        same_folder = record.watched[:1] == watched[:1]
        earlier = Matcher(record.watched[1:] if same_folder else ())
        written = find_task(self._home, self._name).stat().st_mtime_ns
        old = {
            path: each for path, each in sighting.files.items() if each.changed < written and not earlier.matches(path)
        }
        if same_folder:
            self.record = record.model_copy(update={"watched": watched, "files": old | record.files})
        else:
            self.record = Arrivals(watched=watched, files=old, devices=sighting.devices, runs=self._runs_so_far())

    def _runs_so_far(self) -> dict[str, Told]:
        runs = state.runs_of(self._home, self._runs.log, self._name)
        return {run.id: Told(status=run.status, updated=run.updated) for run in runs}

    def _from_version_1(self) -> Arrivals:
        """It counted a file as handled once a run had begun. Those whose run waits or has failed arrive again."""
        runs = state.runs_of(self._home, self._runs.log, self._name)
        failed = [each.outcome for each in state.results(self._home, self._name, runs)[:1]] == ["failed"]
        unfinished = set(self.record.told if failed else ())
        unfinished.update(*(arrivals_of(self._home, run.id) for run in runs if run.status in ("running", "waiting")))
        files = {path: stamp for path, stamp in self.record.files.items() if path not in unfinished}
        return self.record.model_copy(update={"version": state.VERSION, "files": files, "runs": self._runs_so_far()})

    def _runs_that_are(self, status: Status) -> list[str]:
        return [run_id for run_id, told in self.record.runs.items() if told.status == status]

    def _settled(self, sighting: Sighting, at_once: bool) -> dict[str, Stamp]:
        now, earlier = time.monotonic(), self._unsettled
        self._unsettled = {
            path: earlier[path] if path in earlier and earlier[path][0] == stamp else (stamp, now)
            for path, stamp in sighting.files.items()
            if not self.record.is_known(path, stamp)
        }
        # A run that is working may be applying its changes at this moment.
        if self._runs_that_are("running") or (not at_once and (self.seconds_to_settle() or 0) > 0):
            return {}
        last = now if at_once else now - self.task.settle_seconds
        return {path: stamp for path, (stamp, since) in self._unsettled.items() if since <= last}


def arrivals_of(home: Home, run_id: str) -> list[str]:
    """The files that a run was told of."""
    with suppress(OSError, ValueError):  # Without `on_change`, an input may have this name.
        return TypeAdapter(list[str]).validate_json((home.inputs / run_id / CHANGED_FILE).read_bytes())
    return []


def concerned(changes: Collection[Change]) -> set[str]:
    """The files that they are about. For a move that is its source, since another run may choose another place."""
    return {change.moved_from or change.path for change in changes}
