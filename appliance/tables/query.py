"""Answering SQL over the tables of one file. The first is `t`, and the others `t2`, `t3` and so on."""

import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from appliance.core.formats.listing import first_of
from appliance.tables.columns import FEW_VALUES, Column, NumberColumn, Value
from appliance.tables.database import Database
from appliance.tables.doubts import refuse_misreading, table_doubts
from appliance.tables.grid import Grid, TableError, quote
from appliance.tables.header import SAMPLE_ROWS, sql_name
from appliance.tables.stacks import unstacked
from appliance.tables.table import Table

_QUOTING = "A text value needs single quotes."
MAX_RESULT_ROWS = 10_000
_SAMPLE_VALUES = 3
_LISTED_TABLES = 24
_QUOTED = re.compile(r"""(\b(?:sum|avg|total|min|max)\s*\(\s*)?("[^"]*"|'(?:[^']|'')*'|`[^`]*`|\[[^]]*])""", re.I)


def answer(grids: Sequence[Grid], sql: str, kept: Path | None = None) -> str:
    """The result, or with no `sql` the columns, and then a line in brackets for each doubt. Raises `TableError`.

    In the folder `kept`, the tables stay loaded for the next query of the same file.
    """
    named = _named(grids)
    sql = sql.strip()
    with closing(Database(kept)) as database:
        return "\n".join(_result(named, sql, database) if sql else _description(named, database))


def _named(grids: Sequence[Grid]) -> dict[str, Grid]:
    grids = [part for grid in grids for part in unstacked(grid)]
    if len(grids) > 1:
        # A cover sheet, with a few lines of text in one column, goes last. An empty one is dropped.
        filled = [(grid, [sum(map(bool, row)) for row in islice(grid.rows(), SAMPLE_ROWS)]) for grid in grids]
        filled.sort(key=lambda pair: sum(count > 1 for count in pair[1]) < 2)
        grids = [grid for grid, counts in filled if any(counts)]
    if not grids:
        raise TableError("There is no table in it. Read it as text.")
    return {f"t{number}" if number > 1 else "t": grid for number, grid in enumerate(grids, 1)}


def _description(named: dict[str, Grid], database: Database) -> Iterator[str]:
    table = _load(named, "", database)[0]["t"]
    yield f"Table t, {table.size} rows. Columns:"
    yield from (_describe(table.columns[at]) for at in table.shown)
    yield from (f"[{doubt}]" for doubt in [*table_doubts("t", table, "", ()), *_other_tables(named, {"t"})])


def _describe(column: Column) -> str:
    values = list(column.values)
    shown = values if column.kind == "text" and len(values) <= FEW_VALUES else values[:_SAMPLE_VALUES]
    spelt = [f"'{' '.join(value[:40].split())}'" if isinstance(value, str) else spell(value) for value in shown]
    if len(shown) < len(values):
        spelt.append("...")
    kind = column.kind
    if isinstance(column, NumberColumn) and len(column.units) == 1:
        kind += f", {next(iter(column.units))}"
    return f"{column.name} ({kind}): {', '.join(spelt)}"


def _result(named: dict[str, Grid], sql: str, database: Database) -> list[str]:
    tables, sheets = _load(named, sql, database)
    sql = with_plain_names(sql, {*sheets, *(column for names in database.columns.values() for column in names)})
    try:
        database.prepare(sql)
        used = {name: table for name, table in tables.items() if name in database.read}
        for name, table in used.items():
            refuse_misreading(table.columns, sql, database.read[name])
            read = [column for column in table.columns if column.name in database.read[name]]
            if not all(column.is_ascii for column in read):
                database.fold_all_alphabets()
        lines = _rows(database.execute(sql), database.unneeded if "*" in sql else ())
    except (sqlite3.Error, sqlite3.Warning) as error:
        if database.tried_to_write:
            raise TableError("Only a SELECT can be run. To change the file, use another tool.") from None
        shapes = ", ".join(f"{name}({', '.join(columns)})" for name, columns in database.columns.items())
        others = "".join(f" {note}." for note in _other_tables(named, set(tables)))
        raise TableError(f"{cause_of(error, sql)}. The table is {shapes}.{others} {_QUOTING}") from None
    doubts = [doubt for name, table in used.items() for doubt in table_doubts(name, table, sql, database.read[name])]
    return lines + [f"[{doubt}]" for doubt in dict.fromkeys([*doubts, *_other_tables(named, set(used))])]


