import asyncio
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from appliance.core.config.home import Home
from appliance.core.tasks import Task
from appliance.tasks import clock
from appliance.tasks.calendar import read_calendar
from appliance.tasks.spoken_times import as_calendar

BERLIN = ZoneInfo("Europe/Berlin")


def shown(schedule, after, count, zone=BERLIN):
    start = datetime.fromisoformat(after).replace(tzinfo=zone).timestamp()
    times = read_calendar(f"{schedule} {zone.key}", start, count).times
    return [f"{datetime.fromtimestamp(each, zone):%d %H:%M}" for each in times]


@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        ("02:30", "2027-03-27 00:00", ["27 02:30", "28 03:30", "29 02:30"]),
        ("02:00", "2027-03-27 12:00", ["28 03:00", "29 02:00"]),
        ("02:30", "2027-03-28 03:10", ["28 03:30", "29 02:30"]),
        ("02:30", "2027-03-28 03:30", ["29 02:30"]),
        ("2027-03-28 02:30", "2026-01-01 00:00", ["28 03:30"]),
        ("*:30", "2027-03-28 01:00", ["28 01:30", "28 03:30", "28 04:30"]),
        ("Mon 02:30", "2027-03-27 00:00", ["29 02:30"]),
        ("03:00", "2027-03-27 12:00", ["28 03:00", "29 03:00"]),
    ],
)
def test_a_time_that_the_clocks_jump_over_is_made_up_once(schedule, after, expected):
    assert shown(schedule, after, len(expected)) == expected


def test_clocks_that_jump_at_midnight_are_made_up_for_too():
    assert shown("daily", "2027-03-13 12:00", 2, ZoneInfo("America/Havana")) == ["14 01:00", "15 00:00"]


@pytest.mark.slow
def test_add_shows_the_made_up_night_in_the_boxes_own_zone(box):
    added = box.cli("tasks", "add", "night", "Hi", "--at", "02:30", env=box.environment | {"TZ": "Europe/Berlin"})
    assert "clocks go forward" in added.stderr and "at 03:30" in added.stderr


def test_the_daemon_starts_a_task_that_its_timer_passes_over_and_at_no_other_time(tmp_path, monkeypatch):
    now, started = [datetime(2027, 3, 20, tzinfo=BERLIN).timestamp()], []

    async def sleep_until(moment):
        now[0] = moment

    class Starter:
        async def start(self, name):
            started.append(f"{datetime.fromtimestamp(now[0], BERLIN):%F %H:%M}")
            if len(started) == 2:
                raise EOFError

    monkeypatch.setattr(clock, "_sleep_until", sleep_until)
    monkeypatch.setattr(clock.time, "time", lambda: now[0])
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (units := tmp_path / "systemd/user").mkdir(parents=True)
    (units / "appliance-task-t.timer").touch()
    task = Task(prompt="Look.", on_calendar="02:30 Europe/Berlin")
    with pytest.raises(EOFError):
        asyncio.run(clock.keep_time(Home(tmp_path, tmp_path), Starter(), "t", task))
    assert started == ["2027-03-28 03:30", "2028-03-26 03:30"]


@pytest.mark.parametrize(
    ("spoken", "normal"),
    [
        ("07:00", "*-*-* 07:00:00"),
        ("daily", "*-*-* 00:00:00"),
        ("daily 07:00", "*-*-* 07:00:00"),
        ("07:00 (daily)", "*-*-* 07:00:00"),
        ("Every day at 7am", "*-*-* 07:00:00"),
        ("every Friday at 12:30 pm", "Fri *-*-* 12:30:00"),
        ("weekdays at 12 am", "Mon..Fri *-*-* 00:00:00"),
        ("Mon,Wed 18:30", "Mon,Wed *-*-* 18:30:00"),
        ("0 7 * * *", "*-*-* 07:00:00"),
        ("*/15 8-17 * * 1-5", "Mon..Fri *-*-* 08..17:00/15:00"),
        ("0 9 * * 0", "Sun *-*-* 09:00:00"),
        ("every 10 minutes", "*-*-* *:00/10:00"),
        ("2030-05-17T09:00", "2030-05-17 09:00:00"),
        ("tomorrow at 9:00", "2030-01-01 09:00:00"),
        ("in 20 min", "2029-12-31 12:20:00 UTC"),
        ("+2h", "2029-12-31 14:00:00 UTC"),
    ],
)
def test_a_schedule_with_one_sure_meaning_is_taken(spoken, normal):
    assert read_calendar(as_calendar(spoken, datetime(2029, 12, 31, 12, tzinfo=UTC))).normal == normal


@pytest.mark.parametrize("spoken", ["0 7 1 * 1", "every 7 minutes", "tomorrow", "every morning", "in 2 months"])
def test_one_that_is_unsure_is_left_as_it_is(spoken):
    assert as_calendar(spoken, datetime(2029, 12, 31)) == spoken
