"""The times that a task failed outside any run, as when an input did. The log of runs cannot hold those."""

from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.errors import StorageError
from appliance.core.formats.parsing import parse_json
from appliance.core.io.files import read_small, save
from appliance.core.tasks import TaskResult
from appliance.core.value import Value

_VERSION = 1
_KEPT = 100


class _Versioned(Value, extra="ignore"):
    version: int = _VERSION


class _Record(_Versioned):
    failures: tuple[TaskResult, ...]


def _file(home: Home, name: str) -> Path:
    return home.task_state / f"{name}.json"


def read_failures(home: Home, name: str) -> tuple[TaskResult, ...]:
    if not (file := _file(home, name)).exists():
        return ()
    if parse_json(_Versioned, content := read_small(file), str(file)).version > _VERSION:
        raise StorageError(f"{file} was written by a newer version of appliance; upgrade to read it")
    return parse_json(_Record, content, str(file)).failures


def note_failure(home: Home, result: TaskResult) -> None:
    short = result.model_copy(update={"reason": (result.reason or "")[:1000]})
    record = _Record(failures=(*read_failures(home, result.task), short)[-_KEPT:])
    save(_file(home, result.task), record.model_dump_json().encode())
