"""Keeping one task's schedule in the daemon."""

import asyncio
import time
from contextlib import suppress

from appliance.core.config.home import Home
from appliance.core.errors import ConflictError
from appliance.core.tasks import Task
from appliance.tasks import state
from appliance.tasks.calendar import made_up_times, read_calendar
from appliance.tasks.starter import Starter
from appliance.tasks.systemd import installed_timer
from appliance.tasks.task_file import find_task

SPENT_DAYS = 7
"""A proposed task whose last time has passed is listed for this long, and then deleted."""
_LONGEST_SLEEP = 30
"""Sleep does not count while the box is suspended, and knows nothing of the clock being set."""
_YEAR = 365 * 86_400


async def keep_time(home: Home, starter: Starter, name: str, task: Task) -> None:
    assert task.on_calendar
    if task.timer == "daemon":
        await _serve_every_time(home, starter, name, task, task.on_calendar)
    else:
        await _serve_skipped_times(home, starter, name, task.on_calendar)


async def _serve_every_time(home: Home, starter: Starter, name: str, task: Task, schedule: str) -> None:
    """All the times that passed while the box was off are made up by one run."""
    timer = state.Timer.read(home, name)
    # A mark in the future was made while the clock was wrong.
    if timer.schedule != schedule or timer.served > time.time() + 86_400:
        timer = state.Timer(schedule=schedule, served=await asyncio.to_thread(_first_mark, home, name, task, schedule))
        timer.write(home, name)
    while times := (await asyncio.to_thread(read_calendar, schedule, timer.served)).times:
        await _sleep_until(times[0])
        pause = state.Pause.read(home, name)
        if not pause.paused and pause.at <= times[0]:
            with suppress(ConflictError):
                await starter.start(name)
        # After the start: a crash in between repeats a reminder, where the other order would lose it.
        timer = state.Timer(schedule=schedule, served=time.time())
        timer.write(home, name)
    if task.proposed_by and not task.on_change:
        await _sleep_until(timer.served + SPENT_DAYS * 86_400)
        find_task(home, name).unlink()
        state.forget(home, name)


def _first_mark(home: Home, name: str, task: Task, schedule: str) -> float:
    """A last time that passed before the daemon saw the task is still owed, unless it was past when it was written."""
    if read_calendar(schedule, now := time.time()).times:
        return now
    # Only a time that is yet to come can be proposed, and the file may be written long after, at the person's yes.
    return 0 if task.proposed_by else find_task(home, name).stat().st_mtime - 1


async def _serve_skipped_times(home: Home, starter: Starter, name: str, schedule: str) -> None:
    """The task's own timer serves all the others."""
    normal = (await asyncio.to_thread(read_calendar, schedule)).normal
    while True:
        now = time.time()
        times = await asyncio.to_thread(made_up_times, normal, now)
        await _sleep_until(times[0] if times else now + _YEAR)
        if times and installed_timer(name) and not state.Pause.read(home, name).paused:
            with suppress(ConflictError):
                await starter.start(name)


async def _sleep_until(moment: float) -> None:
    while (left := moment - time.time()) > 0:
        await asyncio.sleep(min(left, _LONGEST_SLEEP))
