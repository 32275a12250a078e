"""The program in the sandbox that compares two workbooks, cell by cell.

Its argument is the size of the old one, and its input the bytes of both. An empty one stands for no file. It prints a
list of lines in JSON, marked as in a hunk.
"""

import difflib
import io
import json
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from itertools import islice
from typing import NamedTuple

import openpyxl
from openpyxl.utils import get_column_letter
from python_calamine import CalamineWorkbook

from appliance.documents.formats.workbooks import shown

_MOST_LINES = 20_000
_ROW_IN_REFERENCE = re.compile(r"(?<=[A-Z$])\d+\b")


class Cell(NamedTuple):
    value: str = ""
    formula: str = ""

    def __str__(self) -> str:
        text = f"{self.formula} ({self.value})" if self.formula and self.value else self.formula or self.value
        return " ".join(text.split()) or "(empty)"

    @property
    def outline(self) -> str:
        """The same after rows above it have come or gone, and after its result has been worked out again."""
        return _ROW_IN_REFERENCE.sub("", self.formula) or self.value


class Row(NamedTuple):
    number: int
    cells: dict[int, Cell]

    def __str__(self) -> str:
        return f"row {self.number}: {' | '.join(str(cell) for _, cell in sorted(self.cells.items()))}"


Sheets = dict[str, list[Row]]


def _sheets(content: bytes) -> Sheets:
    if not content:
        return {}
    book, found = CalamineWorkbook.from_filelike(io.BytesIO(content)), dict[str, dict[int, dict[int, Cell]]]()
    for name in book.sheet_names:
        rows = enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1)
        found[name] = {n: {c: Cell(shown(v, "")) for c, v in enumerate(row, 1) if v != ""} for n, row in rows}
    for name, number, column, text in _formulas_and_errors(content):
        cells = found.setdefault(name, {}).setdefault(number, {})
        cells[column] = Cell(text) if text.startswith("#") else Cell(cells.get(column, Cell()).value, text)
    return {name: [Row(*row) for row in sorted(rows.items()) if row[1]] for name, rows in found.items()}


def _formulas_and_errors(content: bytes) -> Iterator[tuple[str, int, int, str]]:
    """Only Excel's present format gives them away."""
    with suppress(OSError, KeyError, TypeError, ValueError, IndexError, zipfile.BadZipFile):
        for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False).worksheets:
            sheet.reset_dimensions()
            for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type in ("f", "e")):
                yield sheet.title, cell.row or 0, cell.column or 0, str(getattr(cell.value, "text", cell.value))


def compare(old: Sheets, new: Sheets) -> Iterator[str]:
    for name in {**old, **new}:
        lines = list(islice(_rows(old.get(name, []), new.get(name, [])), _MOST_LINES))
        fate = " (added)" if name not in old else " (deleted)" if name not in new else ""
        lost = len(old.get(name, [])) - len(new.get(name, []))
        if lines or fate:
            yield f"@@ sheet {name}{fate}" + (f", which loses {lost:,} row{'s' * (lost > 1)}" if lost > 0 else "")
            yield from lines
        if len(lines) == _MOST_LINES:
            yield f"@@ only the first {_MOST_LINES:,} lines of this sheet's changes are shown"


def _rows(old: list[Row], new: list[Row]) -> Iterator[str]:
    outlines = [[tuple(sorted((n, c.outline) for n, c in row.cells.items())) for row in each] for each in (old, new)]
    matcher = difflib.SequenceMatcher(None, outlines[0], outlines[1])
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for before, after in _paired(old[old_start:old_end], new[new_start:new_end]):
            if before and after:
                yield from _cells(before, after)
            else:
                yield f"-{before}" if before else f"+{after}"


def _paired(old: list[Row], new: list[Row]) -> Iterator[tuple[Row | None, Row | None]]:
    """Where rows were both changed and lost or added, a row is known by a cell that it kept."""
    at = 0
    for done, before in enumerate(old):
        spare = (len(new) - at) - (len(old) - done)
        ahead = range(at, min(at + min(max(spare, 0), 50) + 1, len(new)))
        best = max(ahead, key=lambda place: _shared(before, new[place]), default=None)
        rivals = old[done + 1 : done + 1 + min(max(-spare, 0), 50)]
        if best is None or any(_shared(rival, new[best]) > _shared(before, new[best]) for rival in rivals):
            yield before, None
            continue
        yield from ((None, row) for row in new[at:best])
        yield before, new[best]
        at = best + 1
    yield from ((None, row) for row in new[at:])


def _shared(one: Row, other: Row) -> int:
    return sum(cell.outline == other.cells.get(column, Cell()).outline for column, cell in one.cells.items())


def _cells(before: Row, after: Row) -> Iterator[str]:
    for column in sorted(before.cells.keys() | after.cells.keys()):
        old, new, letter = before.cells.get(column, Cell()), after.cells.get(column, Cell()), get_column_letter(column)
        followed = _ROW_IN_REFERENCE.sub(lambda row: str(int(row[0]) + after.number - before.number), old.formula)
        # Many programs save a formula without its result.
        same_result = old.value == new.value or not (old.value and new.value)
        if old == new or (old.formula and new.formula in (old.formula, followed) and same_result):
            continue
        remark = " (a formula replaced by a value)" if old.formula and new.value and not new.formula else ""
        yield f"-{letter}{before.number}: {old}"
        yield f"+{letter}{after.number}: {new}{remark}"


def main() -> None:
    old, new = sys.stdin.buffer.read(int(sys.argv[1])), sys.stdin.buffer.read()
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        lines = list(compare(_sheets(old), _sheets(new)))
    print(json.dumps(lines))


if __name__ == "__main__":
    main()
