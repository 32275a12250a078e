"""What is kept about a task that the log of runs cannot hold. Each kind of record has a file, and so one writer."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from appliance.core.config.home import Home
from appliance.core.errors import StorageError
from appliance.core.io.files import save
from appliance.core.run import RunSummary
from appliance.core.tasks import TaskResult
from appliance.core.value import Value

_VERSION = 1
_FAILURES_KEPT = 100


class _Versioned(Value, extra="ignore"):
    version: int = _VERSION


class _Record(_Versioned):
    folder: ClassVar[str]

    @classmethod
    def file(cls, home: Home, name: str) -> Path:
        return home.task_state / cls.folder / f"{name}.json"

    @classmethod
    def read(cls, home: Home, name: str) -> Self:
        if not (file := cls.file(home, name)).exists():
            return cls()
        try:
            if _Versioned.model_validate_json(content := file.read_bytes()).version > _VERSION:
                raise StorageError(f"{file} was written by a newer version of appliance; upgrade to read it")
            return cls.model_validate_json(content)
        except ValueError:
            raise StorageError(f"{file} is damaged; delete it, and the task starts afresh") from None

    def write(self, home: Home, name: str) -> None:
        save(self.file(home, name), self.model_dump_json().encode())


class Failures(_Record):
    """The times that it failed outside any run, as when an input did."""

    folder = ""
    failures: tuple[TaskResult, ...] = ()


class LastWithoutRun(_Record):
    """The last time that it needed no run: there was nothing to do, or it is a reminder."""

    folder = "without-run"
    last: TaskResult | None = None


class Pause(_Record):
    folder = "pause"
    paused: bool = False
    at: float = 0
    """When it was last paused or resumed."""


class Timer(_Record):
    """For a schedule that the daemon keeps."""

    folder = "timer"
    schedule: str | None = None
    served: float = 0
    """No time up to this one is still owed."""


class SeenFiles(_Record):
    """For `on_change`: the files that need no further run."""

    folder = "seen"
    watched: tuple[str, ...] = ()
    """The workspace, and then the patterns."""
    files: dict[str, tuple[int, int]] = {}  # noqa: RUF012
    """The size and the time of modification of each."""
    devices: dict[str, int] = {}  # noqa: RUF012
    at: float = 0
    told: tuple[str, ...] = ()
    """Those that the last attempt was for."""


def note_result(home: Home, result: TaskResult) -> None:
    short = result.model_copy(update={"reason": result.reason and result.reason[:1000]})
    if result.outcome == "failed":
        failures = (*Failures.read(home, result.task).failures, short)
        Failures(failures=failures[-_FAILURES_KEPT:]).write(home, result.task)
    else:
        LastWithoutRun(last=short).write(home, result.task)


def results(home: Home, name: str, runs: Sequence[RunSummary]) -> list[TaskResult]:
    """Those of these runs and those that had none, the newest first."""
    found = [*map(TaskResult.of, runs), *Failures.read(home, name).failures, LastWithoutRun.read(home, name).last]
    return sorted(filter(None, found), key=lambda result: -result.started)


def set_paused(home: Home, name: str, paused: bool) -> None:
    if Pause.read(home, name).paused != paused:
        Pause(paused=paused, at=time.time()).write(home, name)


def forget(home: Home, name: str) -> None:
    for kind in (Failures, LastWithoutRun, Pause, Timer, SeenFiles):
        kind.file(home, name).unlink(missing_ok=True)
