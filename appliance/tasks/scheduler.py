"""The daemon's tasks: following their files, and what a person can do with them."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from appliance.core.async_tasks import supervised
from appliance.core.errors import ApplianceError
from appliance.core.io.files import save
from appliance.core.tasks import TaskDetail
from appliance.runs.service import Runs
from appliance.tasks import state, systemd
from appliance.tasks.clock import keep_time
from appliance.tasks.folder_watch import FolderWatch
from appliance.tasks.notifications import task_if_sound
from appliance.tasks.reporter import Reporter
from appliance.tasks.starter import Starter
from appliance.tasks.status import task_status
from appliance.tasks.task_file import find_task
from appliance.tasks.trigger import Trigger

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0
_RECENT_RUNS = 100

_Version = tuple[int, int, int]


@dataclass
class _Followed:
    version: _Version
    jobs: list[asyncio.Task[None]] = field(default_factory=list)
    trigger: Trigger | None = None
    problem: str | None = None


class Scheduler:
    def __init__(self, runs: Runs, reporter: Reporter, stays: bool) -> None:
        """A daemon that does not stay, having been started for one command, keeps no schedule and watches nothing."""
        self._runs, self._home, self._stays = runs, runs.services.home, stays
        self.reporter, self.starter = reporter, Starter(runs, reporter)
        self._watch = FolderWatch()
        self._followed: dict[str, _Followed] = {}
        self._gone: set[str] = set()
        self._chores: list[asyncio.Task[None]] = []

    def start(self) -> None:
        chores = {"pushing messages": self.reporter.keep_sending}
        if self._stays:
            chores["following the tasks' files"] = self._keep_following
            chores["watching the triggers' folders"] = self._watch.keep_watching
        self._chores = [asyncio.create_task(supervised(name, chore)) for name, chore in chores.items()]

    async def close(self) -> None:
        await _stop([*self._chores, *(job for each in self._followed.values() for job in each.jobs)])

    async def status(self, name: str, person: str | None = None) -> TaskDetail:
        """For a person, only their own runs count: the name may have been someone else's."""
        runs = [run for run in self._runs.log.of_task(name, _RECENT_RUNS) if person in (None, run.person)]
        status = await asyncio.to_thread(task_status, self._home, name, runs, self._stays)
        if followed := self._followed.get(name):
            problem = status.problem or followed.problem or (followed.trigger.problem if followed.trigger else None)
            return status.model_copy(update={"problem": problem})
        return status

    def set_paused(self, name: str, paused: bool) -> None:
        state.set_paused(self._home, name, paused)
        if (followed := self._followed.get(name)) and followed.trigger:
            followed.trigger.woken.set()

    async def remove(self, name: str) -> str | None:
        """Its runs stay. Returns a note on what else is left, if anything is."""
        file, task = find_task(self._home, name), task_if_sound(self._home, name)
        notes = []
        if not (task and task.proposed_by):  # The owner wrote it, and a slip on a phone must not lose it.
            copy = self._home.task_state / "removed" / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.toml"
            save(copy, file.read_bytes())
            notes.append(f"A copy of its file is in the data folder, as {copy.relative_to(self._home.data)}.")
        file.unlink()
        if followed := self._followed.pop(name, None):
            await _stop(followed.jobs)
        state.forget(self._home, name)
        with suppress(ApplianceError, OSError):
            await asyncio.to_thread(systemd.remove_user_timer, self._home, name)
        if systemd.installed_timer(name):
            notes.append("Its timer is left, and starts nothing. `appliance tasks install` on the box removes it.")
        return " ".join(notes) or None

    async def _keep_following(self) -> None:
        while True:
            await self._follow()
            await asyncio.sleep(_LOOK_SECONDS)

    async def _follow(self) -> None:
        versions = self._versions()
        # A later task may get the name. An editor may have removed the file for an instant, so it must stay away.
        for name in self._gone - versions.keys():
            state.forget(self._home, name)
        self._gone = self._followed.keys() - versions.keys()
        for name, followed in list(self._followed.items()):
            if versions.get(name) != followed.version:
                self._followed.pop(name, None)
                await _stop(followed.jobs)
        for name in versions.keys() - self._followed.keys():
            self._followed[name] = followed = _Followed(versions[name])
            if (task := task_if_sound(self._home, name)) is None:
                continue
            if task.on_calendar:
                self._begin(
                    followed,
                    f"keeping the time of task {name}",
                    partial(keep_time, self._home, self.starter, name, task),
                )
            if task.on_change:
                followed.trigger = Trigger(self._runs, self.starter, self._watch, name, task)
                self._begin(followed, f"watching the files of task {name}", followed.trigger.keep_watching)

    def _begin(self, followed: _Followed, what: str, work: Callable[[], Awaitable[None]]) -> None:
        async def until_the_file_is_mended() -> None:
            try:
                await work()
            except ApplianceError as error:
                log.warning("%s has stopped: %s", what, error)
                followed.problem = str(error)

        followed.jobs.append(asyncio.create_task(supervised(what, until_the_file_is_mended)))

    def _versions(self) -> dict[str, _Version]:
        versions = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._home.tasks) as entries:
            for entry in entries:
                if entry.name.lower().endswith(".toml") and not entry.name.startswith("."):
                    with suppress(OSError):
                        status = entry.stat()
                        versions[entry.name[:-5]] = (status.st_ino, status.st_size, status.st_mtime_ns)
        return versions


async def _stop(jobs: list[asyncio.Task[None]]) -> None:
    for job in jobs:
        job.cancel()
    await asyncio.gather(*jobs, return_exceptions=True)
