"""A calendar's events and tasks, with dates as people write them."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

import icalendar

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.plain_text import decode_folded
from appliance.documents.reading import Reading

_LABELS = {
    "DTSTART": "Starts",
    "DTEND": "Ends",
    "DURATION": "Lasts",
    "DUE": "Due",
    "COMPLETED": "Done",
    "RRULE": "Repeats",
    "RDATE": "Also on",
    "EXDATE": "Except on",
    "RECURRENCE-ID": "In place of",
    "STATUS": "Status",
    "LOCATION": "Place",
    "ORGANIZER": "Organiser",
    "ATTENDEE": "With",
    "CATEGORIES": "Categories",
    "URL": "Link",
    "DESCRIPTION": "Notes",
}


def read_calendar(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    for calendar in calendars_in(content):
        for entry in calendar.walk():
            if entry.name in ("VEVENT", "VTODO", "VJOURNAL"):
                title = str(entry.get("SUMMARY") or "(no title)")
                composer.heading(1, title)
                composer.add("\n".join(_lines(entry)))
                if entry.errors or "ATTACH" in entry:
                    composer.leave_out(f"{title}: {'a line that is not valid' if entry.errors else 'its attachment'}")
                if zone := unknown_zone(entry):
                    composer.leave_out(f"{title}: its time in this box's zone, since the zone {zone} is not known")
    return composer.document()


def calendars_in(content: bytes) -> list[Any]:
    source = decode_folded(content)
    calendars = list(icalendar.Calendar.from_ical(source.encode(), multiple=True))
    if len(calendars) < len(re.findall("(?im)^BEGIN:VCALENDAR", source)):  # The library drops one with no end.
        raise UnreadableError("damaged", "it is cut short, with no END:VCALENDAR")
    for calendar in calendars:
        for event in calendar.subcomponents if str(calendar.get("METHOD")).upper() == "CANCEL" else ():
            event["STATUS"] = "CANCELLED"
    return calendars


def local(moment: datetime) -> datetime:
    """In the box's zone. A time with no zone is the same everywhere."""
    return moment.astimezone() if moment.tzinfo else moment


def _lines(entry: Any) -> Iterator[str]:
    invalid = {name for name, _ in entry.errors}
    start, end = (None if name in invalid else getattr(entry.get(name), "dt", None) for name in ("DTSTART", "DTEND"))
    for name, label in _LABELS.items():
        if name in entry and name not in invalid and not (name == "DTEND" and end and end == start):
            values = entry[name] if isinstance(entry[name], list) else [entry[name]]
            yield f"{label}: {', '.join(_spelt(value, name) for value in values)}"
    if isinstance(start, datetime) and "RRULE" in entry and start.utcoffset() != local(start).utcoffset():
        yield f"Its repeats keep to: {start:%A %H:%M} {start.tzinfo}"


def unknown_zone(entry: Any) -> str | None:
    start = entry.get("DTSTART")
    is_floating = not entry.errors and isinstance(moment := getattr(start, "dt", None), datetime) and not moment.tzinfo
    return start.params.get("TZID") if is_floating else None


def _spelt(value: Any, name: str) -> str:
    if name in ("RDATE", "EXDATE"):
        return ", ".join(_spelt(each, "") for each in value.dts)
    if isinstance(value, str):
        about = getattr(value, "params", {})
        answer = f"({about['PARTSTAT']})".lower() if "PARTSTAT" in about else ""
        return f"{about.get('CN', '')} {re.sub('(?i)^mailto:', '', value)} {answer}".strip()
    moment = getattr(value, "dt", None)
    if isinstance(moment, datetime):
        return f"{local(moment):%A %Y-%m-%d %H:%M %Z}".strip()
    if isinstance(moment, date):
        # An event of whole days is recorded as ending on the day after its last.
        return f"{moment - timedelta(days=1) if name == 'DTEND' else moment:%A %Y-%m-%d}"
    return str(moment) if moment is not None else str(value.to_ical().decode())
