"""Schedules. systemd reads them for us, so what we show is what it will do."""

import os
import re
import shutil
import subprocess
import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from appliance.core.errors import ApplianceError, UsageError

_TIME = re.compile(r"^ *(Next elapse|Iter\w*\.? #\d+|\(in UTC\)): \w+ (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)", re.MULTILINE)
_WEEK = 7 * 86_400
_YEAR = 53 * _WEEK
_YEARS_SEARCHED = 10


@dataclass(frozen=True)
class Calendar:
    normal: str
    """As systemd writes it, and so safe in a unit file."""
    times: list[float]


def read_calendar(schedule: str, after: float | None = None, count: int = 1) -> Calendar:
    """With the times that are made up for on a night when the clocks go forward."""
    after = time.time() if after is None else after
    calendar = _ask_systemd(schedule, after, count)
    until = calendar.times[-1] if len(calendar.times) == count else after + _YEARS_SEARCHED * _YEAR
    return Calendar(calendar.normal, sorted([*calendar.times, *made_up_times(calendar.normal, after, until)])[:count])


def coming(schedule: str, count: int = 1) -> Calendar:
    if not (calendar := read_calendar(schedule, count=count)).times:
        raise UsageError(f"the schedule {schedule[:100]!r} never comes again")
    return calendar


def made_up_times(normal: str, after: float, until: float | None = None) -> list[float]:
    """systemd passes over 02:30 on the night that has none. It is made up at 03:30, unless 03:00 to 04:00 has a run.

    By default this looks a year ahead.
    """
    on_the_wall, zone = _split_zone(normal)
    found = []
    for jump, offset, length in _jumps_forward(zone, after - 86_400, until or after + _YEAR):
        # UTC has no jumps, so there the schedule gives every time that a wall clock should show.
        shown = _ask_systemd(f"{on_the_wall} UTC", jump + offset - 1, 1).times
        if shown and after < (late := shown[0] - offset) < jump + length:
            following = _ask_systemd(normal, jump - 1, 1).times
            if not following or following[0] >= jump + length:
                found.append(late)
    return found


def in_words(moment: float) -> str:
    local = datetime.fromtimestamp(moment)
    return f"{local:%A} {local.day} {local:%B %Y at %H:%M}" + (f":{local:%S}" if local.second else "")


def _split_zone(normal: str) -> tuple[str, ZoneInfo | None]:
    """None is the box's own zone."""
    rest, _, last = normal.rpartition(" ")
    if not last[:1].isalpha():
        return normal, None
    try:
        return rest, ZoneInfo(last)
    except ZoneInfoNotFoundError:  # An abbreviation such as CEST, which has one offset all year.
        return rest, ZoneInfo("UTC")


def _jumps_forward(zone: ZoneInfo | None, start: float, end: float) -> Iterator[tuple[int, int, int]]:
    """When the clocks jump, their offset from UTC until then, and the length of the jump."""
    offset_at = partial(_offset, zone)
    for week in range(int(start), int(end), _WEEK):
        before, later = offset_at(week), offset_at(week + _WEEK)
        if later > before:
            jump = week + bisect_left(range(week, week + _WEEK), later, key=offset_at)
            if jump <= end:
                yield jump, before, later - before


def _offset(zone: ZoneInfo | None, moment: int) -> int:
    offset = datetime.fromtimestamp(moment, UTC).astimezone(zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def _ask_systemd(schedule: str, after: float, count: int) -> Calendar:
    if (program := shutil.which("systemd-analyze")) is None:
        raise ApplianceError("schedules need systemd, and there is no systemd-analyze here")
    options = [f"--iterations={count}", f"--base-time=@{int(after)}"]
    command = [program, "calendar", *options, "--", " ".join(schedule.split())]
    environment = os.environ | {"LC_ALL": "C", "SYSTEMD_COLORS": "0"}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    if not (normal := re.search(r"^ *Normalized form: (.+)$", done.stdout, re.MULTILINE)) or done.returncode:
        raise UsageError(f"{schedule[:100]!r} is not a schedule; write it as in `daily`, `03:30` or `Mon *-*-* 06:00`")
    found = _TIME.findall(done.stdout)
    # Outside UTC each time is given twice, and the local spelling is ambiguous when the clocks go back.
    in_utc = [text for label, text in found if "UTC" in label] or [text for _, text in found]
    return Calendar(
        normal[1].strip(), [datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() for text in in_utc]
    )
