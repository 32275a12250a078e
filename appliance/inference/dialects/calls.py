"""Reading calls in a family's syntax. Spacing is forgiven, since recovered calls had no grammar to hold them."""

import ast
import json
import re
import secrets
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from appliance.core.chat import ToolCall, ToolSpec
from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import ID, NAME, VARYING, CallForm
from appliance.inference.dialects.writing import BARE_KEY

SHORT_ID = "[A-Za-z0-9]{9}"
_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"\s*")
_BARE_KEY = re.compile(r"[^\s:,{}\[\]]+")
_ID = re.compile(r'\w*"')
_PYTHON = {"True": True, "False": False, "None": None}
_KEYWORD = re.compile(r"[^\s=,()]+")
_PYTHON_STRING = re.compile(r"""('{3}|"{3}|'|")(?:[^\\]|\\.)*?\1""", re.DOTALL)


@dataclass(frozen=True)
class Reading:
    calls: list[ToolCall]
    """The whole calls, up to the first that is not."""
    end: int
    whole: bool


def make_call(name: str, arguments: object, written: str = "") -> ToolCall:
    """Raises ValueError for what no client could be sent: infinity, or half of a surrogate pair."""
    if not isinstance(arguments, dict):
        raise ValueError("arguments must be an object")
    json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    # Results must carry the id that the model wrote, but a model may write the same one twice.
    unique = f"{secrets.token_hex(8)}_{written}" if re.fullmatch(SHORT_ID, written) else None
    return ToolCall(id=f"call_{unique or secrets.token_hex(12)}", name=name, arguments=arguments)


def written_id(call_id: str) -> str | None:
    """The id that the model gave a call, if `make_call` could keep it."""
    found = re.fullmatch(f"call_[0-9a-f]+_({SHORT_ID})", call_id)
    return found[1] if found else None


def read_calls(text: str, start: int, form: CallForm, tools: Mapping[str, ToolSpec]) -> Reading:
    reader = Reader(text, start)
    calls: list[ToolCall] = []
    end = start
    try:
        reader.expect(form.open + form.first)
        if form.last.strip() and reader.take(form.last):
            return Reading([], reader.at, True)
        while not calls or reader.take_again(form):
            calls.append(reader.call(form, tools))
            end = reader.at
        reader.expect(form.last)
    except (ValueError, RecursionError):
        return Reading(calls, end, False)
    return Reading(calls, reader.at, True)


@lru_cache(maxsize=4096)
def _spaced(literal: str) -> re.Pattern[str]:
    patterns = []
    for part in re.findall(r"\$?\w+|\S", literal):
        pattern = VARYING.get(part, re.escape(part))
        patterns.append(r"\s*" + (f"({pattern})" if part == ID else pattern))
    return re.compile("".join(patterns))


@lru_cache(maxsize=256)
def loose_end(form: CallForm) -> re.Pattern[str]:
    """A value's closing tag without the line breaks that are due, as Qwen often writes it.

    It counts only before the next argument or the call's end, so a value may still hold such a tag, as XML does.
    """
    tags = form.arguments
    following = "|".join(
        re.escape(part.split()[0]) if part.strip() else r"\Z" for part in (tags.before_key, form.close)
    )
    line_break = r"\n?" if tags.after_value.startswith("\n") else ""
    return re.compile(rf"{line_break}{re.escape(tags.after_value.strip())}\s*(?={following})")


def with_due_line_breaks(text: str, form: CallForm) -> str:
    """Calls with their values closed as the grammar has it."""
    tags = form.arguments
    if tags.after_value.startswith("\n"):
        before, after, end = map(re.escape, (tags.before_key, tags.after_key, tags.after_value.strip()))
        text = re.sub(rf"({before}{BARE_KEY}{after})(?={end})", "\\1\n", text)
    return loose_end(form).sub(lambda _: tags.after_value, text)


