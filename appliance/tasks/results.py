"""A task's result: recording one that had no run, and telling any to the owner's command."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from appliance.core.config.home import Home
from appliance.core.config.schema import TasksConfig
from appliance.core.errors import ApplianceError
from appliance.core.io.host_inputs import NothingToDo, Shell, ShellCommand
from appliance.core.notifications import Notification
from appliance.core.run import Run
from appliance.core.tasks import Task, TaskResult
from appliance.core.value import JsonObject
from appliance.tasks.push import wording
from appliance.tasks.task_file import failure_command, person_of, task_if_sound

_MESSAGE_SECONDS = 120


@dataclass(frozen=True)
class WithoutRun:
    """An attempt that ended before any run began."""

    result: TaskResult
    message: Notification | None = None

    @classmethod
    def failure(cls, home: Home, name: str, started: float, error: Exception) -> Self:
        result = TaskResult(task=name, outcome="failed", started=started, reason=str(error)[:1000])
        return cls(result, wording.about_failure(result, error, task_if_sound(home, name), person_of(home, name)))

    @classmethod
    def skipped(cls, name: str, started: float, cause: NothingToDo) -> Self:
        return cls(TaskResult(task=name, outcome="skipped", started=started, reason=str(cause)))

    @classmethod
    def reminder(cls, name: str, task: Task, changed: Sequence[str]) -> Self:
        result = TaskResult(task=name, outcome="reminded", started=time.time())
        return cls(result, wording.reminder(name, task, changed))

    def as_told(self) -> JsonObject:
        told = self.result.model_dump() | {"status": "failed" if self.result.outcome == "failed" else "done"}
        return told | ({"answer": self.message.body} if self.message and self.result.outcome == "reminded" else {})


def result_of(ended: Run | WithoutRun) -> TaskResult:
    return ended.result if isinstance(ended, WithoutRun) else TaskResult.of(ended)


def worth_telling(task: Task | None, outcome: str, verdict: str | None) -> bool:
    if outcome == "skipped":
        return False
    if task is None or task.notify is None or outcome in ("failed", "cancelled", "waiting"):
        return True
    return outcome in task.notify or verdict in task.notify


async def tell(home: Home, defaults: TasksConfig, result: JsonObject, shell: Shell) -> str | None:
    """Returns why the owner's command failed, if so."""
    name = result["task"]
    task = task_if_sound(home, name)
    key = "on_failure" if result["outcome"] in ("failed", "cancelled") else "on_result"
    own = getattr(task, key) if task else failure_command(home, name) if key == "on_failure" else None
    # The commands under [tasks] lead to the owner, and a person's results are their own.
    line = own or (getattr(defaults, key) if person_of(home, name) is None else None)
    if line and worth_telling(task, result["outcome"], result["verdict"]):
        try:
            await shell(
                ShellCommand(line=line, cwd=home.config, seconds=_MESSAGE_SECONDS, stdin=json.dumps(result) + "\n")
            )
        except (ApplianceError, OSError) as error:
            return f"`{key}` of task {name} failed: {error}"
    return None
