"""The owner's commands around a call. They run on the host, so the model's words reach them only as JSON."""

import json
import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from appliance.core.chat import ToolCall
from appliance.core.config.schema import Hook, HooksConfig
from appliance.core.io.host_command import CommandTimeoutError, run_on_host
from appliance.core.tool import Result, relative_path
from appliance.core.value import JsonObject

# Hooks written for Claude Code know the tools and their arguments by these names.
_TOOL_ALIASES = {
    "shell": "Bash",
    "read_file": "Read",
    "write_file": "Write",
    "edit_file": "Edit",
    "list_files": "Glob",
    "grep": "Grep",
}
_ARGUMENT_ALIASES = {"old": "old_string", "new": "new_string", "all": "replace_all"}
_BLOCK = 2


@dataclass(frozen=True)
class Objection:
    reason: str
    asks: bool = False
    """The hook wants a person to decide."""


class Hooks:
    def __init__(self, config: HooksConfig, folder: Path, run_id: str, workspace: Path) -> None:
        self._config = config
        self._folder = folder
        self._workspace = workspace
        self._common = {"session_id": run_id, "cwd": str(workspace)}

    async def before(self, call: ToolCall) -> Objection | None:
        payload = {"hook_event_name": "PreToolUse", **self._describe(call)}
        return await self._first_objection(_matching(self._config.pre_tool, call), payload)

    async def after(self, call: ToolCall, result: Result) -> Objection | None:
        response = {"success": result.ok, "output": result.text, "exit_code": result.exit_code}
        payload = {"hook_event_name": "PostToolUse", **self._describe(call), "tool_response": response}
        return await self._first_objection(_matching(self._config.post_tool, call), payload)

    async def stop(self, answer: str, turned_back: bool) -> Objection | None:
        payload = {"hook_event_name": "Stop", "last_assistant_message": answer, "stop_hook_active": turned_back}
        return await self._first_objection(self._config.stop, payload)

    def _describe(self, call: ToolCall) -> JsonObject:
        given = call.arguments
        aliased = {alias: given[name] for name, alias in _ARGUMENT_ALIASES.items() if name in given}
        if isinstance(given.get("path"), str):
            aliased["file_path"] = str(self._workspace / relative_path(given["path"], self._workspace))
        name = _TOOL_ALIASES.get(call.name, call.name)
        return {"tool": call.name, "tool_name": name, "tool_input": given | aliased, "tool_use_id": call.id}

    async def _first_objection(self, hooks: Sequence[Hook], payload: JsonObject) -> Objection | None:
        question = None
        for hook in hooks:
            objection = await self._run(hook, self._common | payload)
            if objection and not objection.asks:
                return objection
            question = question or objection
        return question

    async def _run(self, hook: Hook, payload: JsonObject) -> Objection | None:
        try:
            finished = await run_on_host(
                ["/bin/sh", "-c", hook.command],
                cwd=self._folder,
                environment={"CLAUDE_PROJECT_DIR": str(self._workspace)},
                stdin=json.dumps(payload).encode(),
                seconds=hook.seconds,
            )
        except CommandTimeoutError:
            return Objection(f"the hook timed out after {hook.seconds:g} s")
        if finished.exit_code == _BLOCK:
            return Objection(finished.stderr or "the hook gave no reason")
        if finished.exit_code:
            return Objection(f"the hook failed with exit code {finished.exit_code}. {finished.stderr}".strip())
        return _printed_decision(finished.stdout)


def _matching(hooks: Sequence[Hook], call: ToolCall) -> list[Hook]:
    return [hook for hook in hooks if hook.matches(call.name) or hook.matches(_TOOL_ALIASES.get(call.name, call.name))]


def _printed_decision(output: str) -> Objection | None:
    try:
        printed = json.loads(output)
    except ValueError:
        return None
    match printed:
        case {"hookSpecificOutput": {"permissionDecision": "deny" | "ask" as decision} as details}:
            return Objection(str(details.get("permissionDecisionReason", "a hook")), asks=decision == "ask")
        case {"decision": "block"} | {"continue": False}:
            return Objection(str(printed.get("reason") or printed.get("stopReason") or "the hook gave no reason"))
    return None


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
