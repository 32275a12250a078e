"""llguidance grammars for values in a family's notation.

llguidance's own JSON compiler fixes the order of keys and knows only JSON, so here it gets just the scalars. An object
is a rule with a bit for each key, which takes the keys in any order and grows only with their number.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from llguidance import regex_to_lark

from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import Arguments

JSON = Arguments()
MAX_RULES = 20_000
MAX_LENGTH = 4096
MAX_ITEMS = 256
_TRACKED_KEYS = 64
_SCALAR_OPTIONS = {"whitespace_flexible": False, "lenient": True, "json_allow_general_unicode_escapes": True}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_ANYTHING = "/(?s:.*)/"
_BARE_KEY = r"[\w$.-]+"


def quoted(text: str) -> str:
    """A literal, in which nothing looks like a token's number."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f").replace("<[", "<\\u005b")


def regex(pattern: str) -> str:
    return f"/{regex_to_lark(pattern, '')}/"


class Rules:
    """A grammar in the making. Its methods return expressions that refer to the rules that they added."""

    def __init__(self, symbols: Mapping[str, int]) -> None:
        self._symbols = symbols
        self._lines: list[str] = []
        self._names: dict[str, str] = {}
        self._count = 0

    def name(self) -> str:
        self._count += 1
        if self._count > MAX_RULES:
            raise UsageError(f"the schemas need more than {MAX_RULES} grammar rules")
        return f"r{self._count}"

    def define(self, head: str, *options: str) -> None:
        self._lines.append(f"{head}: " + "\n  | ".join(options))

    def rule(self, body: str, *, lazy: bool = False, terminal: bool = False) -> str:
        if body not in self._names:
            self._names[body] = self.name().upper() if terminal else self.name()
            self.define(self._names[body] + ("[lazy]" if lazy else ""), body)
        return self._names[body]

    def literal(self, marked: str) -> str:
        parts = filter(None, re.split("([\ud800-\udfff])", marked))
        return " ".join(f"<[{self._symbols[p]}]>" if p in self._symbols else quoted(p) for p in parts) or '""'

    def json_literal(self, text: str) -> str:
        """Split as `Values` splits JSON. The lexer never backs up, so rival readings must break at the same places."""
        return " ".join(map(quoted, re.findall('"[^"]*"(?:: )?|, |.', text)))

    def until(self, text: str, end: str) -> str:
        """Text that fits a terminal, and then its end."""
        if end[0] in self._symbols:
            return f"{self.rule(text, terminal=True)} {self.literal(end)}"
        return self.rule(f"{self.rule(text, terminal=True)} {quoted(end)}", lazy=True)

    def finish(self, *options: str) -> str:
        return "\n".join([f"start: {' | '.join(options)}", *self._lines])


