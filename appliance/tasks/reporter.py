"""What follows when a run comes to rest: a push, the owner's command, and superseding the run before it."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from appliance.agent.state import RunState
from appliance.core.errors import ApplianceError
from appliance.core.notifications import Notification
from appliance.core.run import Run
from appliance.core.tasks import TaskResult
from appliance.core.value import JsonObject
from appliance.runs.service import Runs
from appliance.tasks.attempt import supersedes
from appliance.tasks.notifications import WithoutRun, attending, result_of, task_if_sound, tell, worth_telling
from appliance.tasks.push import wording
from appliance.tasks.push.outbox import Outbox
from appliance.tasks.task_file import task_files

log = logging.getLogger(__name__)

ANSWER_SECONDS = 60.0
"""A run that someone was following counts as unattended once its question has stood for this long."""
_LOOK_SECONDS = 1.0


class Reporter:
    def __init__(self, runs: Runs, box_url: Callable[[], str | None]) -> None:
        self._runs, self._box_url, self._home = runs, box_url, runs.services.home
        self.outbox = Outbox(self._home)
        self._queued = asyncio.Event()
        self._sending = True
        self._jobs: set[asyncio.Task[None]] = set()
        self._waits: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        """Whether a message has still to have its first attempt."""
        return self._sending or self._queued.is_set() or bool(self._jobs)

    def rested(self, state: RunState) -> None:
        settings, run = state.asked.settings, state.view()
        of = f" of task {run.scheduled}" if run.scheduled else ""
        log.info("run %s%s is %s, after %d steps in %.1f s", run.id, of, run.status, state.steps, state.seconds)
        # Once a person has continued it, a task's run is a conversation like any other.
        if run.scheduled and settings.kind == "task":
            task = task_if_sound(self._home, run.scheduled)
            if worth_telling(task, TaskResult.of(run).outcome, run.verdict):
                self.push(wording.about_run(run, task))
        elif run.status == "waiting":
            if self._runs.subscribers.follows(run.id) and not settings.background:
                _spawn(self._waits, self._push_if_unanswered(run))
            else:
                self.push(wording.about_run(run, None))
        if run.scheduled and run.scheduled in task_files(self._home):
            # Where `tasks run` attends the run, it does these itself, outside the daemon's unit.
            with attending(self._home, run.scheduled) as unattended:
                if unattended:
                    _spawn(self._jobs, self._tell(result_of(run)))
                    _spawn(self._jobs, self._supersede(run))

    def ended_without_run(self, ended: WithoutRun) -> None:
        if problem := ended.record(self._home, self._runs.services.config):
            log.warning("%s", problem)
        self._queued.set()
        _spawn(self._jobs, self._tell(ended.as_told()))

    def push(self, message: Notification) -> Notification | None:
        try:
            queued = self.outbox.add(self._runs.services.config, message)
        except OSError as error:
            log.warning("a message could not be queued: %s", error)
            return None
        self._queued.set()
        return queued

    async def keep_sending(self) -> None:
        """`tasks run` adds messages too, which shows in the time of their folder."""
        seen, due = None, time.time()
        while True:
            version = self._outbox_version()
            if self._queued.is_set() or version != seen or due <= time.time():
                self._queued.clear()
                self._sending, seen = True, version
                try:
                    due = await self.outbox.send_due(self._runs.services.config, self._box_url()) or float("inf")
                finally:
                    self._sending = False
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._queued.wait()

    async def close(self) -> None:
        for wait in self._waits:
            wait.cancel()
        await asyncio.gather(*self._waits, *self._jobs, return_exceptions=True)

    def _outbox_version(self) -> int | None:
        with suppress(FileNotFoundError):
            return self.outbox.due_folder.stat().st_mtime_ns
        return None

    async def _push_if_unanswered(self, run: Run) -> None:
        await asyncio.sleep(ANSWER_SECONDS)
        with suppress(ApplianceError):
            if self._runs.log.find(run.id).updated == run.updated:
                self.push(wording.about_run(run, None))

    async def _tell(self, result: JsonObject) -> None:
        if problem := await asyncio.to_thread(tell, self._home, self._runs.services.config.tasks, result):
            log.warning("%s", problem)

    async def _supersede(self, run: Run) -> None:
        if run.status not in ("done", "waiting"):
            return
        for older in self._runs.log.runs("waiting", None, lambda each: each.scheduled == run.scheduled):
            with suppress(ApplianceError):
                view = await self._runs.view(older.id)
                if view.status == "waiting" and older.created < run.created and supersedes(self._home, run, view):
                    await self._runs.cancel(older.id, f"superseded by run {run.id}")


def _spawn(jobs: set[asyncio.Task[None]], job: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(job)
    jobs.add(task)
    task.add_done_callback(jobs.discard)
