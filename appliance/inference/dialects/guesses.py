"""Text that is likely to come next but is not forced. The engine checks it like any other draft."""

from collections.abc import Mapping

from appliance.core.chat import ToolSpec
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import Arguments, CallForm, Speech
from appliance.inference.dialects.transcript import Part, Transcript

_RECENT = 2000
"""Only this much of a call is searched, so that a long argument costs no more for each token."""


def likely_text(transcript: Transcript, speech: Speech, tools: Mapping[str, ToolSpec]) -> str:
    if transcript.form is not None:
        return _within_call(transcript.pending[-_RECENT:], transcript.form, tools)
    if transcript.part is not Part.ANSWER or not transcript.blank or not transcript.pending:
        return ""
    openings = (form.open + form.first + form.before_name for form in speech.calls)
    return next((text.removeprefix(transcript.pending) for text in openings if text.startswith(transcript.pending)), "")


def _within_call(text: str, form: CallForm, tools: Mapping[str, ToolSpec]) -> str:
    tags = form.arguments
    if begun := _overlap(text, tags.after_value, 2):
        return tags.after_value[begun:]
    start, name = max((text.rfind(form.before_name + name), name) for name in tools)
    if start < 0:
        return ""
    parameters = tools[name].parameters
    for key in schemas.required(parameters):
        first, later = _spellings(key, tags)
        if first[1:] not in text[start:]:
            return next((way[begun:] for way in (first, later) if (begun := _overlap(text, way, 1))), "")
    return ""


def _spellings(key: str, tags: Arguments) -> tuple[str, str]:
    """How a key is written as the first argument, and as a later one."""
    if tags.style == "tagged":
        return (tags.before_key + key + tags.after_key,) * 2
    return (f"{{{key}:", f",{key}:") if tags.quote else (f'{{"{key}":', f', "{key}":')


def _overlap(text: str, literal: str, least: int) -> int:
    """How much of the literal the text ends with, short of all of it."""
    return next((size for size in range(len(literal) - 1, least - 1, -1) if text.endswith(literal[:size])), 0)
