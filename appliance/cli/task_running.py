"""One night of a task: its inputs, its run, and the message about it."""

import asyncio
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from appliance.cli.connect import connected_on_box
from appliance.cli.output import note
from appliance.client import Client, Run
from appliance.client.discovery import local_url
from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, ConflictError, UnreachableError
from appliance.core.io.host_inputs import NothingToDo
from appliance.core.run import Schedule
from appliance.core.tasks import Task
from appliance.core.value import JsonObject
from appliance.store.config import load_config
from appliance.tasks import attempt
from appliance.tasks.notifications import WithoutRun, attending, result_of, tell
from appliance.tasks.push.outbox import Outbox
from appliance.tasks.task_file import find_task, load_task, run_options

_RESTART_SECONDS = 20
_MOST_RECONNECTS = 5


def run_task(home: Home, name: str) -> JsonObject | None:
    """The result, or None if the task is running already."""
    find_task(home, name)
    with attending(home, name, tries=3) as alone:
        if not alone:
            return None
        started, config = time.time(), Config()
        ended: Run | WithoutRun
        try:
            config = load_config(home)
            task, version = load_task(home, name)
            ended = WithoutRun.reminder(name, task) if task.reminder else _see_through(home, config, task, version)
        except NothingToDo as cause:
            ended = WithoutRun.skipped(name, started, cause)
        except (ApplianceError, OSError) as error:
            ended = WithoutRun.failure(home, name, started, error)
        result = result_of(ended) if isinstance(ended, Run) else _record(home, config, ended)
        if problem := tell(home, config.tasks, result):
            note(problem, "red")
        return result


def _see_through(home: Home, config: Config, task: Task, version: Schedule) -> Run:
    run_id, began = None, time.time()
    for left in reversed(range(_MOST_RECONNECTS)):
        try:
            with connected_on_box(home) as client:
                # One that a dead daemon or a reboot left behind is this night's run, so that there are never two.
                mine = (r for r in client.runs(task=version.name) if r.status == "running" or r.created >= began)
                run_id = run_id or next((run.id for run in mine), None) or _start(home, config, client, task, version)
                try:
                    run = client.wait(run_id)
                except KeyboardInterrupt:
                    return client.cancel(run_id)
                if run.status in ("done", "waiting"):
                    _supersede(home, client, run)
                return run
        except UnreachableError:
            if not left:
                raise
            # Its service will restart it. Failing that, one is started for the duration.
            give_up = time.monotonic() + _RESTART_SECONDS
            while not local_url(home) and time.monotonic() < give_up:
                time.sleep(0.2)
    raise AssertionError


def _start(home: Home, config: Config, client: Client, task: Task, version: Schedule) -> str:
    success = next(iter(client.runs("done", 1, version.name)), None)
    previous = next((client.get(run.id) for run in client.runs(limit=1, task=version.name)), None)
    with tempfile.TemporaryDirectory(prefix="appliance-task-") as scratch:
        folder, gathered = Path(scratch), time.time()
        since = attempt.inputs_read_at(next(iter(client.events(success.id, follow=False))) if success else None)
        asyncio.run(attempt.fill_inputs(home, config, task, folder, since, previous, ()))
        files = sorted(folder.iterdir())
        inputs = client.upload(files) if files else None
    schedule = version.model_copy(update={"gathered": gathered})
    return client.start(task.prompt, **run_options(task), inputs=inputs, schedule=schedule).id


def _supersede(home: Home, client: Client, run: Run) -> None:
    """The changes of a run that is superseded stay staged."""
    for older in client.runs("waiting", 1000, task=run.scheduled):
        if attempt.supersedes(home, run, client.get(older.id)):
            with suppress(ConflictError):
                client.cancel(older.id, f"superseded by run {run.id}")


def _record(home: Home, config: Config, ended: WithoutRun) -> JsonObject:
    if problem := ended.record(home, config):
        note(problem, "red")
    elif not local_url(home):  # The failure may be that no daemon will start.
        with suppress(OSError):
            asyncio.run(Outbox(home).send_due(config, None))
    return ended.as_told()
