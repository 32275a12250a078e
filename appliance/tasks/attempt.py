"""What one attempt at a task is made of, whether `tasks run` makes it or the daemon."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.errors import UsageError
from appliance.core.events import Event
from appliance.core.io import host_inputs
from appliance.core.run import Run
from appliance.core.tasks import CHANGED_FILE, PREVIOUS_FILE, Input, NamedInput, Task, TaskResult

_FIRST_PERIOD_SECONDS = 86_400
_MOST_NAMED = 30


def named_inputs(config: Config, person: str | None) -> dict[str, NamedInput]:
    """Those that this person's tasks may use."""
    return {name: each for name, each in config.tasks.inputs.items() if person is None or person in each.people}


def inputs_of(task: Task, config: Config) -> dict[str, Input]:
    named = named_inputs(config, task.person)
    if unknown := [name for name in task.use_inputs if name not in named]:
        whose = f" that lists {task.person} under `people`" if task.person else ""
        raise UsageError(f"config.toml has no [tasks.inputs.{unknown[0][:80]}]{whose}")
    return task.inputs | {name: named[name] for name in task.use_inputs}


def inputs_read_at(first: Event | None) -> float:
    """From the first event of the last finished run. What was logged while its inputs were read is not lost."""
    if first is None:
        return time.time() - _FIRST_PERIOD_SECONDS
    return first.settings.schedule.gathered if first.type == "asked" and first.settings.schedule else first.at


async def fill_inputs(
    home: Home, config: Config, task: Task, folder: Path, since: float, previous: Run | None, changed: Sequence[str]
) -> None:
    """Raises `host_inputs.NothingToDo`."""
    await host_inputs.gather(inputs_of(task, config), since, home.config, folder)
    # A task of this name may have been someone else's before.
    if previous and previous.person == task.person:
        told = previous.model_dump(mode="json", include={"answer", "data", "changes"})
        (folder / PREVIOUS_FILE).write_text(json.dumps(told | TaskResult.of(previous).model_dump(), indent=1))
    if changed:
        (folder / CHANGED_FILE).write_text(json.dumps(list(changed), indent=1, ensure_ascii=False), encoding="utf-8")


def prompt_for(task: Task, changed: Sequence[str]) -> str:
    """A stranger may have named the files, so each name is quoted."""
    if not changed:
        return task.prompt
    names = [f"- {json.dumps(path, ensure_ascii=False)}" for path in changed[:_MOST_NAMED]]
    if len(changed) > _MOST_NAMED:
        names.append(f"- and {len(changed) - _MOST_NAMED} more, all of which {CHANGED_FILE} lists")
    return "\n".join([task.prompt, "", "These files have arrived or changed:", *names])


def supersedes(home: Home, later: Run, older: Run) -> bool:
    """Whether the later run has dealt with every file that the waiting one is about."""
    if older.id == later.id or older.person != later.person:
        return False
    # A move is about its source: the later run may have chosen another place.
    unreviewed = {change.moved_from or change.path for change in older.staged}
    if not unreviewed <= {change.moved_from or change.path for change in later.changes}:
        return False
    return older.question is None or _started_for(home, older) <= _started_for(home, later)


def _started_for(home: Home, run: Run) -> set[str]:
    try:
        return set(json.loads((home.inputs / run.id / CHANGED_FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):  # Without `on_change`, an input may have this name.
        return set()
