"""Telling the owner a task's result, once: by the command that attends its run, or else by the daemon."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from appliance.core.config.home import Home
from appliance.core.config.schema import TasksConfig
from appliance.core.errors import ApplianceError
from appliance.core.run import Run
from appliance.core.tasks import TaskResult
from appliance.core.value import JsonObject
from appliance.schedule import host
from appliance.schedule.task_file import failure_command, load_task

_TOLD = {"status", "answer", "data", "changes", "staged", "evidence", "question", "usage", "seconds"}


@contextmanager
def attending(home: Home, name: str, tries: int = 1) -> Iterator[bool]:
    """Whether this process is the one that attends the task. The daemon takes the lock too, for an instant."""
    home.task_state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.task_state / f"{name}.lock").open("a") as lock:
        held = False
        while tries and not held:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
            except BlockingIOError:
                time.sleep(0.1 * bool(tries := tries - 1))
        yield held


def result_of(run: Run) -> JsonObject:
    return run.model_dump(mode="json", include=_TOLD) | TaskResult.of(run).model_dump()


def tell(home: Home, defaults: TasksConfig, result: JsonObject) -> str | None:
    """Returns why the message could not be sent, if so."""
    task = None
    with suppress(ApplianceError):
        task = load_task(home, result["task"])[0]
    key = "on_failure" if result["outcome"] in ("failed", "cancelled") else "on_result"
    own = getattr(task, key) if task else failure_command(home, result["task"]) if key == "on_failure" else None
    wanted = None if task is None or task.notify is None or key == "on_failure" else {*task.notify, "waiting"}
    if (command := own or getattr(defaults, key)) and (
        wanted is None or wanted & {result["outcome"], result["verdict"]}
    ):
        try:
            host.send(command, json.dumps(result).encode() + b"\n", home.config)
        except (ApplianceError, OSError) as error:
            return f"`{key}` of task {result['task']} failed: {error}"
    return None
