"""The cells of a table's lines, the empty ones too."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Self

from appliance.documents.composer import table_row
from appliance.documents.layout.extent import Extent, Span
from appliance.documents.layout.lines import Line, Phrase, is_figure, runs_leftwards

Cells = list[str]

_MOST_HEADER_LINES = 4
_CLOSER = 0.88
"""Lines of one row stand closer together than the rows do."""


@dataclass(frozen=True)
class PrintedTable:
    columns: Sequence[Span]
    header: list[Cells]
    """Its rows above the first with figures."""
    body: list[Cells]

    @classmethod
    def of(cls, extent: Extent) -> Self | None:
        """None for what only happens to line up, and for labels beside their values, which read better as lines."""
        lines = list(extent.rows.values())
        fitting = [line for at, line in extent.rows.items() if at not in extent.across]
        first = _header_lines(lines)
        columns = _under_their_names(_covered(fitting), [one for one in lines[:first] if one in fitting], fitting)
        wide = sum(len(line.phrases) > 2 for line in fitting)
        is_named = (
            first and len(lines[first - 1].phrases) >= len(columns) and sum(one.has_figures for one in fitting) > 1
        ) or (len(lines[0].phrases) == len(columns) > 2 and len(fitting) > 2)
        if not is_named and wide < (2 if first else 3):
            return None
        header = [_cells(line, columns) for line in lines[:first]]
        if first > 1 and _is_wrapped(header, lines[:first], columns):
            header = [_joined(header)]
        elif first > 1:
            header = [_above_their_members(lines[0], header[0], _joined(header[1:])), _joined(header[1:])]
        return cls(columns, header, _rows(lines[first:], columns))

    def going_on(self, extent: Extent, columns: Sequence[Span]) -> "PrintedTable":
        """On a page that does not repeat the header."""
        return PrintedTable(columns, self.header, _rows(list(extent.rows.values()), columns))

    @property
    def text(self) -> str:
        rows = [*self.header, *self.body]
        step = -1 if runs_leftwards("".join(rows[0])) else 1
        return "\n".join(table_row(row[::step]) for row in rows)


def overlaps(phrase: Phrase, columns: Sequence[Span]) -> list[float]:
    """With each column. It is negative by the distance from those that it does not touch."""
    return [min(phrase.right, right) - max(phrase.left, left) for left, right in columns]


def _header_lines(lines: Sequence[Line]) -> int:
    first = next((at for at, line in enumerate(lines) if line.has_figures), 0)
    while first > 1 and len(lines[first - 1].phrases) == 1:
        above, line, below = lines[first - 2 : first + 1]
        if line.middle - above.middle < min(1.5 * line.height, below.middle - line.middle):
            break
        first -= 1
    return first if first <= _MOST_HEADER_LINES and any(len(line.phrases) > 1 for line in lines[:first]) else 0


def _covered(lines: Sequence[Line]) -> list[Span]:
    columns: list[Span] = []
    for left, right in sorted((phrase.left, phrase.right) for line in lines for phrase in line.phrases):
        if columns and left < columns[-1][1]:
            left, right = columns[-1][0], max(right, columns.pop()[1])
        columns.append((left, right))
    return columns


def _under_their_names(columns: list[Span], header: Sequence[Line], lines: Sequence[Line]) -> list[Span]:
    """A name at the left of its column need not touch the figures at the right."""
    named = {_place(phrase, columns) for line in header for phrase in line.phrases}
    filled = {_place(phrase, columns) for line in lines if line not in header for phrase in line.phrases}
    merged: list[Span] = []
    waiting = None
    for at, (left, right) in enumerate(columns):
        lacks = "figures" if at not in filled else "a name" if at and at not in named else None
        if waiting and lacks and lacks != waiting:
            merged[-1], waiting = (merged[-1][0], right), None
        else:
            merged.append((left, right))
            waiting = lacks
    return merged


def _place(phrase: Phrase, columns: Sequence[Span]) -> int:
    """Text that runs over several columns belongs to the first."""
    shared = overlaps(phrase, columns)
    touched = [at for at, width in enumerate(shared) if width > 0]
    return touched[0] if touched and not phrase.is_figure else shared.index(max(shared))


def _cells(line: Line, columns: Sequence[Span]) -> Cells:
    cells = [""] * len(columns)
    for phrase in line.phrases:
        at = _place(phrase, columns)
        cells[at] = f"{cells[at]} {phrase.text}".lstrip()
    return cells


def _is_wrapped(header: list[Cells], lines: Sequence[Line], columns: Sequence[Span]) -> bool:
    """Whether the header's lines are those of one row, and not groups above their members."""
    names = [name for name in _joined(header) if name]
    is_close = all(below.middle - above.middle < 1.5 * below.height for above, below in pairwise(lines))
    spans = any(sum(width > 0 for width in overlaps(one, columns)) > 1 for line in lines for one in line.phrases)
    return is_close and not spans and len(set(names)) == len(names)


def _above_their_members(line: Line, cells: Cells, names: Cells) -> Cells:
    """A group's name may be centred anywhere above its columns. Where their names repeat, that shows the groups."""
    again = next((name for name in names if name and names.count(name) > 1), None)
    starts = [at for at, name in enumerate(names) if name == again]
    if not starts or not 0 <= (before := len(line.phrases) - len(starts)) <= starts[0]:
        return cells
    groups = dict(zip(starts, line.phrases[before:], strict=True))
    return [
        groups[at].text if at in groups else cell if before and at < starts[0] else "" for at, cell in enumerate(cells)
    ]


def _rows(lines: Sequence[Line], columns: Sequence[Span]) -> list[Cells]:
    """The lines of a wrapped cell may stand above its row's figures, and only their spacing shows that."""
    cells = [_cells(line, columns) for line in lines]
    full = [at for at, row in enumerate(cells) if sum(map(is_figure, row)) > 1]
    gaps = [below.middle - above.middle for above, below in pairwise(lines)]
    between = median([max(gaps[start:end]) for start, end in pairwise(full)] or [0])
    rows: list[list[int]] = []
    for at in range(len(lines)):
        if at and gaps[at - 1] < _CLOSER * between and not any(_clash(cells[at], cells[other]) for other in rows[-1]):
            rows[-1].append(at)
        else:
            rows.append([at])
    return [_joined([cells[at] for at in row]) for row in rows]


def _clash(one: Cells, other: Cells) -> bool:
    return any(is_figure(first) and is_figure(second) for first, second in zip(one, other, strict=True))


def _joined(rows: Sequence[Cells]) -> Cells:
    return [" ".join(filter(None, column)) for column in zip(*rows, strict=True)]
