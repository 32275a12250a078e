"""The daemon's clock, which starts a task at each time that no timer serves."""

import asyncio
import logging
import time
from contextlib import suppress

from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, UsageError
from appliance.core.tasks import Task
from appliance.tasks import state
from appliance.tasks.calendar import Calendar
from appliance.tasks.runner import Runner
from appliance.tasks.task_file import find_task
from appliance.tasks.timers import keeper_of

log = logging.getLogger(__name__)

SPENT_DAYS = 7
"""A proposed task whose last time has passed is listed for this long, and then deleted."""
_LONGEST_SLEEP = 30
"""Sleep does not count while the box is suspended, and knows nothing of the clock being set."""


async def keep_time(home: Home, runner: Runner, name: str, task: Task) -> None:
    """All the times that passed while the box was off are made up by one run."""
    try:
        calendar = Calendar(task.on_calendar or "")
    except UsageError as error:
        log.warning("task %s no longer starts by itself: %s", name, error)
        return
    served = _last_served(home, name, task, calendar) if keeper_of(name, task) == "daemon" else time.time()
    while upcoming := next(calendar.moments(served), None):
        moment, made_up = upcoming
        await _sleep_until(moment)
        keeper, pause = keeper_of(name, task), state.Pause.read(home, name)
        if (keeper == "daemon" or (keeper and made_up)) and not pause.paused and pause.at <= moment:
            with suppress(ConflictError):
                await runner.start(name)
        served = time.time()
        if keeper == "daemon":
            # After the start: a crash in between repeats a reminder, where the other order would lose it.
            with suppress(OSError):  # A full disk must not repeat it.
                state.Timer(schedule=task.on_calendar, served=served).write(home, name)
    if task.proposed_by and not task.on_change:
        await _sleep_until(served + SPENT_DAYS * 86_400)
        find_task(home, name).unlink()


def _last_served(home: Home, name: str, task: Task, calendar: Calendar) -> float:
    timer, served = state.Timer.read(home, name), time.time()
    # A mark in the future was made while the clock was wrong.
    if timer.schedule == task.on_calendar and timer.served < served + 86_400:
        return timer.served
    # A last time that passed before the daemon saw the task is still owed, unless it was past when it was written.
    # Only a time that is yet to come can be proposed, and the file may be written long after, at the person's yes.
    if not calendar.times(after=served):
        served = 0 if task.proposed_by else find_task(home, name).stat().st_mtime - 1
    state.Timer(schedule=task.on_calendar, served=served).write(home, name)
    return served


async def _sleep_until(moment: float) -> None:
    while (left := moment - time.time()) > 0:
        await asyncio.sleep(min(left, _LONGEST_SLEEP))
