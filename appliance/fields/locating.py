"""Finding what a model said in the document itself. A value that does not stand there is not accepted. Pure."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from appliance.core.config.knowledge import FieldType
from appliance.core.formats.folding import plain
from appliance.tables.dates import DAY_FIRST, MONTH_FIRST, usual_readings
from appliance.tables.numbers import COMMA, DEBIT, POINT, currency, parse_number

LONGEST_VALUE = 200
_LONGEST_LINE, _LONGEST_CONTEXT = 500, 300
_DIGITS = re.compile(r"\d+(?:[.,'\u2019]\d+)*")
_SPACED_DIGITS = re.compile(r"(?<![\d.,])\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?:[.,]\d+)?(?!\d)")
_TIME_OR_CODE = re.compile(r"\d[:/-]\0|\0[:/-]\d")
_MINUS = re.compile(r"(?:^|[\s:(])(?:[^\s\d-]{1,3} ?)?[-\u2212\u2013](?:[^\s\d]{1,3} ?)?\0|\0-(?!\S)")
_WORD = r"[^\W\d_][^\s\d.,/-]{1,14}\.?"
_DATES = [
    re.compile(rf"(?<!\d)(?=({pattern}))")
    for pattern in (
        r"\d{4}([-/.]) ?\d\d?\2 ?\d\d?(?=\d\d:|\D|$)",
        # OCR may join the time of day to the date.
        r"\d\d?([-/.]) ?\d\d?\2 ?(?:\d{4}|\d\d)(?=\d?\d:|\D|$)",
        rf"\d\d?(?:st|nd|rd|th|er|\.)?[ /-]?(?:(?:of|de) )?{_WORD}"
        r"[ ,/-]{0,2}(?:del? )?(?:\d{4}|\d\d(?![:.,]\d))(?!\d)",
        rf"(?<![^\W\d_]){_WORD} ?\d\d?(?:st|nd|rd|th)?(?:, ?| )\d{{4}}(?!\d)",
        r"\d{4} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일]",
    )
]
_NO_CURRENCIES = frozenset(("SR", "km", "le", "da", "top"))
"""Each is also a currency's sign, but beside a figure far more often a tax code, a distance or a small word."""
_RIVAL_STYLES = ((POINT, COMMA), (DAY_FIRST, MONTH_FIRST))

Readings = Mapping[str, str]
"""What some writing means in each style in which it can be read, such as with the day or the month first."""


class Line(NamedTuple):
    text: str
    page: int | None = None
    number: int | None = None


def lines_of(text: str, page: int | None = None, first: int | None = None) -> Iterator[Line]:
    for at, line in enumerate(text.split("\n")):
        for part in textwrap.wrap(line, _LONGEST_LINE, break_on_hyphens=False):
            yield Line(part, page, first and first + at)


@dataclass(frozen=True, slots=True)
class Finding:
    """What came of looking for one field in one document. With no readings, it has no value."""

    readings: Readings = field(default_factory=dict)
    written: str = ""
    """As the document spells it or, if it is not there, as the model did."""
    context: str = ""
    page: int | None = None
    line: int | None = None
    unit: str = ""
    style: str = ""
    """One that the document is seen to use."""
    rival: str = ""
    """Another value that the model nearly gave."""


class _Figure(NamedTuple):
    line: Line
    start: int
    written: str
    readings: Readings
    unit: str = ""


