"""Calls that a model wrote as plain text. They are run only if the reply is nothing else, and otherwise reported."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from appliance.core.chat import ToolCall, ToolSpec
from appliance.inference.dialects import prose
from appliance.inference.dialects.calls import Reader, read_calls
from appliance.inference.dialects.family import CallForm, families
from appliance.inference.dialects.written_calls import written_calls

MAX_ATTEMPTS = 256
"""Places tried in one text. A failed attempt may read to the end, so this keeps the work linear."""

BROKEN = "A tool call was not run, as it could not be read or names no declared tool. Make it again."
_WRAPPERS = {"<tool_call>": "</tool_call>", "[TOOL_CALLS]": "", "<|python_tag|>": ""}
_CLOSING = re.compile(r"\A\s*</tool_call>")
"""Models also write this with no opening."""
_BEGINS_JSON = re.compile(r"\s*(```json)?\s*\[?\s*\{")
_QUOTED_START = 60
_MOST_THOUGHT_CALLS = 8


@dataclass
class Recovered:
    text: str
    """The text without its calls."""
    calls: list[ToolCall] = field(default_factory=list)
    broken: bool = False
    """Something else was plainly meant as a call, but could not be read. It is left in the text."""
    written: str | None = None
    """A tool whose call stands among other text, and so may be only an example."""


@dataclass(frozen=True)
class _Found:
    start: int
    end: int
    calls: list[ToolCall]
    whole: bool = True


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


def _with_own(own: Iterable[CallForm]) -> list[CallForm]:
    return [*(form for form in own if not form.leading), *_forms()]


def openings(names: Iterable[str] = (), own: Iterable[CallForm] = ()) -> tuple[str, ...]:
    """A stream that holds back a reply which begins with any of these never shows a call that is then recovered."""
    return tuple(dict.fromkeys([*(form.open for form in _with_own(own)), *_WRAPPERS, *prose.openings(names)]))


def recover(
    text: str, tools: Sequence[ToolSpec], quoted: Sequence[str] = (), own: Sequence[CallForm] = ()
) -> Recovered:
    """Give it only what a model wrote. `own` holds that model's forms, which may be no family's.

    A call that repeats part of a `quoted` text, such as a file that the model read, stays text.
    """
    found = [
        one
        for one in _find(text, {tool.name: tool for tool in tools}, own)
        if not repeats(text[one.start : one.end if one.calls else one.start + _QUOTED_START], quoted)
    ]
    calls = [call for one in found for call in one.calls]
    edges = [0, *(edge for one in found for edge in (one.start, one.end)), len(text)]
    between = [_CLOSING.sub("", text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    # What follows the start of a broken call is the rest of it.
    beside = [between[0], *(rest for one, rest in zip(found, between[1:], strict=True) if one.whole)]
    if found and not "".join(beside).strip():
        return Recovered("".join(between).strip() if calls else text, calls, not all(one.whole for one in found))
    spelt = (name for name, line in islice(written_calls(text, tools), MAX_ATTEMPTS) if not repeats(line, quoted))
    return Recovered(text, written=next(spelt, None))


def recover_thought(
    reasoning: str, tools: Sequence[ToolSpec], quoted: Sequence[str] = (), own: Sequence[CallForm] = ()
) -> Recovered:
    """For a reply with no answer: the calls in which its reasoning ends. Any earlier ones are drafts."""
    for found in _find(reasoning, {tool.name: tool for tool in tools}, own)[-_MOST_THOUGHT_CALLS:]:
        if (last := recover(reasoning[found.start :], tools, quoted, own)).calls:
            return last
    return Recovered("")


def repeats(written: str, quoted: Sequence[str]) -> bool:
    """Whether the text stands in one of the others, however it is spaced."""
    core = "".join(re.sub(r"^```\w*", "", written).strip("`").split())
    return any(core in "".join(source.split()) for source in quoted)


def _find(text: str, tools: Mapping[str, ToolSpec], own: Sequence[CallForm]) -> list[_Found]:
    found: list[_Found] = []
    forms = _with_own(own)
    places = re.finditer("|".join(map(re.escape, openings(tools, own))), text if tools else "")
    for place in islice(places, MAX_ATTEMPTS):
        if found and place.start() < found[-1].end:
            continue
        if reading := _read(text, place.start(), tools, forms):
            found.append(reading)
    return found


def _read(text: str, start: int, tools: Mapping[str, ToolSpec], forms: list[CallForm]) -> _Found | None:
    opened = [form for form in forms if text.startswith(form.open, start)]
    readings = [read_calls(text, start, form, tools) for form in opened]
    best = max(readings, key=lambda reading: (len(reading.calls), reading.whole), default=None)
    if best and best.calls:
        # A later call with an opening of its own is tried from there. One that follows a comma has none.
        broken = not best.whole and re.match(r"\s*,\s*\S", text[best.end :]) is not None
        return _Found(start, best.end, best.calls, whole=not broken)
    reader = Reader(text, start)
    wrapper = next((wrapper for wrapper in _WRAPPERS if reader.take(wrapper)), None)
    try:
        calls = prose.read_prose(reader, tools)
    except (ValueError, RecursionError):
        begun = not (best and best.whole) and any(_begins_call(text, start, form, tools) for form in opened)
        return _Found(start, start, [], whole=False) if begun else None
    if wrapper:
        reader.take(_WRAPPERS[wrapper])
    return _Found(start, reader.at, calls)


def _begins_call(text: str, start: int, form: CallForm, tools: Mapping[str, ToolSpec]) -> bool:
    """Whether more of a call follows the opening. An opening alone may only be talked about."""
    reader = Reader(text, start + len(form.open))
    if _BEGINS_JSON.match(text, reader.at):
        return True
    syntax = (form.first + form.before_name).strip()
    return reader.take(syntax) if syntax else text.startswith(tuple(tools), reader.at)