class Reader:
    """A position in text. Its methods raise ValueError where the text does not fit."""

    def __init__(self, text: str, at: int = 0) -> None:
        self.text, self.at = text, at
        self._id = ""

    def take(self, literal: str) -> bool:
        found = _spaced(literal).match(self.text, self.at)
        if found is None:
            return False
        self.at = found.end()
        if found.lastindex:
            self._id = found[1]
        return True

    def take_again(self, form: CallForm) -> bool:
        """Pass on to a further call, if one begins here."""
        if form.again is None:
            return False
        if form.again.strip():
            return self.take(form.again)
        return _spaced(form.before_name).match(self.text, self.at) is not None

    def expect(self, literal: str) -> None:
        if not self.take(literal):
            raise ValueError(f"expected {literal!r}")

    def items_until(self, close: str) -> Iterator[None]:
        """Stop before each item of a list that has been opened, for the caller to read it."""
        separator = ""
        while not self.take(close):
            self.expect(separator)
            separator = ","
            yield

    def skip_spaces(self) -> None:
        self.match(_SPACE)

    def json(self) -> Any:
        self.skip_spaces()
        value, self.at = _DECODER.raw_decode(self.text, self.at)
        return value

    def call(self, form: CallForm, tools: Mapping[str, ToolSpec]) -> ToolCall:
        self.expect(form.before_name)
        tool = self._tool(form, tools)
        if form.arguments.style == "tagged":
            arguments = self._tagged(form, tool.parameters)
        elif form.arguments.style == "python":
            arguments = self.keywords()
        else:
            arguments = self._quoted(form.arguments.quote) if form.arguments.quote else self.json()
        if form.before_id and self.take(form.before_id):
            self._id = (self.match(_ID) or "")[:-1]
        self.expect(form.close)
        return make_call(tool.name, arguments, self._id)

    def match(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.at)
        if found is None:
            return None
        self.at = found.end()
        return found[0]

    def _until(self, end: str) -> str:
        start, self.at = self.at, self.text.index(end, self.at) + len(end)
        return self.text[start : self.at - len(end)]

    def _tool(self, form: CallForm, tools: Mapping[str, ToolSpec]) -> ToolSpec:
        self.skip_spaces()
        start = self.at
        for name in sorted(tools, key=len, reverse=True):
            self.at = start + len(name)
            endings = (after.replace(NAME, name) for after in form.after_name)
            if self.text.startswith(name, start) and any(map(self.take, endings)):
                return tools[name]
        raise ValueError("no such tool")

    def _tagged(self, form: CallForm, parameters: JsonObject) -> JsonObject:
        tags, arguments = form.arguments, {}
        while self.take(tags.before_key):
            key = self._until(tags.after_key[0])
            if not any(self.take(after[1:]) for after in (tags.after_key, *dict(tags.after_key_by_type).values())):
                raise ValueError("expected the end of a key")
            if tags.around_text and self.text.startswith(tags.around_text[0], self.at):
                self.at += len(tags.around_text[0])
                arguments[key] = self._until(tags.around_text[1] + tags.after_value)
                continue
            if tags.after_key.endswith("\n") and self.text.startswith("\n", self.at):
                self.at += 1
            end = re.compile(f"{re.escape(tags.after_value)}|{loose_end(form).pattern}").search(self.text, self.at)
            if end is None:
                raise ValueError("expected the end of a value")
            arguments[key] = _typed(self.text[self.at : end.start()], key, parameters)
            self.at = end.end()
        return arguments

    def keywords(self) -> JsonObject:
        arguments = {}
        self.skip_spaces()
        while key := self.match(_KEYWORD):
            self.expect("=")
            arguments[key] = self.python()
            if not self.take(","):
                break
            self.skip_spaces()
        return arguments

    def python(self) -> Any:
        """A value as Python or JSON spells it."""
        self.skip_spaces()
        if string := self.match(_PYTHON_STRING):
            return _python_string(string)
        if self.take("["):
            return [self.python() for _ in self.items_until("]")]
        if self.take("{"):
            members: JsonObject = {}
            for _ in self.items_until("}"):
                key = str(self.python())
                self.expect(":")
                members[key] = self.python()
            return members
        for word, value in _PYTHON.items():
            if self.take(word):
                return value
        return self.json()

    def _quoted(self, quote: str) -> Any:
        if self.take(quote):
            return self._until(quote)
        if self.take("["):
            return [self._quoted(quote) for _ in self.items_until("]")]
        if not self.take("{"):
            return self.json()
        members: JsonObject = {}
        for _ in self.items_until("}"):
            self.skip_spaces()
            key = self._until(quote) if self.take(quote) else self.match(_BARE_KEY)
            self.expect(":")
            members[key or ""] = self._quoted(quote)
        return members


def _python_string(literal: str) -> Any:
    # Models write line breaks inside any quotes, and backslashes that escape nothing.
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.literal_eval(literal.replace("\r", "\\r").replace("\n", "\\n"))
        except SyntaxError:
            raise ValueError("not a string") from None


def _whole_value(raw: str) -> Any:
    try:
        return _DECODER.decode(raw)
    except ValueError:
        reader = Reader(raw)
        value = reader.python()
        if raw[reader.at :].strip():
            raise
        return value


def _typed(raw: str, key: str, parameters: JsonObject) -> Any:
    """Between tags, only the schema tells the number 1 from the string "1"."""
    try:
        value = _whole_value(raw)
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
