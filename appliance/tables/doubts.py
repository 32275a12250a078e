"""What a query's result must say about the table that it came from, and the queries that must be refused."""

import re
from collections.abc import Collection, Iterable, Iterator

from appliance.tables import locales
from appliance.tables.columns import FEW_VALUES, ClockColumn, Column, NumberColumn, rows
from appliance.tables.dates import parse_date
from appliance.tables.entries import EXAMPLES, LEFT_OUT, Finding
from appliance.tables.grid import TableError, quote
from appliance.tables.labels import SIDES, names_a_state
from appliance.tables.numbers import currency, parse_number
from appliance.tables.table import Table

_LITERAL = re.compile(r"'((?:[^']|'')*)'")
_COMPUTES = re.compile(
    r"\b(?:sum|total|avg|min|max|abs|round|cast|between|order|strftime|date)\b|[-+/<>]|\w\s*\*\s*\w+\s*[,)]"
)
_AGGREGATES = re.compile(r"\b(?:sum|total|avg|min|max|count)\s*\(")
_ADDS = re.compile(r"\b(?:sum|total|avg)\s*\(")
_FEW_KINDS = 4


def table_doubts(name: str, table: Table, sql: str, read: Collection[str]) -> Iterator[str]:
    """With no `sql`, those that hold for any query."""
    code = _LITERAL.sub("''", sql.lower())
    columns = [column for column in table.columns if not sql or column.name in read]
    for column in columns:
        yield from column.doubts()
        if isinstance(column, NumberColumn):
            yield from _unit_doubts(column, table, code, read)
        if sql:
            yield from _use_doubts(column, code, sql)
    if sql and _COMPUTES.search(code) and any(column.kind == "number" for column in columns):
        yield from _currency_doubts(table, code, read)
    if any(column.kind == "number" for column in columns):
        yield from table.balance.notes()
    yield from (*table.grid.notes, *table.header.notes, *table.continued.notes())
    counts = not sql or "count" in code
    if sql and counts and any(table.header.cells) and all(column.kind == "text" for column in table.columns):
        yield f"The first row, {table.grid.quote(table.header.cells)}, is taken as the header and is not counted"
    for finding in Finding:
        if table.entries.counts[finding] and (counts or _ADDS.search(code) or finding is not Finding.LONE):
            yield _about_rows(finding, table, name)
    if _ADDS.search(code):
        yield from _kind_doubts(table, code, read)


def refuse_misreading(columns: Iterable[Column], sql: str, read: Collection[str]) -> None:
    """SQLite adds up text by its leading digits, and compares dates letter by letter, without a word."""
    for column in columns:
        if column.name not in read:
            continue
        name = rf"(?:\w+\.)?[\"`\[]?{re.escape(column.name)}[\"`\]]?"
        adds = rf"\b(?:sum|avg|total)\s*\(\s*(?:distinct\s+|abs\s*\(\s*|-\s*)?{name}\s*[-+*/)]"
        if column.kind != "number" and column.values and re.search(adds, sql, re.IGNORECASE):
            example = quote(str(next(iter(column.values))))
            if isinstance(column, ClockColumn):
                raise TableError(f"`{column.name}` is text, such as {example}. For durations, use {column.name}_hours.")
            holds = "dates" if column.kind == "date" else "text"
            why = column.notes[0] if column.notes else f"`{column.name}` holds {holds}, such as {example}, not numbers"
            raise TableError(f"The column {why}. Say so, or convert it in the query.")
        drops_points = re.search(r",\s*'\.'\s*,\s*''", sql) and re.search(rf"(?i)\breplace\s*\(\s*{name}\s*,", sql)
        if column.kind == "number" and drops_points:
            raise TableError(f"`{column.name}` already holds plain numbers, such as -1234.5. Use it with no replace().")
        if column.kind == "date" and re.search(rf"(?<!\w){name}\s+like\s+'[-%_\d: ]*[^-%_\d: ']", sql, re.I):
            raise TableError(f"The dates in `{column.name}` are YYYY-MM-DD. Use LIKE '2026-%' or '%-03-%'.")
        compared = rf"(?<!\w){name}\s*(?:[<>=!]+|between)\s*'([^']*)'(?:\s+and\s+'([^']*)')?"
        for literal in (text for found in re.findall(compared, sql, re.IGNORECASE) for text in found if text):
            if column.kind == "date" and parse_date(literal) and not re.match(r"\d{4}-\d\d-\d\d", literal):
                raise TableError(f"The dates in `{column.name}` are YYYY-MM-DD. Write {quote(literal)} in that form.")
            if column.kind == "number" and not re.fullmatch(r"[-+]?[\d.]+", literal):
                raise TableError(f"`{column.name}` holds plain numbers, such as -1234.5, and never {quote(literal)}.")


