"""Reading a call that a model wrote in no family's syntax: as JSON, or as a line of code."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from appliance.core.chat import ToolCall, ToolSpec
from appliance.inference.dialects.calls import Reader, make_call

NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_CODE_STARTS = ("", "`", "[", "```\n", "```python\n")
_LABEL = "Action:"
_NAME = re.compile(r"[\w.:/-]+")
_FENCE = re.compile(r"```\w*|`|")


def openings(names: Iterable[str]) -> list[str]:
    """How such a call starts."""
    objects = [f'{start}"{key}"' for start in ("{", "{ ", "{\n  ", "{\n    ", "[{") for key in NAME_KEYS]
    found = ["```json", "```tool_", '```\n{"', *objects, '[\n  {\n    "name"', '{"type": "function"', "{'name'"]
    for name in names:
        found += [f"{start}{name}(" for start in _CODE_STARTS]
        found += [f"{name} {{", f"{name}\n{{", f"{_LABEL} {name}"]
    return found


def read_prose(reader: Reader, tools: Mapping[str, ToolSpec]) -> list[ToolCall]:
    """The calls at the reader's position, with any fence around them. Raises ValueError if there are none."""
    reader.skip_spaces()
    fence = "`" * (reader.match(_FENCE) or "").count("`")
    calls = _calls(reader, tools)
    while fence and not reader.take(fence):
        calls += _calls(reader, tools)
    return calls


def _calls(reader: Reader, tools: Mapping[str, ToolSpec]) -> list[ToolCall]:
    if not reader.take("["):
        return [_call(reader, tools)]
    if calls := [_call(reader, tools) for _ in reader.items_until("]")]:
        return calls
    raise ValueError("the list is empty")


def _call(reader: Reader, tools: Mapping[str, ToolSpec]) -> ToolCall:
    reader.take(_LABEL)
    reader.skip_spaces()
    if reader.text.startswith("{", reader.at):
        return _described(_object(reader), tools)
    name = reader.match(_NAME) or ""
    if name not in tools:
        raise ValueError("not a declared tool")
    if not reader.take("("):
        reader.take("Action Input:")
        return make_call(name, _object(reader))
    reader.skip_spaces()
    arguments = _object(reader) if reader.text.startswith("{", reader.at) else reader.keywords()
    reader.expect(")")
    return make_call(name, arguments)


def _object(reader: Reader) -> Any:
    start = reader.at
    try:
        return reader.json()
    except ValueError:
        reader.at = start
        return reader.python()


def _described(entry: dict[str, Any], tools: Mapping[str, ToolSpec]) -> ToolCall:
    """An object that holds a tool's name and its arguments."""
    if isinstance(entry.get("function"), dict):
        entry = entry["function"]
    name = next((entry[key] for key in NAME_KEYS if key in entry), None)
    # With a description, it is the tool's own definition.
    if not isinstance(name, str) or name not in tools or "description" in entry:
        raise ValueError("not a call to a declared tool")
    arguments = next((entry[key] for key in ARGUMENT_KEYS if key in entry), None)
    return make_call(name, json.loads(arguments) if isinstance(arguments, str) else arguments)
