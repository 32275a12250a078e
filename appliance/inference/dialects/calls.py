"""Reading calls in a family's syntax. Spacing is forgiven, since recovered calls had no grammar to hold them."""

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from appliance.core.chat import ToolCall, ToolSpec
from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import Arguments, CallForm

_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"\s*")
_BARE_KEY = re.compile(r"[^\s:,{}\[\]]+")
_ID = re.compile(r'\w*"')
_PYTHON = {"True": True, "False": False, "None": None}


@dataclass(frozen=True)
class Reading:
    calls: list[ToolCall]
    """The whole calls, up to the first that is not."""
    end: int
    whole: bool


def make_call(name: str, arguments: object) -> ToolCall:
    """Raises ValueError for what no client could be sent: infinity, or half of a surrogate pair."""
    if not isinstance(arguments, dict):
        raise ValueError("arguments must be an object")
    json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    return ToolCall(id=f"call_{secrets.token_hex(12)}", name=name, arguments=arguments)


def read_calls(text: str, start: int, form: CallForm, tools: Mapping[str, ToolSpec]) -> Reading:
    reader = Reader(text, start)
    calls: list[ToolCall] = []
    end = start
    try:
        reader.expect(form.open + form.first)
        if form.last and reader.take(form.last):
            return Reading([], reader.at, True)
        while not calls or (form.again is not None and reader.take(form.again)):
            calls.append(reader.call(form, tools))
            end = reader.at
        reader.expect(form.last)
    except (ValueError, RecursionError):
        return Reading(calls, end, False)
    return Reading(calls, reader.at, True)


@cache
def _spaced(literal: str) -> re.Pattern[str]:
    return re.compile("".join(r"\s*" + re.escape(part) for part in re.findall(r"\w+|\S", literal)))


class Reader:
    """A position in text. Its methods raise ValueError where the text does not fit."""

    def __init__(self, text: str, at: int = 0) -> None:
        self.text, self.at = text, at

    def take(self, literal: str) -> bool:
        return self._match(_spaced(literal)) is not None

    def expect(self, literal: str) -> None:
        if not self.take(literal):
            raise ValueError(f"expected {literal!r}")

    def json(self) -> Any:
        self._match(_SPACE)
        value, self.at = _DECODER.raw_decode(self.text, self.at)
        return value

    def call(self, form: CallForm, tools: Mapping[str, ToolSpec]) -> ToolCall:
        self.expect(form.before_name)
        tool = self._tool(form, tools)
        if form.arguments.style == "tagged":
            arguments = self._tagged(form.arguments, tool.parameters)
        else:
            arguments = self._quoted(form.arguments.quote) if form.arguments.quote else self.json()
        if form.before_id and self.take(form.before_id):
            self._match(_ID)
        self.expect(form.close)
        return make_call(tool.name, arguments)

    def _match(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.at)
        if found is None:
            return None
        self.at = found.end()
        return found[0]

    def _until(self, end: str) -> str:
        start, self.at = self.at, self.text.index(end, self.at) + len(end)
        return self.text[start : self.at - len(end)]

    def _tool(self, form: CallForm, tools: Mapping[str, ToolSpec]) -> ToolSpec:
        self._match(_SPACE)
        start = self.at
        for name in sorted(tools, key=len, reverse=True):
            self.at = start + len(name)
            if self.text.startswith(name, start) and any(map(self.take, form.after_name)):
                return tools[name]
        raise ValueError("no such tool")

    def _tagged(self, tags: Arguments, parameters: JsonObject) -> JsonObject:
        arguments = {}
        while self.take(tags.before_key):
            key = self._until(tags.after_key[0])
            self.expect(tags.after_key[1:])
            # A value on lines of its own ends only at a closing tag on a line of its own.
            if tags.after_key.endswith("\n") and self.text.startswith("\n", self.at):
                self.at += 1
                raw = self._until(tags.after_value)
            else:
                raw = self._until(tags.after_value.strip("\n"))
            arguments[key] = _typed(raw, key, parameters)
        return arguments

    def _quoted(self, quote: str) -> Any:
        if self.take(quote):
            return self._until(quote)
        if self.take("["):
            items: list[Any] = []
            while not self.take("]"):
                self.expect("," if items else "")
                items.append(self._quoted(quote))
            return items
        if not self.take("{"):
            return self.json()
        members: JsonObject = {}
        while not self.take("}"):
            self.expect("," if members else "")
            self._match(_SPACE)
            key = self._until(quote) if self.take(quote) else self._match(_BARE_KEY)
            self.expect(":")
            members[key or ""] = self._quoted(quote)
        return members


def _typed(raw: str, key: str, parameters: JsonObject) -> Any:
    """Between tags, only the schema tells the number 1 from the string "1"."""
    try:
        value = _PYTHON[raw.strip()] if raw.strip() in _PYTHON else _DECODER.decode(raw)
        kinds = [
            kind
            for outer in schemas.branches(parameters, parameters)
            for branch in schemas.branches(_property(outer, key), parameters)
            for kind in schemas.types(branch)
            if raw not in schemas.choices(branch)
        ]
    except (ValueError, UsageError):
        return raw
    return value if not isinstance(value, str) and schemas.has_type(value, kinds) else raw


def _property(schema: JsonObject, key: str) -> Any:
    return schemas.properties(schema).get(key, schema.get("additionalProperties", True))
