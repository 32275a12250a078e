"""Tables in the text of a document: Markdown's, or lines whose cells are set apart by wide gaps."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from appliance.tables import columns
from appliance.tables.dates import parse_date
from appliance.tables.grid import Grid, Row, TableError, quote
from appliance.tables.numbers import parse_number

_RULE = re.compile(r"[\s|:+-]*-[\s|:+-]*")
_PIPE = re.compile(r"(?<!\\)\|")
_PAGE = re.compile(r"\[?Page \d+\]?")
_GAP = re.compile(r"\t| {2,}")


def document_grids(text: str, is_printed: bool) -> list[Grid]:
    """On printed pages an address or a summary may line up too, so the largest table comes first."""
    grids = markdown_grids(text)
    if not is_printed or not grids:
        return grids or spaced_grids(text)
    grids = sorted((replace(grid, wraps=True) for grid in grids), key=lambda grid: -sum(map(len, grid.rows())))
    lines = [cells for line in text.splitlines() if line[:1] != "|" and len(cells := _GAP.split(line)) > 2]
    if strays := [cells for cells in lines if parse_date(cells[0]) and parse_number(cells[-1])]:
        note = f"Outside the table, and not counted, are {columns.rows(len(strays))} like {quote('  '.join(strays[0]))}"
        grids[0] = replace(grids[0], notes=[note])
    return grids


def markdown_grids(text: str) -> list[Grid]:
    """Tables with the same header are one, as over several pages, unless each has a title of its own."""
    tables: list[tuple[str, list[Row]]] = []
    for title, after_page_break, (header, *entries) in _markdown_tables(text):
        earlier = next((each for each in reversed(tables) if each[1][0] == header), None)
        if earlier and (not title or _words(title) == _words(earlier[0]) or after_page_break):
            earlier[1].extend(entries)
        else:
            tables.append((title, [header, *entries]))
    return [Grid(partial(iter, rows), title=title if len(tables) > 1 else "") for title, rows in tables]


def _words(title: str) -> list[str]:
    return re.findall(r"[^\W\d]+", title)


def spaced_grids(text: str) -> list[Grid]:
    """The lines from the first that has the usual number of cells, as one table."""
    lines = (line.strip() for line in text.splitlines() if not (_RULE.fullmatch(line) or _PAGE.fullmatch(line)))
    rows = [_GAP.split(line) for line in lines if line]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return []
    usual = max(widths, key=lambda width: (widths[width] * width, width))
    places = [at for at, row in enumerate(rows) if len(row) == usual]
    if len(places) < 2:
        return []
    above = rows[places[0] - 1] if places[0] else []
    if len(above) > usual and not re.search(r"\d", "".join(above)):
        raise TableError(
            f"Its lines have fewer cells than the header {quote(' '.join(above))}, and it cannot be told which are "
            "empty. Read it as text."
        )
    return [Grid(partial(iter, [_fitted(row, usual) for row in rows[places[0] :]]))]


def _fitted(row: list[str], width: int) -> Row:
    """Gaps do not show which cell of a short line is empty, so it is kept whole, to be reported as no entry."""
    return row if len(row) == width else [f"# {' '.join(row)}"]


def _markdown_tables(text: str) -> Iterator[tuple[str, bool, list[Row]]]:
    """Each with the line above it, and whether a page has begun since the last one."""
    above: list[str] = []
    for has_pipes, group in groupby(text.split("\n"), key=lambda line: "|" in line):
        lines = [line.strip() for line in group]
        is_table = any(map(_RULE.fullmatch, lines[:2])) or (len(lines) > 1 and all(line[:1] == "|" for line in lines))
        if has_pipes and is_table and (rows := [_cells(line) for line in lines if not _RULE.fullmatch(line)]):
            titles = [line.strip("# ") for line in above if line and not _PAGE.fullmatch(line)]
            yield "".join(titles[-1:]), any(map(_PAGE.fullmatch, above)), rows
            above = []
        else:
            above += lines


def _cells(line: str) -> Row:
    cells = _PIPE.split(line.removeprefix("|").removesuffix("|"))
    return [re.sub(r"\\([^\w\s]|_)", r"\1", cell.strip().strip("*")) for cell in cells]
