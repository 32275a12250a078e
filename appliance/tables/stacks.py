"""Several tables on one sheet, one below the other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise

from appliance.tables.columns import BLANKS
from appliance.tables.grid import Grid, Row
from appliance.tables.header import is_figure

_SEARCHED_ROWS = 5000
_COMPARED_ROWS = 5


def unstacked(grid: Grid) -> list[Grid]:
    """A new table begins with a header of its own, after an empty row or a title, or with a new first name."""
    rows = [[cell.strip() for cell in row] for row in islice(grid.rows(), _SEARCHED_ROWS)]
    starts: list[tuple[int, str]] = []
    headers: list[Row] = []
    for at in range(len(rows) - 1):
        renames = bool(headers) and rows[at][:1] != headers[-1][:1] and rows[at][1:] == headers[-1][1:]
        may_begin = not at or _filled(rows[at - 1]) <= 1 or renames
        if may_begin and _is_header(rows[at], rows[at + 1 : at + 1 + _COMPARED_ROWS]):
            top, title = _title_above(rows, at)
            # A header that comes again with no new title is that of the next page.
            if not (headers and rows[at] == headers[-1] and title in ("", starts[-1][1])):
                starts.append((top, title))
                headers.append(rows[at])
    if len(starts) < 2:
        return [grid]
    ends = pairwise([0, *(top for top, _ in starts[1:]), None])
    parts = [
        replace(grid, rows=partial(_between, grid, *span), title=title, quick_blocks=None)
        for span, (_, title) in zip(ends, starts, strict=True)
    ]
    # An account's details or a summary, above the wide table of its entries, are not what is asked about.
    widest = 0 if all(title for _, title in starts) else max(map(_filled, headers))
    are_details = [_filled(header) < widest and _filled(header) <= max(2, widest / 2) for header in headers]
    return [parts[at] for at in sorted(range(len(parts)), key=are_details.__getitem__)]


def _between(grid: Grid, start: int | None, end: int | None) -> Iterator[Row]:
    return islice(grid.rows(), start, end)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_header(row: Row, following: Sequence[Row]) -> bool:
    """It has words above every figure of the rows below it."""
    if _filled(row) < 2 or any(is_figure(cell) and not _is_year(cell) for cell in row):
        return False
    first = next((other for other in following if any(map(is_figure, other))), None)
    if first is None or not all(map(any, following[: following.index(first)])):
        return False
    named = following[following.index(first) - 1] if following.index(first) and "" in row[1:] else row
    figures = [at for at, cell in enumerate(first) if is_figure(cell)]
    has_years = any(map(_is_year, row)) and (sum(map(_is_year, row)) < 2 or any(map(_is_year, first)))
    return not has_years and all(at == 0 or (at < len(named) and named[at] not in BLANKS) for at in figures)


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and cell[:2] in ("19", "20")


def _title_above(rows: Sequence[Row], header: int) -> tuple[int, str]:
    """Its place and its text, or the header's own place."""
    for at in range(header - 1, max(header - 3, -1), -1):
        if any(rows[at]):
            is_title = _filled(rows[at]) == 1
            return (at, "".join(rows[at])) if is_title else (header, "")
    return header, ""
