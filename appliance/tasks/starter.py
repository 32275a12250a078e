"""Starting a task from within the daemon: for its time, for its files, or because someone asked."""

import asyncio
import logging
import secrets
import shutil
import time
from collections.abc import Sequence

from appliance.core.errors import ApplianceError, ConflictError
from appliance.core.formats.parsing import validate
from appliance.core.io.host_inputs import NothingToDo
from appliance.core.keys import SCOPES, Key
from appliance.core.run import Run, RunRequest, Schedule
from appliance.core.tasks import Task, TaskResult
from appliance.runs.attachments import folder_of
from appliance.runs.service import Runs
from appliance.store.keys import OWNER
from appliance.tasks import attempt
from appliance.tasks.notifications import WithoutRun, attending
from appliance.tasks.reporter import Reporter
from appliance.tasks.task_file import load_task, run_options

log = logging.getLogger(__name__)

_KEY = Key(name=OWNER, scopes=SCOPES, created=0)
"""A task's file is the owner's word, as it is for `tasks run`. Its `person` narrows the run."""


class Starter:
    def __init__(self, runs: Runs, reporter: Reporter) -> None:
        self._runs, self._reporter, self._home = runs, reporter, runs.services.home

    async def start(self, name: str, changed: Sequence[str] = ()) -> TaskResult:
        """Returns once its run has begun, or it has ended without one. Raises `ConflictError` if it is running."""
        with attending(self._home, name) as alone:
            if not alone or self.is_running(name):
                raise ConflictError(f"task {name} is running already, and never overlaps itself")
            started = time.time()
            try:
                task, version = load_task(self._home, name)
                if not task.reminder:
                    return TaskResult.of(await self._begin(task, version, changed))
                ended = WithoutRun.reminder(name, task, changed)
            except NothingToDo as cause:
                ended = WithoutRun.skipped(name, started, cause)
            except (ApplianceError, OSError) as error:
                log.warning("task %s could not be started: %s", name, error)
                ended = WithoutRun.failure(self._home, name, started, error)
            self._reporter.ended_without_run(ended)
            return ended.result

    def is_running(self, name: str) -> bool:
        return any(run.scheduled == name for run in self._runs.log.runs("running"))

    async def _begin(self, task: Task, version: Schedule, changed: Sequence[str]) -> Run:
        runs, config, upload = self._runs, self._runs.services.config, secrets.token_hex(12)
        earlier = runs.log.of_task(version.name, 1000)
        success = next((run for run in earlier if run.status == "done"), None)
        since = attempt.inputs_read_at(runs.log.events(success.id, 0, 1)[0] if success else None)
        previous = await runs.view(earlier[0].id) if earlier else None
        schedule = version.model_copy(update={"gathered": time.time()})
        folder = folder_of(self._home, _KEY, upload)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir()
        try:
            await attempt.fill_inputs(self._home, config, task, folder, since, previous, changed)
            fields = {"task": attempt.prompt_for(task, changed), "schedule": schedule}
            fields |= {"inputs": upload} if any(folder.iterdir()) else {}
            return await runs.start(validate(RunRequest, run_options(task) | fields, "the task"), _KEY)
        finally:
            # Without a pause, so that the task's lock is free again before a quick run comes to rest.
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)
