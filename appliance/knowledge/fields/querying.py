"""SQL over the collections' fields. The query runs in the reader's sandbox, and never in the daemon."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from appliance.core.documents import Reader
from appliance.core.errors import SandboxError, UsageError
from appliance.core.knowledge import QueryResult
from appliance.knowledge.fields.table import FieldTable

_SECONDS = 30
_MOST_VALUES = 50_000


async def run_query(reader: Reader, tables: Sequence[FieldTable], sql: str) -> QueryResult:
    def order() -> bytes:
        given = {table.name: {"columns": table.columns, "rows": table.cells()} for table in tables}
        return json.dumps({"sql": sql, "tables": given}).encode()

    outcome = await reader.run("appliance.tables.typed_query", [], await asyncio.to_thread(order), _SECONDS)
    if outcome.limit:
        raise UsageError(f"the query was stopped at its {outcome.limit} limit; ask for less at a time")
    if outcome.exit_code:
        raise SandboxError(f"the query failed: {outcome.stderr.decode(errors='replace').strip()[-200:]}")
    return await asyncio.to_thread(lambda: _result(tables, json.loads(outcome.stdout)))


def _result(tables: Sequence[FieldTable], answer: dict[str, Any]) -> QueryResult:
    if "refusal" in answer:
        raise UsageError(answer["refusal"])
    notes, lacking, values = list(answer["notes"]), {}, []
    for table in (table for table in tables if table.name in answer["read"]):
        columns, matching = answer["read"][table.name], answer["matching"]
        read = [name for name in table.fields if name in columns]
        rows = table.rows if matching is None else [table.rows[at] for at in matching]
        tells_units = [name for name in read if f"{name}_unit" in columns]
        notes += table.notes(read or list(table.fields), rows, tells_units if read else list(table.fields))
        lacking[table.name] = {name: len(table.lacking(name)) for name in table.fields}
        if matching is not None:
            values += [row.values[name] for row in rows for name in read or table.fields]
    if len(values) > _MOST_VALUES:
        notes.append(f"Only the first {_MOST_VALUES:,} values are listed with their places")
    return QueryResult(rows=answer["rows"], notes=notes, lacking=lacking, values=values[:_MOST_VALUES])
