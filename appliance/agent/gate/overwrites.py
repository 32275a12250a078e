"""What a write that waits for approval would do to a file that is there already. Its arguments do not show that."""

from pathlib import Path

from appliance.core.account import printable
from appliance.core.chat import ToolCall
from appliance.core.stage import Command, Stage
from appliance.core.tool import relative_path

MOST_BYTES = 2**20


async def overwritten(call: ToolCall, stage: Stage, workspace: Path) -> bytes:
    """The start of the content that the call would replace whole, if any."""
    if call.name != "write_file" or call.arguments.get("append"):
        return b""
    path = relative_path(str(call.arguments["path"]), workspace)
    read = ["sh", "-c", f'test -f "$1" && head -c {MOST_BYTES} < "$1"', "read", path.replace("\0", "")]
    return (await stage.run(Command(read, output_bytes=2 * MOST_BYTES, merge_output=False))).stdout


async def warning(call: ToolCall, stage: Stage, workspace: Path) -> str:
    """To follow the reason for which the person is asked."""
    if not (old := await overwritten(call, stage, workspace)):
        return ""
    lines = len(old.splitlines())
    size = f"{'over ' * (len(old) == MOST_BYTES)}{lines:,} line{'s' * (lines > 1)}"
    return f"; it replaces the existing {printable(str(call.arguments['path']))}, which has {size}"
