"""One night of a task: its inputs, its run, and the message about it."""

import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from appliance.cli.connect import connected_on_box
from appliance.cli.output import note
from appliance.client import Client, Run
from appliance.client.discovery import local_url
from appliance.core.config.home import Home
from appliance.core.config.schema import TasksConfig
from appliance.core.errors import ApplianceError, ConflictError, UnreachableError
from appliance.core.run import Schedule
from appliance.core.tasks import Task, TaskResult
from appliance.core.value import JsonObject
from appliance.schedule import host
from appliance.schedule.failures import note_failure
from appliance.schedule.notifications import attending, result_of, tell
from appliance.schedule.task_file import find_task, load_task, run_options
from appliance.store.config import load_config

_FIRST_PERIOD_SECONDS = 86_400
_RESTART_SECONDS = 20
_MOST_RECONNECTS = 5


def run_task(home: Home, name: str) -> JsonObject | None:
    """The result, or None if the task is running already."""
    find_task(home, name)
    with attending(home, name, tries=3) as alone:
        if not alone:
            return None
        started, defaults = time.time(), TasksConfig()
        try:
            defaults = load_config(home).tasks
            result = result_of(_see_through(home, *load_task(home, name)))
        except (ApplianceError, OSError) as error:
            failure = TaskResult(task=name, outcome="failed", started=started, reason=str(error))
            result = failure.model_dump() | {"status": "failed"}
            _record(home, failure)
        if problem := tell(home, defaults, result):
            note(problem, "red")
        return result


def _see_through(home: Home, task: Task, version: Schedule) -> Run:
    run_id, began = None, time.time()
    for left in reversed(range(_MOST_RECONNECTS)):
        try:
            with connected_on_box(home) as client:
                # One that a dead daemon or a reboot left behind is this night's run, so that there are never two.
                mine = (r for r in client.runs(task=version.name) if r.status == "running" or r.created >= began)
                run_id = run_id or next((run.id for run in mine), None) or _start(home, client, task, version)
                try:
                    run = client.wait(run_id)
                except KeyboardInterrupt:
                    return client.cancel(run_id)
                if run.status in ("done", "waiting"):
                    _supersede(client, run)
                return run
        except UnreachableError:
            if not left:
                raise
            # Its service will restart it. Failing that, one is started for the duration.
            give_up = time.monotonic() + _RESTART_SECONDS
            while not local_url(home) and time.monotonic() < give_up:
                time.sleep(0.2)
    raise AssertionError


def _start(home: Home, client: Client, task: Task, version: Schedule) -> str:
    success = next(iter(client.runs("done", 1, version.name)), None)
    previous = next(iter(client.runs(limit=1, task=version.name)), None)
    with tempfile.TemporaryDirectory(prefix="appliance-task-") as scratch:
        folder, gathered = Path(scratch), time.time()
        since = _gathered(client, success.id) if success else gathered - _FIRST_PERIOD_SECONDS
        host.gather(task.inputs, since, home.config, folder)
        if previous:
            told = client.get(previous.id).model_dump(mode="json", include={"answer", "data", "changes"})
            (folder / "previous.json").write_text(json.dumps(told | TaskResult.of(previous).model_dump(), indent=1))
        files = sorted(folder.iterdir())
        inputs = client.upload(files) if files else None
    schedule = version.model_copy(update={"gathered": gathered})
    return client.start(task.prompt, **run_options(task), inputs=inputs, schedule=schedule).id


def _gathered(client: Client, run_id: str) -> float:
    """Not when its run began: what was logged while its inputs were read would be seen by neither night."""
    first = next(iter(client.events(run_id, follow=False)))
    return first.settings.schedule.gathered if first.type == "asked" and first.settings.schedule else first.at


def _supersede(client: Client, run: Run) -> None:
    """Only the latest waits in the inbox. The changes of the others stay staged."""
    for older in client.runs("waiting", task=run.scheduled):
        if older.id != run.id:
            with suppress(ConflictError):
                client.cancel(older.id, f"superseded by run {run.id}")


def _record(home: Home, failure: TaskResult) -> None:
    try:
        note_failure(home, failure)
    except (ApplianceError, OSError) as error:
        note(f"The failure could not be recorded: {error}", "red")
