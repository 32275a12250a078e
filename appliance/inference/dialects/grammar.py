"""llguidance grammars for values in a family's notation.

llguidance's own JSON compiler fixes the order of keys and knows only JSON, so here it gets just the scalars. An object
is a rule with a bit for each key, which takes the keys in any order and grows only with their number.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas
from appliance.inference.dialects.family import Arguments
from appliance.inference.dialects.rules import Rules, common_start, quoted, regex
from appliance.inference.dialects.writing import BARE_KEY, write_key, write_value

JSON = Arguments()
MAX_LENGTH = 4096
MAX_ITEMS = 256
_TRACKED_KEYS = 64
_SCALAR_OPTIONS = {"whitespace_flexible": False, "lenient": True, "json_allow_general_unicode_escapes": True}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_ANYTHING = "/(?s:.*)/"
_PYTHON_STRING = "|".join(rf"{quote}([^{quote}\\]|\\(?s:.))*{quote}" for quote in "'\"")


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
            if self._notation.style == "tagged":
                options.append(self._tags(schema, close))
            elif self._notation.style == "python":
                options.append(self._keywords(schema, close))
            else:
                options.append(f"{self._object(schema)} {close}")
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
            return [self._either(self._spellings(choice)) for choice in choices]
        return [self._typed(schema, kind) for kind in schemas.types(schema)]

    def _typed(self, schema: JsonObject, kind: str) -> str:
        if kind == "object":
            return self._object(schema)
        if kind == "array":
            return self._array(schema)
        if kind in ("boolean", "null"):
            values = (True, False) if kind == "boolean" else (None,)
            return self._either([text for value in values for text in self._spellings(value)])
        if kind == "string" and self._notation.python:
            return self._rules.rule(regex(_PYTHON_STRING), terminal=True)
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
        keys = {name: self._keys(name) for name in declared}
        members = [f"{self._either(keys[name])} {self.value(inner)}" for name, inner in declared.items()]
        if self._ordered and other is None and needed == len(declared):
            by_name = dict(zip(declared, members, strict=True))
            listed = (by_name[name] for name in schemas.properties(schema) | declared if name in by_name)
            return '"{" ' + f" {quoted(self._comma)} ".join(listed) + ' "}"'
        extra = None
        if other is not None:
            shape = BARE_KEY if self._quote else r'"([^"\\\x00-\x1f]|\\["\\/bfnrt])*"'
            if self._notation.python:
                shape = f"({_PYTHON_STRING})"
            known = [key for name in keys if not self._quote or re.fullmatch(BARE_KEY, name) for key in keys[name]]
            extra = f"{self._other_key(regex(shape + self._colon), known)} {self.value(other)}"
        return '"{" ' + self._any_order(members, needed, extra, quoted(self._comma), '"}"')

    def _keywords(self, schema: JsonObject, close: str) -> str:
        declared, needed, other = _members(schema)
        members = [f"{quoted(name + '=')} {self.value(inner)}" for name, inner in declared.items()]
        extra = None
        if other is not None:
            key = self._other_key(regex(BARE_KEY + "="), [f"{name}=" for name in declared])
            extra = f"{key} {self.value(other)}"
        return self._any_order(members, needed, extra, quoted(self._comma), close)

    def _tags(self, schema: JsonObject, close: str) -> str:
        declared, needed, other = _members(schema)
        literal, tags = self._rules.literal, self._notation
        # The part of `after_key` that is the same for every type.
        after = common_start(*map(tags.after_key_for, schemas.TYPES))
        before = literal(tags.before_key)
        members = [f"{before} {literal(name + after)} {self._tagged(inner, after)}" for name, inner in declared.items()]
        extra = None
        if other is not None:
            text = re.split("[\ud800-\udfff]", after)[0]
            key = self._other_key(f"{regex(BARE_KEY)} {quoted(text)}", [name + text for name in declared])
            extra = f"{before} {key} {literal(after[len(text) :])} {self._tagged(other, after)}"
        return self._any_order(members, needed, extra, "", close)

    def _tagged(self, schema: Any, written: str) -> str:
        """The rest of one argument's opening tag after `written`, its value, and its closing tag."""
        by_tag: dict[str, list[str]] = {}
        for branch in schemas.branches(schema, self._root):
            for kind, option in self._tagged_values(branch):
                by_tag.setdefault(self._notation.after_key_for(kind).removeprefix(written), []).append(option)
        # Free text covers every other value, and the lexer cannot follow both at once.
        free = self._rules.until(_ANYTHING, self._notation.after_value)
        alternatives = []
        for tag, options in by_tag.items():
            values = free if free in options else f"({' | '.join(options)})"
            alternatives.append(f"{self._rules.literal(tag)} {values}" if tag else values)
        return f"({' | '.join(alternatives)})"

    def _tagged_values(self, schema: JsonObject) -> Iterator[tuple[str, str]]:
        """Each type that a flat schema allows, and the expression for such a value with its closing tag."""
        literal, end = self._rules.literal, self._notation.after_value
        if choices := schemas.choices(schema):
            for choice in choices:
                texts = [choice] if isinstance(choice, str) else self._spellings(choice)
                yield schemas.type_of(choice), self._either([text + end for text in texts])
            return
        for kind in schemas.types(schema):
            if kind == "string":
                yield kind, self._rules.until(self._raw(schema), end)
            else:
                # Qwen's templates write these as Python does, and its models write them both ways.
                python = {"boolean": ' | "True" | "False"', "null": ' | "None"'}.get(kind, "")
                yield kind, f"({self._typed(schema, kind)}{python}) {literal(end)}"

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

    def _keys(self, name: str) -> list[str]:
        """The ways to write an object's key, with its colon."""
        spellings = [write_key(name, self._notation)] if self._quote else self._spellings(name)
        return [spelling + self._colon for spelling in spellings]

    def _spellings(self, value: Any) -> list[str]:
        spellings = [write_value(value, self._notation)]
        if self._notation.python and repr(value) not in spellings:
            spellings.append(repr(value))
        return spellings

    def _either(self, texts: list[str]) -> str:
        return f"({' | '.join(map(self._rules.literal, texts))})"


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
