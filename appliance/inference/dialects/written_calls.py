"""Noticing the syntax of a call in an answer, in any wrapping and whether or not it can be read whole."""

import re
from collections.abc import Iterator, Sequence

from appliance.core.chat import ToolSpec
from appliance.inference.dialects import schemas
from appliance.inference.dialects.prose import ARGUMENT_KEYS, NAME_KEYS

_REACH = 300
"""How far from a tool's name the rest of a call's opening may lie, in characters."""
_ARGUMENTS = rf"(?i:{'|'.join(ARGUMENT_KEYS)})"
_NAMED = re.compile(rf"(?i:{'|'.join(NAME_KEYS)})[\"']?\s*[:=]\s*[\"']?(?:functions\.)?\Z")
_ARGUMENTS_KEY = re.compile(rf"\b{_ARGUMENTS}[\"']?\s*:")
_TAGGED = re.compile(r"(?:<function=|to=functions\.|<invoke name=\"|call[^<>\s]*>\s*(?:call:)?|\[TOOL_CALLS\]\s*)\Z")
_DEFINED = re.compile(r"(?:\b(?:def|function|fn|func) |(?<!functions)\.)\Z")
# Between a name and its first argument, wrappings put only punctuation, tags and keys of their own.
_WRAPPING = rf"(?:\W|{_ARGUMENTS}\b|(?:parameter|name|json)\b|(?<=<)[^<>\s=]+)*?"


def written_calls(text: str, tools: Sequence[ToolSpec]) -> Iterator[tuple[str, str]]:
    """Each declared tool that the text spells a call to, with the line from its name on."""
    by_name = {tool.name: tool for tool in tools}
    names = "|".join(map(re.escape, sorted(by_name, key=len, reverse=True)))
    for found in re.finditer(rf"(?<![\w-])(?:{names})(?![\w-])", text if tools else ""):
        before, after = text[max(found.start() - _REACH, 0) : found.start()], text[found.end() : found.end() + _REACH]
        if _is_call(before, after, by_name[found[0]]):
            yield found[0], found[0] + after.partition("\n")[0]


def _is_call(before: str, after: str, tool: ToolSpec) -> bool:
    key = "|".join(map(re.escape, schemas.properties(tool.parameters))) or "(?!)"
    if _TAGGED.search(before):
        return True
    if after.startswith("("):
        no_arguments = "" if schemas.required(tool.parameters) else r"|\)"
        return not _DEFINED.search(before) and bool(re.match(rf"\(\s*(?:(?:{key})\s*=|[\"'{{]{no_arguments})", after))
    # With a description, it is the tool's own definition.
    if _NAMED.search(before) and _ARGUMENTS_KEY.search(before + after) and not re.match(r"\W*description\b", after):
        return True
    opening = re.match(rf"{_WRAPPING}\b(?:{key})[\"']?\s*(?:[:=>]|</)", after)
    return opening is not None and (before.endswith("<") or "{" in opening[0] or "<" in opening[0])
