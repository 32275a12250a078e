"""Exact answers from a table, which no model should work out in its head."""

import asyncio
import json
import re
from pathlib import Path

from appliance.core.errors import SandboxError
from appliance.core.stage import Outcome
from appliance.core.tool import Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.documents.kinds import PRINTED, TABLES, extension, kind_of
from appliance.tables.job import REFUSED
from appliance.tools import file_access
from appliance.tools.builtin import telling, tool
from appliance.tools.documents import document_kind, notes_on, read_document
from appliance.tools.each import table as each

MAX_MB = 500
_MB = 2**20
_PIECE = 32 * _MB
_SECONDS, _SECONDS_FOR_EACH_MB = 120, 4
_WORKBOOKS = (".xlsx", ".xlsm", ".xltx", ".xlsb", ".xls", ".ods")
TABLE_FILES = (*TABLES, *_WORKBOOKS)
_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|table)", re.IGNORECASE)


class _Query(Value):
    """Run SQLite SQL on a CSV, workbook or PDF table, as `t`. With no `sql`, show its columns."""

    path: str
    sql: str = ""


@tool(_Query, reads_only=True)
async def query_table(call: _Query, context: ToolContext) -> Result:
    path = relative_path(call.path, context.workspace)
    content = await file_access.load_existing(path, context)
    notes, sql = [], _with_table_t(call.sql, path)
    if sql and len(content) <= file_access.MAX_BYTES and (table := await asyncio.to_thread(each.from_csv, content)):
        return await each.query(path, table, sql, context)
    if await asyncio.to_thread(_is_document, path, content):
        document = await read_document(path, content, context)
        notes, source = notes_on(document), "pages" if kind_of(path, content) in PRINTED else "document"
        outcome = await _run(sql, document.with_page_numbers().encode(errors="replace"), context, path, source=source)
    elif len(content) <= file_access.MAX_BYTES:
        outcome = await _run(sql, content, context, path)
    else:
        outcome = await _run_on_disk(sql, path, context)
    text = outcome.stdout.decode(errors="replace")
    if outcome.exit_code == REFUSED:
        raise ToolError(" ".join([f"{path}: {text}", *notes]))
    return Result("\n".join([text, *notes]))


def _with_table_t(sql: str, path: str) -> str:
    """Models often name the file where the table belongs. Text in quotes elsewhere is left alone."""
    name = path.rpartition("/")[2]
    # In a workbook, the name without its ending could be a sheet's.
    stem = name[:-4] if extension(path) in (".csv", ".tsv") else name
    file = "|".join(map(re.escape, (path, name, stem)))
    pattern = rf"""(?i)(\b(?:from|join)\s+)(["'`]?)(?:{file})\2(?![\w.])|'[^']*'"""
    return re.sub(pattern, lambda found: f"{found[1]}t" if found[1] else found[0], sql)


def _is_document(path: str, start: bytes) -> bool:
    """Whether the reader must make text of it first. A workbook is read as it is, with its cells' own types."""
    if _WEB_PAGE.match(start) or kind_of(path, start) == "HTML":
        return True
    return extension(path) not in _WORKBOOKS and document_kind(path, start) not in (None, "bank export")


async def _run(
    sql: str, content: bytes, context: ToolContext, path: str, copy: Path | None = None, size: int = 0, source: str = ""
) -> Outcome:
    """Raises unless the job gave a result or a reason."""
    source = source or ("table" if extension(path) in TABLE_FILES else "text")
    order = json.dumps({"sql": sql, "source": source, "is_kept": copy is not None})
    seconds, folder = _SECONDS + _SECONDS_FOR_EACH_MB * size / _MB, copy.parent if copy else None
    with telling("Cannot run the query", SandboxError):
        outcome = await context.reader.run("appliance.tables.job", (), f"{order}\n".encode() + content, seconds, folder)
    if outcome.limit:
        raise ToolError(f"The query on {path} was stopped at its {outcome.limit} limit. Ask for less at a time.")
    if outcome.exit_code not in (0, REFUSED):
        cause = outcome.last_error_line[:200]
        raise ToolError(f"Cannot read {path} as a table: {cause or 'the reader crashed'}.")
    return outcome


async def _run_on_disk(sql: str, path: str, context: ToolContext) -> Outcome:
    """The file is fetched a piece at a time, so that no process ever holds it whole, and is kept for the next query."""
    # No program can set the time of change, so this differs whenever the content does.
    stamp = ["stat", "-Lc", "%s %y %z", "--", path]
    version = await _fetch(stamp, path, context)
    size = int(version.split()[0])
    if size > MAX_MB * _MB:
        raise ToolError(f"{path} is over the limit of {MAX_MB} MB for a table. Use a shell command.")
    try:
        async with context.reader.kept_folder(f"{context.workspace / path} {version!r}") as folder:
            if not (copy := folder / "table").exists():
                await _copy(path, size, copy, context)
                if await _fetch(stamp, path, context) != version:
                    raise ToolError(f"{path} changed while it was read. Try again.")
            return await _run(sql, b"", context, path, copy, size)
    except OSError as error:
        raise ToolError(f"Cannot copy {path} for the query: {error.strerror}.") from None


async def _copy(path: str, size: int, copy: Path, context: ToolContext) -> None:
    for piece in range((size + _PIECE - 1) // _PIECE):
        command = ["dd", f"if={path}", f"bs={_PIECE}", f"skip={piece}", "count=1", "iflag=fullblock", "status=none"]
        await asyncio.to_thread(_append, copy, await _fetch(command, path, context))


async def _fetch(command: list[str], path: str, context: ToolContext) -> bytes:
    return file_access.content_of(await file_access.fetch(command, _PIECE, context), path)


def _append(file: Path, content: bytes) -> None:
    with file.open("ab") as stream:
        stream.write(content)
