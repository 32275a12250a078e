"""Telling a task's result to the owner's command, once: by whoever attends its run, or else by the daemon."""

import fcntl
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from appliance.core.config.home import Home
from appliance.core.config.schema import Config, TasksConfig
from appliance.core.errors import ApplianceError
from appliance.core.io import host_inputs
from appliance.core.notifications import Notification
from appliance.core.run import Run
from appliance.core.tasks import Task, TaskResult
from appliance.core.value import JsonObject
from appliance.tasks import state
from appliance.tasks.push import wording
from appliance.tasks.push.outbox import Outbox
from appliance.tasks.task_file import failure_command, load_task, person_of

_TOLD = {"status", "answer", "data", "changes", "staged", "evidence", "question", "usage", "seconds"}


@contextmanager
def attending(home: Home, name: str, tries: int = 1) -> Iterator[bool]:
    """Whether this process is the one that attends the task. The daemon takes the lock too, until a run has begun."""
    home.task_state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.task_state / f"{name}.lock").open("a") as lock:
        held = False
        for attempt in range(tries):
            if attempt:
                time.sleep(0.1)
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
                break
        yield held


def result_of(run: Run) -> JsonObject:
    return run.model_dump(mode="json", include=_TOLD) | TaskResult.of(run).model_dump()


def task_if_sound(home: Home, name: str) -> Task | None:
    with suppress(ApplianceError):
        return load_task(home, name)[0]
    return None


def worth_telling(task: Task | None, outcome: str, verdict: str | None) -> bool:
    if outcome == "skipped":
        return False
    if task is None or task.notify is None or outcome in ("failed", "cancelled", "waiting"):
        return True
    return outcome in task.notify or verdict in task.notify


class WithoutRun:
    """An attempt that ended before any run began."""

    def __init__(self, result: TaskResult, message: Notification | None = None) -> None:
        self.result, self._message = result, message

    @classmethod
    def failure(cls, home: Home, name: str, started: float, error: Exception) -> "WithoutRun":
        result = TaskResult(task=name, outcome="failed", started=started, reason=str(error))
        return cls(result, wording.about_failure(result, error, task_if_sound(home, name), person_of(home, name)))

    @classmethod
    def skipped(cls, name: str, started: float, cause: host_inputs.NothingToDo) -> "WithoutRun":
        return cls(TaskResult(task=name, outcome="skipped", started=started, reason=str(cause)))

    @classmethod
    def reminder(cls, name: str, task: Task, changed: Sequence[str] = ()) -> "WithoutRun":
        return cls(
            TaskResult(task=name, outcome="reminded", started=time.time()), wording.reminder(name, task, changed)
        )

    def record(self, home: Home, config: Config) -> str | None:
        """Keeps the result, and queues its message. Returns why that could not be done, if so."""
        try:
            if self._message:
                Outbox(home).add(config, self._message)
            state.note_result(home, self.result)
        except (ApplianceError, OSError) as error:
            return f"the result of task {self.result.task} could not be recorded: {error}"
        return None

    def as_told(self) -> JsonObject:
        told = self.result.model_dump() | {"status": "failed" if self.result.outcome == "failed" else "done"}
        return told | ({"answer": self._message.body} if self._message and self.result.outcome == "reminded" else {})


def tell(home: Home, defaults: TasksConfig, result: JsonObject) -> str | None:
    """Returns why the message could not be sent, if so."""
    name = result["task"]
    task = task_if_sound(home, name)
    key = "on_failure" if result["outcome"] in ("failed", "cancelled") else "on_result"
    own = getattr(task, key) if task else failure_command(home, name) if key == "on_failure" else None
    # The commands under [tasks] lead to the owner, and a person's results are their own.
    command = own or (getattr(defaults, key) if person_of(home, name) is None else None)
    if command and worth_telling(task, result["outcome"], result["verdict"]):
        try:
            host_inputs.send(command, json.dumps(result).encode() + b"\n", home.config)
        except (ApplianceError, OSError) as error:
            return f"`{key}` of task {name} failed: {error}"
    return None
