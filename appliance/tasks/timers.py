"""The systemd timers of tasks: installing them, and who keeps a schedule that has none."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.tasks import Task
from appliance.tasks import systemd
from appliance.tasks.calendar import Calendar
from appliance.tasks.units import DAEMON, TASK_PREFIX, Target, serves, task_units


def installed_timer(name: str) -> Path | None:
    files = (folder / f"{TASK_PREFIX}{name}.timer" for folder in (systemd.user_folder(), systemd.SYSTEM_FOLDER))
    return next(filter(os.path.isfile, files), None)


def keeper_of(name: str, task: Task) -> Literal["systemd", "daemon"] | None:
    """Who starts it at its times. The daemon stands in for a timer that has an earlier schedule."""
    if task.timer == "daemon" or (timer := installed_timer(name)) is None:
        return None if task.timer == "systemd" else "daemon"
    with suppress(UsageError):
        (schedule, *_) = *re.findall(r"^OnCalendar=(.*)", timer.read_text(errors="replace"), re.MULTILINE), ""
        if Calendar(schedule).normal == Calendar(task.on_calendar or "").normal:
            return "systemd"
    return "daemon"


def units_of(target: Target, name: str, task: Task) -> dict[str, str]:
    """None for a task that wants no timer."""
    if task.on_calendar is None or task.timer == "daemon":
        return {}
    (calendar := Calendar(task.on_calendar)).coming()
    return task_units(target, name, calendar.normal)


def install(target: Target, units: Mapping[str, str]) -> list[str]:
    """Writes these units and starts their timers. Returns the names of those that changed."""
    folder = systemd.unit_folder(target)
    systemd.check_reachable(target)
    changed, timers = systemd.write_units(folder, units), [name for name in units if name.endswith(".timer")]
    try:
        systemd.systemctl(target.user, "daemon-reload")
        systemd.systemctl(target.user, "enable", "--now", *timers)
    except ApplianceError:
        for name in {*timers} & {*changed}:  # Its file alone would pass for a timer that keeps the task's times.
            (folder / name).unlink(missing_ok=True)
        raise
    return changed


def user_target(home: Home, name: str) -> Target:
    """For one task's timer, where a user's unit is the right kind."""
    target, service = systemd.find_target(None), f"{TASK_PREFIX}{name}.service"
    if any((systemd.SYSTEM_FOLDER / unit).exists() for unit in (DAEMON, service)):
        raise UsageError("this box has system units, which `sudo appliance tasks install --system USER` changes")
    present = filter(Path.exists, (systemd.user_folder() / unit for unit in (DAEMON, service)))
    if target.home.config.resolve() != home.config.resolve() or not all(
        serves(target, unit.read_text(errors="replace")) for unit in present
    ):
        raise UsageError("this user's units serve another home")
    return target


def remove(target: Target, name: str) -> None:
    units = systemd.stale_units(systemd.unit_folder(target), ())
    systemd.remove_units(target, [unit for unit in units if unit.stem == TASK_PREFIX + name])
