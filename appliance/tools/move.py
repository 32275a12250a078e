"""Moving or renaming a file or a folder."""

from appliance.core.errors import UsageError
from appliance.core.tool import Result, ToolContext, ToolError, relative_path
from appliance.core.value import Value
from appliance.tools.builtin import tool


class _Move(Value):
    """Move or rename one file or folder. End a folder with /. Makes folders as needed."""

    source: str
    destination: str


@tool(_Move, only_writes=True, aliases=("mv", "move_file", "rename", "rename_file"))
async def move(call: _Move, context: ToolContext) -> Result:
    if not call.source or not call.destination:
        raise ToolError("Give both `source` and `destination`.")
    source = relative_path(call.source, context.workspace)
    destination = relative_path(call.destination, context.workspace)
    try:
        moved = await context.stage.move(source, f"{destination}/" if call.destination.endswith("/") else destination)
    except UsageError as error:
        many = " It takes no wildcard: for many files, use `mv` in the shell." if "*" in source else ""
        raise ToolError(f"Cannot move {source}: {error}.{many}") from None
    return Result(f"Moved {source} to {moved.path}.")
