"""Tools that read and change one file."""

import re
import time

from appliance.core.formats.text_encoding import SavedText
from appliance.core.stage import Command
from appliance.core.tool import FilePage, Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.tools import documents, file_access, near_text
from appliance.tools.builtin import tool
from appliance.tools.short_diff import short_diff


class _Read(Value):
    """Read a file: text, PDF, Office, mail, scan, photo or audio."""

    path: str
    offset: int = 1
    limit: int = 2000


@tool(
    _Read,
    reads_only=True,
    aliases=("read", "cat", "view", "view_file", "open_file"),
    argument_aliases={"start_line": "offset", "start": "offset", "max_lines": "limit", "lines": "limit"},
)
async def read_file(call: _Read, context: ToolContext) -> Result:
    path, first = relative_path(call.path, context.workspace), max(call.offset, 1)
    content = await file_access.load_existing(path, context)
    document = await documents.show(path, content, context) if documents.document_kind(path, content) else None
    if len(content) > file_access.MAX_BYTES and not document:
        lines, total = await _lines_of_large_file(path, first, context), None
    else:
        lines = _lines(document.text if document else file_access.as_text(path, content).text)
        lines, total = lines[first - 1 :], len(lines)
    if not lines:
        raise ToolError(f"{path} has only {total} lines. Use a smaller offset.")
    page = _fitting(lines[: max(call.limit, 1)], context.page)
    last, more = first + len(page) - 1, len(page) < len(lines)
    shown = [f"{number}| {line}" for number, line in enumerate(page, first)] if context.for_model else page
    text = "\n".join(shown) if content else "(the file is empty)"
    if more:
        whole = total or "a very large file"
        text += f"\n[Lines {first}-{last} of {whole}. Read on with offset {last + 1}, or search with grep.]"
    if document:
        text = "\n".join([text, *document.notes])
    digest = file_access.digest(content)
    known = context.lines_known.get(path, 0) if context.seen.get(path) == digest else 0
    return Result(
        text,
        seen={path: digest},
        lines_known={path: max(known, last)} if first <= known + 1 else {},
        empty=not content,
        data=FilePage(tuple(page), more, total, tuple(document.notes) if document else ()),
        images=document.images if document else (),
    )


