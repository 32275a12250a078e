"""Schedules in systemd's syntax: their times, and what they say in plain words."""

import time
from calendar import day_name, month_name
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from itertools import groupby, islice, pairwise

from oncalendar import RANGES, BaseIterator, Field, OnCalendarError, parse_tz

from appliance.core.errors import UsageError

_LONGEST_JUMP = 7200
_MOST_NAMED = 4


class Calendar:
    def __init__(self, schedule: str) -> None:
        *words, last = schedule.split() or [""]
        try:
            self._zone = parse_tz("UTC" if last == "utc" else last) if words else None
            self._expression = " ".join(words if self._zone else [*words, last])
            self._fields = BaseIterator(self._expression, datetime.min)
        except (OnCalendarError, OSError, ValueError):
            raise UsageError(
                f"{schedule[:100]!r} is not a schedule; write it as in `daily`, `03:30` or `Mon *-*-* 06:00`"
            ) from None

    @property
    def normal(self) -> str:
        """One spelling for each schedule. It is made from numbers, and so is safe in a unit file."""
        fields = self._fields
        weekdays = _spelt(fields.weekdays, Field.DOW, lambda day: day_name[day][:3]).strip("*")
        days = f"{'~' if fields.any_reverse_day else '-'}{_spelt({abs(day) for day in fields.days}, Field.DAY)}"
        date = f"{_spelt(fields.years, Field.YEAR)}-{_spelt(fields.months, Field.MONTH)}{days}"
        clock = map(_spelt, (fields.hours, fields.minutes, fields.seconds), (Field.HOUR, Field.MINUTE, Field.SECOND))
        return " ".join(filter(None, (weekdays, date, ":".join(clock), self._zone.key if self._zone else "")))

    def times(self, count: int = 1, after: float | None = None) -> list[float]:
        return [moment for moment, _ in islice(self.moments(time.time() if after is None else after), count)]

    def coming(self, count: int = 1) -> list[float]:
        if not (times := self.times(count)):
            raise UsageError(f"the schedule {self._expression[:100]!r} never comes again")
        return times

    def moments(self, after: float) -> Iterator[tuple[float, bool]]:
        """Each time, and whether it is made up for one that the clocks jump over.

        systemd passes over 02:30 on the night that has none. It is made up at 03:30, unless 03:00 to 04:00 has a run.
        """
        start, margin = self._shown(after), timedelta(seconds=_LONGEST_JUMP)
        if start - self._shown(after - _LONGEST_JUMP) > margin:
            start -= 2 * margin
        late, jump = 0.0, timedelta()
        for shown in BaseIterator(self._expression, start):
            moment = self._moment(shown)
            if not self._exists(shown):
                late, jump = late or moment, self._shown(moment) - shown
                continue
            if late > after and self._exists(shown - jump):
                yield late, True
            late = 0
            if moment > after:
                yield moment, False
        if late > after:
            yield late, True

    def in_words(self) -> str:
        """As in "Every Monday at 07:00"."""
        if len(ever := self.times(2, after=0)) == 1:
            return f"Once, on {in_words(ever[0])}"
        fields, parts = self._fields, []
        if len(fields.weekdays) < len(RANGES[Field.DOW]):
            parts.append(f"every {_listed(fields.weekdays, day_name.__getitem__)}")
        if fields.any_reverse_day:
            parts.append(f"on day {_listed({-day for day in fields.days})} from the end of the month")
        elif len(fields.days) < len(RANGES[Field.DAY]):
            parts.append(f"on day {_listed(fields.days)} of the month")
        parts = parts or ["every day"]
        if len(fields.months) < len(RANGES[Field.MONTH]):
            parts.append(f"in {_listed(fields.months, month_name.__getitem__)}")
        if len(fields.years) < len(RANGES[Field.YEAR]):
            parts.append(f"in {_listed(fields.years)}")
        text = " ".join(parts) + self._times_of_day() + (f" ({self._zone.key} time)" if self._zone else "")
        return text[0].upper() + text[1:]

    def _times_of_day(self) -> str:
        fields = self._fields
        times = sorted(3600 * h + 60 * m + s for h in fields.hours for m in fields.minutes for s in fields.seconds)
        if len(times) <= _MOST_NAMED:
            return f" at {' and '.join(map(_on_the_clock, times))}"
        span = f"from {_on_the_clock(times[0])} to {_on_the_clock(times[-1])}"
        step, *others = {later - earlier for earlier, later in pairwise(times)}
        if others:
            return f", {len(times)} times {span}"
        size, unit = next(each for each in ((3600, "hour"), (60, "minute"), (1, "second")) if step % each[0] == 0)
        return f", every {unit if step == size else f'{step // size} {unit}s'} {span}"

    def _shown(self, moment: float) -> datetime:
        """What a clock on the wall shows then."""
        return datetime.fromtimestamp(moment, self._zone).replace(tzinfo=None, fold=0)

    def _moment(self, shown: datetime) -> float:
        return shown.replace(tzinfo=self._zone).timestamp()

    def _exists(self, shown: datetime) -> bool:
        return self._shown(self._moment(shown)) == shown


def in_words(moment: float) -> str:
    local = datetime.fromtimestamp(moment)
    return f"{local:%A} {local.day} {local:%B %Y at %H:%M}" + (f":{local:%S}" if local.second else "")


def _on_the_clock(second: int) -> str:
    return f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}".removesuffix(":00")


def _spelt(values: Collection[int], field: Field, name: Callable[[int], str] = "{:02}".format) -> str:
    return "*" if len(values) == len(RANGES[field]) else _listed(values, name, "..", ",")


def _listed(values: Collection[int], name: Callable[[int], str] = str, to: str = " to ", comma: str = ", ") -> str:
    """Three or more in a row become a range."""
    parts: list[str] = []
    for _, group in groupby(enumerate(sorted(values)), key=lambda pair: pair[1] - pair[0]):
        names = [name(value) for _, value in group]
        parts += [f"{names[0]}{to}{names[-1]}"] if len(names) > 2 else names
    return comma.join(parts)
