"""The ways in which a model writes a schedule that have one sure meaning, turned into systemd's. Pure."""

import re
from datetime import UTC, datetime, timedelta

_DAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_UNIT = r"(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)"
_CRON_FIELD = r"(\*|\*/\d+|\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)"
_WORDS = {
    r"^(\d{4}-\d\d-\d\d)t(?=\d)": r"\1 ",
    r"(?<=\d)z$": " UTC",
    r"\b(?:every|each) (?:day|morning)\b|\bdaily\b(?=.*\d)|(?<=\d) \(?daily\b": "",
    r"\b(?:every |each )?weekdays?\b": "Mon..Fri",
    r"\b(?:every |each )?weekends?\b": "Sat,Sun",
    r"\b(?:every |each |weekly )?(?:on )?(mon|tues|wednes|thurs|fri|satur|sun)days?\b": r"\1day",
    r"\b(?:every|each|weekly) (?=mon\b|tue|wed|thu|fri|sat|sun)": "",
    r"\bat\b|,(?= \d)|[()]": "",
}


def as_calendar(spoken: str, now: datetime) -> str:
    """What is not understood is left for systemd to take or refuse. `now` is the box's local time."""
    text = " ".join(spoken.split())
    if delay := re.fullmatch(rf"(?:in |(?:now ?)?\+ ?)?(\d{{1,4}}) ?{_UNIT}", text, re.IGNORECASE):
        # In UTC, since the clocks may change meanwhile.
        return f"{now.astimezone(UTC) + timedelta(**{_UNITS[delay[2][0].lower()]: int(delay[1])}):%F %T} UTC"
    if cron := re.fullmatch(" ".join([_CRON_FIELD] * 5), text):
        return _from_cron(*cron.groups()) or text
    if period := re.fullmatch(r"every (?:(\d{1,2}) ?)?(min|minute|hour)s?", text, re.IGNORECASE):
        step, hourly = int(period[1] or 1), period[2].lower() == "hour"
        if step and (24 if hourly else 60) % step == 0:
            return f"0/{step}:00" if hourly else f"*:0/{step}"
    for pattern, replacement in _WORDS.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    text = re.sub(r"(?<![\w:.])(1[0-2]|0?[1-9])(:\d\d)? ?([ap])m\b", _on_24_hours, text, flags=re.IGNORECASE)
    text = re.sub(r"(?<![\w:.,*])\d\d?:\d\d(?:(?:, ?| and | )(?:[01]?\d|2[0-3]):\d\d)+$", _as_hours, text)
    if re.search(r"\d:\d\d", text):
        for word, days in (("today", 0), ("tomorrow", 1)):
            if re.search(rf"\b{word}\b", text, re.IGNORECASE):
                text = f"{now + timedelta(days=days):%F} " + re.sub(word, "", text, flags=re.IGNORECASE)
    # With no date, a time that is meant once would repeat.
    text = re.sub(r"(\d{4}-\d\d-\d\d.*) once\b", r"\1", text, flags=re.IGNORECASE)
    return " ".join(text.split()) or spoken


def _as_hours(found: re.Match[str]) -> str:
    """systemd reads `07:00,19:00` as 07:00 and 07:19. It has no spelling for times whose minutes differ."""
    times = re.findall(r"(\d+):(\d+)", found[0])
    if len({minute for _, minute in times}) > 1:
        return found[0].replace(",", " ")
    return f"{','.join(hour for hour, _ in times)}:{times[0][1]}"


def _on_24_hours(found: re.Match[str]) -> str:
    hour = int(found[1]) % 12 + (12 if found[3].lower() == "p" else 0)
    return f"{hour:02}{found[2] or ':00'}"


def _from_cron(minute: str, hour: str, day: str, month: str, weekday: str) -> str | None:
    # Given both, cron runs on either, and systemd only when both hold.
    if weekday != "*" and (day != "*" or not re.fullmatch(r"[0-7]([,-][0-7])*", weekday)):
        return None
    days: list[str] = []
    for part in weekday.split(",") if weekday != "*" else ():
        days += _DAYS[int(part[0]) : int(part[-1]) + 1]
    if weekday != "*" and not days:
        return None
    minute, hour = (field.replace("*/", "0/").replace("-", "..") for field in (minute, hour))
    day, month = (field.replace("*/", "1/").replace("-", "..") for field in (day, month))
    return f"{','.join(days)} *-{month}-{day} {hour}:{minute}".strip()
