"""SQL over a row for each document. The query runs in the reader's sandbox, and never in the daemon."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from appliance.core.documents import Reader
from appliance.core.errors import SandboxError, UsageError
from appliance.core.value import JsonObject
from appliance.fields.values import named

COPY_OF = "copy_of"
"""A query that names this column is about the copies, so it gets them all."""
_SECONDS = 30

Cell = str | float | None


@dataclass(frozen=True)
class Rows:
    columns: Mapping[str, str]
    """Each with its type. The first holds the documents' paths."""
    cells: Sequence[Sequence[Cell]]
    contents: Sequence[str | None] = ()
    """For each row, something that is the same only for identical files."""


@dataclass(frozen=True)
class Answer:
    rows: list[JsonObject]
    notes: list[str]
    read: dict[str, list[str]]
    """The columns that the query uses, by table."""
    matching: list[int] | None
    """The rows that its condition lets through, unless it joins tables."""
    summary: bool
    """It adds up or counts, and does not only list."""


async def run_query(reader: Reader, tables: Mapping[str, Rows], sql: str) -> Answer:
    """Where the query adds up or counts, identical files that pass its condition count once."""
    answer = await _run(reader, tables, sql)
    counted = list(answer.read) if answer.summary and COPY_OF not in sql.lower() else []
    copies = {name: _copies(tables[name], answer.matching) for name in counted}
    if not any(copies.values()):
        return answer
    kept = {name: sorted({*range(len(rows.cells))} - {*copies.get(name, ())}) for name, rows in tables.items()}
    fewer = {name: replace(rows, cells=[rows.cells[at] for at in kept[name]]) for name, rows in tables.items()}
    answer = await _run(reader, fewer, sql)
    paths = [str(tables[name].cells[at][0]) for name, places in copies.items() for at in places]
    return replace(
        answer,
        notes=[*answer.notes, f"Identical files count once, so these copies are left out: {named(paths)}"],
        matching=answer.matching and [kept[counted[0]][at] for at in answer.matching],
    )


def _copies(rows: Rows, among: Sequence[int] | None) -> list[int]:
    """The file with the shortest path stands for the others."""
    places = [at for at in (range(len(rows.cells)) if among is None else among) if rows.contents and rows.contents[at]]
    places.sort(key=lambda at: len(str(rows.cells[at][0])))
    originals = {rows.contents[at]: at for at in reversed(places)}
    return sorted({*places} - {*originals.values()})


async def _run(reader: Reader, tables: Mapping[str, Rows], sql: str) -> Answer:
    given = {name: {"columns": rows.columns, "rows": rows.cells} for name, rows in tables.items()}
    order = await asyncio.to_thread(json.dumps, {"sql": sql, "tables": given})
    outcome = await reader.run("appliance.tables.typed_query", [], order.encode(), _SECONDS)
    if outcome.limit:
        raise UsageError(f"the query was stopped at its {outcome.limit} limit; ask for less at a time")
    if outcome.exit_code:
        raise SandboxError(f"the query failed: {outcome.stderr.decode(errors='replace').strip()[-200:]}")
    answer = await asyncio.to_thread(json.loads, outcome.stdout)
    if "refusal" in answer:
        raise UsageError(answer["refusal"])
    return Answer(**answer)
