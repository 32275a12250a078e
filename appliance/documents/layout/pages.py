"""The text of one page after another. A table may go on from one to the next."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from appliance.documents.layout.extent import Extent, Span
from appliance.documents.layout.lines import Line, Piece, in_cells, lines_of
from appliance.documents.layout.printed_table import PrintedTable, overlaps
from appliance.documents.layout.prose import blocks

TYPED_GAP, SCANNED_GAP = 1.0, 0.5
"""In heights, what parts two phrases. OCR leaves a margin around each piece."""
_PARAGRAPH = 2.2
_MOST_ABOVE = 25
"""Lines of a letterhead, above a table that goes on."""

Found = dict[int, tuple[int, PrintedTable]]
"""By its first line, each table's last line and the table."""


class Pages:
    def __init__(self) -> None:
        self._open: PrintedTable | None = None
        """The table that a later page may go on with."""

    def text(self, pieces: Sequence[Piece], gap: float) -> str:
        """A table's cells are parted by bars, and other phrases that stand apart by two spaces."""
        parts: list[str] = []
        tables: list[PrintedTable] = []
        for lines in blocks(lines_of(pieces, gap)):
            found = _tables(in_cells(lines), self._open)
            parts += _paragraphs(lines, found)
            tables += [table for _, table in found.values() if table.header]
        if tables:
            self._open = max(tables, key=lambda table: len(table.body) * len(table.columns))
        return "\n\n".join(parts)


def _tables(lines: Sequence[Line], earlier: PrintedTable | None) -> Found:
    found: Found = {}
    # The widest line is the best seed, and a header the surest.
    seeds = sorted(range(len(lines)), key=lambda at: -len(lines[at].phrases) + 1.5 * lines[at].has_figures)
    tried: set[int] = set()
    for seed in seeds:
        if len(lines[seed].phrases) < 2 or seed in tried:
            continue
        start = max((last + 1 for first, (last, _) in found.items() if first < seed), default=0)
        end = min((first for first in found if first > seed), default=len(lines))
        extent = Extent(lines[start:end], seed - start)
        if table := PrintedTable.of(extent):
            found[start + min(extent.rows)] = start + max(extent.rows), table
        width = len(lines[seed].phrases)
        tried.update(start + at for at, line in extent.rows.items() if table or len(line.phrases) == width)
    return _with_continuation(lines, found, earlier) if earlier else found


def _with_continuation(lines: Sequence[Line], found: Found, earlier: PrintedTable) -> Found:
    named = {at for first, (last, table) in found.items() if table.header for at in range(first, last + 1)}
    for seed, line in enumerate(lines[:_MOST_ABOVE]):
        if seed in found and found[seed][1].header == earlier.header:
            break
        if seed in named or not (columns := _columns_of(line, earlier)):
            continue
        start = max((at + 1 for at in named if at < seed), default=0)
        end = min((at for at in named if at > seed), default=len(lines))
        extent = Extent(lines[start:end], seed - start, columns)
        first, last = start + min(extent.rows), start + max(extent.rows)
        others = {top: each for top, each in found.items() if each[0] < first or top > last}
        return {**others, first: (last, earlier.going_on(extent, columns))}
    return found


def _columns_of(line: Line, table: PrintedTable) -> list[Span] | None:
    """The table's columns, if the line is one of its rows. A scanned page lies a little to one side."""
    if not line.has_figures or len(line.phrases) < min(map(_filled, table.body), default=0):
        return None
    if len(line.phrases) < min(3, len(table.columns)):
        return None
    shift = line.phrases[0].left - table.columns[0][0]
    for offset in (shift, 0) if abs(shift) < 3 * line.height else (0,):
        columns = [(left + offset, right + offset) for left, right in table.columns]
        touched = [[at for at, width in enumerate(overlaps(one, columns)) if width > 0] for one in line.phrases]
        if all(len(each) == 1 for each in touched) and len({each[0] for each in touched}) == len(touched):
            return columns
    return None


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _paragraphs(lines: Sequence[Line], found: Found) -> Iterator[str]:
    tabled = {at: first for first, (last, _) in found.items() for at in range(first, last + 1)}
    for first, places in groupby(range(len(lines)), key=tabled.get):
        if first is not None:
            yield found[first][1].text
            continue
        text = ""
        for at in places:
            is_apart = at and lines[at].middle - lines[at - 1].middle > _PARAGRAPH * lines[at].height
            text += ("\n\n" if is_apart else "\n") + lines[at].text
        yield text.lstrip("\n")
