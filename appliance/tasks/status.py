"""How each task is doing, from its runs and its schedule. None of it is the model's account."""

import time
from collections.abc import Sequence
from itertools import takewhile

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError
from appliance.core.run import RunSummary
from appliance.core.tasks import TaskResult, TaskStatus
from appliance.core.value import JsonObject
from appliance.tasks import state
from appliance.tasks.calendar import Calendar
from appliance.tasks.task_file import find_task, load_task, person_of
from appliance.tasks.timers import installed_timer, keeper_of

_GRACE_SECONDS = 900
"""A timer may fire a minute late, and the inputs come before the run."""
_SHOWN = {"on_calendar", "on_change", "timer", "prompt", "workspace", "mode", "reminder"}


def task_status(
    home: Home, name: str, runs: Sequence[RunSummary], unsaved: TaskResult | None, daemon_stays: bool
) -> TaskStatus:
    """A daemon that was started for one command keeps no schedule and watches no folder."""
    found: JsonObject = {"name": name, "person": person_of(home, name)}
    try:
        results, pause = state.results(home, name, runs, unsaved), state.Pause.read(home, name)
        ended = (result for result in results if result.outcome != "running")
        failures = len(list(takewhile(lambda result: result.outcome == "failed", ended)))
        found |= {"last": next(iter(results), None), "failures": failures, "paused": pause.paused}
        task = load_task(home, name)[0]
        found |= task.model_dump(include=_SHOWN)
        if task.on_calendar is None:
            return TaskStatus(**found, installed=daemon_stays)
        calendar, timer, keeper = Calendar(task.on_calendar), installed_timer(name), keeper_of(name, task)
        installed = keeper is not None and (daemon_stays or (keeper == "systemd" and not task.on_change))
        # A time that passed during the last run was skipped on purpose, since a task never overlaps itself.
        marks = [pause.at, state.Timer.read(home, name).served]
        marks.append(((keeper == "systemd" and timer) or find_task(home, name)).stat().st_mtime)
        marks += [result.started for result in results[:1]]
        marks += [time.time() if run.status == "running" else run.created + run.seconds for run in runs[:1]]
        if not pause.paused:
            found["next"] = next(iter(calendar.times()), None)
            due = calendar.times(after=max(marks))
            found["missed"] = due[0] if due and due[0] < time.time() - _GRACE_SECONDS else None
        return TaskStatus(**found, when=calendar.in_words(), installed=installed)
    except (ApplianceError, OSError) as error:
        return TaskStatus(**found, problem=str(error))
