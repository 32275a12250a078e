"""A program in the sandbox: the tables of the file on its input, as JSON for a person to look at.

Its arguments are the kind of source, and notes that hold for every table in it.
"""

import json
import math
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from appliance.tables.columns import NumberColumn
from appliance.tables.doubts import table_doubts
from appliance.tables.files import Source, grids_of
from appliance.tables.grid import Grid, TableError
from appliance.tables.stacks import unstacked
from appliance.tables.table import Table

_MOST_CELLS = 200_000
"""That are sent of one table. The sums cover all of it."""
_MOST_SHEETS = 24


def _sheet(grid: Grid) -> dict[str, Any]:
    table = Table(grid)
    rows: list[Any] = []
    values: list[Any] = []
    parts: list[list[float]] = [[] for _ in table.columns]
    for cells, named in table.batches():
        read = [named[column.name] for column in table.columns]
        for part, found in zip(parts, read, strict=True):
            part.append(math.fsum(value for value in found if isinstance(value, int | float)))
        room = max(0, _MOST_CELLS // len(cells) - len(rows))
        rows += list(zip(*cells, strict=True))[:room]
        values += list(zip(*read, strict=True))[:room]
    shown, columns = table.shown, []
    for at in shown:
        column = table.columns[at]
        units = list(column.units) if isinstance(column, NumberColumn) else []
        numeric = isinstance(column, NumberColumn)
        columns.append(
            {
                "title": table.header.cells[at] or column.name,
                "numeric": numeric,
                "unit": units[0] if len(units) == 1 else None,
                # A sum over several currencies would mean nothing.
                "sum": round(math.fsum(parts[at]), 6) if numeric and len(units) < 2 else None,
            }
        )
    summed = [table.columns[at].name for at, column in zip(shown, columns, strict=True) if column["numeric"]]
    sql = f"SELECT {', '.join(f'sum({name})' for name in summed)} FROM t"
    return {
        "name": grid.name,
        "columns": columns,
        "rows": [[row[at] for at in shown] for row in rows],
        "values": [[row[at] for at in shown] for row in values],
        "total": table.size,
        "notes": list(dict.fromkeys(table_doubts("the table", table, sql, summed))),
    }


def _parts(grid: Grid) -> list[Grid]:
    """A sum over tables that are stacked, such as income and spending, would mean nothing."""
    try:
        parts = unstacked(grid)
    except TableError:  # It is met again, and told, when this sheet is read.
        return [grid]
    return [replace(part, name=": ".join(filter(None, (part.name, part.title)))) for part in parts]


def main() -> None:
    source, *notes = sys.argv[1:]
    with open("table", "wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    sheets, problem = [], "There is no table in it."
    try:
        grids = [part for grid in grids_of(Path("table"), cast(Source, source)) for part in _parts(grid)]
    except TableError as error:
        sys.exit(str(error))
    for grid in grids[:_MOST_SHEETS]:
        try:
            sheets.append(_sheet(grid))
        except TableError as error:
            problem = f"{grid.name or 'It'} is not a table: {error}."
            sheets.append({"name": grid.name, "columns": [], "rows": [], "values": [], "total": 0, "notes": [problem]})
    if not any(sheet["columns"] for sheet in sheets):
        sys.exit(problem)
    if len(grids) > _MOST_SHEETS:
        sheets[-1]["notes"].append(f"The file has {len(grids) - _MOST_SHEETS} more sheets, which are not shown.")
    for sheet in sheets:
        sheet["notes"] += notes
    json.dump({"sheets": sheets}, sys.stdout)


if __name__ == "__main__":
    main()
