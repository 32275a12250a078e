"""How each task is doing, from its runs and its schedule. None of it is the model's account."""

import time
from collections.abc import Sequence
from itertools import takewhile

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError
from appliance.core.run import RunSummary
from appliance.core.tasks import TaskResult, TaskStatus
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
    status = TaskStatus(name=name, person=person_of(home, name))
    try:
        results, pause = state.results(home, name, runs, unsaved), state.Pause.read(home, name)
        ended = (result for result in results if result.outcome != "running")
        failures = len(list(takewhile(lambda result: result.outcome == "failed", ended)))
        status = status.model_copy(
            update={"last": next(iter(results), None), "failures": failures, "paused": pause.paused}
        )
        task = load_task(home, name)[0]
        status = status.model_copy(update=task.model_dump(include=_SHOWN))
        if task.on_calendar is None:
            return status.model_copy(update={"installed": daemon_stays})
        calendar, timer, keeper = Calendar(task.on_calendar), installed_timer(name), keeper_of(name, task)
        installed = keeper is not None and (daemon_stays or (keeper == "systemd" and not task.on_change))
        # A time that passed during the last run was skipped on purpose, since a task never overlaps itself.
        marks = [pause.at, state.Timer.read(home, name).served]
        marks.append(((keeper == "systemd" and timer) or find_task(home, name)).stat().st_mtime)
        marks += [result.started for result in results[:1]]
        marks += [time.time() if run.status == "running" else run.created + run.seconds for run in runs[:1]]
        due = [] if pause.paused else calendar.times(after=max(marks))
        found = {
            "next": None if pause.paused else next(iter(calendar.times()), None),
            "when": calendar.in_words(),
            "installed": installed,
            "missed": due[0] if due and due[0] < time.time() - _GRACE_SECONDS else None,
        }
        return status.model_copy(update=found)
    except (ApplianceError, OSError) as error:
        return status.model_copy(update={"problem": str(error)})