class Locator:
    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines

    def find(self, kind: FieldType, said: str, about: str = "") -> Finding:
        """Where a value stands more than once, the line that shares most words with `about` gives its place."""
        said = " ".join(said.split())[:LONGEST_VALUE]
        if kind == "text":
            return self._text(said)
        figures = self._numbers if kind == "number" else self._dates
        wanted = _meanings(said, _numbers_in if kind == "number" else _dates_in)
        same = [figure for figure in figures if wanted & set(map(_unsigned, figure.readings.values()))]
        if not same:
            return Finding(written=said)
        words = set(re.findall(r"\w{4,}", plain(about)))

        def fit(figure: _Figure) -> tuple[bool, int]:
            negative = any(value.startswith("-") for value in figure.readings.values())
            signed_alike = negative == (re.search("[-\u2212(]", said) is not None)
            return signed_alike, sum(word in plain(figure.line.text) for word in words)

        best = max(same, key=fit)
        style = _style_of(figures)
        if kind == "number" and style in best.readings:
            # A time or a version looks like decimals too, so only thousands are settled by the other figures.
            sizes = {each: abs(Decimal(value)) for each, value in best.readings.items()}
            style = style if sizes[style] == max(sizes.values()) else ""
        readings = {style: best.readings[style]} if style in best.readings else best.readings
        unit = next((figure.unit for figure in (best, *same) if figure.unit), _only_unit(figures))
        other_sign = said if kind == "number" and not fit(best)[0] else ""
        return Finding(readings, best.written, _around(best.line, best.start), *best.line[1:], unit, style, other_sign)

    def others(self, kind: FieldType, found: Finding) -> dict[str, str]:
        """The document's other numbers or dates as they are written, by each way to spell them."""
        own = set(map(_unsigned, found.readings.values()))
        figures = self._numbers if kind == "number" else self._dates
        return {
            spelling: figure.written
            for figure in figures
            if own.isdisjoint(map(_unsigned, figure.readings.values()))
            for spelling in (figure.written, *figure.readings.values())
        }

    def _text(self, said: str) -> Finding:
        """Case, accents, punctuation and line breaks may differ. The value is the document's own spelling."""
        letters = [letter for letter in plain(said) if letter.isalnum()]
        pattern = re.compile(r"(?<![a-z0-9])" + r"[\W_]{0,4}".join(letters) + r"(?![a-z0-9])")
        for at, line in enumerate(self._lines if letters else ()):
            joined = unicodedata.normalize("NFC", "\n".join(each.text for each in self._lines[at : at + 4]))
            pieces = [plain(letter).strip() or " " for letter in joined]
            origins = [offset for offset, piece in enumerate(pieces) for _ in piece]
            if (found := pattern.search("".join(pieces))) and origins[found.start()] < len(line.text):
                start, end = origins[found.start()], origins[found.end() - 1] + 1
                end += joined[end : end + 1] == said[-1] and not said[-1].isalnum()
                written = " ".join(joined[start:end].split())
                return Finding({"": written}, written, _around(line, start), *line[1:])
        return Finding(written=said)

    @cached_property
    def _dates(self) -> list[_Figure]:
        return [figure for line in self._lines for figure in _dates_in(line)]

    @cached_property
    def _numbers(self) -> list[_Figure]:
        return [figure for line in self._lines for figure in _numbers_in(line)]


def _meanings(said: str, figures_in: Callable[[Line], Iterator[_Figure]]) -> set[str]:
    """Nothing, if the model wrote several figures: it is not for code to choose."""
    figures = sorted(figures_in(Line(said)), key=lambda figure: -len(figure.written))
    if not figures or any(figure.written not in figures[0].written for figure in figures):
        return set()
    return set(map(_unsigned, figures[0].readings.values()))


def _unsigned(value: str) -> str:
    return value.removeprefix("-")


def _numbers_in(line: Line) -> Iterator[_Figure]:
    """`2 100,00` may be one number or two, so it gives all three."""
    for found in (*_SPACED_DIGITS.finditer(line.text), *_DIGITS.finditer(line.text)):
        before, after = line.text[max(0, found.start() - 8) : found.start()], line.text[found.end() : found.end() + 8]
        setting = f"{before}\0{after}"
        if _TIME_OR_CODE.search(setting) or not (number := parse_number(found[0])):
            continue
        marked = parse_number(f"{found[0]} {''.join(after.split()[:1])}")
        negative = _MINUS.search(setting) or (marked and marked.side == DEBIT and len(after.split()[0]) > 1)
        readings = {
            style: f"{'-' if negative else ''}{Decimal(value).normalize():f}"
            for style, value in number.readings.items()
        }
        neighbours = (*re.findall(r"([^\s\d:()-]+)[\s:()-]*$", before), *re.findall(r"^ ?([^\s\d.,;()-]+)", after))
        signs = (word for word in neighbours if len(word) > 1 or not word.isascii() or word == "$")
        units = (currency(sign) for sign in signs if sign not in _NO_CURRENCIES)
        yield _Figure(line, found.start(), found[0], readings, next(filter(None, units), ""))


def _dates_in(line: Line) -> Iterator[_Figure]:
    text = re.sub("[\u00a0\u202f]", " ", line.text)
    for found in (found for pattern in _DATES for found in pattern.finditer(text)):
        if readings := usual_readings(found[1]):
            yield _Figure(line, found.start(), found[1], readings)


def _style_of(figures: Sequence[_Figure]) -> str:
    """The style of those that can be read in only one way, if they agree."""
    shown = {
        style
        for figure in figures
        for rivals in _RIVAL_STYLES
        for style in rivals
        if [each for each in rivals if each in figure.readings] == [style]
    }
    return shown.pop() if len(shown) == 1 else ""


def _only_unit(figures: Sequence[_Figure]) -> str:
    units = {figure.unit for figure in figures} - {""}
    return units.pop() if len(units) == 1 else ""


def _around(line: Line, start: int) -> str:
    first = max(0, start - _LONGEST_CONTEXT // 2) if len(line.text) > _LONGEST_CONTEXT else 0
    return line.text[first : first + _LONGEST_CONTEXT].strip()
