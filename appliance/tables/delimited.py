"""Text whose cells are parted by a separator: CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain, islice

from appliance.tables.grid import Grid, Row, TableError

_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_LONGEST_CELL = 2**20


def delimited_grid(open_lines: Callable[[], AbstractContextManager[Iterable[str]]]) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with open_lines() as lines:
        sample = list(islice(_without_mark(lines), _SAMPLE_LINES))
    declared = _DECLARED.fullmatch(sample[0]) if sample else None
    separator = declared[1] if declared else max(_SEPARATORS, key=lambda candidate: _fit(sample, candidate))
    if not declared and not _fit(sample, separator) and not _has_decimal_commas(sample):
        separator = ","

    def rows() -> Iterator[Row]:
        with open_lines() as lines:
            yield from _split(islice(_without_mark(lines), 1 if declared else 0, None), separator)

    return Grid(rows, separator)


def _without_mark(lines: Iterable[str]) -> Iterator[str]:
    rest = iter(lines)
    return chain([line.removeprefix("\ufeff") for line in islice(rest, 1)], rest)


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    try:
        yield from reader
    except csv.Error as error:
        raise TableError(f"line {reader.line_num} cannot be read ({error})") from None


def _fit(sample: list[str], separator: str) -> int:
    """How many lines the separator parts into the same number of cells."""
    if separator == "," and _has_decimal_commas(sample):
        return 0
    widths = Counter(len(row) for row in _split(sample, separator) if len(row) > 1)
    return max(widths.values(), default=0)


def _has_decimal_commas(sample: list[str]) -> bool:
    """Whether it is one column under a name, in which the commas belong to the numbers."""
    lines = [line.strip() for line in sample if line.strip()]
    if len(lines) < 2 or "," in lines[0]:
        return False
    return all(re.fullmatch(r"[^\w,]*[\d. ]+(,\d+)?[^\w,]*", line) for line in lines[1:])
