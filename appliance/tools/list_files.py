"""Listing a folder."""

from dataclasses import replace

from appliance.core.folder_map import Listing, folder_map
from appliance.core.formats.sizes import spell_size
from appliance.core.stage import Command
from appliance.core.tool import Result, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools.builtin import tool
from appliance.tools.globs import PRUNED, matching, operand, split_glob

_MOST_LISTED = 200
_ANY_DEPTH = 64
_QUICK_BYTES, _QUICK_SECONDS = 2**20, 2
"""For a map, which every first message waits for."""
_THOROUGH_BYTES = 32 * 2**20


class _List(Value):
    """List the files in and below a folder."""

    path: str = "."
    glob: str = ""


@tool(
    _List,
    reads_only=True,
    aliases=("ls", "glob", "list", "list_dir", "list_directory", "find_files"),
    argument_aliases={"pattern": "glob", "recursive": None},
)
async def list_files(call: _List, context: ToolContext) -> Result:
    path, glob = split_glob(call.path, call.glob)
    folder = operand(path, context).rstrip("/") + "/"  # With the slash, `find` refuses a file.
    listing = await (_find_matching(folder, glob, context) if glob else _walk(folder, context))
    sizes = listing.sizes if context.for_model else {}
    if len(listing.paths) > _MOST_LISTED and context.for_model and not glob:
        lines = folder_map(listing, context.page // 4, folder.removeprefix("./"))
    else:
        lines = [
            each.replace("\n", "\\n") + (f" ({spell_size(sizes[each])})" if each in sizes else "")
            for each in listing.paths[:_MOST_LISTED]
        ]
    if len(listing.paths) > _MOST_LISTED or not listing.complete:
        count = sum(not each.endswith("/") for each in listing.paths)
        whole = f"{count} files in all" if listing.complete else f"Over {count} files"
        lines.append(f"[{whole}. To see more of them, list a folder, or give a narrower glob.]")
    return Result("\n".join(lines) or "(no files)", empty=not lines, data=listing)


async def _find_matching(folder: str, glob: str, context: ToolContext) -> Listing:
    found = await _find(folder, _ANY_DEPTH, _THOROUGH_BYTES, None, context)
    paths = matching((path for path in found.paths if not path.endswith("/")), glob, folder)
    return replace(found, paths=tuple(paths))


async def _walk(folder: str, context: ToolContext) -> Listing:
    """Of a tree that is too large to walk at once, its upper levels rather than one deep corner."""
    for depth in (_ANY_DEPTH, 2, 1):
        found = await _find(folder, depth, _QUICK_BYTES, _QUICK_SECONDS if depth > 1 else None, context)
        if found.complete:
            break
    return replace(found, complete=found.complete and depth == _ANY_DEPTH)


async def _find(folder: str, depth: int, most_bytes: int, seconds: float | None, context: ToolContext) -> Listing:
    find = ["find", "-H", folder, "-mindepth", "1", "-maxdepth", str(depth), "-type", "d", "-printf", r"  %p/\0"]
    find += [*PRUNED, "-o", "-type", "f", "-printf", r"%y%s %T@ %p\0"]
    find += ["-o", "!", "-type", "d", "-printf", r"  %p\0"]
    outcome = await context.stage.run(Command(find, seconds=seconds, output_bytes=most_bytes, merge_output=False))
    paths, sizes, modified = [], {}, {}
    for record in outcome.stdout.decode(errors="replace").split("\0")[:-1]:
        size, at, path = record.split(" ", 2)
        paths.append(path := path.removeprefix("./"))
        # A mask passes for a file until it is looked at more closely, as it is for its size.
        if size.startswith("f"):
            sizes[path], modified[path] = int(size[1:]), float(at)
    if outcome.exit_code and not (paths or outcome.limit):
        named = folder.removeprefix("./").rstrip("/")
        raise ToolError(f"There is no folder {named} that can be read. List `.` to see the workspace.")
    return Listing(tuple(sorted(paths)), not outcome.limit, sizes, modified)
