import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from tests.box import until
from tests.scripted import call


def calendar(*events):
    body = "".join(f"BEGIN:VEVENT\n{event}\nEND:VEVENT\n" for event in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{body}END:VCALENDAR\n"


SWIMMING = calendar(
    "UID:s\nSUMMARY:Swimming\nDTSTART;TZID=America/New_York:20260302T120000\nDURATION:PT1H\nRRULE:FREQ=WEEKLY;COUNT=6\n"
    "EXDATE;TZID=America/New_York:20260316T120000",
    "UID:s\nSUMMARY:Swimming\nRECURRENCE-ID;TZID=America/New_York:20260323T120000\nDTSTART:20260324T080000Z",
    "UID:s\nRECURRENCE-ID;TZID=America/New_York:20260406T120000\nDTSTART:20260406T160000Z\nSTATUS:CANCELLED",
)
CHOIR = calendar(
    "UID:c\nSUMMARY:Choir\nLOCATION:Hall\nDTSTART:20200106T190000\nDTEND:20200106T203000\nRRULE:FREQ=WEEKLY"
)
TRIP = calendar("UID:t\nSUMMARY:Trip\nDTSTART;VALUE=DATE:20260301\nDTEND;VALUE=DATE:20260304")


def work_out(files, since, until):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    command = [sys.executable, "-m", "appliance.documents.occurrences", since, until]
    environment = os.environ | {"TZ": "Europe/Berlin"}
    return json.loads(subprocess.run(command, input=packed.getvalue(), capture_output=True, env=environment).stdout)


def agenda(box, since, until=None):
    box.run(call("agenda", since=since, until=until or since), "Done.")
    return box.model.results()[0]


def test_a_series_follows_its_exceptions_and_both_zones_summer_times():
    starts = [event[0] for event in work_out({"a.ics": SWIMMING}, "2026-03-01", "2026-04-30")["events"]]
    assert starts == ["2026-03-02 18:00", "2026-03-09 17:00", "2026-03-24 09:00", "2026-03-30 18:00"]


def test_an_event_is_on_the_day_that_it_is_in_the_boxs_zone():
    events = calendar(
        "UID:1\nSUMMARY:Early\nDTSTART:20260303T233000Z",
        "UID:2\nSUMMARY:Next day\nDTSTART:20260304T233000Z",
        "UID:3\nSUMMARY:Until midnight\nDTSTART:20260303T220000\nDTEND:20260304T000000",
    )
    found = work_out({"a.ics": events, "trip.ics": TRIP}, "2026-03-04", "2026-03-04")
    assert [event[2] for event in found["events"]] == ["Early"]


def test_what_is_broken_is_named_and_hides_nothing_else():
    mixed = calendar("UID:1\nSUMMARY:Odd\nDTSTART:soon", "UID:2\nSUMMARY:Tea\nDTSTART:20260302T160000")
    found = work_out({"mixed.ics": mixed, "junk.ics": "Hello"}, "2026-03-02", "2026-03-02")
    assert [event[2] for event in found["events"]] == ["Tea"]
    assert [problem.partition(":")[0] for problem in found["problems"]] == ["mixed.ics", "junk.ics"]


def test_the_workspace_and_a_collection_give_one_agenda(box, tmp_path):
    box.write({"choir.ics": CHOIR, "trip.ICS": TRIP}, tmp_path / "synced")
    box.write({"family/choir.ics": CHOIR, "tea.ics": calendar("SUMMARY:Tea\nDTSTART:20260302T160000")})
    box.configure(f'[embedding]\nmodel = "absent"\n[collections.synced]\npath = "{tmp_path}/synced"')
    until(lambda: [each.state for each in box.client.index(wait=5).collections] == ["current"])
    assert agenda(box, "2026-03-02").splitlines() == [
        "Sun 2026-03-01 all day until 2026-03-03: Trip",
        "Mon 2026-03-02 16:00: Tea",
        "Mon 2026-03-02 19:00 until 20:30: Choir (at Hall)",
    ]


def test_the_sandbox_has_the_boxs_zone(box, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    box.write({"swimming.ics": SWIMMING})
    assert agenda(box, "2026-03-03") == "Tue 2026-03-03 02:00 until 03:00: Swimming"


def test_a_hidden_calendar_stays_hidden(box):
    box.write({"choir.ics": CHOIR, "trip.ics": TRIP})
    box.configure('[permissions]\ndeny = ["read_file(choir.ics)"]')
    assert agenda(box, "2026-03-02") == "Sun 2026-03-01 all day until 2026-03-03: Trip"


@pytest.mark.parametrize("days", [("today", "today"), ("2026-03-02", "2026-03-01"), ("2020-01-01", "2026-01-01")])
def test_a_period_that_is_none_or_too_long_is_refused(box, days):
    box.write({"choir.ics": CHOIR})
    assert agenda(box, *days).startswith(("Error: Write both days", "Error: `until` must"))


def test_without_a_calendar_there_is_no_agenda(box):
    box.run("Done.")
    assert "agenda" not in [tool["function"]["name"] for tool in box.model.requests[-1]["tools"]]


def test_a_series_that_ends_with_a_bare_date_includes_that_day():
    weekly = "UID:u\nSUMMARY:Class\nDTSTART;TZID=America/New_York:20270104T093000\nRRULE:FREQ=WEEKLY;UNTIL=20270315"
    assert len(work_out({"a.ics": calendar(weekly)}, "2027-03-15", "2027-03-31")["events"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("indexed", [False, True])
def test_a_calendar_may_be_named_ical(box, tmp_path, indexed):
    box.write({"trip.ICAL": TRIP}, tmp_path / "calendars" if indexed else None)
    if indexed:
        box.configure(f'[collections.days]\npath = "{tmp_path / "calendars"}"\n[embedding]\nmodel = "absent"')
        box.client.index(wait=30)
    assert "Trip" in agenda(box, "2026-03-02")
