"""Running a command."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import Field

from appliance.core.account import list_changes
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.stage import Change, Command, Outcome, Stage
from appliance.core.tool import Result, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools.builtin import telling, tool
from appliance.tools.short_diff import of_patch

# Linux takes no single argument of 128 KiB or more.
_MOST_BYTES = 120_000

_MOST_DIFFS = 4
_MOST_PATCH_BYTES = 100_000
_STOPPED = {
    "time": "it ran past the time limit of {seconds:g} seconds. Do less in one command, or ask for more `seconds`",
    "output": "it printed more than the output limit. Filter the output",
    "memory": "it used more than the memory limit. Work on less at a time",
    "processes": "it started more processes than the limit",
    "staged": "it wrote more than the limit on staged changes",
    "tmp": "it filled /tmp past its limit, so /tmp was emptied and any background job was stopped",
}


def _described(outcome: Outcome) -> Result:
    lines = [outcome.stdout.decode(errors="replace").replace("\r\n", "\n").rstrip("\n"), *outcome.refused]
    if outcome.limit:
        lines.append(f"[Stopped: {_STOPPED[outcome.limit].format(seconds=outcome.seconds)}.]")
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


async def run_command(command: Command, context: ToolContext, writes: bool) -> Result:
    outcome = await context.stage.run(_checked(command, context, writes))
    result = _described(outcome)
    if context.for_model and (writes or not result.ok):
        return await _with_effects(result, outcome.changed, context.stage)
    return result


def _checked(command: Command, context: ToolContext, writes: bool) -> Command:
    if any(len(word.encode()) > _MOST_BYTES for word in command.argv):
        raise ToolError(f"A command's argument is limited to {_MOST_BYTES} bytes. Put the text in a file.")
    may_write = writes and not context.read_only
    return replace(command, view="write" if may_write else "read", since=context.since)


async def _start_job(command: Command, context: ToolContext) -> Result:
    with telling("The job was not started", UsageError):
        job = await context.stage.start_job(_checked(command, context, writes=True))
    unkept = "What a background job writes to the workspace is not kept"
    if job.outcome:
        return replace(_described(job.outcome), remark=f"[It has ended already. {unkept}.]")
    remark = (
        f"[It is running in the background until you answer. Its output goes to {job.log}, and later commands reach it "
        f"on localhost. {unkept}, and it does not see your later edits: run the same command again to restart it. "
        f"/tmp is shared. `rm {job.switch}` stops it.]"
    )
    return Result(job.output.decode(errors="replace").rstrip() or "(no output yet)", remark=remark)


class _Shell(Value):
    """Run a bash command in the workspace. /tmp lasts."""

    command: str
    seconds: float = Field(0, ge=0)
    background: bool = False


@tool(
    _Shell,
    aliases=("bash", "sh", "run", "run_command", "run_shell_command", "execute_command", "exec", "terminal"),
    argument_aliases={
        **dict.fromkeys(("cmd", "script"), "command"),
        **dict.fromkeys(("timeout", "timeout_seconds"), "seconds"),
        **dict.fromkeys(("run_in_background", "is_background"), "background"),
    },
)
async def shell(call: _Shell, context: ToolContext) -> Result:
    command = Command(["bash", "-c", "--", call.command], asked_seconds=call.seconds or None, keeps_tmp=True)
    return await (_start_job(command, context) if call.background else run_command(command, context, writes=True))