class Values:
    """Rules for the values of one schema. With `loose`, only their shape is held, and validation does the rest."""

    def __init__(
        self, rules: Rules, root: JsonObject, notation: Arguments = JSON, *, loose: bool = False, ordered: bool = False
    ) -> None:
        """With `ordered`, an object whose keys are all required has them in the schema's order, so they are forced."""
        self._ordered = ordered
        self._rules, self._root, self._notation, self._loose = rules, root, notation, loose
        self._quote = notation.quote
        self._comma, self._colon = (",", ":") if self._quote else (", ", ": ")
        self._seen: dict[str, str] = {}

    def arguments(self, close: str) -> str:
        """A call's arguments, followed by the expression `close`."""
        options = []
        for schema in schemas.branches(self._root, self._root):
            if "object" not in schemas.types(schema):
                raise UsageError("parameters must be of type object")
            if "properties" in schema and not schema.keys() & {"additionalProperties", "patternProperties"}:
                schema = schema | {"additionalProperties": False}
            tagged = self._notation.style == "tagged"
            options.append(self._tags(schema, close) if tagged else f"{self._object(schema)} {close}")
        return f"({' | '.join(options)})"

    def value(self, schema: Any) -> str:
        # Named before it is built, so that a schema may refer to itself.
        key = json.dumps(schema)
        if key not in self._seen:
            name = self._seen[key] = self._rules.name()
            branches = schemas.branches(schema, self._root)
            self._rules.define(name, *dict.fromkeys(option for b in branches for option in self._options(b)))
        return self._seen[key]

    def _options(self, schema: JsonObject) -> list[str]:
        if choices := schemas.choices(schema):
            return [self._rules.literal(self._write(choice)) for choice in choices]
        return [self._typed(schema, kind) for kind in schemas.types(schema)]

    def _typed(self, schema: JsonObject, kind: str) -> str:
        if kind == "object":
            return self._object(schema)
        if kind == "array":
            return self._array(schema)
        if kind in ("boolean", "null"):
            return '("true" | "false")' if kind == "boolean" else '"null"'
        if kind == "string" and self._quote:
            return f"{self._rules.literal(self._quote)} {self._rules.until(self._raw(schema), self._quote)}"
        scalar = {"type": kind, **self._limits(schema, kind), "x-guidance": _SCALAR_OPTIONS}
        return self._rules.rule(f"%json {json.dumps(scalar)}")

    def _limits(self, schema: JsonObject, kind: str) -> JsonObject:
        if self._loose:
            return {}
        if kind != "string":
            return {key: schema[key] for key in _BOUNDS if key in schema}
        lengths = {key: schema[key] for key in ("minLength", "maxLength") if _within(schema.get(key), MAX_LENGTH)}
        return lengths | {key: schema[key] for key in ("pattern", "format") if isinstance(schema.get(key), str)}

    def _raw(self, schema: JsonObject) -> str:
        """A terminal for a string that is written without escapes."""
        limits = self._limits(schema, "string")
        parts = []
        if limits.keys() & {"minLength", "maxLength"}:
            parts.append(f"/(?s:.{{{limits.get('minLength', 0)},{limits.get('maxLength', '')}}})/")
        if pattern := limits.get("pattern"):
            before = "" if pattern.startswith("^") else "(?s:.*)"
            after = "" if pattern.endswith("$") else "(?s:.*)"
            parts.append(regex(f"{before}(?:{pattern.removeprefix('^').removesuffix('$')}){after}"))
        return " & ".join(parts) or _ANYTHING

    def _array(self, schema: JsonObject) -> str:
        items = schema.get("items", True)
        leading = items if isinstance(items, list) else schemas.listed(schema, "prefixItems")
        comma = quoted(self._comma)
        least, most = (
            schema[key] if not self._loose and _within(schema.get(key), MAX_ITEMS) else None
            for key in ("minItems", "maxItems")
        )
        if most == 0:
            return '"[]"'
        first = [self.value(item) for item in leading or [items]]
        body = f" {comma} ".join(first)
        if (not leading or isinstance(items, dict)) and (most is None or most > len(first)):
            more = f"{max((least or 0) - len(first), 0)},{'' if most is None else most - len(first)}"
            body += f" ({comma} {self.value(items)}){{{more}}}"
        return f'"[" {body} "]"' if least or leading else f'"[" ({body})? "]"'

    def _object(self, schema: JsonObject) -> str:
        declared, needed, other = _members(schema)
        keys = {name: self._key(name) + self._colon for name in declared}
        members = [f"{self._rules.literal(keys[name])} {self.value(inner)}" for name, inner in declared.items()]
        if self._ordered and other is None and needed == len(declared):
            by_name = dict(zip(declared, members, strict=True))
            listed = (by_name[name] for name in schemas.properties(schema) | declared if name in by_name)
            return '"{" ' + f" {quoted(self._comma)} ".join(listed) + ' "}"'
        extra = None
        if other is not None:
            shape = _BARE_KEY if self._quote else r'"([^"\\\x00-\x1f]|\\["\\/bfnrt])*"'
            known = [key for name, key in keys.items() if not self._quote or re.fullmatch(_BARE_KEY, name)]
            extra = f"{self._other_key(regex(shape + self._colon), known)} {self.value(other)}"
        return '"{" ' + self._any_order(members, needed, extra, quoted(self._comma), '"}"')

    def _tags(self, schema: JsonObject, close: str) -> str:
        declared, needed, other = _members(schema)
        literal, before, after = self._rules.literal, self._notation.before_key, self._notation.after_key
        members = [f"{literal(before)} {literal(name + after)} {self._tagged(s)}" for name, s in declared.items()]
        extra = None
        if other is not None:
            text = re.split("[\ud800-\udfff]", after)[0]
            key = self._other_key(f"{regex(_BARE_KEY)} {quoted(text)}", [name + text for name in declared])
            extra = f"{literal(before)} {key} {literal(after[len(text) :])} {self._tagged(other)}"
        return self._any_order(members, needed, extra, "", close)

    def _tagged(self, schema: Any) -> str:
        """One argument between tags, with its closing tag."""
        literal, end = self._rules.literal, self._notation.after_value
        options = []
        for branch in schemas.branches(schema, self._root):
            if choices := schemas.choices(branch):
                options += [literal((c if isinstance(c, str) else self._write(c)) + end) for c in choices]
                continue
            for kind in schemas.types(branch):
                if kind == "string":
                    options.append(self._rules.until(self._raw(branch), end))
                else:
                    # Qwen's templates write these as Python does, and its models write them both ways.
                    python = {"boolean": ' | "True" | "False"', "null": ' | "None"'}.get(kind, "")
                    options.append(f"({self._typed(branch, kind)}{python}) {literal(end)}")
        # Free text covers every other value, and the lexer cannot follow both at once.
        free = self._rules.until(_ANYTHING, end)
        return free if free in options else f"({' | '.join(options)})"

    def _other_key(self, shape: str, known: list[str]) -> str:
        body = f"({shape}) & ~({' | '.join(map(quoted, known))})" if known else shape
        return self._rules.rule(body, terminal=True)

    def _any_order(self, members: list[str], needed: int, extra: str | None, comma: str, close: str) -> str:
        """Each member once at most, the first `needed` of them without fail, and `extra` any number of times."""
        if not members and extra is None:
            return close
        member, rest = self._rules.name(), self._rules.name()
        tracked, untracked = members[:_TRACKED_KEYS], members[_TRACKED_KEYS:] + ([extra] if extra else [])
        self._rules.define(
            f"{member}::_",
            *(f"{body} {rest}::set_bit({bit}) %if bit_clear({bit})" for bit, body in enumerate(tracked)),
            *(f"{body} {rest}::_" for body in untracked),
        )
        enough = f" %if is_ones([0:{min(needed, _TRACKED_KEYS)}])" if needed else ""
        more = "" if untracked else f" %if not(is_ones([0:{len(tracked)}]))"
        self._rules.define(f"{rest}::_", self._rules.rule(close) + enough, f"{comma} {member}::_{more}")
        return f"{member}::0x0" if needed else f"({member}::0x0 | {close})"

    def _key(self, name: str) -> str:
        return name if self._quote and re.fullmatch(_BARE_KEY, name) else self._write(name)

    def _write(self, value: Any) -> str:
        if isinstance(value, dict):
            members = (self._key(key) + self._colon + self._write(inner) for key, inner in value.items())
            return "{" + self._comma.join(members) + "}"
        if isinstance(value, list):
            return "[" + self._comma.join(map(self._write, value)) + "]"
        if isinstance(value, str) and self._quote:
            return self._quote + value + self._quote
        return json.dumps(value, ensure_ascii=False)


def _members(schema: JsonObject) -> tuple[JsonObject, int, Any]:
    """The declared properties with the required first, how many those are, and the schema of any other key.

    An object that lists its keys gets no others unless it asks for them, which lets the last key be forced.
    """
    declared, needed = schemas.properties(schema), schemas.required(schema)
    ordered = {name: declared.get(name, True) for name in needed}
    ordered |= {name: inner for name, inner in declared.items() if inner is not False}
    other = True if "patternProperties" in schema else schema.get("additionalProperties", not declared)
    return ordered, len(needed), None if other is False else other


def _within(bound: object, limit: int) -> bool:
    return type(bound) is int and 0 <= bound <= limit
