"""The daemon's tasks: following their files, and what a person can do with them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from appliance.core.async_tasks import cancel_all, supervised
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.io.files import save
from appliance.core.stage import Change
from appliance.core.tasks import TaskStatus
from appliance.runs.service import Runs
from appliance.tasks import state, timers
from appliance.tasks.attendance import keep_attending
from appliance.tasks.clock import keep_time
from appliance.tasks.reporter import Reporter
from appliance.tasks.runner import Runner
from appliance.tasks.status import task_status
from appliance.tasks.task_file import check_name, find_task, names_of, task_files, task_if_sound
from appliance.tasks.trigger import Triggers

MOST_OWED_LISTED = 200
_LOOK_SECONDS = 1.0
_RECENT_RUNS = 100

_Version = tuple[int, int, int]


class _Followed(NamedTuple):
    version: _Version | None
    """None while it cannot be read. It is tried at each look, since the mistake may lie in the file of its schema."""
    jobs: list[asyncio.Task[None]]


class Scheduler:
    def __init__(self, runs: Runs, reporter: Reporter, stays: bool) -> None:
        """A daemon that does not stay, having been started for one command, keeps no schedule and watches nothing."""
        self._runs, self._home, self._stays = runs, runs.services.home, stays
        runs.after_apply.append(self._forget_removed)
        self.reporter, self.runner = reporter, Runner(runs, reporter)
        self._triggers = Triggers(self._home, self.runner)
        self._followed: dict[str, _Followed] = {}
        self._chores: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        listening = asyncio.Event()
        chores: dict[str, Callable[[], Awaitable[None]]] = {
            "pushing messages": self.reporter.keep_sending,
            "answering `tasks run`": partial(keep_attending, self._runs, self.runner, self.reporter, listening),
        }
        if self._stays:
            chores["following the tasks' files"] = self._keep_following
            chores["watching the triggers' folders"] = self._triggers.keep_watching
        self._chores = [asyncio.create_task(supervised(name, chore)) for name, chore in chores.items()]
        await listening.wait()

    async def close(self) -> None:
        await cancel_all([*self._chores, *(job for each in self._followed.values() for job in each.jobs)])

    async def status(self, name: str, person: str | None = None) -> TaskStatus:
        """For a person, only their own runs count: the owner may have given them a task that was another's."""
        status = TaskStatus(name=name)
        try:
            runs = state.runs_of(self._home, self._runs.log, name, _RECENT_RUNS)
            own, unsaved = [run for run in runs if person in (None, run.person)], self.reporter.unsaved.get(name)
            status = await asyncio.to_thread(task_status, self._home, name, own, unsaved, self._stays)
            status = status.model_copy(update={"problem": status.problem or self._triggers.problems.get(name)})
            if inbox := self.runner.inbox(name):
                await (inbox.catch_up() if self._stays else inbox.look(at_once=True))
                owed = inbox.owed()
                return status.model_copy(update={"owed": tuple(owed[:MOST_OWED_LISTED]), "owed_count": len(owed)})
        except (ApplianceError, OSError) as error:
            return status.model_copy(update={"problem": str(error)})
        return status

    def set_paused(self, name: str, paused: bool) -> None:
        state.set_paused(self._home, name, paused)
        if inbox := self.runner.inbox(name):
            inbox.woken.set()

    async def dismiss(self, name: str, paths: Collection[str] | None) -> None:
        if (inbox := self.runner.inbox(name)) is None:
            raise UsageError(f"task {name} watches no files, so it owes none")
        await inbox.dismiss(paths)

    async def remove(self, name: str) -> str | None:
        """Its runs stay. Returns a note on what else is left, if anything is."""
        file, task = find_task(self._home, name), task_if_sound(self._home, name)
        notes = []
        if not (task and task.proposed_by):  # The owner wrote it, and a slip on a phone must not lose it.
            copy = self._home.task_state / "removed" / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.toml"
            save(copy, file.read_bytes())
            notes.append(f"A copy of its file is in the data folder, as {copy.relative_to(self._home.data)}.")
        file.unlink()
        await self._forget(name)
        with suppress(ApplianceError, OSError):
            await asyncio.to_thread(timers.remove, timers.user_target(self._home, name), name)
        if timers.installed_timer(name):
            notes.append("Its timer is left, and starts nothing. `appliance tasks install` on the box removes it.")
        return " ".join(notes) or None

    async def delete_all_of(self, person: str) -> None:
        """With their messages."""
        for name in names_of(self._home, person):
            find_task(self._home, name).unlink()
            await self._forget(name)
        self.reporter.outbox.forget(person)

    async def _forget(self, name: str) -> None:
        await self._unfollow(name)
        self.reporter.unsaved.pop(name, None)
        state.forget(self._home, name)

    async def _unfollow(self, name: str) -> None:
        if followed := self._followed.pop(name, None):
            await cancel_all(followed.jobs)

    async def _forget_removed(self, applied: Sequence[Change]) -> None:
        """At once, since a task of the same name may be added before the folder is next looked at."""
        for file in (Path(change.path) for change in applied if change.kind == "deleted"):
            if file.parent == self._home.tasks.resolve():
                with suppress(ApplianceError, OSError):
                    await self._forget(file.stem)

    async def _keep_following(self) -> None:
        # Those that were deleted while the daemon was off, unless it is the whole folder that is missing.
        known = state.names(self._home) | {run.scheduled for run in self._runs.log.runs(limit=1000) if run.scheduled}
        gone = known - self._versions().keys() if self._home.tasks.is_dir() else set()
        while True:
            versions = self._versions()
            # A later task may get the name. An editor may have removed the file for an instant, so it must stay away.
            for name in gone - versions.keys():
                with suppress(ApplianceError, OSError):
                    check_name(name)
                    await self._forget(name)
            gone = self._followed.keys() - versions.keys()
            for name in [name for name, each in self._followed.items() if versions.get(name, ()) != each.version]:
                await self._unfollow(name)
            for name in versions.keys() - self._followed.keys():
                self._followed[name] = self._follow(name, versions[name])
            await asyncio.sleep(_LOOK_SECONDS)

    def _follow(self, name: str, version: _Version) -> _Followed:
        if (task := task_if_sound(self._home, name)) is None:
            return _Followed(None, [])
        works = [partial(keep_time, self._home, self.runner, name, task)] if task.on_calendar else []
        works += [partial(self._triggers.keep_looking, name, task)] if task.on_change else []
        return _Followed(version, [asyncio.create_task(supervised(f"following task {name}", work)) for work in works])

    def _versions(self) -> dict[str, _Version]:
        versions = {}
        for name, file in task_files(self._home).items():
            with suppress(OSError):
                status = file.stat()
                versions[name] = (status.st_ino, status.st_size, status.st_mtime_ns)
        return versions
