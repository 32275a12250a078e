"""What is kept about a task that the log of runs cannot hold. Each kind of record has a file, and so one writer."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from appliance.core.config.home import Home
from appliance.core.errors import StorageError
from appliance.core.events import Log
from appliance.core.io.files import save
from appliance.core.run import RunSummary
from appliance.core.tasks import TaskResult
from appliance.core.value import Value

VERSION = 2
ARRIVALS_FOLDER = "seen"
_FAILURES_KEPT = 100


class _Versioned(Value, extra="ignore"):
    version: int = VERSION


class Record(_Versioned):
    folder: ClassVar[str]

    @classmethod
    def file(cls, home: Home, name: str) -> Path:
        return home.task_state / cls.folder / f"{name}.json"

    @classmethod
    def read(cls, home: Home, name: str) -> Self:
        if not (file := cls.file(home, name)).exists():
            return cls()
        try:
            if _Versioned.model_validate_json(content := file.read_bytes()).version > VERSION:
                raise StorageError(f"{file} was written by a newer version of appliance; upgrade to read it")
            return cls.model_validate_json(content)
        except ValueError:
            raise StorageError(f"{file} is damaged; delete it, and the task starts afresh") from None

    def write(self, home: Home, name: str) -> None:
        save(self.file(home, name), self.model_copy(update={"version": VERSION}).model_dump_json().encode())


class Failures(Record):
    """The times that it failed outside any run, as when an input did."""

    folder = ""
    failures: tuple[TaskResult, ...] = ()


class LastWithoutRun(Record):
    """The last time that it needed no run: there was nothing to do, or it is a reminder."""

    folder = "without-run"
    last: TaskResult | None = None


class Pause(Record):
    folder = "pause"
    paused: bool = False
    at: float = 0
    """When it was last paused or resumed."""


class Timer(Record):
    """For a schedule that the daemon keeps."""

    folder = "timer"
    schedule: str | None = None
    served: float = 0
    """No time up to this one is still owed."""


class Removal(Record):
    """Runs stay when their task is removed, and a later task of that name must not take them for its own."""

    folder = "removal"
    at: float = 0
    runs: frozenset[str] | None = frozenset()
    """None until the daemon has looked them up. They go by their ids, since the clock may be put back."""


_FOLDERS = (Failures.folder, LastWithoutRun.folder, Pause.folder, Timer.folder, ARRIVALS_FOLDER)


def note_result(home: Home, result: TaskResult) -> None:
    if result.outcome == "failed":
        failures = (*Failures.read(home, result.task).failures, result)
        Failures(failures=failures[-_FAILURES_KEPT:]).write(home, result.task)
    else:
        LastWithoutRun(last=result).write(home, result.task)


def runs_of(home: Home, log: Log, name: str, limit: int = -1) -> list[RunSummary]:
    """The newest first."""
    if (removed := (removal := Removal.read(home, name)).runs) is None:
        Removal(at=removal.at, runs=(removed := frozenset(run.id for run in log.of_task(name)))).write(home, name)
    return sorted((run for run in log.of_task(name, limit) if run.id not in removed), key=lambda run: age(run.created))


def results(home: Home, name: str, runs: Sequence[RunSummary], unsaved: TaskResult | None = None) -> list[TaskResult]:
    """Those of these runs and those that had none, the newest first."""
    without = (*Failures.read(home, name).failures, LastWithoutRun.read(home, name).last, unsaved)
    return sorted(filter(None, (*map(TaskResult.of, runs), *without)), key=lambda each: age(each.started))


def age(moment: float) -> tuple[bool, float]:
    """For ordering. What seems to lie in the future happened before the clock was put back."""
    return moment > time.time(), -moment


def set_paused(home: Home, name: str, paused: bool) -> None:
    if Pause.read(home, name).paused != paused:
        Pause(paused=paused, at=time.time()).write(home, name)


def names(home: Home) -> set[str]:
    """Of the tasks about which something is kept."""
    return {file.stem for folder in _FOLDERS for file in (home.task_state / folder).glob("[!.]*.json")}


def forget(home: Home, name: str) -> None:
    """For a task that is removed."""
    for folder in _FOLDERS:
        (home.task_state / folder / f"{name}.json").unlink(missing_ok=True)
    Removal(at=time.time(), runs=None).write(home, name)
