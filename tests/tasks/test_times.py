import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from appliance.core.errors import UsageError
from appliance.tasks import systemd
from appliance.tasks.calendar import Calendar
from appliance.tasks.spoken_times import as_calendar
from tests.box import until

BERLIN = ZoneInfo("Europe/Berlin")


def shown(schedule, after, count, zone=BERLIN):
    start = datetime.fromisoformat(after).replace(tzinfo=zone).timestamp()
    times = Calendar(f"{schedule} {zone.key}").times(count, start)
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


@pytest.fixture
def zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_zone
    monkeypatch.undo()
    time.tzset()


def test_times_are_right_outside_utc(zone):
    zone("UTC-3")
    assert Calendar("03:00").times(2, after=86_400 + 3600) == [2 * 86_400, 3 * 86_400]


def test_the_daemon_starts_a_task_that_its_timer_passes_over(box, zone):
    assert box.client
    jump = datetime.now(UTC) + timedelta(seconds=4)
    day, schedule = jump.timetuple().tm_yday - 1, f"{jump + timedelta(seconds=1):%T}"
    zone(f"AAA0BBB,{day}/{jump:%T},{(day + 100) % 365}")
    box.write({"appliance-task-t.timer": f"OnCalendar={schedule}"}, systemd.user_folder())
    box.write({"t.toml": f'prompt = "Up."\nreminder = true\non_calendar = "{schedule}"'}, box.home.tasks)
    assert [message.body for message in until(box.client.notifications)] == ["Up."]


SCHEDULES = {
    "daily": "Every day at 00:00",
    "Mon 6:30": "Every Monday at 06:30",
    "Mon-Fri 07,19:00": "Every Monday to Friday at 07:00 and 19:00",
    "Sat,Sun *:0/15": "Every Saturday, Sunday, every 15 minutes from 00:00 to 23:45",
    "8..17:00": "Every day, every hour from 08:00 to 17:00",
    "quarterly": "On day 1 of the month in January, April, July, October at 00:00",
    "*-02~01 12:00": "On day 1 from the end of the month in February at 12:00",
    "07:00 Asia/Tokyo": "Every day at 07:00 (Asia/Tokyo time)",
    "2090-05-17 09:00": "Once, on Wednesday 17 May 2090 at 09:00",
}


@pytest.mark.parametrize(("schedule", "words"), SCHEDULES.items())
def test_a_schedule_is_told_in_plain_words(schedule, words):
    assert Calendar(schedule).in_words() == words


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_systemd_finds_the_same_times_in_the_unit_that_we_write(schedule, zone):
    zone("UTC")
    calendar, start = Calendar(schedule), 1_900_000_000
    command = ["systemd-analyze", "calendar", "--iterations=9", f"--base-time=@{start}", calendar.normal]
    theirs = re.findall(r": \w+ (\S+ \S+) UTC", subprocess.check_output(command, text=True))
    assert theirs == [f"{datetime.fromtimestamp(each):%F %T}" for each in calendar.times(9, start)]


@pytest.mark.parametrize(
    "schedule", ["", "25:61", "07:00 Europe", "07:00 " + "x" * 300, "daily\nExecStart=x", "1:1 a\0"]
)
def test_what_is_no_schedule_is_refused(schedule):
    with pytest.raises(UsageError, match="not a schedule"):
        Calendar(schedule)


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
        ("*/15 8-17 * * 1-5", "Mon..Fri *-*-* 08..17:00,15,30,45:00"),
        ("0 9 * * 0", "Sun *-*-* 09:00:00"),
        ("every 10 minutes", "*-*-* *:00,10,20,30,40,50:00"),
        ("2030-05-17T09:00", "2030-05-17 09:00:00"),
        ("tomorrow at 9:00", "2030-01-01 09:00:00"),
        ("tomorrow 9:00 (once)", "2030-01-01 09:00:00"),
        ("07:00,19:00", "*-*-* 07,19:00:00"),
        ("Mon 7:30am and 7:30pm", "Mon *-*-* 07,19:30:00"),
        ("*-*-* 07:00,30:00", "*-*-* 07:00,30:00"),
        ("in 20 min", "2029-12-31 12:20:00 UTC"),
        ("+2h", "2029-12-31 14:00:00 UTC"),
    ],
)
def test_a_schedule_with_one_sure_meaning_is_taken(spoken, normal):
    assert Calendar(as_calendar(spoken, datetime(2029, 12, 31, 12, tzinfo=UTC))).normal == normal


@pytest.mark.parametrize("spoken", ["0 7 1 * 1", "every 7 minutes", "tomorrow", "every morning", "in 2 months"])
def test_one_that_is_unsure_is_left_as_it_is(spoken):
    assert as_calendar(spoken, datetime(2029, 12, 31)) == spoken


@pytest.mark.parametrize("spoken", ["13:05 pm", "Mon 18:30 once", "07:00,19:30"])
def test_one_that_would_run_at_other_times_than_are_meant_is_refused(spoken):
    with pytest.raises(UsageError):
        Calendar(as_calendar(spoken, datetime(2029, 12, 31)))
