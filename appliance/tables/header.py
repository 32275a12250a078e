"""Where a table starts, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from appliance.tables import locales
from appliance.tables.dates import parse_date
from appliance.tables.grid import MAX_COLUMNS, Grid, Row, TableError
from appliance.tables.numbers import parse_number

SAMPLE_ROWS = 200
_ROWS_TO_COMPARE = 10
_SQL_WORDS = re.compile(
    "add|all|alter|and|as|between|by|case|check|collate|commit|constraint|create|default|delete|distinct|drop|else|"
    "escape|except|exists|foreign|from|group|having|in|index|insert|intersect|into|is|join|limit|not|nothing|null|on|"
    "or|order|primary|references|returning|select|set|table|then|to|transaction|union|unique|update|using|values|"
    "when|where"
)
_COMMENT = re.compile(r"#(?! ?\d)(?: |#|$)")


@dataclass(frozen=True)
class Header:
    cells: Row
    """As written. All are empty if the table has no header."""
    first_entry: int
    """How many rows of the grid come before the entries."""
    notes: list[str] = field(default_factory=list)


def find_header(grid: Grid, sample: Sequence[Row]) -> Header:
    rows = {at: [cell.strip() for cell in row] for at, row in enumerate(sample) if "".join(row).strip()}
    if not rows:
        raise TableError("it is empty")
    if max(map(len, rows.values())) > MAX_COLUMNS:
        raise TableError(f"it has more than the limit of {MAX_COLUMNS} columns")
    top, skipped = _top(rows)
    below = [row for at, row in rows.items() if at > top][:_ROWS_TO_COMPARE]
    notes = [f"The row {grid.quote(rows[at])} stands above the header, and is not in the table" for at in skipped[:3]]
    if _is_entry(rows[top], below):
        width = max(len(row) for at, row in rows.items() if at >= top)
        return Header([""] * width, top, [*notes, "There is no header, so the columns are called c1, c2 and so on"])
    if any(map(_is_figure, rows[top])):
        notes.append(f"The row {grid.quote(rows[top])} is taken as the header")
    return Header(rows[top], top + 1, notes)


def column_names(cells: Row) -> list[str]:
    names: list[str] = []
    for at, given in enumerate(cells, 1):
        name = sql_name(given) or f"c{at}"
        while name in names:
            name += "_"
        names.append(name)
    return names


def sql_name(given: str) -> str:
    """A name that needs no quotes."""
    name = re.sub(r"\W+", "_", locales.plain(given[:200])).strip("_")
    if name[:1].isdigit():
        return f"c{name}"
    return f"{name}_" if _SQL_WORDS.fullmatch(name) else name


def _top(rows: dict[int, list[str]]) -> tuple[int, list[int]]:
    """The first row of the table, and any rows above it that could be taken for entries."""
    filled = {at: sum(map(bool, row)) for at, row in rows.items()}
    counts = Counter(filled.values())
    # A title and a bank's account details fill fewer cells than the entries, and may take more lines.
    usual = max(counts, key=lambda count: (counts[count] * count**2, count))
    full = [at for at, row in rows.items() if filled[at] >= usual or _heads_an_index(row, usual)]
    while len(full) > 1 and _COMMENT.match(rows[full[0]][0]) and not _has_figures(rows[full[1]]):
        if rows[full[0]][0] == "#":
            break  # The name of a column of row numbers.
        full.pop(0)
    top = _sparse_top(rows, full[0], filled)
    for place, (at, following) in enumerate(pairwise(full[:_ROWS_TO_COMPARE])):
        if _has_figures(rows[at]) or not _has_figures(rows[following]):
            continue
        # Lines such as `Account,12345` may be as wide as the table under them.
        above = [rows[other] for other in full[:place]]
        if above and _are_details(above, parted=at - 1 not in rows, below=[rows[other] for other in full[place + 1 :]]):
            return at, [other for other in full[:place] if _has_figures(rows[other])]
        break
    return top, []


def _sparse_top(rows: dict[int, list[str]], top: int, filled: dict[int, int]) -> int:
    """Above the first full row there may be entries with empty cells, and a header that leaves columns unnamed."""
    while _has_figures(rows[top]) and top - 1 in rows and filled[top - 1] > 1 and filled[top - 1] >= filled[top] / 2:
        top -= 1
    return top


def _are_details(above: list[list[str]], parted: bool, below: list[list[str]]) -> bool:
    """Whether rows above what may be a header are unlike the entries below it."""
    if parted or all(row[0].endswith(":") for row in above):
        return True
    return _has_figures(above[0]) and len(above) <= len(below)


def _heads_an_index(row: Row, width: int) -> bool:
    """pandas, R and pivot tables leave the first column without a name."""
    return len(row) == width and not row[0] and all(row[1:])


def _is_entry(row: Row, below: Sequence[Row]) -> bool:
    columns = [[other[at] for other in below if at < len(other) and other[at]] for at in range(len(row))]
    figures = [(cell, column) for cell, column in zip(row, columns, strict=True) if _is_figure(cell)]
    if not figures:
        # A name does not come again among its own values, unless the whole header is repeated.
        recurs = any(cell in column for cell, column in zip(row, columns, strict=True))
        return recurs and row not in below and not any(map(_has_figures, below))
    names_figures = any(
        cell and not _is_figure(cell) and column and all(map(_is_figure, column))
        for cell, column in zip(row, columns, strict=True)
    )
    return not names_figures and not all(_names_a_period(cell, column) for cell, column in figures)


def _names_a_period(cell: str, column: Sequence[str]) -> bool:
    """A year or a date above figures of another sort, as in `Item,2024,2025`."""
    if re.fullmatch(r"(19|20)\d\d", cell):
        return bool(column) and not all(re.fullmatch(r"(19|20)\d\d", other) for other in column)
    return bool(parse_date(cell) and column) and not any(map(parse_date, column))


def _has_figures(row: Row) -> bool:
    return any(map(_is_figure, row))


def _is_figure(cell: str) -> bool:
    return bool(parse_number(cell) or parse_date(cell))
