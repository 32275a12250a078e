"""A program for the reader's sandbox: the events of some calendars between two days, in the box's time zone.

Its arguments are the first and the last day, its input is a tar archive of calendars, and it prints JSON.
"""

import json
import sys
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import icalendar
import recurring_ical_events

from appliance.documents.formats.calendars import calendars_in, local, unknown_zone

_DAY = timedelta(days=1)
_LONGEST_TEXT = 200
_TIMING = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")

Occurrence = tuple[str, str, str, str]
"""Its start, its end, its title and its place. A time is `YYYY-MM-DD HH:MM`, and a whole day has only the date."""


def main() -> None:
    since, until = map(date.fromisoformat, sys.argv[1:])
    events, problems = set[Occurrence](), list[str]()
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                try:
                    skipped = _read(file.read(), since, until, events)
                except Exception as error:  # A stranger's file can fail anywhere in the libraries.
                    skipped = [str(error)]
                problems += [_line(f"{member.name.removeprefix('./')}: {cause}") for cause in skipped]
    json.dump({"events": sorted(events), "problems": problems}, sys.stdout)


def _read(content: bytes, since: date, until: date, found: set[Occurrence]) -> list[str]:
    """Add the file's events, and say which could not be worked out. One that is broken must not hide the others."""
    calendars = calendars_in(content)
    skipped = [] if calendars else ["it holds no calendar"]
    for series in (series for calendar in calendars for series in _each_series(calendar)):
        title = series.subcomponents[0].get("SUMMARY", "an event")
        if any(name in _TIMING for event in series.subcomponents for name, _ in event.errors):
            skipped.append(f"{title}: one of its dates or rules is not valid")
            continue
        try:
            for event in series.subcomponents:
                _end_with_the_day(event)
            # The library counts days in each event's own zone, which may be over a day from ours.
            near = recurring_ical_events.of(series).between(since - 2 * _DAY, until + 3 * _DAY)
            found.update(each for event in near if (each := _occurrence(event, since, until)))
        except Exception as error:
            skipped.append(f"{title}: {error}")
        if unknown := next(filter(None, map(unknown_zone, series.subcomponents)), None):
            skipped.append(f"{title}: its time zone {unknown} is unknown, so its time is given as written")
    return skipped


def _each_series(calendar: Any) -> Iterator[Any]:
    """A calendar for each event, with the changes to its single occurrences."""
    by_id = defaultdict(list)
    for event in calendar.walk("VEVENT"):
        by_id[str(event.get("UID") or id(event))].append(event)
    for events in by_id.values():
        series = icalendar.Calendar(calendar)
        series.subcomponents = events
        yield series


def _end_with_the_day(event: Any) -> None:
    """Some programs end a series of timed events with a bare date, and mean that day too."""
    start, rule = getattr(event.get("DTSTART"), "dt", None), event.get("RRULE")
    last = rule.get("UNTIL", [None])[0] if isinstance(rule, dict) else None
    if isinstance(start, datetime) and isinstance(last, date) and not isinstance(last, datetime):
        end = datetime.combine(last, time(23, 59, 59), start.tzinfo)
        rule["UNTIL"] = [end.astimezone(UTC) if start.tzinfo else end]


def _occurrence(event: Any, since: date, until: date) -> Occurrence | None:
    start, end = event["DTSTART"].dt, event["DTEND"].dt
    if isinstance(start, datetime):
        start, end = (local(each).replace(tzinfo=None) for each in (start, end))
        # What ends at midnight is not on the day that then begins.
        first, last = start.date(), max(start, end - timedelta(seconds=1)).date()
        times = f"{start:%Y-%m-%d %H:%M}", f"{end:%Y-%m-%d %H:%M}"
    else:
        first, last = start, max(start, end - _DAY)
        times = str(first), str(last)
    if last < since or first > until or str(event.get("STATUS", "")).upper() == "CANCELLED":
        return None
    return *times, _line(event.get("SUMMARY") or "(no title)"), _line(event.get("LOCATION") or "")


def _line(text: object) -> str:
    return " ".join(str(text).split())[:_LONGEST_TEXT].encode(errors="replace").decode()


if __name__ == "__main__":
    main()
