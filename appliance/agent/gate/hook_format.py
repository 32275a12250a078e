"""Claude Code's format for hooks: what a hook is told, and what its printed JSON means."""

import json
from dataclasses import dataclass
from pathlib import Path

from appliance.agent.conversation import Conversation
from appliance.core.chat import Message, ToolCall
from appliance.core.tool import Result, relative_path
from appliance.core.value import JsonObject

PERMISSION_MODES = {"plan": "plan", "manual": "default", "review": "acceptEdits", "auto": "bypassPermissions"}
NO_REASON = "the hook gave no reason"

_TOOL_NAMES = {
    "shell": "Bash",
    "read_file": "Read",
    "write_file": "Write",
    "edit_file": "Edit",
    "list_files": "Glob",
    "grep": "Grep",
}
_ARGUMENT_NAMES = {"old": "old_string", "new": "new_string", "all": "replace_all", "background": "run_in_background"}


@dataclass(frozen=True)
class Said:
    """What one hook has said."""

    blocks: str | None = None
    asks: str | None = None
    """Why a person should decide."""
    halts: str | None = None
    """Why the whole run should stop."""
    new_input: JsonObject | None = None
    new_output: str | None = None
    for_model: str | None = None
    for_owner: str | None = None


def tool_name(call: ToolCall) -> str:
    return _TOOL_NAMES.get(call.name, call.name)


def tool_input(call: ToolCall, workspace: Path) -> JsonObject:
    """The arguments under our names and under Claude Code's."""
    given = call.arguments
    aliased = {alias: given[name] for name, alias in _ARGUMENT_NAMES.items() if name in given}
    if isinstance(given.get("path"), str):
        aliased["file_path"] = str(workspace / relative_path(given["path"], workspace))
    if call.name == "shell" and isinstance(given.get("seconds"), int | float):
        aliased["timeout"] = given["seconds"] * 1000
    return given | aliased


def tool_response(call: ToolCall, result: Result, workspace: Path) -> JsonObject:
    response: JsonObject = {"success": result.ok, "output": result.text, "exit_code": result.exit_code}
    if call.name == "shell":
        # A command's two streams are read as one.
        response |= {"stdout": result.text, "stderr": "", "interrupted": False}
    if path := tool_input(call, workspace).get("file_path"):
        response["filePath"] = path
    return response


def rewritten(call: ToolCall, new_input: JsonObject, parameters: JsonObject, workspace: Path) -> ToolCall:
    """The call with a hook's `updatedInput`. A required argument that the hook left out stays as it was."""
    before, known = tool_input(call, workspace), parameters.get("properties", {})
    arguments = {name: call.arguments[name] for name in parameters.get("required", ()) if name in call.arguments}
    arguments |= {name: value for name, value in new_input.items() if name in known or name in call.arguments}
    for name, alias in (*_ARGUMENT_NAMES.items(), ("path", "file_path"), ("seconds", "timeout")):
        if name not in known or alias in known or alias not in new_input:
            continue
        # A hook that copies its input gives both names, and has changed at most one of them.
        if new_input[alias] != before.get(alias):
            arguments[name] = _as_ours(alias, new_input[alias], workspace)
        elif name in call.arguments:
            arguments.setdefault(name, call.arguments[name])
    return call.model_copy(
        update={"arguments": {name: value for name, value in arguments.items() if value is not None}}
    )


def _as_ours(alias: str, value: object, workspace: Path) -> object:
    if alias == "file_path" and isinstance(value, str):
        return relative_path(value, workspace)
    if alias == "timeout" and isinstance(value, int | float):
        return max(1, int(value // 1000))
    return value


def read_printed(output: bytes) -> Said:
    """Output that is no JSON object says nothing."""
    try:
        printed = json.loads(output)
    except (ValueError, RecursionError):
        return Said()
    if not isinstance(printed, dict):
        return Said()
    details = printed.get("hookSpecificOutput")
    details = details if isinstance(details, dict) else {}
    decision, why = details.get("permissionDecision"), _text(details.get("permissionDecisionReason")) or "a hook"
    blocks, new_input = None, details.get("updatedInput")
    if decision == "deny":
        blocks = why
    elif printed.get("decision") == "block":
        blocks = _text(printed.get("reason")) or NO_REASON
    elif not isinstance(new_input, dict | None):
        blocks = "its `updatedInput` is not an object"
    return Said(
        blocks=blocks,
        asks=why if decision in ("ask", "defer") else None,
        halts=(_text(printed.get("stopReason")) or NO_REASON) if printed.get("continue") is False else None,
        new_input=None if blocks else new_input,
        new_output=_output_text(details.get("updatedToolOutput", details.get("updatedMCPToolOutput"))),
        for_model=_text(details.get("additionalContext")),
        for_owner=_text(printed.get("systemMessage")),
    )


def _output_text(output: object) -> str | None:
    if isinstance(output, dict) and isinstance(output.get("stdout"), str):
        return "\n".join(filter(None, (output["stdout"], _text(output.get("stderr")))))
    return _text(output)


def _text(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()


def transcript(conversation: Conversation, run_id: str, workspace: Path) -> bytes:
    """A line of JSON for each message that the model still has."""
    lines = []
    for entry in conversation.entries:
        role = "assistant" if entry.message.role == "assistant" else "user"
        message = {"role": role, "content": _content(entry.message, workspace)}
        line = {"type": role, "uuid": f"{run_id}-{entry.seq}", "sessionId": run_id, "cwd": str(workspace)}
        lines.append(json.dumps(line | {"message": message}) + "\n")
    return "".join(lines).encode()


def _content(message: Message, workspace: Path) -> str | list[JsonObject]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.content}]
    if message.role != "assistant":
        return message.content
    blocks: list[JsonObject] = [{"type": "text", "text": message.content}] if message.content else []
    for call in message.calls:
        blocks.append(
            {"type": "tool_use", "id": call.id, "name": tool_name(call), "input": tool_input(call, workspace)}
        )
    return blocks
