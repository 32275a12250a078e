"""One task's `on_change`. The watcher only says when to look: what is new comes from comparing with what was seen."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

from appliance.core.errors import ApplianceError, ConflictError, NotFoundError
from appliance.core.events import FilesSettled
from appliance.core.rights import Rights
from appliance.core.tasks import Task
from appliance.runs.service import Runs
from appliance.tasks import state
from appliance.tasks.arrivals import Matcher, Sighting
from appliance.tasks.folder_watch import FolderWatch
from appliance.tasks.starter import Starter
from appliance.tasks.task_file import find_task

T = TypeVar("T")

_IDLE_SECONDS = 60
"""Between looks that nothing has prompted. A network mount reports no change that another machine makes."""
_IDLE_SHARE = 0.002
"""Of one core, for those looks of all the triggers together. Large folders are looked at less often."""
_MISSING_SECONDS = 3
_BUSY_SECONDS = 1
_LONGEST_BURST = 300
"""After this, a file that never stops changing no longer holds up the others."""
_SKEW_SECONDS = 5


class Trigger:
    def __init__(self, runs: Runs, starter: Starter, watch: FolderWatch, name: str, task: Task) -> None:
        self._runs, self._starter, self._watch, self._name, self._task = runs, starter, watch, name, task
        self._home = runs.services.home
        self._matcher = Matcher(task.on_change)
        self.woken = asyncio.Event()
        self.problem: str | None = None
        self._seen: state.SeenFiles | None = None
        self._since: dict[str, tuple[tuple[int, int], float]] = {}
        """For each new file: how it is, and since when it has been so."""

    async def keep_watching(self) -> None:
        try:
            while True:
                self.woken.clear()
                try:
                    pause, cost = await self._look()
                    self.problem = None
                except (ApplianceError, OSError) as error:
                    self.problem, pause, cost = f"its files cannot be watched: {error}", _IDLE_SECONDS / 4, 0
                    self._watch.want(self.woken, ())
                # However busy the folder is, looking at it takes a tenth of a core at most.
                await asyncio.sleep(10 * cost)
                with suppress(TimeoutError):
                    # Not `wait_for`, which on Python 3.11 loses a cancellation that comes with the event.
                    async with asyncio.timeout(pause):
                        await self.woken.wait()
        finally:
            self._watch.want(self.woken, ())

    async def _look(self) -> tuple[float, float]:
        """Returns how long to wait for the next look, and the processor time of this one."""
        named = self._workspace()
        workspace, sighting, cost = await _apart(lambda: self._sight(named))
        self._watch.want(self.woken, [(str(workspace / path), device) for path, device in sighting.devices.items()])
        seen = self._seen = self._known(workspace, sighting)
        idle: float = _IDLE_SECONDS if self._matcher.is_complete(sighting) else _MISSING_SECONDS
        idle = max(idle, cost * max(self._watch.triggers, 1) / _IDLE_SHARE if idle == _IDLE_SECONDS else 100 * cost)

        now, new = time.time(), {path: mark for path, mark in sighting.files.items() if seen.files.get(path) != mark}
        earlier = {path: entry for path, entry in self._since.items() if new.get(path) == entry[0]}
        self._since = {path: earlier.get(path, (mark, now)) for path, mark in new.items()}
        if not new or state.Pause.read(self._home, self._name).paused:
            self._keep(sighting, (), seen.told)
            return idle, cost
        settle, times = self._task.settle_seconds, [since for _, since in self._since.values()]
        wait = min(max(times) + settle, min(times) + max(settle, _LONGEST_BURST)) - now
        if wait > 0:
            return wait, cost
        await self._start(sighting, [path for path, (_, since) in self._since.items() if since + settle <= now])
        return _BUSY_SECONDS, cost

    async def _start(self, sighting: Sighting, settled: list[str]) -> None:
        assert self._seen
        if self._starter.is_running(self._name):
            return
        with suppress(ConflictError):
            own = await self._own_changes()
            arrived = {path for path in settled if not self._is_own(path, sighting, own)}
            told = self._seen.told
            if arrived:
                last = state.results(self._home, self._name, self._runs.log.of_task(self._name, 1))[:1]
                # What a failed attempt was for is tried again, though never by itself.
                unfinished = told if last and last[0].outcome == "failed" else ()
                told = tuple(sorted(arrived | (sighting.files.keys() & unfinished)))
                await self._starter.start(self._name, told)
            self._keep(sighting, settled, told)

    async def _own_changes(self) -> dict[str, float]:
        """When each path was last changed by applying or undoing a run of this task."""
        assert self._seen
        changed: dict[str, float] = {}
        for run in self._runs.log.of_task(self._name, 1000):
            if run.status == "waiting":
                async with self._runs.at_rest(run.id):  # An apply may be under way, and not yet in the log.
                    run = self._runs.log.find(run.id)
            if run.updated < self._seen.at:
                continue
            before: list[str] = []
            for event in self._runs.log.events(run.id):
                if isinstance(event, FilesSettled):
                    applied = [change.path for change in event.applied]
                    for path in {"applied": applied, "undone": before}.get(event.action, ()):
                        changed[path] = max(event.at, changed.get(path, 0))
                    before = applied
        return changed

    def _is_own(self, path: str, sighting: Sighting, own: dict[str, float]) -> bool:
        applied = max(own.get(str(place), 0) for place in (path, *PurePosixPath(path).parents))
        arrived, noticed = sighting.arrived[path], self._since[path][1]
        # A file that was noticed before its own time lies on a server whose clock is ahead.
        return arrived <= applied or noticed < min(arrived, applied + _SKEW_SECONDS)

    def _known(self, workspace: Path, sighting: Sighting) -> state.SeenFiles:
        """Files that were there before the task was written are not new."""
        watched = (os.fsencode(workspace).decode(errors="replace"), *self._task.on_change)
        seen = self._seen or state.SeenFiles.read(self._home, self._name)
        if seen.watched != watched:
            written = find_task(self._home, self._name).stat().st_mtime
            old = {path: mark for path, mark in sighting.files.items() if sighting.arrived[path] < written}
            seen = state.SeenFiles(watched=watched, files=old, devices=sighting.devices, at=written)
            seen.write(self._home, self._name)
        return seen

    def _keep(self, sighting: Sighting, handled: Collection[str], told: tuple[str, ...]) -> None:
        """A file that has gone is forgotten, so that it is new if it returns. Not so if its drive has gone."""
        seen = self._seen
        assert seen
        if not sighting.files and sighting.devices != seen.devices and seen.files:
            return
        files = {path: mark for path, mark in seen.files.items() if path in sighting.files}
        files |= {path: sighting.files[path] for path in handled}
        if (files, sighting.devices, told) != (seen.files, seen.devices, seen.told):
            # Changes that are still to be judged may be those of a run that has ended before now.
            at = seen.at if self._since.keys() - {*handled} else time.time() - _LONGEST_BURST
            self._seen = seen.model_copy(update={"files": files, "devices": sighting.devices, "told": told, "at": at})
            self._seen.write(self._home, self._name)

    def _workspace(self) -> Path:
        named, config = self._task.workspace or "", self._runs.services.config
        Rights.of(config, self._task.person).require("workspaces", named)
        if named in config.workspaces:
            return self._home.config / config.workspaces[named].expanduser()
        if not (path := Path(os.path.expanduser(named))).is_absolute():
            raise NotFoundError(f"there is no workspace {named!r}; give a name from config.toml, or a full path")
        return path

    def _sight(self, named: Path) -> tuple[Path, Sighting, float]:
        began, workspace = time.thread_time(), named.resolve()
        return workspace, self._matcher.look(workspace), time.thread_time() - began


async def _apart(work: Callable[[], T]) -> T:
    """In a thread of its own, so that a hung mount holds up neither the shared threads nor the daemon's exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
