"""Text whose cells are parted by a separator: CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain, islice

from appliance.tables.grid import Block, Grid, Row, TableError, blocks_of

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

    def blocks(first: int, width: int, size: int) -> Iterator[Block]:
        with open_lines() as file:
            lines = islice(_without_mark(file), 1 if declared else 0, None)
            list(islice(_split(lines, separator), first))
            while batch := list(islice(lines, size)):
                text = "".join(batch)
                if '"' in text:  # A quoted cell may run over the end of a batch.
                    yield from blocks_of(_split(chain(batch, lines), separator), width, size)
                else:
                    yield _even(text, separator, width) or Block.of(_split(batch, separator), width)

    return Grid(rows, separator, quick_blocks=blocks)


def _even(text: str, separator: str, width: int) -> Block | None:
    """Lines that all have `width` cells are cut in one go, in a third of the time that it takes line by line."""
    if width < 2 or f"\n{separator * (width - 1)}\n" in f"\n{text}":
        return None
    text = text.replace("\n", f"{separator}\n{separator}")
    cells = text.split(separator)
    ends = cells[width :: width + 1]
    is_even = ends.count("\n") == len(ends) == text.count("\n")
    if cells.pop() or len(cells) != len(ends) * (width + 1) or not is_even:
        return None
    return Block([list(map(str.strip, cells[at :: width + 1])) for at in range(width)], {})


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