def cause_of(error: Exception, sql: str) -> str:
    """Of a query that names no table, SQLite says only that its columns do not exist."""
    return str(error).rstrip(".") + ("" if re.search(r"\bfrom\b", sql, re.I) else ". The query has no FROM")


def _load(named: dict[str, Grid], sql: str, database: Database) -> tuple[dict[str, Table], set[str]]:
    """Only the tables that the query may name. Also gives the sheets and titles by which it can."""
    words = {sql_name(word) for word in [*re.findall(r"\w+", sql), *(found[2] for found in _QUOTED.finditer(sql))]}
    aliases: dict[str, str] = {}
    for name, grid in named.items():
        for alias in (sql_name(grid.title), sql_name(grid.name)):
            if alias and alias in words and alias not in named and not alias.startswith("sqlite_"):
                aliases.setdefault(alias, name)
    tables = {}
    for name in [name for name in named if name in words or name in aliases.values()] or ["t"]:
        try:
            tables[name] = database.load(name, named[name])
        except TableError as error:
            raise TableError(f"It is not a table: {error}. Read it as text.") from None
    for alias, name in aliases.items():
        database.alias(alias, name)
    return tables, set(aliases)


def with_plain_names(sql: str, names: Collection[str]) -> str:
    """A column may be quoted as the file writes it. SQLite would take "Betrag (€)" for a string, whose sum is 0."""

    def replace(found: re.Match[str]) -> str:
        function, quoted = found[1] or "", found[2]
        is_string = quoted.startswith("'") and not function
        is_compared_with = re.search(r"(?:=|<>|\blike|\bas)\s*$", sql[: found.start()][-12:], re.I) and not function
        if is_string or is_compared_with:
            return found[0]
        if sql_name(quoted) in names:
            return function + sql_name(quoted)
        # Between backticks, a name that does not exist is an error.
        return f"{function}`{quoted[1:-1]}`" if function else quoted

    return _QUOTED.sub(replace, sql)


def _rows(cursor: sqlite3.Cursor, hidden: Collection[str]) -> list[str]:
    names = {at: column[0] for at, column in enumerate(cursor.description or ()) if column[0] not in hidden}
    rows = list(islice((row for row in cursor if any(value is not None for value in row)), MAX_RESULT_ROWS + 1))
    lines = spell_rows(list(names.values()), [[row[at] for at in names] for row in rows[:MAX_RESULT_ROWS]])
    if len(rows) > MAX_RESULT_ROWS:
        lines.append(f"[These are the first {MAX_RESULT_ROWS} rows, and there are more]")
    return lines


def spell_rows(names: Sequence[str], rows: Sequence[Sequence[Value]]) -> list[str]:
    if not rows:
        return ["No row matches."]
    if len(rows) == 1:
        return [", ".join(f"{name} = {spell(value)}" for name, value in zip(names, rows[0], strict=True))]
    return [" | ".join(names), *(" | ".join(map(spell, row)) for row in rows)]


def spell(value: Value | bytes) -> str:
    if isinstance(value, float):
        # Twelve digits hide the rounding errors of a long sum, and a large figure keeps its cents.
        digits = 12 if abs(value) < 1e9 else 15
        rounded = round(value, 2 if digits == 15 else 6 if abs(value) >= 1e-3 else 10)
        return format(rounded + 0.0, f".{digits}g")
    return "NULL" if value is None else " ".join(str(value).splitlines())


def _other_tables(named: dict[str, Grid], used: set[str]) -> Iterator[str]:
    others = [name for name in named if name not in used]
    if not others:
        return

    def listed(names: Sequence[str]) -> str:
        return first_of(names, _LISTED_TABLES, lambda name: f"{name} ({_title(named[name])})")

    yield f"This is only {listed([name for name in named if name in used])}. The file also has {listed(others)}"


def _title(grid: Grid) -> str:
    places = [*([quote(grid.title)] if grid.title else []), *([f"sheet {quote(grid.name)}"] if grid.name else [])]
    return " in ".join(places) or f"starting {grid.quote(next(filter(any, grid.rows())))}"
