"""Taking a call as it was meant, where a near miss has one sure meaning. The rules then judge the corrected call."""

import json
import re
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from appliance.core.chat import ToolCall
from appliance.core.stage import Command, Stage
from appliance.core.tool import Tool
from appliance.core.value import JsonObject

_PATH_ARGUMENTS = ("path", "source", "destination")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _squeezed(name: str) -> str:
    """The same for `filePath`, `file_path` and `File-Path`."""
    return re.sub(r"[\W_]", "", name).lower()


def understood(call: ToolCall, tools: Mapping[str, Tool]) -> ToolCall:
    """With our names for the tool and its arguments, each value in the type that is asked for, and no nulls."""
    tool = tools.get(call.name) or _tool_meant(call.name, tools)
    if tool is None:
        return call
    properties = tool.spec.parameters.get("properties", {})
    meanings = {_squeezed(alias): name for alias, name in tool.argument_aliases.items()}
    meanings |= {_squeezed(name): name for name in properties}
    given = {name: value for name, value in call.arguments.items() if value is not None}
    arguments: JsonObject = {}
    for name, value in given.items():
        meant = name if name in properties or not tool.argument_aliases else meanings.get(_squeezed(name), name)
        if meant is None:
            continue
        if meant != name and (meant in given or meant in arguments):
            meant = name  # Given twice, so the validator refuses it.
        arguments[meant] = _coerced(value, properties.get(meant))
    return ToolCall(id=call.id, name=tool.spec.name, arguments=arguments)


def _tool_meant(name: str, tools: Mapping[str, Tool]) -> Tool | None:
    wanted = _squeezed(name.removeprefix("functions."))
    meant = [tool for tool in tools.values() if wanted in map(_squeezed, (tool.spec.name, *tool.aliases))]
    return meant[0] if len(meant) == 1 else None


def _coerced(value: Any, schema: object) -> Any:
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if isinstance(value, dict | list) and isinstance(schema, dict) and "contentMediaType" in schema:
        return json.dumps(value, ensure_ascii=False)
    if kind == "boolean" and isinstance(value, str | int):
        return _TRUTHS.get(str(value).strip().lower(), value)
    if kind in ("integer", "number", "array", "object") and isinstance(value, str):
        try:
            parsed = json.loads(value)
        except (ValueError, RecursionError):
            parsed = value
        return [value] if kind == "array" and not isinstance(parsed, list) else parsed
    return value


async def with_real_names(call: ToolCall, tool: Tool, stage: Stage) -> ToolCall:
    """A name that only looks like an existing one, as a Mac's accents and narrow spaces do, stands for that one."""
    arguments = dict(call.arguments)
    for name in _PATH_ARGUMENTS if tool.takes_paths else ():
        path = arguments.get(name)
        if isinstance(path, str) and len(path) < 4096 and "\0" not in path and (" " in path or not path.isascii()):
            script = (files("appliance.agent.gate") / "look_alike_script.py").read_text(encoding="utf-8")
            argv = ["sh", "-c", '[ -e "$1" ] || exec python -I -S -X utf8 -c "$2" "$1"', "find", path, script]
            outcome = await stage.run(Command(argv, merge_output=False))
            arguments[name] = outcome.stdout.decode(errors="replace") or path
    return call.model_copy(update={"arguments": arguments})
