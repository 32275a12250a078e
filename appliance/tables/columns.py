"""A column of text, numbers or dates. It reads its cells a batch at a time, and remembers what it had to leave out."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date
from itertools import islice

from appliance.tables.dates import YEAR_FIRST, parse_date, parse_numbered_date
from appliance.tables.grid import quote
from appliance.tables.numbers import COMMA, CREDIT, POINT, Number, parse_duration, parse_number

Value = str | float | None
Readings = Mapping[str, str]
"""What a cell means in each style in which it can be read."""

BLANKS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", "n/a", "N/A", "na", "NA", "#N/A", "null", "NULL", "none", "None", "nan", "NaN"}
)
FEW_VALUES = 8
_EXAMPLES = 3
_MOST_KNOWN = 20_000
_PLAIN_NUMBERS = {
    POINT: re.compile(r"(?:(?:-?\d{1,15}+(?:\.\d++)?)?\0)*+"),
    COMMA: re.compile(r"(?:(?:-?\d{1,15}+(?:,\d++)?)?\0)*+"),
    None: re.compile(r"(?:(?:-?\d{1,15}+)?\0)*+"),
}


class Styles:
    """What the cells of a column show about its style, such as which mark is the decimal one."""

    def __init__(self) -> None:
        self._seen: set[frozenset[str]] = set()
        self.contradicted = False
        """A cell was read by a style that a later one did not fit."""
        self._relied_on: set[frozenset[str]] = set()

    def learn(self, styles: Iterable[str]) -> None:
        fitting = frozenset(styles)
        if fitting and fitting not in self._seen:
            self._seen.add(fitting)
            self.contradicted |= any(not self._possible(earlier) for earlier in self._relied_on)

    def only(self, styles: Iterable[str]) -> str | None:
        possible = self._possible(frozenset(styles))
        return possible[0] if len(possible) == 1 else None

    def choose(self, readings: Readings) -> str | None:
        """The cell's one meaning, or the one that the rest of the column leaves it."""
        meanings = set(readings.values())
        if len(meanings) > 1:
            meanings = {readings[style] for style in self._possible(frozenset(readings))}
            if len(meanings) == 1:
                self._relied_on.add(frozenset(readings))
        return meanings.pop() if len(meanings) == 1 else None

    def _possible(self, styles: frozenset[str]) -> list[str]:
        related = [fitting for fitting in self._seen if fitting & styles]
        return [style for style in styles if all(style in fitting for fitting in related)]


class Column:
    kind = "text"

    def __init__(self, name: str, notes: Iterable[str] = ()) -> None:
        self.name = name
        self.notes = list(notes)
        """What must be said whenever the column is used."""
        self.values: dict[Value, None] = {}
        """The first few different ones."""
        self.empty = 0
        self.is_ascii = True
        self.has_digits = False

    def read(self, cells: Sequence[str]) -> Sequence[Value]:
        return [cell or None for cell in cells]

    def record(self, cells: Sequence[str], values: Sequence[Value]) -> dict[str, Sequence[Value]]:
        """Take note of the cells of entries, just read. Gives any further columns that they need."""
        self._sample(values)
        text = "".join(cells)
        self.is_ascii &= text.isascii()
        self.has_digits = self.has_digits or any(re.search(r"\d", str(value)) for value in self.values)
        if "\ufffd" in text and not self.notes:
            self.notes.append(f"Some letters in `{self.name}` could not be decoded, and match nothing")
        return {}

    def doubts(self) -> list[str]:
        return self.notes

    def _sample(self, values: Sequence[Value]) -> None:
        self.empty += 0 if all(values) else values.count(None)
        if len(self.values) <= FEW_VALUES:
            distinct = (value for value in dict.fromkeys(values) if value is not None)
            self.values.update(dict.fromkeys(islice(distinct, FEW_VALUES + 1)))


class FigureColumn(Column):
    """Numbers or dates. A cell that is neither is NULL, and is kept as written in a column beside this one."""

    def __init__(self, name: str, all_cells: Callable[[], Iterable[Collection[str]]]) -> None:
        super().__init__(name)
        self.styles = Styles()
        self._all_cells: Callable[[], Iterable[Collection[str]]] | None = all_cells
        self._misfits = 0
        self._misfit_examples: dict[str, None] = {}

    def readings(self, cell: str) -> Readings:
        raise NotImplementedError

    def unsettled(self, cells: Iterable[str]) -> str | None:
        """Learn from the cells, and from the whole column if that is not enough. Gives one that stays ambiguous."""
        return self._unsettled({cell: self.readings(cell) for cell in cells})

    def record(self, cells: Sequence[str], values: Sequence[Value]) -> dict[str, Sequence[Value]]:
        self._sample(values)
        if all(values) or None not in values:
            return {}
        written = [
            cell if value is None and cell not in BLANKS else None for cell, value in zip(cells, values, strict=True)
        ]
        misfits = list(filter(None, written))
        self._misfits += len(misfits)
        self.empty -= len(misfits)
        if len(self._misfit_examples) < _EXAMPLES:
            self._misfit_examples.update(dict.fromkeys(misfits[:_EXAMPLES]))
        return {f"{self.name}_as_written": written} if misfits else {}

    def doubts(self) -> list[str]:
        doubts = list(self.notes)
        if self._misfits:
            examples = ", ".join(map(quote, islice(self._misfit_examples, _EXAMPLES)))
            doubts.append(
                f"`{self.name}` is not a clear {self.kind} in {rows(self._misfits)} ({examples}). It is NULL there, "
                f"so left out of the result; `{self.name}_as_written` has the text"
            )
        if self.styles.contradicted:
            doubts.append(f"`{self.name}` is written in more than one way, so some {self.kind}s may be misread")
        return doubts

    def _meanings(self, readings: Mapping[str, Readings]) -> dict[str, str | None]:
        self._unsettled(readings)
        return {cell: self.styles.choose(found) for cell, found in readings.items()}

    def _unsettled(self, readings: Mapping[str, Readings]) -> str | None:
        for styles in set(map(tuple, readings.values())):
            self.styles.learn(styles)
        ambiguous = [cell for cell, found in readings.items() if len(found) > 1 and not self.styles.choose(found)]
        if ambiguous and self._all_cells:
            batches, self._all_cells = self._all_cells(), None
            for cells in batches:
                for cell in cells:
                    self.styles.learn(self.readings(cell))
                if all(self.styles.choose(readings[cell]) for cell in ambiguous):
                    return None
        return min(ambiguous, default=None)


