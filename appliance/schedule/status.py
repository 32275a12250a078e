"""How each task is doing, from its runs and its schedule. None of it is the model's account."""

import time
from collections.abc import Mapping, Sequence
from itertools import takewhile

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError
from appliance.core.run import RunSummary
from appliance.core.tasks import TaskResult, TaskStatus
from appliance.schedule.calendar import read_calendar
from appliance.schedule.failures import read_failures
from appliance.schedule.systemd import installed_timer
from appliance.schedule.task_file import find_task, load_task

_GRACE_SECONDS = 900
"""A timer may fire a minute late, and the inputs come before the run."""


def task_statuses(home: Home, history: Mapping[str, Sequence[RunSummary]]) -> list[TaskStatus]:
    return [_status(home, name, runs) for name, runs in history.items()]


def _status(home: Home, name: str, runs: Sequence[RunSummary]) -> TaskStatus:
    status = TaskStatus(name=name)
    try:
        results = sorted([*map(TaskResult.of, runs), *read_failures(home, name)], key=lambda result: -result.started)
        ended = (result for result in results if result.outcome != "running")
        failures = len(list(takewhile(lambda result: result.outcome == "failed", ended)))
        status = TaskStatus(name=name, last=next(iter(results), None), failures=failures)
        schedule = load_task(home, name)[0].on_calendar
        calendar, timer = read_calendar(schedule), installed_timer(name)
        # A time that passed during the last run was skipped on purpose, since a task never overlaps itself.
        marks = [(timer or find_task(home, name)).stat().st_mtime, *(result.started for result in results[:1])]
        marks += [time.time() if run.status == "running" else run.created + run.seconds for run in runs[:1]]
        due = read_calendar(schedule, after=max(marks)).times
        found = {
            "on_calendar": schedule,
            "next": next(iter(calendar.times), None),
            "installed": timer is not None and f"\nOnCalendar={calendar.normal}\n" in timer.read_text(errors="replace"),
            "missed": due[0] if due and due[0] < time.time() - _GRACE_SECONDS else None,
        }
        return status.model_copy(update=found)
    except (ApplianceError, OSError) as error:
        return status.model_copy(update={"problem": str(error)})
