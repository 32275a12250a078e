"""The tool that moves a file for each row of a table."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from pydantic import Field

from appliance.core.errors import UsageError
from appliance.core.tool import Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.fields.values import named
from appliance.tables.grid import TableError
from appliance.tables.table import read_rows
from appliance.tools import file_access
from appliance.tools.builtin import telling, tool
from appliance.tools.each.destinations import LackingError, Template
from appliance.tools.each.files import MOST_FILES
from appliance.tools.each.table import Table, from_csv, run_sql, shown

_SHOWN_MOVES, _MOST_NAMED = 3, 20


class _MoveEach(Value):
    """Move or rename every file in a table from ask_each."""

    table: str
    destination: str = Field(max_length=1000, description="Such as {column}/{date:%Y}/{name}")
    where: str = ""


@tool(_MoveEach, only_writes=True, argument_aliases={"path": "table", "template": "destination"})
async def move_each(call: _MoveEach, context: ToolContext) -> Result:
    table = await _load(relative_path(call.table, context.workspace), context)
    folder = "/" if call.destination.endswith("/") else ""
    if (destination := relative_path(call.destination, context.workspace)).startswith("/"):
        raise ToolError("`destination` is outside the workspace. Use a path relative to it.")
    template = await asyncio.to_thread(Template, destination + folder, table)
    rows = await _chosen(table, call.where, context)
    moves, staying = dict[str, str](), defaultdict[str, list[str]](list)
    sources = {row: relative_path(table["path"][row], context.workspace) for row in rows}
    for row, source in sources.items():
        try:
            target = relative_path(template.destination(source, row), context.workspace)
        except LackingError as error:
            staying[f"they lack `{error}`"].append(source)
        else:
            if target == source:
                staying["they are already in place"].append(source)
            else:
                moves.setdefault(source, target)
    with telling("Nothing was moved", UsageError):
        refused = await context.stage.move_all(list(moves.items())) if moves else {}
    if refused:
        staying["they cannot be moved"] = [f"{source} ({reason})" for source, reason in refused.items()]
    moved = [f"{source} -> {target}" for source, target in moves.items() if source not in refused]
    lines = [f"Moved {len(moved)} of {len(rows)} files{', such as:' if moved else '.'}", *moved[:_SHOWN_MOVES]]
    lines += [f"{len(paths)} stay, since {reason}: {named(paths, _MOST_NAMED)}" for reason, paths in staying.items()]
    done = [row for row, source in sources.items() if source in moves and source not in refused]
    if doubtful := [f"{sources[row]} ({doubt})" for row in done for doubt in template.doubts(row)]:
        lines.append(f"Moved by a value that is in doubt: {named(doubtful, _MOST_NAMED)}")
    return Result(shown("\n".join(lines)))


async def _load(path: str, context: ToolContext) -> Table:
    """Any CSV file with a column `path` will do, so a script can make or mend the table."""
    if (content := await file_access.load(path, context)) is None:
        raise ToolError(f"There is no table {path}. Call ask_each first, which writes one.")
    if len(content) > file_access.MAX_BYTES or (table := from_csv(content)) is None:
        text = file_access.as_text(path, content).text
        try:
            rows = await asyncio.to_thread(read_rows, text, all_entries=True)
        except TableError as error:
            raise ToolError(f"{path} is not a table: {error}") from None
        table = {name: [row[name].strip() for row in rows] for name in (rows[0] if rows else ())}
    if "path" not in table:
        raise ToolError(f"{path} has no column `path`. Give the table that ask_each wrote.")
    if len(table["path"]) > MOST_FILES:
        raise ToolError(f"{path} has over {MOST_FILES:,} rows, which is the limit.")
    return {"path": table["path"]} | table


async def _chosen(table: Table, where: str, context: ToolContext) -> Sequence[int]:
    if not where.strip():
        return [row for row, path in enumerate(table["path"]) if path]
    # A row is known by its first cell, and a path may stand in two rows.
    numbered = {"_row": list(map(str, range(len(table["path"]))))} | table
    answer = await run_sql(context.reader, numbered, f"SELECT count(*) FROM t WHERE (\n{where.strip(' ;')}\n)")
    if answer.matching is None:
        raise ToolError("`where` is one condition on the columns, such as kind = 'bill'.")
    return answer.matching
