"""Exact answers from a table, which no model should work out in its head."""

import asyncio
import json
import re
from dataclasses import replace
from importlib.resources import files

from appliance.core.stage import Command
from appliance.core.tool import Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.tools import file_access
from appliance.tools.builtin import tool
from appliance.tools.csv_reading import read_table
from appliance.tools.shell import describe

_FEW_VALUES = 8
_SAMPLE_ROWS = 3


class _Query(Value):
    """Run SQLite SQL on a CSV file, as the table `t`. With no `sql`, show its columns."""

    path: str
    sql: str = ""


@tool(_Query, reads_only=True)
async def query_table(call: _Query, context: ToolContext) -> Result:
    path = relative_path(call.path, context.workspace)
    content = await file_access.load(path, context)
    if content is None:
        raise file_access.missing(path)
    try:
        table = await asyncio.to_thread(read_table, file_access.as_text(path, content).text)
    except ValueError as error:
        raise ToolError(f"{path} is not a table: {error}. Read it as text.") from None
    columns = table.columns
    doubts = [
        f"[{column.doubt}]" for column in columns if column.doubt and (not call.sql or _mentions(call.sql, column.name))
    ]
    doubts += [f"[The row `{row[:80]}` is a total, and is not in t]" for row in table.totals[-_SAMPLE_ROWS:]]
    if not call.sql:
        lines = [f"Table t, {len(columns[0].cells)} rows. Columns:"]
        for column in columns:
            values = list(dict.fromkeys(cell for cell in column.cells if cell is not None))
            shown = values if column.kind == "text" and len(values) <= _FEW_VALUES else values[:_SAMPLE_ROWS]
            spelt = [f"'{value[:40]}'" if isinstance(value, str) else format(value, ".15g") for value in shown]
            lines.append(f"{column.name} ({column.kind}): {', '.join(spelt + ['...'] * (len(shown) < len(values)))}")
        return Result("\n".join(lines + doubts))
    job = {
        "columns": [(column.name, "REAL" if column.kind == "number" else "TEXT") for column in columns],
        "rows": list(zip(*(column.cells for column in columns), strict=True)),
        "sql": call.sql,
    }
    for column in columns:
        # SQLite adds up text by its leading digits, and says nothing.
        if column.doubt and re.search(rf"(sum|avg|total)\s*\(\W*{column.name}\b", call.sql, re.IGNORECASE):
            raise ToolError(f"The column {column.doubt}. Say so, or convert it in the query.")
    script = (files("appliance.tools") / "sql_script.py").read_text(encoding="utf-8")
    outcome = await context.stage.run(
        Command(["python", "-I", "-X", "utf8", "-c", script], stdin=json.dumps(job).encode())
    )
    result = describe(outcome)
    return replace(result, text="\n".join([result.text, *doubts]), exit_code=None)


def _mentions(sql: str, name: str) -> bool:
    return re.search(rf"\b{name}\b", sql, re.IGNORECASE) is not None
