"""The task that a run proposes: made of the run's own rights, and told in plain words."""

import re
import time
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import tomlkit

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.formats.parsing import parse_toml, validate
from appliance.core.run import Settings
from appliance.core.tasks import Proposal, Task
from appliance.core.value import JsonObject
from appliance.tasks.calendar import in_words, read_calendar
from appliance.tasks.systemd import installed_timer
from appliance.tasks.task_file import load_task, task_files

MOST_TASKS = 1000

_INHERITED = {
    *("agent", "profile", "instructions", "tools", "protect", "writable", "folders", "env", "collections"),
    *("memory", "mcp", "person"),
}
_MODES = {
    "plan": "it changes nothing",
    "manual": "it asks before each change",
    "review": "its changes wait for a yes",
    "auto": "its changes are applied without asking",
}


def has_lasting_folder(settings: Settings) -> bool:
    """The box's copy of a laptop's folder is none: it is current only while the laptop asks."""
    return not (settings.scratch or settings.laptop)


def rights_of_run(settings: Settings, config: Config) -> JsonObject:
    """As the fields of a task. The model chooses none of them."""
    fields: JsonObject = {"mode": settings.mode}
    if has_lasting_folder(settings):
        fields["workspace"] = settings.workspace_name or str(settings.workspace)
    # Left out, the model follows the default when the owner changes that.
    if settings.model != (config.default_model or next(iter(config.models), None)):
        fields["model"] = settings.model
    for limit in ("max_steps", "max_seconds", "max_tokens"):
        if getattr(settings.limits, limit) != getattr(config.limits, limit):
            fields[limit] = getattr(settings.limits, limit)
    return fields | settings.model_dump(mode="json", include=_INHERITED, exclude_defaults=True)


def free_name(home: Home, wanted: str, run_id: str) -> str:
    """A run can change only a task that it proposed itself. Any other name that is taken gets a number."""
    plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9_.]+", "-", plain).strip("-_.")[:56] or "task"
    if len(taken := task_files(home)) >= MOST_TASKS:
        raise UsageError(f"there are {MOST_TASKS} tasks already, which is the limit")
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        if name not in taken and installed_timer(name) is None:
            return name
        with suppress(ApplianceError):
            task = load_task(home, name)[0]
            if task.proposed_by == run_id and not (task.inputs or task.on_failure or task.on_result):
                return name
    raise AssertionError


def task_text(fields: JsonObject) -> tuple[bytes, list[str]]:
    """The file, and its terms. They head the file, so that every view of the change shows them."""
    task = validate(Task, fields, "the task")
    told = terms(task, _next_times(task))
    head = [f"# As proposed on {in_words(time.time() // 60 * 60)}", *(f"# {_one_line(line)}" for line in told)]
    return "\n".join([*head, tomlkit.dumps(fields)]).encode(errors="replace"), told


def staged_proposals(home: Home, revisions: Mapping[str, bytes]) -> list[Proposal]:
    found = []
    for path, content in sorted(revisions.items()):
        if Path(path).parent == home.tasks.resolve():
            task = parse_toml(Task, content, path)
            times = _next_times(task)
            told = tuple(terms(task, times))
            found.append(Proposal(name=Path(path).stem, path=path, prompt=task.prompt, terms=told, next=tuple(times)))
    return found


def terms(task: Task, times: Sequence[float]) -> list[str]:
    lines = []
    if task.on_calendar and not times:
        lines.append("When: at once, since its time has passed.")
    elif len(times) == 1:
        lines.append(f"When: once, on {in_words(times[0])}.")
    elif times:
        lines.append(f"When: {', then '.join(map(in_words, times))}{', and so on' if len(times) > 2 else ''}.")
    if task.on_change:
        lines.append(f"When: files that match {', '.join(task.on_change)} have arrived or changed.")
    if task.reminder:
        return [*lines, "It is a reminder: its text is sent as it is, and no model is asked."]
    mode = task.mode or "review"
    lines += [f"Folder: {task.workspace or 'an empty one of its own'}.", f"Mode: {mode}, so {_MODES[mode]}."]
    if task.use_inputs:
        lines.append(f"It is given the output of: {', '.join(task.use_inputs)}.")
    if task.push_answer:
        lines.append("Its answer is sent as a notification.")
    return lines


def _next_times(task: Task) -> list[float]:
    return read_calendar(task.on_calendar, count=3).times if task.on_calendar else []


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
