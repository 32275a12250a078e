"""The sheets of a workbook, by python-calamine."""

import io
import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import cache, partial
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from appliance.tables.formulas import calculated, cell_remarks
from appliance.tables.grid import Grid, Row, TableError
from appliance.tables.numbers import spell_duration


def workbook_grids(path: Path) -> list[Grid]:
    """The visible sheets, and then the hidden ones. None is read until its rows are."""
    content, lacking = calculated(path.read_bytes())
    notes = [*([f"Left out: {lacking}"] if lacking else []), *cell_remarks(content)]
    try:  # By content: a bank's .xls is often an .xlsx.
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError as error:
        raise TableError(f"the workbook is damaged or has a password ({error})") from None
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    sheets.sort(key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
    load = cache(workbook.get_sheet_by_name)

    def rows(name: str) -> Iterator[Row]:
        try:
            yield from _rows(load(name))
        except CalamineError as error:
            raise TableError(f"the sheet {name} is damaged ({error})") from None

    return [Grid(partial(rows, sheet.name), name=sheet.name, notes=notes) for sheet in sheets]


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None:
        return
    left = sheet.start[1]
    # A label that is merged down over several rows belongs to each of them. A merged figure counts once.
    merged_until = {
        (top, column - left): bottom for (top, column), (bottom, _) in sheet.merged_cell_ranges or () if bottom > top
    }
    carried: dict[int, tuple[int, str]] = {}
    for number, values in enumerate(sheet.iter_rows()):
        row = [_written(value) for value in values]
        if merged_until:
            for column, value in enumerate(values):
                if (number, column) in merged_until and not isinstance(value, int | float):
                    carried[column] = merged_until[number, column], row[column]
            for column, (bottom, label) in carried.items():
                if number <= bottom:
                    row[column] = label
        yield row


def _written(value: object) -> str:
    if isinstance(value, float):
        text = format(value, ".15g")
        # A fourth decimal keeps 1.234 from being taken for a thousand and more.
        return f"{text}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return spell_duration(value) if isinstance(value, timedelta) else str(value)
