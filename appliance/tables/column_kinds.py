"""Deciding what each column holds, from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from appliance.tables.columns import BLANKS, ClockColumn, Column, DateColumn, DurationColumn, FigureColumn, NumberColumn
from appliance.tables.dates import parse_date, parse_numbered_date
from appliance.tables.labels import names_a_date, names_a_duration
from appliance.tables.numbers import COMMA, CREDIT, POINT, Number, parse_duration, parse_number

_CODE = re.compile(r"0\d+|\d{16,}|\+\d{9,}")
"""Postcodes, account numbers and telephone numbers, which a number would spoil."""
_TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3])[:h]\d\d(?::[\d.]+)?|24:00")

AllCells = Callable[[int], Iterable[Collection[str]]]


def choose_columns(
    names: Sequence[str], samples: Sequence[Sequence[str]], all_cells: AllCells, separator: str
) -> list[Column]:
    cells = [Counter(cell for cell in sample if cell not in BLANKS) for sample in samples]
    columns = [_choose(name, cells[at], partial(all_cells, at)) for at, name in enumerate(names)]
    ambiguous = {at: one.unsettled(cells[at]) for at, one in enumerate(columns) if isinstance(one, FigureColumn)}
    marks = {column.styles.only((POINT, COMMA)) for column in columns if isinstance(column, NumberColumn)} - {None}
    for at, cell in ambiguous.items():
        column = columns[at]
        if not cell or not isinstance(column, FigureColumn):
            continue
        if isinstance(column, NumberColumn):
            _assume_decimal_mark(column, cell, cells[at], marks, separator)
        if not column.styles.choose(column.readings(cell)):
            meanings = " or ".join(dict.fromkeys(column.readings(cell).values()))
            note = f"`{column.name}` is text, as written, because {cell} could be {meanings}"
            columns[at] = Column(column.name, [note])
    return columns


def _choose(name: str, cells: Counter[str], all_cells: Callable[[], Iterable[Collection[str]]]) -> Column:
    def mostly(fitting: Iterable[str]) -> bool:
        return sum(cells[cell] for cell in fitting) > cells.total() / 2

    with_digits = [cell for cell in cells if re.search(r"\d", cell)]
    if not mostly(with_digits):
        return Column(name)
    numbered = [cell for cell in with_digits if parse_numbered_date(cell)] if names_a_date(name) else []
    numbers = {cell: number for cell in with_digits if (number := parse_number(cell))}
    durations = {cell: hours for cell in with_digits if (hours := parse_duration(cell)) is not None}
    spelt = [cell for cell in durations if cell not in numbers and not re.fullmatch(r"\d+ ?\w", cell)]
    if mostly(durations) and (spelt or {numbers[cell].unit for cell in durations if cell in numbers} == {"h", "min"}):
        if not names_a_duration(name) and all(map(_TIME_OF_DAY.fullmatch, spelt or [""])):
            return ClockColumn(name)
        lengths, example = DurationColumn(name, all_cells), (spelt or list(durations))[0]
        lengths.notes.append(f"`{name}` is in hours, so that {example} is {durations[example]:g}")
        return lengths
    if len(numbered) < len(numbers):
        numbered = []
    if (numbered or not mostly(numbers)) and mostly([*numbered, *filter(parse_date, with_digits)]):
        dates = DateColumn(name, all_cells)
        dates.numbered = bool(numbered)
        dates.weigh_year_first(cells)
        if numbered:
            meaning = dates.read(numbered[:1])[0]
            dates.notes.append(f"`{name}` is read as dates, so that {numbered[0]} is {meaning}")
        return dates
    if not mostly(numbers) or any(map(_CODE.fullmatch, numbers)):
        return Column(name)
    column = NumberColumn(name, all_cells)
    sides = {number.side for number in numbers.values()}
    column.credits_subtract = sides == {CREDIT, ""} and not any("-" in cell for cell in numbers)
    return column


def _assume_decimal_mark(
    column: NumberColumn, cell: str, cells: Iterable[str], marks: set[str | None], separator: str
) -> None:
    """No cell shows whether 1.234 has decimals or thousands. Go by the rest of the table, if it shows, and say so."""
    numbers = list(filter(None, map(parse_number, cells)))
    mark = _mark_by_neighbours(numbers)
    if mark is None and len(marks) == 1:
        mark = next(iter(marks))
    if mark is None and separator == ",":
        mark = POINT
    if mark:
        column.styles.learn([mark])
        readings = column.readings(cell)
        (other,) = (value for style, value in readings.items() if style != mark)
        column.notes.append(f"In `{column.name}`, {cell} is read as {readings[mark]}, and not as {other}")


def _mark_by_neighbours(numbers: list[Number]) -> str | None:
    """Whoever writes 60 beside 1.100 does not pad decimals with zeros, so that point parts thousands."""
    padded = [number.digits for number in numbers if re.fullmatch(r"\d+[.,]\d\d0", number.digits)]
    whole = [number.digits for number in numbers if number.digits.isdecimal() and int(number.digits)]
    if padded and whole and all(len(digits) <= 3 for digits in whole):
        return COMMA if "." in padded[0] else POINT
    return None
