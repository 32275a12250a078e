"""Where a table starts, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

from appliance.tables import locales
from appliance.tables.columns import BLANKS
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
    rows: Sequence[Row] = ()
    """Those that it was made from."""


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
    first = last = top
    while first - 1 in rows and _groups(rows[first - 1], _merged([rows[at] for at in range(first, top + 1)])):
        first -= 1
    while last + 1 in rows and _goes_on(rows[last], rows[last + 1], below[last + 1 - top :]):
        last += 1
    cells = _merged([rows[at] for at in range(first, last + 1)])
    if last + 1 in rows and _gives_units(rows[last + 1], below[last + 1 - top :]):
        last += 1
        notes.append(f"The row {grid.quote(rows[last])} is taken as part of the header")
    if any(map(is_figure, rows[top])):
        notes.append(f"The row {grid.quote(rows[top])} is taken as the header")
    return Header(cells, last + 1, notes, [rows[at] for at in range(first, last + 1)])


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


def _groups(upper: Row, names: Row) -> bool:
    """Whether a row names groups of the columns below it, and is not a title or an account's details."""
    filled = [at for at, cell in enumerate(upper) if cell]
    if filled[-1] >= len(names) or filled == [0] or upper[0].endswith(":"):
        return False
    given = list(filter(None, names))
    is_needed = len(set(given)) < len(given) or any(not names[at] for at in filled)
    return is_needed or (len(filled) > 1 and not upper[0] and not has_figures(upper))


def _goes_on(upper: Row, lower: Row, below: Sequence[Row]) -> bool:
    """Whether the row under a header is more of it: it has words above every column of figures."""
    width = len(upper)
    figures = {at for row in below for at, cell in enumerate(row[1:width], 1) if is_figure(cell)}
    if has_figures(lower) or not figures or any(lower[width:]):
        return False
    worded = {at for at, cell in enumerate(lower) if cell and cell not in BLANKS}
    is_needed = "" in upper[1:] or len(set(upper)) < width
    return is_needed and len(worded & figures) >= min(2, len(figures))


def _gives_units(row: Row, below: Sequence[Row]) -> bool:
    """It has nothing but words, and those only above figures."""
    filled = [at for at, cell in enumerate(row) if cell]
    above_figures = all(any(is_figure(other[at]) for other in below if at < len(other)) for at in filled)
    return len(row) > 1 and not row[0] and not has_figures(row) and above_figures


def _merged(rows: Sequence[Row]) -> list[str]:
    """A group's name stands once, above the first of its columns."""
    names = list(rows[-1])
    for upper in reversed(rows[:-1]):
        group = ""
        for at, (above, name) in enumerate(list(zip_longest(upper, names, fillvalue=""))):
            group = above or (group if name else "")
            names[at : at + 1] = [name if group == name else f"{group} {name}".strip()]
            group = group if name and name != above else ""
    return names


def _top(rows: dict[int, list[str]]) -> tuple[int, list[int]]:
    """The first row of the table, and any rows above it that could be taken for entries."""
    filled = {at: sum(map(bool, row)) for at, row in rows.items()}
    counts = Counter(filled.values())
    # A title and a bank's account details fill fewer cells than the entries, and may take more lines.
    usual = max(counts, key=lambda count: (counts[count] * count**2, count))
    full = [at for at, row in rows.items() if filled[at] >= usual or _heads_an_index(row, usual)]
    while len(full) > 1 and _COMMENT.match(rows[full[0]][0]) and not has_figures(rows[full[1]]):
        if rows[full[0]][0] == "#":
            break  # The name of a column of row numbers.
        full.pop(0)
    top = _sparse_top(rows, full[0], filled)
    for place, (at, following) in enumerate(pairwise(full[:_ROWS_TO_COMPARE])):
        if has_figures(rows[at]) or not has_figures(rows[following]):
            continue
        # Lines such as `Account,12345` may be as wide as the table under them.
        above = [rows[other] for other in full[:place]]
        if above and _are_details(above, parted=at - 1 not in rows, below=[rows[other] for other in full[place + 1 :]]):
            return at, [other for other in full[:place] if has_figures(rows[other])]
        break
    return top, []


def _sparse_top(rows: dict[int, list[str]], top: int, filled: dict[int, int]) -> int:
    """Above the first full row there may be entries with empty cells, and a header that leaves columns unnamed."""
    while has_figures(rows[top]) and top - 1 in rows and filled[top - 1] > 1 and filled[top - 1] >= filled[top] / 2:
        top -= 1
    return top


def _are_details(above: list[list[str]], parted: bool, below: list[list[str]]) -> bool:
    """Whether rows above what may be a header are unlike the entries below it."""
    if parted or all(row[0].endswith(":") for row in above):
        return True
    return has_figures(above[0]) and len(above) <= len(below)


def _heads_an_index(row: Row, width: int) -> bool:
    """pandas, R and pivot tables leave the first column without a name."""
    return len(row) == width and not row[0] and all(row[1:])


def _is_entry(row: Row, below: Sequence[Row]) -> bool:
    columns = [[other[at] for other in below if at < len(other) and other[at]] for at in range(len(row))]
    figures = [(cell, column) for cell, column in zip(row, columns, strict=True) if is_figure(cell)]
    if not figures:
        # A name does not come again among its own values, unless the whole header is repeated.
        recurs = any(cell in column for cell, column in zip(row, columns, strict=True))
        return recurs and row not in below and not any(map(has_figures, below))
    names_figures = any(
        cell and not is_figure(cell) and column and all(map(is_figure, column))
        for cell, column in zip(row, columns, strict=True)
    )
    return not names_figures and not all(_names_a_period(cell, column) for cell, column in figures)


def _names_a_period(cell: str, column: Sequence[str]) -> bool:
    """A year or a date above figures of another sort, as in `Item,2024,2025`."""
    if re.fullmatch(r"(19|20)\d\d", cell):
        return bool(column) and not all(re.fullmatch(r"(19|20)\d\d", other) for other in column)
    return bool(parse_date(cell) and column) and not any(map(parse_date, column))


def has_figures(row: Row) -> bool:
    return any(map(is_figure, row))


def is_figure(cell: str) -> bool:
    return bool(parse_number(cell) or parse_date(cell))
