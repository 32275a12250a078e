"""The owner's commands around a call. They run on the host, so the model's words reach them only as JSON."""

import asyncio
import json
import os
import shlex
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from appliance.agent.gate import hook_format
from appliance.agent.gate.hook_format import Said
from appliance.agent.journal import Journal
from appliance.core.chat import ToolCall
from appliance.core.config.schema import Hook, HooksConfig
from appliance.core.errors import ApplianceError
from appliance.core.events import Noted
from appliance.core.io.host_command import CommandTimeoutError, run_on_host
from appliance.core.tool import Result
from appliance.core.value import JsonObject

_BLOCK = 2
_MOST_PRINTED_MB = 16
_LONGEST_NOTE = 2000


class HookHaltError(ApplianceError):
    """A hook printed `"continue": false`."""

    code = "stopped_by_hook"


@dataclass(frozen=True)
class Before:
    call: ToolCall
    """As the hooks left it. If they changed it, it must be validated and pass the permissions again."""
    blocks: str | None = None
    asks: str | None = None
    remarks: tuple[str, ...] = ()
    """For the model, with the result."""


@dataclass(frozen=True)
class After:
    result: Result
    remarks: tuple[str, ...] = ()


class Hooks:
    def __init__(self, config: HooksConfig, folder: Path, journal: Journal) -> None:
        self._config, self._folder, self._journal = config, folder, journal
        self._workspace = journal.state.asked.settings.workspace
        self._halted: str | None = None

    def raise_if_halted(self) -> None:
        """For the gate to call once the results in hand are in the log."""
        if self._halted is not None:
            raise HookHaltError(f"a hook stopped the run: {self._halted[:_LONGEST_NOTE]}")

    async def before(self, call: ToolCall, parameters: JsonObject) -> Before:
        """Each hook sees the call as those before it have left it."""
        outcome = Before(call, blocks=self._halted)
        for hook in _matching(self._config.pre_tool, call):
            if outcome.blocks:
                break
            said = await self._run(hook, {"hook_event_name": "PreToolUse", **self._describe(call)})
            self._halted = self._halted or said.halts
            if said.new_input is not None:
                call = hook_format.rewritten(call, said.new_input, parameters, self._workspace)
            remarks = (*outcome.remarks, said.for_model) if said.for_model else outcome.remarks
            outcome = Before(call, said.halts or said.blocks, outcome.asks or said.asks, remarks)
        return outcome

    async def after(self, call: ToolCall, result: Result) -> After:
        remarks: list[str] = []
        for hook in _matching(self._config.post_tool, call):
            response = hook_format.tool_response(call, result, self._workspace)
            payload = {"hook_event_name": "PostToolUse", **self._describe(call), "tool_response": response}
            said = await self._run(hook, payload)
            self._halted = self._halted or said.halts
            if said.new_output is not None:
                result = replace(result, text=said.new_output, remark="", images=(), lines_known={}, empty=False)
            remarks += filter(None, (said.blocks, said.for_model))
        return After(result, tuple(remarks))

    async def stop(self, answer: str, turned_back: bool) -> str | None:
        """Why the model must go on, if it must. A hook's `"continue": false` overrules those that say so."""
        self.raise_if_halted()
        payload = {"hook_event_name": "Stop", "last_assistant_message": answer, "stop_hook_active": turned_back}
        reasons: list[str] = []
        for hook in self._config.stop:
            said = await self._run(hook, payload)
            if said.halts:
                await self._journal.record(Noted(text=f"a hook ended the run: {said.halts[:_LONGEST_NOTE]}"))
                return None
            reasons += filter(None, (said.blocks, said.for_model))
        return "\n".join(reasons) or None

    def _describe(self, call: ToolCall) -> JsonObject:
        return {
            "tool": call.name,
            "tool_name": hook_format.tool_name(call),
            "tool_input": hook_format.tool_input(call, self._workspace),
            "tool_use_id": call.id,
        }

    async def _run(self, hook: Hook, payload: JsonObject) -> Said:
        state = self._journal.state
        with tempfile.TemporaryDirectory(prefix="appliance-hook-") as folder:
            transcript = Path(folder, f"{state.id}.jsonl")
            lines = await asyncio.to_thread(hook_format.transcript, state.conversation, state.id, self._workspace)
            await asyncio.to_thread(transcript.write_bytes, lines)
            common = {
                "session_id": state.id,
                "cwd": str(self._workspace),
                "transcript_path": str(transcript),
                "permission_mode": hook_format.PERMISSION_MODES[state.asked.settings.mode],
            }
            said = await self._execute(hook, common | payload)
        if said.for_owner:
            await self._journal.record(Noted(text=f"a hook says: {said.for_owner[:_LONGEST_NOTE]}"))
        return said

    async def _execute(self, hook: Hook, payload: JsonObject) -> Said:
        # All of the output is read, since a rewritten call that was cut short would let the original run.
        with tempfile.TemporaryFile() as output:
            try:
                finished = await run_on_host(
                    ["/bin/sh", "-c", hook.command],
                    cwd=self._folder,
                    environment={"CLAUDE_PROJECT_DIR": str(self._workspace)},
                    stdin=json.dumps(payload).encode(),
                    seconds=hook.seconds,
                    stdout=output,
                    most_mb=_MOST_PRINTED_MB,
                )
            except CommandTimeoutError:
                return Said(blocks=f"the hook timed out after {hook.seconds:g} s")
            except ApplianceError as error:
                return Said(blocks=f"the hook failed: {error}")
            if finished.exit_code == _BLOCK:
                return Said(blocks=finished.stderr or hook_format.NO_REASON)
            if finished.exit_code:
                return Said(blocks=f"the hook failed with exit code {finished.exit_code}. {finished.stderr}".strip())
            output.seek(0)
            return hook_format.read_printed(await asyncio.to_thread(output.read))


def _matching(hooks: Sequence[Hook], call: ToolCall) -> list[Hook]:
    return [hook for hook in hooks if hook.matches(call.name) or hook.matches(hook_format.tool_name(call))]


def host_programs(commands: Iterable[str], folder: Path) -> list[Path]:
    """The files that the owner's commands name. The host runs them, so no run may change them."""
    words: list[str] = []
    for command in commands:
        lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):
            words.extend(lexer)
    # What follows a redirection is where the command writes, not what it runs.
    named = [word for before, word in zip(["", *words], words, strict=False) if ">" not in before]
    paths = [folder / os.path.expanduser(os.path.expandvars(word)) for word in named]
    return [path for path in paths if os.path.isfile(path)]
