"""One date, in any spelling and any official language."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from functools import lru_cache

from appliance.tables import locales

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
_ONLY_WAY = "only way"

_LONGEST = 80
_YEARS = range(1700, 2200)
_YEARS_AHEAD = 15
"""A two-digit year further ahead than this is in the last century."""
_TIME = re.compile(
    r"(?:T|,? +(?:at |um |à |- )?)(\d{1,2}):(\d\d)(:\d\d(?:\.\d+)?)? ?([AaPp])?(?(4)\.? ?[Mm]\.?)"
    r" ?(Z|Uhr|[A-Z]{3,4}|(?:GMT|UTC)?[-+]\d\d(?::?\d\d)?)?$"
)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?")
_SERIAL_EPOCH = date(1899, 12, 30)
_SERIALS = range(20_000, 60_000)


def date_readings(text: str) -> set[date]:
    """Two for `03/04/2025`. A time of day is dropped."""
    return {date.fromisoformat(value[:10]) for value in usual_readings(text).values()}


def usual_readings(text: str) -> Mapping[str, str]:
    """28/01/26 starts with its year only where a whole column suggests so."""
    readings = parse_date(text)
    return {style: value for style, value in readings.items() if style != YEAR_FIRST} or readings


def parse_date(text: str) -> Mapping[str, str]:
    """As YYYY-MM-DD and any time of day, for each order of parts or language in which it can be read."""
    if len(text) > _LONGEST:
        return {}
    text = text.strip()
    time = _TIME.search(text.replace("\u202f", " ")) if ":" in text else None
    if not time:
        return _parse_day(text)
    hour, minute, seconds, half, zone = time.groups()
    hours = int(hour) % 12 + (12 if half in "Pp" else 0) if half else int(hour)
    offset = zone if zone and (zone == "Z" or zone[0] in "-+") else ""
    clock = f"{hours:02}:{minute}{seconds or ''}{offset}"
    return {style: f"{day} {clock}" for style, day in _parse_day(text[: time.start()]).items()}


def parse_numbered_date(text: str) -> Mapping[str, str]:
    """A date that looks like a number: 20260131, or a spreadsheet's count of days."""
    if re.fullmatch(r"\d{8}", text):
        return _valid({_ONLY_WAY: (text[:4], text[4:6], text[6:])})
    serial = re.fullmatch(r"(\d{5})(?:[.,](\d+))?", text)
    if not serial or int(serial[1]) not in _SERIALS:
        return {}
    day = str(_SERIAL_EPOCH + timedelta(days=int(serial[1])))
    minutes = min(round(float(f"0.{serial[2] or 0}") * 24 * 60), 24 * 60 - 1)
    return {_ONLY_WAY: f"{day} {minutes // 60:02}:{minutes % 60:02}" if minutes else day}


@lru_cache(maxsize=20_000)
def _parse_day(text: str) -> Mapping[str, str]:
    text = re.sub("[\u200e\u200f]", "", text)
    if numeric := _NUMERIC.fullmatch(text):
        first, separator, second, third = numeric.groups()
        if re.fullmatch(r"\d\d\. \d+\. \d\d?\.", text):  # Korea starts with the year, and Croatia ends with it.
            return _valid({DAY_FIRST: (third, second, first), YEAR_FIRST: (first, second, third)})
        return _from_numbers(first, second, third, dotted=separator == ".")
    tokens = locales.date_tokens(text)
    numbers = [token for token in tokens if token.isdecimal()]
    words = [token for token in tokens if not token.isdecimal()]
    if not words or len(words) > 6 or not all(len(number) in (1, 2, 4) for number in numbers):
        return {}
    if len(numbers) == 2:
        return _from_month_name(numbers, words)
    if len(numbers) == 3 and all(map(locales.is_date_filler, words)):
        first, second, third = numbers
        return _from_numbers(first, second, third, dotted="/" not in text and "-" not in text)
    return {}


def _from_numbers(first: str, second: str, third: str, dotted: bool) -> Mapping[str, str]:
    if len(first) == 4:
        return _valid({_ONLY_WAY: (first, second, third)})
    orders = {DAY_FIRST: (third, second, first), MONTH_FIRST: (third, first, second)}
    if dotted:  # With dots the day comes first, unless it cannot.
        return _valid({DAY_FIRST: orders[DAY_FIRST]}) or _valid(orders)
    if len(first) == len(third) == 2:
        orders[YEAR_FIRST] = (first, second, third)
    return _valid(orders)


def _from_month_name(numbers: list[str], words: list[str]) -> Mapping[str, str]:
    year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
    if len(year) == 1 or len(day) == 4:
        return {}
    # From the end, since a weekday comes first and may look like a month: `mar 3 feb 2026`.
    for at in reversed(range(len(words))):
        others = words[:at] + words[at + 1 :]
        is_weak = len(words[at]) < 3 and words[at].isascii() and len(words) > 1
        if not is_weak and (months := locales.months_named(words[at])) and all(map(locales.is_date_filler, others)):
            if others and locales.is_date_filler(words[at]) and at and locales.months_named(words[at - 1]):
                continue  # A weekday at the end, as in Turkish.
            return _valid({language: (year, str(month), day) for language, month in months.items()})
    return {}


def _valid(candidates: Mapping[str, tuple[str, str, str]]) -> Mapping[str, str]:
    readings = {}
    for style, (year, month, day) in candidates.items():
        try:
            found = date(_full_year(year), int(month), int(day))
        except ValueError:
            continue
        if found.year in _YEARS:
            readings[style] = str(found)
    return readings


def _full_year(year: str) -> int:
    if len(year) != 2:
        return int(year)
    in_this_century = 2000 + int(year)
    return in_this_century if in_this_century <= date.today().year + _YEARS_AHEAD else in_this_century - 100
