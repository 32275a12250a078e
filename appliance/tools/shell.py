"""Running a command."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from appliance.core.account import list_changes
from appliance.core.errors import ApplianceError
from appliance.core.stage import Change, Command, Outcome, Stage
from appliance.core.tool import Result, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools.builtin import tool
from appliance.tools.short_diff import of_patch

# Linux takes no single argument of 128 KiB or more.
_MOST_BYTES = 120_000

_MOST_DIFFS = 4
_MOST_PATCH_BYTES = 100_000
_STOPPED = {
    "time": "it ran past the time limit. Do less in one command",
    "output": "it printed more than the output limit. Filter the output",
    "memory": "it used more than the memory limit. Work on less at a time",
    "processes": "it started more processes than the limit",
    "staged": "it wrote more than the limit on staged changes",
}


def describe(outcome: Outcome) -> Result:
    lines = [outcome.stdout.decode(errors="replace").replace("\r\n", "\n").rstrip("\n"), *outcome.refused]
    if outcome.limit:
        lines.append(f"[Stopped: {_STOPPED[outcome.limit]}.]")
    elif outcome.exit_code:
        lines.append(f"[Exit code {outcome.exit_code}]")
    ok = not (outcome.exit_code or outcome.limit or outcome.refused)
    return Result.of_output("\n".join(filter(None, lines)), ok, outcome.exit_code)


async def _with_effects(result: Result, changed: Sequence[Change], stage: Stage) -> Result:
    """Models take a command's silence for failure or for success at random, so say which it was, and what it did."""
    effect = f"It changed: {list_changes(changed)}." if changed else "No file changed."
    remark = f"[The command succeeded. {effect}]" if result.ok else f"[{effect}]"
    written = [change.path for change in changed if change.kind != "deleted" and not change.moved_from]
    if 0 < len(written) <= _MOST_DIFFS:
        with suppress(ApplianceError):
            patch = await stage.diff(written)
            remark += "\n" + of_patch(patch[:_MOST_PATCH_BYTES].decode(errors="replace"))
    return replace(result, preface="" if result.ok else "Error: the command failed.", remark=remark.strip())


async def run_command(argv: Sequence[str], context: ToolContext, writes: bool, seconds: float | None = None) -> Result:
    if any(len(word.encode()) > _MOST_BYTES for word in argv):
        raise ToolError(f"A command's argument is limited to {_MOST_BYTES} bytes. Put the text in a file.")
    view_is_writable = writes and not context.read_only
    command = Command(argv, view="write" if view_is_writable else "read", seconds=seconds, since=context.since)
    outcome = await context.stage.run(command)
    result = describe(outcome)
    if context.aids and (writes or not result.ok):
        return await _with_effects(result, outcome.changed, context.stage)
    return result


class _Shell(Value):
    """Run a bash command in the workspace. There is no network, and only changes to the workspace last."""

    command: str


@tool(
    _Shell,
    aliases=("bash", "sh", "run", "run_command", "run_shell_command", "execute_command", "exec", "terminal"),
    argument_aliases={"cmd": "command", "script": "command"},
)
async def shell(call: _Shell, context: ToolContext) -> Result:
    return await run_command(["bash", "-c", "--", call.command], context, writes=True)
