"""The program in the sandbox that runs SQL over rows whose types are known. JSON comes in, and JSON goes out."""

import json
import math
import re
import sqlite3
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from appliance.tables.columns import Column
from appliance.tables.database import Database
from appliance.tables.doubts import refuse_misreading
from appliance.tables.grid import TableError
from appliance.tables.header import sql_name
from appliance.tables.query import MAX_RESULT_ROWS, cause_of, spell, with_plain_names

_NOT_CODE = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\[[^]]*]|--.*|/\*(?s:.*?)\*/""")
_SUMMARY = re.compile(r"\b(?:sum|total|avg|count|min|max|group_concat)\s*\(|\bgroup\b|\bdistinct\b", re.I)
_CLAUSE = re.compile(r"[();]|\b(?:from|group|having|order|limit|window|union|intersect|except|join|with)\b", re.I)


def answer(tables: Mapping[str, Any], sql: str) -> dict[str, Any]:
    """`read` has the columns that the query uses, and `matching` the rows that its condition lets through."""
    with closing(Database()) as database:
        for name, table in tables.items():
            database.load_typed(name, table["columns"], table["rows"])
        known = {name.lower() for name in tables}
        for name in tables:
            if (plain := sql_name(name)) and plain not in known:
                database.alias(plain, name)
                known.add(plain)
        database.fold_all_alphabets()
        sql = with_plain_names(sql, {column.lower() for table in tables.values() for column in table["columns"]})
        try:
            database.prepare(sql)
            read = {name: sorted(columns) for name, columns in database.read.items() if name in tables}
            for name, columns in read.items():
                refuse_misreading(_columns(tables[name]), sql, columns)
            cursor = database.execute(sql)
            rows = list(islice(cursor, MAX_RESULT_ROWS + 1))
        except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
            if database.tried_to_write:
                raise TableError("only a SELECT can be run") from None
            shapes = "; ".join(f"{sql_name(name)}({', '.join(table['columns'])})" for name, table in tables.items())
            raise TableError(f"{cause_of(error, sql)}. The tables are: {shapes}") from None
        names = _distinct([column[0] for column in cursor.description or ()])
        cut = f"These are the first {MAX_RESULT_ROWS} rows, and there are more"
        return {
            "rows": [dict(zip(names, map(_plain, row), strict=True)) for row in rows[:MAX_RESULT_ROWS]],
            "notes": [cut] if len(rows) > MAX_RESULT_ROWS else [],
            "read": read,
            "summary": bool(_SUMMARY.search(_NOT_CODE.sub(" ", sql))),
            "matching": _matching(database, sql, tables[next(iter(read))]) if len(read) == 1 else None,
        }


def _columns(table: Mapping[str, Any]) -> list[Column]:
    columns = []
    for at, (name, kind) in enumerate(table["columns"].items()):
        column = Column(name)
        column.kind = kind
        column.values = dict.fromkeys(islice((row[at] for row in table["rows"] if row[at] is not None), 1))
        columns.append(column)
    return columns


def _matching(database: Database, sql: str, table: Mapping[str, Any]) -> list[int] | None:
    """The rows behind a sum, found by the query's own FROM and WHERE. None for a join, a union and their like."""
    code = _NOT_CODE.sub(lambda found: " " * len(found[0]), sql)
    depth, clauses = 0, list[tuple[str, int]]()
    for found in _CLAUSE.finditer(code):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if depth == 0 and found[0] != ")":
            clauses.append((found[0].lower(), found.start()))
    words = [word for word, _ in clauses]
    if words[:1] != ["from"] or {"union", "intersect", "except", "join"} & set(words):
        return None
    start, end = clauses[0][1], clauses[1][1] if len(clauses) > 1 else len(sql)
    key = next(iter(table["columns"]))
    places = {row[0]: at for at, row in enumerate(table["rows"])}
    # Where each row is shown by itself, ORDER BY and LIMIT also decide which they are.
    probe = f"SELECT {key} {sql[start:end]}" if _SUMMARY.search(code) else f"{sql[:start]}\n, {key} {sql[start:]}"
    with suppress(sqlite3.Error, KeyError):
        return list(dict.fromkeys(places[row[-1]] for row in database.execute(probe)))
    return None


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}:{names[:at].count(name) + 1}" if name in names[:at] else name for at, name in enumerate(names)]


def _plain(value: str | int | float | bytes | None) -> str | int | float | None:
    if isinstance(value, float):
        return float(spell(value)) if math.isfinite(value) else None
    return value.hex() if isinstance(value, bytes) else value


def main() -> None:
    order = json.load(sys.stdin)
    try:
        result = answer(order["tables"], order["sql"])
    except TableError as error:
        result = {"refusal": str(error)}
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
