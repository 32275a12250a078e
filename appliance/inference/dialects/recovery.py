"""Finding calls that a model wrote as plain text, in any family's syntax or as bare JSON."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

from appliance.core.chat import ToolCall, ToolSpec
from appliance.inference.dialects.calls import Reader, Reading, make_call, read_calls
from appliance.inference.dialects.family import CallForm, families

MAX_ATTEMPTS = 256
"""Places tried in one text. A failed attempt may read to the end, so this keeps the work linear."""

_JSON_OPENINGS = ("```json", '```\n{"', '{"name"', '{ "name"', '{\n  "name"', '[{"name"', '[\n  {\n    "name"')
_WRAPPERS = {"<tool_call>": "</tool_call>", "[TOOL_CALLS]": "", "<|python_tag|>": ""}


@cache
def _forms() -> tuple[CallForm, ...]:
    forms = [form for family in families() for form in family.speech.calls if not form.leading]
    # Qwen's models often leave out the outer tag, and Llama 3.1 has a form like that of its own.
    for form in tuple(forms):
        if form.arguments.style == "tagged" and (inner := form.before_name.strip()):
            bare = {"open": inner, "before_name": "", "close": form.close.split()[0], "again": None}
            forms.append(form.model_copy(update=bare))
            forms.append(CallForm(open=inner, after_name=form.after_name, close=form.close.split()[0]))
    return tuple(dict.fromkeys(forms))


@cache
def openings() -> tuple[str, ...]:
    """A stream that holds back its text from any of these onwards never shows a call that is then recovered."""
    return tuple(dict.fromkeys([*(form.open for form in _forms()), *_WRAPPERS, *_JSON_OPENINGS]))


def recover_calls(text: str, tools: Sequence[ToolSpec], quoted: Sequence[str] = ()) -> tuple[str, list[ToolCall]]:
    """The text without its calls, and those calls. Give it only what a model wrote.

    A call that repeats part of a `quoted` text, such as a file that the model read, stays text.
    """
    declared = {tool.name: tool for tool in tools}
    kept, at = [], 0
    calls: list[ToolCall] = []
    places = re.finditer("|".join(map(re.escape, openings())), text if tools else "")
    for place in islice(places, MAX_ATTEMPTS):
        start = place.start()
        if start < at or not (reading := _read(text, start, declared)):
            continue
        if repeats(text[start : reading.end], quoted):
            kept.append(text[at : reading.end])
        else:
            kept.append(text[at:start])
            calls += reading.calls
        at = reading.end
    return ("".join([*kept, text[at:]]).strip(), calls) if calls else (text, [])


def repeats(written: str, quoted: Sequence[str]) -> bool:
    """Whether the text stands in one of the others, however it is spaced."""
    core = "".join(written.strip("`").removeprefix("json").split())
    return any(core in "".join(source.split()) for source in quoted)


def _read(text: str, start: int, tools: Mapping[str, ToolSpec]) -> Reading | None:
    for form in _forms():
        if text.startswith(form.open, start) and (reading := read_calls(text, start, form, tools)).calls:
            return reading
    try:
        return _read_json(Reader(text, start), tools)
    except (ValueError, RecursionError):
        return None


def _read_json(reader: Reader, tools: Mapping[str, ToolSpec]) -> Reading | None:
    before = reader.text[: reader.at].rstrip(" ")
    wrapper = next((wrapper for wrapper in _WRAPPERS if reader.take(wrapper)), None)
    fenced = reader.take("```json") or reader.take("```")
    calls = _json_calls(reader.json(), tools)
    if fenced:
        reader.expect("```")
    if wrapper:
        reader.take(_WRAPPERS[wrapper])
    # With no tag to show intent, JSON is a call only if it stands alone at the end. Otherwise it is an example.
    elif before[-1:] not in ("", "\n") or reader.text[reader.at :].strip():
        return None
    return Reading(calls, reader.at, True) if calls else None


def _json_calls(data: Any, tools: Mapping[str, ToolSpec]) -> list[ToolCall]:
    calls = []
    for entry in data if isinstance(data, list) else [data]:
        name = entry.get("name") if isinstance(entry, dict) else None
        if not isinstance(name, str) or name not in tools or "description" in entry:
            raise ValueError("not a call to a declared tool")
        arguments = entry.get("arguments", entry.get("parameters"))
        calls.append(make_call(name, json.loads(arguments) if isinstance(arguments, str) else arguments))
    return calls