async def _lines_of_large_file(path: str, first: int, context: ToolContext) -> list[str]:
    script = 'tail -n "+$2" < "$1" | head -c "$3"'
    outcome = await context.stage.run(Command(["sh", "-c", script, "read", path, str(first), str(8 * context.page)]))
    if not outcome.stdout:
        raise ToolError(f"{path} has fewer than {first} lines. Use a smaller offset.")
    if b"\0" in outcome.stdout:
        raise ToolError(f"{path} is not a text file, or not UTF-8. Use a shell command to inspect it.")
    return _lines(outcome.stdout.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _fitting(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        room -= len(line) + 7  # With its number.
        if room < 0:
            return lines[: max(count, 1)]
    return lines


async def _load_unchanged(path: str, context: ToolContext) -> bytes | None:
    content = await file_access.load(path, context)
    if content is not None and context.seen.get(path, file_access.digest(content)) != file_access.digest(content):
        raise ToolError(f"{path} has changed since you read it. Read it again, then redo the change.")
    return content


def _knows_all(path: str, saved: SavedText, context: ToolContext) -> bool:
    return not saved.raw.strip() or context.lines_known.get(path, 0) >= len(_lines(saved.text))


async def _save(
    path: str, before: SavedText, after: SavedText, context: ToolContext, since: float, report: str, known: bool
) -> Result:
    """`known` is whether the model knows all of the new text."""
    content = after.encode()
    await file_access.store(path, content, context, since)
    if context.for_model and before.raw:
        report += "\n" + (short_diff(before.text, after.text) or "Its text is the same as before.")
    lines_known = {path: len(_lines(after.text))} if known else {}
    return Result(report, seen={path: file_access.digest(content)}, lines_known=lines_known)


class _Write(Value):
    """Add lines to a file with `append`. Or create a file, or replace all its text."""

    path: str
    content: str
    append: bool = False


@tool(
    _Write,
    only_writes=True,
    aliases=("write", "create_file", "write_to_file", "save_file"),
    argument_aliases=dict.fromkeys(("contents", "text", "file_text", "data"), "content"),
)
async def write_file(call: _Write, context: ToolContext) -> Result:
    path = relative_path(call.path, context.workspace)
    if call.path.endswith("/"):
        raise ToolError(f"{call.path} names a folder. Give a file's path; its folders are made as needed.")
    loaded, before = time.time(), await _load_unchanged(path, context)
    documents.refuse_text(path, before, call.content, call.append)
    adds_to_nothing = call.append and before is None and context.for_model
    if adds_to_nothing and (others := await file_access.of_that_name(path, context)):
        raise ToolError(f"There is no {path}, but there is {others[0]}. To make a new file, leave out `append`.")
    if call.append and before is not None:
        saved = file_access.as_text(path, before) if before else SavedText()
        separator = saved.line_end if saved.raw and not saved.raw.endswith(("\n", "\r")) else ""
        longer = SavedText(saved.raw + separator + saved.holding(call.content).raw, saved.codec, saved.bom)
        return await _save(path, saved, longer, context, loaded, f"Added to {path}.", _knows_all(path, saved, context))
    text = SavedText.decode(before) if before and len(before) <= file_access.MAX_BYTES else None
    if before and context.for_model and not (text and _knows_all(path, text, context)):
        await _refuse_unless_own(path, context)
    # Unless the model has read this very version, it may be writing over something that it has never seen.
    since = loaded if path in context.seen else context.since
    saved = text or SavedText()
    return await _save(path, saved, saved.holding(call.content), context, since, f"Wrote {path}.", known=True)


async def _refuse_unless_own(path: str, context: ToolContext) -> None:
    """A run may replace, unread, its declared outputs and the files that it has made itself."""
    if context.is_output(path):
        return
    changes = await context.stage.changes()
    if not any(change.path == path and change.kind == "added" and not change.moved_from for change in changes):
        raise ToolError(
            f"{path} exists, and you have not read all of it, so it was not replaced. "
            "To add to it, set `append`. To change part of it, use edit_file. To replace it, read it first."
        )


class _Edit(Value):
    """Replace the exact text `old` with `new` in a file. `old` must occur once, unless `all`."""

    path: str
    old: str
    new: str
    all: bool = False
    line: int = 0


@tool(
    _Edit,
    only_writes=True,
    aliases=("edit", "replace", "str_replace", "search_replace", "replace_in_file"),
    argument_aliases={
        **dict.fromkeys(("old_string", "old_str", "old_text", "search", "find"), "old"),
        **dict.fromkeys(("new_string", "new_str", "new_text", "replace", "replacement"), "new"),
        "replace_all": "all",
    },
)
async def edit_file(call: _Edit, context: ToolContext) -> Result:
    path = relative_path(call.path, context.workspace)
    if not call.old or call.old == call.new:
        raise ToolError(
            "`old` must be text from the file, and `new` must differ from it. "
            "To insert a line, give the line above it as `old`, and both lines as `new`."
        )
    loaded, before = time.time(), await _load_unchanged(path, context)
    if before is None:
        raise await file_access.missing(path, context)
    documents.refuse_text(path, before, call.new, in_part=True)
    saved = file_access.as_text(path, before)
    if not call.new and _fills_lines(call.old, saved.text):
        call = call.model_copy(update={"old": call.old + "\n"})  # A line that is removed leaves no empty one.
    edited, count = saved.replacing(call.old, call.new, near=call.line)
    if count == 0:
        meant = _only_near_match(path, saved.text, call)
        edited, count = saved.replacing(meant.old, meant.new)
    if count > 1 and not call.all:
        places = "".join(f"\n{place}" for place in near_text.places(saved.text, call.old))
        raise ToolError(
            f"`old` occurs {count} times in {path}. Make the call again with the `line` of the one that you mean, "
            f"or with `all` if the task means every one.{places}"
        )
    report = f"Edited {path}." if count == 1 else f"Edited {path} in {count} places."
    return await _save(path, saved, edited, context, loaded, report, _knows_all(path, saved, context))


def _fills_lines(old: str, text: str) -> bool:
    return not old.endswith("\n") and 0 < text.count(old) == len(re.findall(f"(?m)^{re.escape(old)}$", text))


def _only_near_match(path: str, text: str, call: _Edit) -> near_text.Replacement:
    places = near_text.forgiving(text, call.old, call.new)
    if len(places) == 1:
        return places[0]
    if places:
        raise ToolError(
            f"`old` is not exactly in {path}, and {len(places)} places are like it. Copy more of the text, exactly."
        )
    if (nearest := near_text.nearest(text, call.old)) is None:
        raise ToolError(f"`old` is not in {path}. Read the file, and copy the text exactly.")
    number, lines = nearest
    raise ToolError(f"`old` is not in {path}. At line {number}, the nearest line is:\n{lines}")