class DateColumn(FigureColumn):
    kind = "date"
    numbered = False
    """Whether cells such as 46025 and 20260103 are dates."""
    _year_may_be_first = True
    _known: Mapping[str, str | None] = {}

    def readings(self, cell: str) -> Readings:
        readings = parse_date(cell) or (parse_numbered_date(cell) if self.numbered else {})
        if YEAR_FIRST in readings and len(readings) > 1 and not self._year_may_be_first:
            return {style: value for style, value in readings.items() if style != YEAR_FIRST}
        return readings

    def weigh_year_first(self, cells: Iterable[str]) -> None:
        """28/01/26 could be in 2028. That is taken seriously only if it brings the column's dates closer together."""
        readings = [found for found in map(parse_date, cells) if YEAR_FIRST in found]
        spans = {}
        for style in {style for found in readings for style in found}:
            if all(style in found for found in readings):
                days = [date.fromisoformat(found[style][:10]) for found in readings]
                spans[style] = max(days) - min(days)
        year_first = spans.pop(YEAR_FIRST, None)
        self._year_may_be_first = year_first is not None and all(year_first < span for span in spans.values())

    def read(self, cells: Sequence[str]) -> Sequence[Value]:
        if len(self._known) > _MOST_KNOWN:
            self._known = {}
        new = self._meanings({cell: self.readings(cell) for cell in set(cells).difference(self._known)})
        self._known = {**self._known, **new}
        return list(map(self._known.__getitem__, cells))


class NumberColumn(FigureColumn):
    kind = "number"
    credits_subtract = False
    """On a card's statement only the refunds are marked, with CR."""

    def __init__(self, name: str, all_cells: Callable[[], Iterable[Collection[str]]]) -> None:
        super().__init__(name, all_cells)
        self.units: Counter[str] = Counter()
        self.has_sides = False
        self._numbers: dict[str, Number] = {}

    def readings(self, cell: str) -> Readings:
        number = parse_number(cell)
        return number.readings if number else {}

    def read(self, cells: Sequence[str]) -> Sequence[Value]:
        self._numbers = {}
        text = "\0".join(cells) + "\0"
        if _PLAIN_NUMBERS[self.styles.only((POINT, COMMA))].fullmatch(text) and text.count("\0") == len(cells):
            plain = text.replace(",", ".").split("\0")[:-1] if "," in text else cells
            return list(map(float, plain)) if all(cells) else [float(cell) if cell else None for cell in plain]
        self._numbers = {cell: number for cell in set(cells) if (number := parse_number(cell))}
        meanings = self._meanings({cell: number.readings for cell, number in self._numbers.items()})
        values = {cell: float(meaning) for cell, meaning in meanings.items() if meaning}
        if self.credits_subtract:
            values = {cell: -value if self._numbers[cell].side == CREDIT else value for cell, value in values.items()}
        return list(map(values.get, cells))

    def record(self, cells: Sequence[str], values: Sequence[Value]) -> dict[str, Sequence[Value]]:
        further = super().record(cells, values)
        self.has_sides |= any(number.side for number in self._numbers.values())
        unit_of = {cell: number.unit for cell, number in self._numbers.items() if number.unit}
        units = list(map(unit_of.get, cells)) if unit_of else []
        self.units.update(filter(None, units))
        return {**further, f"{self.name}_unit": units} if units else further

    def doubts(self) -> list[str]:
        doubts = super().doubts()
        if self.credits_subtract:
            doubts.append(f"In `{self.name}`, CR is read as negative, the opposite of the unmarked amounts")
        elif self.has_sides:
            doubts.append(f"In `{self.name}`, credits (CR) are read as positive and debits (DR) as negative")
        return doubts


class DurationColumn(FigureColumn):
    kind = "number"

    def readings(self, cell: str) -> Readings:
        return {}

    def read(self, cells: Sequence[str]) -> Sequence[Value]:
        hours = {cell: parse_duration(cell) for cell in set(cells)}
        return list(map(hours.__getitem__, cells))


class ClockColumn(Column):
    """Cells such as 09:30, which may be times of day or durations. They stay text, with their hours beside them."""

    def record(self, cells: Sequence[str], values: Sequence[Value]) -> dict[str, Sequence[Value]]:
        hours = {cell: parse_duration(cell) for cell in set(cells)}
        return super().record(cells, values) | {f"{self.name}_hours": list(map(hours.__getitem__, cells))}


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"
