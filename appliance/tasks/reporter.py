"""Telling people how a run or a task has ended: by a push, and through the owner's command."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any

from appliance.core.async_tasks import cancel_all
from appliance.core.errors import ApplianceError
from appliance.core.io.host_inputs import Shell, own_shell
from appliance.core.keys import Key
from appliance.core.notifications import Notification
from appliance.core.run import Run
from appliance.core.tasks import Proposal, TaskResult, as_told
from appliance.core.value import JsonObject
from appliance.runs.service import Runs
from appliance.tasks import results, state
from appliance.tasks.inbox import arrivals_of
from appliance.tasks.proposals import staged_proposals
from appliance.tasks.push import wording
from appliance.tasks.push.outbox import Outbox
from appliance.tasks.task_file import task_files, task_if_sound

log = logging.getLogger(__name__)

ANSWER_SECONDS = 60.0
"""A run that someone was following counts as unattended once its question has stood for this long."""
_LOOK_SECONDS = 1.0


class Reporter:
    def __init__(self, runs: Runs, keys: Callable[[], Iterable[Key]], box_url: Callable[[], str | None]) -> None:
        self._runs, self._keys, self._box_url, self._home = runs, keys, box_url, runs.services.home
        self.outbox = Outbox(self._home)
        self.unsaved: dict[str, TaskResult] = {}
        """The results that the disk refused, by their tasks."""
        self._queued = asyncio.Event()
        self._sending = True
        self._jobs: set[asyncio.Task[object]] = set()
        self._waits: set[asyncio.Task[object]] = set()

    @property
    def busy(self) -> bool:
        """Whether a message has still to have its first attempt."""
        return self._sending or self._queued.is_set() or bool(self._jobs)

    def spawn(self, job: Coroutine[Any, Any, object]) -> None:
        """It is finished before the daemon stops."""
        spawn_in(self._jobs, job)

    async def report(self, run: Run, followed: bool, shell: Shell) -> str | None:
        """Returns why the owner's command failed, if so."""
        settings = self._runs.log.last_asked(run.id).settings
        proposals = await self._proposals(run)
        if run.status == "waiting" and run.person and not self._can_approve(run.person):
            self.push(wording.for_the_owner(run, proposals))
        # Once a person has continued it, a task's run is a conversation like any other.
        if run.scheduled and settings.kind == "task":
            task = task_if_sound(self._home, run.scheduled)
            if run.status != "cancelled" and results.worth_telling(task, TaskResult.of(run).outcome, run.verdict):
                self.push(wording.about_run(run, task, proposals, arrivals_of(self._home, run.id)))
        elif run.status == "waiting" and followed and not settings.background:
            spawn_in(self._waits, self._push_if_unanswered(run, proposals))
        elif run.status == "waiting":
            self.push(wording.about_run(run, None, proposals))
        is_of_task = run.scheduled and run.scheduled in task_files(self._home)
        return await self.tell(as_told(run), shell) if is_of_task else None

    async def tell(self, result: JsonObject, shell: Shell = own_shell) -> str | None:
        if problem := await results.tell(self._home, self._runs.services.config.tasks, result, shell):
            log.warning("%s", problem)
        return problem

    def record(self, ended: results.WithoutRun) -> None:
        if ended.message:
            self.push(ended.message)
        try:
            state.note_result(self._home, ended.result)
            self.unsaved.pop(ended.result.task, None)
        except (ApplianceError, OSError):
            self.unsaved[ended.result.task] = ended.result

    def push(self, message: Notification) -> Notification:
        self._queued.set()
        return self.outbox.add(self._runs.services.config, message)

    async def keep_sending(self) -> None:
        due = time.time()
        while True:
            if self._queued.is_set() or due <= time.time():
                self._queued.clear()
                self._sending = True
                try:
                    due = await self.outbox.send_due(self._runs.services.config, self._box_url()) or float("inf")
                finally:
                    self._sending = False
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._queued.wait()

    async def close(self) -> None:
        await asyncio.gather(*self._jobs, return_exceptions=True)
        await cancel_all(self._waits)

    def _can_approve(self, person: str) -> bool:
        return any(key.person == person and "approve" in key.scopes for key in self._keys())

    async def _proposals(self, run: Run) -> list[Proposal]:
        with suppress(ApplianceError):
            if run.status == "waiting" and any(change.path.startswith("/") for change in run.staged):
                return staged_proposals(self._home, await (await self._runs.stage(run.id)).revisions())
        return []

    async def _push_if_unanswered(self, run: Run, proposals: list[Proposal]) -> None:
        await asyncio.sleep(ANSWER_SECONDS)
        with suppress(ApplianceError):
            if self._runs.log.find(run.id).updated == run.updated:
                self.push(wording.about_run(run, None, proposals))


def spawn_in(jobs: set[asyncio.Task[object]], job: Coroutine[Any, Any, object]) -> None:
    """It stays among `jobs` until it ends."""
    jobs.add(task := asyncio.create_task(job))
    task.add_done_callback(jobs.discard)