def _use_doubts(column: Column, code: str, sql: str) -> Iterator[str]:
    if not re.search(rf"\b{re.escape(column.name)}\b", code):
        return
    as_a_date = re.search(rf"\b{re.escape(column.name)}\W*(?:like|=)\s*'[%\d]*-\d\d", sql, re.IGNORECASE)
    has_unread_figures = column.kind == "text" and column.has_digits and not column.notes
    if has_unread_figures and (as_a_date or _is_computed_with(column.name, code)):
        example = quote(next(str(value) for value in column.values if re.search(r"\d", str(value))))
        yield f"`{column.name}` is text, such as {example}. It was not read as numbers or dates, and sorts by letters"
    if column.empty and _AGGREGATES.search(code):
        yield f"`{column.name}` is empty in {rows(column.empty)}"
    has_times = column.kind == "date" and any(" " in str(value) for value in column.values)
    ends_at_a_day = rf"(?<![(\w]){re.escape(column.name)}\s*(?:<=|=|>|between\s*'[^']*'\s*and)\s*'[\d-]{{10}}'"
    if has_times and re.search(ends_at_a_day, sql, re.IGNORECASE):
        yield f"`{column.name}` has times of day, which come after the bare date. Compare date({column.name}) instead"


def _is_computed_with(name: str, code: str) -> bool:
    quoted = rf"[\"`\[]?\b{re.escape(name)}\b[\"`\]]?"
    in_a_function = rf"\b(?:min|max|abs|round|cast|strftime|date|julianday)\s*\([^()]*{quoted}"
    in_a_sum = rf"\bthen\s+{quoted}|\b(?:sum|avg|total)\s*\((?:\w+\s*\()+{quoted}"
    by_an_operator = rf"{quoted}\s*(?:[-+*/]|<(?!>)|>|between\b)|(?:[-+/<]|(?<!<)>|\w\s*\*)=?\s*{quoted}"
    in_an_order = rf"\border\s+by\b.*{quoted}"
    return re.search(f"{in_a_function}|{in_a_sum}|{by_an_operator}|{in_an_order}", code, re.DOTALL) is not None


def _unit_doubts(column: NumberColumn, table: Table, code: str, read: Collection[str]) -> Iterator[str]:
    units = f"{column.name}_unit"
    marked = column.units.total()
    if len(column.units) > 1 and not _tells_apart(units, code, read):
        mixed = ", ".join(list(column.units)[:FEW_VALUES])
        yield f"`{column.name}` mixes {mixed}, so a figure over them means nothing. Group by `{units}`"
    elif len(column.units) == 1 and marked <= (table.size - column.empty) / 2:
        (unit,) = column.units
        yield f"`{column.name}` is marked {unit} in only {rows(marked)}, and the rest may be in another unit"


def _currency_doubts(table: Table, code: str, read: Collection[str]) -> Iterator[str]:
    for column in table.columns:
        values = [str(value) for value in column.values]
        currencies = set(map(_currency, values)) if column.kind == "text" else set()
        if None not in currencies and len(currencies) > 1 and not _tells_apart(column.name, code, read):
            listed = ", ".join(values[:FEW_VALUES])
            yield f"The rows mix {listed}, so a figure over them means nothing. Group by `{column.name}`"


def _kind_doubts(table: Table, code: str, read: Collection[str]) -> Iterator[str]:
    """A column of directions or of states changes what the numbers beside it mean."""
    for column in table.columns:
        values = [f"{value:g}" if isinstance(value, float) else str(value) for value in column.values]
        if _may_qualify(column, values, table) and not _tells_apart(column.name, code, read):
            listed = [" ".join(value[:30].split()) for value in values] + ["empty"] * bool(column.empty)
            yield f"`{column.name}` marks rows as {', '.join(listed)}, and this result does not tell them apart"


def _currency(value: str) -> str | None:
    if len(value) > 6 or parse_number(value) or (len(value) == 1 and value.isalpha()):
        return None
    return currency(value.upper() if value.islower() else value) or currency(value)


def _may_qualify(column: Column, values: list[str], table: Table) -> bool:
    """No list has every bank's words, so any column that sorts the rows into a few kinds may, but for their names."""
    kinds = len(values) + bool(column.empty)
    if not 2 <= kinds <= FEW_VALUES or column.kind == "date" or all(map(_currency, values)):
        return False
    if table.grid.all_entries:
        return column.name in ("status", "account")
    if column.kind == "number":
        return set(values) <= {"0", "1", "-1"} and table.size > kinds
    if names_a_state(column.name) or all(locales.plain(value) in SIDES for value in values):
        return True
    are_codes = all(len(value) <= 2 and not value.islower() for value in values)
    are_words = all(" " not in value for value in values)
    return kinds <= _FEW_KINDS and (
        (table.size > kinds and (are_words or table.size > 2 * kinds)) or (are_codes and column is not table.columns[0])
    )


def _tells_apart(name: str, code: str, read: Collection[str]) -> bool:
    return name in read and re.search(rf"\b{re.escape(name)}\b", code) is not None


def _about_rows(finding: Finding, table: Table, name: str) -> str:
    count, examples = table.entries.counts[finding], table.entries.examples[finding]
    singular, plural = finding.value
    place = f"not in {name}" if finding in LEFT_OUT else f"counted in {name}"
    if count == 1:
        return f"The row {examples[0]} {singular}, and is {place}"
    return f"{count} rows {plural}, and are {place}{', such as' if count > EXAMPLES else ':'} {', '.join(examples)}"
