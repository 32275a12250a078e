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
from tomlkit.exceptions import TOMLKitError

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, NotFoundError, UsageError
from appliance.core.formats.gitignore import is_valid
from appliance.core.formats.parsing import decode, parse_json, parse_toml, validate
from appliance.core.io.files import read_small, save
from appliance.core.run import Options, Schedule
from appliance.core.tasks import HostCommand, Input, NamedInput, Task
from appliance.core.value import JsonObject
from appliance.tasks import state

TERMS_HEADING = "# As proposed on"

_TERMS = re.compile(rf"\A{TERMS_HEADING} .*\n(# .*\n)*\n?".encode())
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
    content = _read(file)
    return parse_task(home, content, str(file)), version_of(name, content)


def task_if_sound(home: Home, name: str) -> Task | None:
    with suppress(ApplianceError):
        return load_task(home, name)[0]
    return None


def version_of(name: str, content: bytes) -> Schedule:
    fields = {"name": name, "text": decode(content, name), "digest": hashlib.sha256(content).hexdigest()}
    return validate(Schedule, fields, f"the task {name}")


def parse_task(home: Home, content: bytes, source: str) -> Task:
    fields = parse_toml(_Table, content, source).root
    if isinstance(named := fields.get("schema"), str) and "\0" not in named:
        schema = home.tasks / os.path.expanduser(named)
        fields["schema"] = parse_json(_Table, _read(schema), str(schema)).root
    try:
        json.dumps(fields.get("schema"), allow_nan=False)
    except (TypeError, ValueError):
        raise UsageError(f"{source}: `schema` holds a date or a number that JSON does not have; quote it") from None
    task = validate(Task, fields, source)
    if wrong := [pattern for pattern in task.on_change if not is_valid(pattern)]:
        raise UsageError(f"{source}: `on_change` has {wrong[0][:100]!r}, which is not a valid path pattern")
    return task


def _read(file: Path) -> bytes:
    try:
        return read_small(file)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def without_terms(content: bytes) -> bytes:
    """The terms that head a proposal would be untrue after an edit."""
    return _TERMS.sub(b"", content)


def edited(content: bytes, fields: JsonObject) -> bytes:
    """With these keys set, and the owner's comments kept."""
    try:
        document = tomlkit.parse(decode(without_terms(content), "the task"))
        document.update(fields)
        return tomlkit.dumps(document).encode()
    except UnicodeEncodeError:
        raise UsageError("the task holds text that is not valid Unicode") from None
    except TOMLKitError as error:
        raise UsageError(f"the task's file is not valid TOML: {error}") from None


def names_of(home: Home, person: str | None) -> list[str]:
    """That person's own tasks."""
    return [name for name in task_files(home) if person_of(home, name) == person]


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
        raise UsageError(f"there is already a task named {name}; change it with `appliance tasks edit {name}`")
    parse_task(home, content := edited(b"", fields), "the task")
    state.forget(home, name)
    save(file := home.tasks / f"{name}.toml", content)
    return file


def named_inputs(config: Config, person: str | None) -> dict[str, NamedInput]:
    """Those that this person's tasks may use."""
    return {name: each for name, each in config.tasks.inputs.items() if person is None or person in each.people}


def inputs_of(task: Task, config: Config) -> dict[str, Input]:
    named = named_inputs(config, task.person)
    if unknown := [name for name in task.use_inputs if name not in named]:
        whose = f" that lists {task.person} under `people`" if task.person else ""
        raise UsageError(f"config.toml has no [tasks.inputs.{unknown[0][:80]}]{whose}")
    return task.inputs | {name: named[name] for name in task.use_inputs}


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
