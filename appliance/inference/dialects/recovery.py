"""Finding calls that a model wrote as plain text: in any family's syntax, or as prose."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from appliance.core.chat import ToolCall, ToolSpec
from appliance.inference.dialects import prose
from appliance.inference.dialects.calls import Reader, read_calls
from appliance.inference.dialects.family import CallForm, families

MAX_ATTEMPTS = 256
"""Places tried in one text. A failed attempt may read to the end, so this keeps the work linear."""

BROKEN = "A tool call was not run, as it could not be read or names no declared tool. Make it again."
_WRAPPERS = {"<tool_call>": "</tool_call>", "[TOOL_CALLS]": "", "<|python_tag|>": ""}
_BEGINS_JSON = re.compile(r"\s*(```json)?\s*\[?\s*\{")
_QUOTED_START = 60


@dataclass
class Recovered:
    text: str
    """The text without its calls."""
    calls: list[ToolCall] = field(default_factory=list)
    broken: bool = False
    """Something else was plainly meant as a call, but could not be read. It is left in the text."""


@dataclass(frozen=True)
class _Found:
    start: int
    end: int
    calls: list[ToolCall]
    tagged: bool
    """A tag shows that a call is meant."""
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
    """A stream that holds back its text from any of these onwards never shows a call that is then recovered."""
    return tuple(dict.fromkeys([*(form.open for form in _with_own(own)), *_WRAPPERS, *prose.openings(names)]))


def may_be_call(before: str, opening: str) -> bool:
    """Whether one of the `openings` may begin a call after this text. Prose does so only where it stands apart."""
    return opening.startswith(("<", "[")) or _stands_apart(before)


def _stands_apart(before: str) -> bool:
    return before.rstrip(" ")[-1:] in ("", "\n", ":")


def recover(
    text: str, tools: Sequence[ToolSpec], quoted: Sequence[str] = (), own: Sequence[CallForm] = ()
) -> Recovered:
    """Give it only what a model wrote. `own` holds that model's forms, which may be no family's.

    A call that repeats part of a `quoted` text, such as a file that the model read, stays text.
    """
    recovered, kept, at = Recovered(text), [], 0
    for found in _meant(text, _find(text, {tool.name: tool for tool in tools}, own)):
        written = text[found.start : found.end if found.calls else found.start + _QUOTED_START]
        if repeats(written, quoted):
            continue
        recovered.broken |= not found.whole
        if found.calls:
            kept.append(text[at : found.start])
            recovered.calls += found.calls
            at = found.end
    if recovered.calls:
        recovered.text = "".join([*kept, text[at:]]).strip()
    return recovered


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


def _meant(text: str, candidates: list[_Found]) -> list[_Found]:
    """With no tag to show intent, calls count only if they stand apart and end the reply. Others are examples."""
    meant, end = [], len(text)
    for found in reversed(candidates):
        at_end = not text[found.end : end].strip()
        if found.tagged or (at_end and _stands_apart(text[: found.start])):
            meant.append(found)
            end = found.start if at_end else end
    return meant[::-1]


def _read(text: str, start: int, tools: Mapping[str, ToolSpec], forms: list[CallForm]) -> _Found | None:
    opened = [form for form in forms if text.startswith(form.open, start)]
    readings = [read_calls(text, start, form, tools) for form in opened]
    best = max(readings, key=lambda reading: (len(reading.calls), reading.whole), default=None)
    if best and best.calls:
        # A later call with an opening of its own is tried from there. One that follows a comma has none.
        broken = not best.whole and re.match(r"\s*,\s*\S", text[best.end :]) is not None
        return _Found(start, best.end, best.calls, tagged=True, whole=not broken)
    reader = Reader(text, start)
    wrapper = next((wrapper for wrapper in _WRAPPERS if reader.take(wrapper)), None)
    try:
        calls = prose.read_prose(reader, tools)
    except (ValueError, RecursionError):
        begun = not (best and best.whole) and any(_begins_call(text, start, form, tools) for form in opened)
        return _Found(start, start, [], tagged=True, whole=False) if begun else None
    if wrapper:
        reader.take(_WRAPPERS[wrapper])
    return _Found(start, reader.at, calls, tagged=wrapper is not None)


def _begins_call(text: str, start: int, form: CallForm, tools: Mapping[str, ToolSpec]) -> bool:
    """Whether more of a call follows the opening. An opening alone may only be talked about."""
    reader = Reader(text, start + len(form.open))
    if _BEGINS_JSON.match(text, reader.at):
        return True
    syntax = (form.first + form.before_name).strip()
    return reader.take(syntax) if syntax else text.startswith(tuple(tools), reader.at)
