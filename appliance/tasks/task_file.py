"""Reading and writing `tasks/NAME.toml`."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tomlkit
from pydantic import RootModel

from appliance.core.config.home import Home
from appliance.core.errors import NotFoundError, UsageError
from appliance.core.formats.gitignore import is_valid
from appliance.core.formats.parsing import decode, parse_json, parse_toml, validate
from appliance.core.io.files import read_small, save
from appliance.core.run import Options, Schedule
from appliance.core.tasks import HostCommand, Task
from appliance.core.value import JsonObject

_Table = RootModel[JsonObject]
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def task_files(home: Home) -> dict[str, Path]:
    return {file.stem: file for file in sorted(home.tasks.glob("[!.]*.[Tt][Oo][Mm][Ll]")) if file.is_file()}


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(f"{name[:80]!r} cannot name a task; use up to 64 plain letters, digits, dots and dashes")


def find_task(home: Home, name: str) -> Path:
    # The daemon asks about every task in turn, so the usual spelling is tried before the folder is listed.
    if _NAME.fullmatch(name) and (usual := home.tasks / f"{name}.toml").is_file():
        return usual
    if (file := task_files(home).get(name)) is None:
        raise NotFoundError(f"there is no task {name[:80]!r}; `appliance tasks list` shows them")
    return file


def load_task(home: Home, name: str) -> tuple[Task, Schedule]:
    file = find_task(home, name)
    check_name(name)
    try:
        content = read_small(file)
        fields = parse_toml(_Table, content, str(file)).root
        if isinstance(named := fields.get("schema"), str) and "\0" not in named:
            schema = home.tasks / os.path.expanduser(named)
            fields["schema"] = parse_json(_Table, read_small(schema), str(schema)).root
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    try:
        json.dumps(fields.get("schema"), allow_nan=False)
    except (TypeError, ValueError):
        raise UsageError(f"{file}: `schema` holds a date or a number that JSON does not have; quote it") from None
    version = Schedule(name=name, text=decode(content, str(file)), digest=hashlib.sha256(content).hexdigest())
    return _checked(fields, str(file)), version


def _checked(fields: JsonObject, source: str) -> Task:
    task = validate(Task, fields, source)
    if wrong := [pattern for pattern in task.on_change if not is_valid(pattern)]:
        raise UsageError(f"{source}: `on_change` has {wrong[0][:100]!r}, which is not a valid path pattern")
    return task


def person_of(home: Home, name: str) -> str | None:
    """From a file that may be wrong elsewhere. One that cannot be read at all is the owner's to mend."""
    person = _loose_fields(home, name).get("person")
    return person if isinstance(person, str) else None


def _loose_fields(home: Home, name: str) -> JsonObject:
    with suppress(UsageError, OSError):
        return parse_toml(_Table, read_small(find_task(home, name)), name).root
    return {}


def failure_command(home: Home, name: str) -> str | None:
    """From a file that may be wrong elsewhere, since a slip in it is a failure to be told of too."""
    with suppress(UsageError):
        return validate(RootModel[HostCommand], _loose_fields(home, name).get("on_failure"), name).root
    return None


def write_task(home: Home, name: str, fields: JsonObject) -> Path:
    check_name(name)
    if name in task_files(home):
        raise UsageError(f"there is already a task named {name}; edit {find_task(home, name)}, or remove it first")
    _checked(fields, "the task")
    try:
        save(file := home.tasks / f"{name}.toml", tomlkit.dumps(fields).encode())
    except UnicodeEncodeError:
        raise UsageError("the task holds text that is not valid Unicode") from None
    return file


def run_options(task: Task) -> JsonObject:
    """The fields of the request that starts it."""
    passed_on = {*Options.model_fields, "agent", "workflow", "report", "person"}
    options = task.model_dump(include=passed_on, exclude_none=True)
    if task.workspace:
        options["workspace"] = os.path.expanduser(task.workspace)
    if task.outputs is not None or task.report:
        options["outputs"] = [*(task.outputs or ()), *filter(None, [task.report])]
    if task.verdicts:
        fields = {"summary": {"type": "string", "maxLength": 2000}, "verdict": {"enum": list(task.verdicts)}}
        options["schema"] = {"type": "object", "properties": fields, "required": list(fields)}
    return options | {"background": True}


def host_commands(home: Home) -> Iterator[str]:
    for name in task_files(home):
        try:
            task = load_task(home, name)[0]
        except UsageError:
            yield from filter(None, [failure_command(home, name)])
        else:
            yield from (each.command for each in task.inputs.values())
            yield from filter(None, (task.on_failure, task.on_result))
