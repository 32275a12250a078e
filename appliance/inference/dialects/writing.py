"""Writing calls in a family's syntax, as the model would."""

import json
import re
from collections.abc import Sequence
from typing import Any

from appliance.core.chat import ToolCall
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import ID, INDEX, NAME, Arguments, CallForm

BARE_KEY = r"[\w$.-]+"


def write_calls(calls: Sequence[ToolCall], form: CallForm) -> str:
    each = (_call(call, index, form) for index, call in enumerate(calls))
    return form.open + form.first + (form.again or "").join(each) + form.last


def _call(call: ToolCall, index: int, form: CallForm) -> str:
    def fill(syntax: str) -> str:
        return syntax.replace(ID, call.id).replace(INDEX, str(index)).replace(NAME, call.name)

    head = fill(form.before_name) + call.name
    if not call.arguments and form.without_arguments is not None:
        return head + fill(form.without_arguments)
    return head + fill(form.after_name[0]) + _arguments(call.arguments, form.arguments) + fill(form.close)


def _arguments(arguments: JsonObject, notation: Arguments) -> str:
    if notation.style == "python":
        return ", ".join(f"{key}={write_value(value, notation)}" for key, value in arguments.items())
    if notation.style != "tagged":
        return write_value(arguments, notation)
    written = []
    for key, value in arguments.items():
        text = value if isinstance(value, str) else write_value(value, notation)
        after_key = notation.after_key_for(schemas.type_of(value))
        written.append(notation.before_key + key + after_key + text + notation.after_value)
    return "".join(written)


def write_value(value: Any, notation: Arguments) -> str:
    if not notation.quote:
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        members = (f"{write_key(key, notation)}:{write_value(inner, notation)}" for key, inner in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(write_value(item, notation) for item in value) + "]"
    return notation.quote + value + notation.quote if isinstance(value, str) else json.dumps(value)


def write_key(name: str, notation: Arguments) -> str:
    return name if notation.quote and re.fullmatch(BARE_KEY, name) else write_value(name, notation)
