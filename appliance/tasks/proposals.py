"""The task that a run proposes: made of the run's own rights, and told in plain words."""

import re
import time
import unicodedata
import zlib
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from appliance.core.account import printable
from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import UsageError
from appliance.core.run import Settings
from appliance.core.tasks import Proposal, Task
from appliance.core.value import JsonObject
from appliance.tasks.calendar import Calendar, in_words
from appliance.tasks.task_file import TERMS_HEADING, edited, names_of, parse_task, person_of, task_files, task_if_sound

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
    if settings.model != config.usual_model:
        fields["model"] = settings.model
    for limit in ("max_steps", "max_seconds", "max_tokens"):
        if getattr(settings.limits, limit) != getattr(config.limits, limit):
            fields[limit] = getattr(settings.limits, limit)
    return fields | settings.model_dump(mode="json", include=_INHERITED, exclude_defaults=True)


def file_for(home: Home, wanted: str, person: str | None) -> Path:
    """That of the person's own task, or a free one. A name that someone else has gets a number."""
    plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
    stem, taken = re.sub(r"[^A-Za-z0-9_.]+", "-", plain).strip("-_.")[:56] or "task", task_files(home)
    if any(letter.isalnum() and not letter.isascii() for letter in unicodedata.normalize("NFKD", wanted)):
        # A unit's name holds only ASCII, and two names in another script must not become one.
        stem = f"{stem[:46]}-{zlib.crc32(' '.join(_letters(wanted)).encode()):08x}"
    own = _own_task(home, wanted, person) or _own_task(home, stem, person)
    if not own and len(taken) >= MOST_TASKS:
        raise UsageError(f"there are {MOST_TASKS} tasks already, which is the limit")
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    name = own or next(name for name in names if name not in taken or person_of(home, name) == person)
    return taken.get(name, home.tasks / f"{name}.toml")


def _own_task(home: Home, wanted: str, person: str | None) -> str | None:
    """In any letter case, and with any mark between its words."""
    alike = (name for name in names_of(home, person) if _letters(name) == _letters(wanted))
    return min(alike, key=lambda name: name != wanted, default=None)


def _letters(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def with_terms(home: Home, earlier: bytes | None, fields: JsonObject) -> bytes:
    """The file with these keys set. Its terms head it, so that every view of the change shows them."""
    task = parse_task(home, content := edited(earlier or b"", fields), "the task")
    head = [f"{TERMS_HEADING} {in_words(time.time() // 60 * 60)}", *(f"# {printable(line)}" for line in terms(task))]
    return "\n".join([*head, "", ""]).encode() + content


def staged_proposals(home: Home, revisions: Mapping[str, bytes | None]) -> list[Proposal]:
    found = []
    for path, content in sorted(revisions.items()):
        if (file := Path(path)).parent != home.tasks.resolve():
            continue
        task = task_if_sound(home, file.stem) if content is None else parse_task(home, content, path)
        fields: JsonObject = {"prompt": "", "terms": (), "next": ()}
        if task:
            fields["prompt"] = task.prompt
            with suppress(UsageError):  # A task whose schedule is wrong can still be removed.
                when = task.on_calendar and Calendar(task.on_calendar).in_words()
                fields |= {"when": when, "terms": terms(task), "next": _next_times(task)}
        if task and content and not (task.reminder or task.outputs or task.report or task.mode == "plan"):
            fields["applies_itself"] = task.mode == "auto"
        action = "remove" if content is None else "change" if file.exists() else "add"
        found.append(Proposal.model_validate({"name": file.stem, "path": path, "action": action} | fields))
    return found


def terms(task: Task) -> list[str]:
    lines, times = [], _next_times(task)
    if task.on_calendar and not times:
        lines.append("When: at once, since its time has passed.")
    elif len(times) == 1:
        lines.append(f"When: once, on {in_words(times[0])}.")
    elif task.on_calendar:
        lines.append(f"When: {Calendar(task.on_calendar).in_words()}. Next: {', then '.join(map(in_words, times))}.")
    if task.on_change:
        lines.append(f"When: files that match {', '.join(task.on_change)} have arrived or changed.")
    if task.reminder:
        return [*lines, "It is a reminder: its text is sent as it is, and no model is asked."]
    mode = task.mode or "review"
    lines += [f"Folder: {task.workspace or 'an empty one of its own'}.", f"Mode: {mode}, so {_MODES[mode]}."]
    if task.outputs or task.report:
        applied = ", ".join(filter(None, (*(task.outputs or ()), task.report)))
        lines[-1] = f"Applied without asking: {applied}. Any other change waits for a yes."
    if task.inputs or task.use_inputs:
        lines.append(f"It is given the output of: {', '.join((*task.inputs, *task.use_inputs))}.")
    if task.push_answer:
        lines.append("Its answer is sent as a notification.")
    return lines


def _next_times(task: Task) -> list[float]:
    return Calendar(task.on_calendar).times(3) if task.on_calendar else []
