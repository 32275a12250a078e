"""Tools that read and change one file."""

import difflib
import time

from pydantic import Field

from appliance.core.formats.text_encoding import SavedText
from appliance.core.stage import Command
from appliance.core.tool import FilePage, Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.tools import file_access
from appliance.tools.builtin import tool


class _Read(Value):
    """Read a text file, a page at a time."""

    path: str
    offset: int = Field(1, description="First line")
    limit: int = Field(2000, description="Most lines")


@tool(_Read, reads_only=True)
async def read_file(call: _Read, context: ToolContext) -> Result:
    path, first = relative_path(call.path, context.workspace), max(call.offset, 1)
    content = await file_access.load(path, context)
    if content is None:
        raise file_access.missing(path)
    if len(content) > file_access.MAX_BYTES:
        script = 'tail -n "+$2" < "$1" | head -c "$3"'
        outcome = await context.stage.run(
            Command(["sh", "-c", script, "read", path, str(first), str(8 * context.page)])
        )
        if not outcome.stdout:
            raise ToolError(f"{path} has fewer than {first} lines. Use a smaller offset.")
        if b"\0" in outcome.stdout:
            raise ToolError(f"{path} is not a text file, or not UTF-8. Use a shell command to inspect it.")
        lines = (
            outcome.stdout.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
        )
        total = "a very large file"
    else:
        lines = file_access.as_text(path, content).text.removesuffix("\n").split("\n")
        lines, total = lines[first - 1 :], str(len(lines))
    if not lines:
        raise ToolError(f"{path} has only {total} lines. Use a smaller offset.")
    page = _fitting(lines[: max(call.limit, 1)], context.page)
    text = "\n".join(page) if content else "(the file is empty)"
    if len(page) < len(lines):
        following = first + len(page)
        text += f"\n[Lines {first}-{following - 1} of {total}. Read on with offset {following}, or search with grep.]"
    data = FilePage(tuple(page), more=len(page) < len(lines))
    return Result(text, seen={path: file_access.digest(content)}, empty=not content, data=data)


def _fitting(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return lines[: max(count, 1)]
    return lines


async def _load_unchanged(path: str, context: ToolContext) -> bytes | None:
    content = await file_access.load(path, context)
    if content is not None and context.seen.get(path, file_access.digest(content)) != file_access.digest(content):
        raise ToolError(f"{path} has changed since you read it. Read it again, then redo the change.")
    return content


async def _save(path: str, saved: SavedText, context: ToolContext, since: float, report: str) -> Result:
    content = saved.encode()
    await file_access.store(path, content, context, since)
    return Result(report, seen={path: file_access.digest(content)})


class _Write(Value):
    """Create a file, or replace all of its content, or append to it."""

    path: str
    content: str
    append: bool = False


@tool(_Write, only_writes=True)
async def write_file(call: _Write, context: ToolContext) -> Result:
    path = relative_path(call.path, context.workspace)
    if call.path.endswith("/"):
        raise ToolError(f"{call.path} names a folder. Give a file's path; its folders are made as needed.")
    loaded, before = time.time(), await _load_unchanged(path, context)
    if not call.append:
        # Unless the model has read this very version, it may be writing over something that it has never seen.
        since = loaded if path in context.seen else context.since
        saved = (before and len(before) <= file_access.MAX_BYTES and SavedText.decode(before)) or SavedText()
        return await _save(path, saved.holding(call.content), context, since, f"Wrote {path}.")
    saved = file_access.as_text(path, before) if before else SavedText()
    separator = saved.line_end if saved.raw and not saved.raw.endswith(("\n", "\r")) else ""
    longer = SavedText(saved.raw + separator + saved.holding(call.content).raw, saved.codec, saved.bom)
    return await _save(path, longer, context, loaded, f"Added to {path}.")


class _Edit(Value):
    """Replace the exact text `old` with `new` in a file. `old` must occur once, unless `all` is true."""

    path: str
    old: str
    new: str
    all: bool = False
    line: int = Field(0, description="Of several, change the one nearest this line")


@tool(_Edit, only_writes=True)
async def edit_file(call: _Edit, context: ToolContext) -> Result:
    path = relative_path(call.path, context.workspace)
    if not call.old or call.old == call.new:
        raise ToolError("`old` must be text from the file, and `new` must differ from it.")
    loaded, before = time.time(), await _load_unchanged(path, context)
    if before is None:
        raise file_access.missing(path)
    saved = file_access.as_text(path, before)
    edited, count = saved.replacing(call.old, call.new, near=call.line)
    if count == 0:
        nearest = difflib.get_close_matches(call.old.strip()[:200], saved.text.split("\n")[:5000], n=1)
        advice = f"The nearest line is: {nearest[0][:200]}" if nearest else "Read the file, and copy the text exactly."
        raise ToolError(f"`old` is not in {path}. {advice}")
    if count > 1 and not call.all:
        raise ToolError(f"`old` occurs {count} times in {path}. Include more of the text around it, or set `all`.")
    report = f"Edited {path}." if count == 1 else f"Edited {path} in {count} places."
    return await _save(path, edited, context, loaded, report)
