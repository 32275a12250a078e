"""Reading JSON Schemas that clients wrote, and checking a finished value against one."""

from typing import Any
from urllib.parse import unquote

from jsonschema import ValidationError

from appliance.core.errors import UsageError
from appliance.core.formats.json_schema import lenient_violation
from appliance.core.value import JsonObject

TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
MAX_PARTS = 1024


def follow(reference: object, root: JsonObject) -> Any:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        raise UsageError(f"$ref {reference!r} must point inside the schema, as #/$defs/NAME does")
    node: Any = root
    for step in reference.split("/")[1:]:
        step = unquote(step).replace("~1", "/").replace("~0", "~")
        try:
            node = node[int(step) if isinstance(node, list) else step]
        except (LookupError, TypeError, ValueError):
            raise UsageError(f"$ref {reference!r} points at nothing") from None
    return node


def flatten(schema: Any, root: JsonObject) -> JsonObject:
    """One node with its `$ref` and `allOf` merged in. Where they clash, validation has the last word."""
    merged: JsonObject = {}
    parts = [schema]
    for part in parts:
        if isinstance(part, bool):
            continue
        if not isinstance(part, dict):
            raise UsageError(f"{str(part)[:80]!r} is not a schema")
        merged = merge({key: value for key, value in part.items() if key not in ("$ref", "allOf")}, merged)
        parts += ([follow(part["$ref"], root)] if "$ref" in part else []) + listed(part, "allOf")
        _limit(parts)
    return merged


def _limit(parts: list[Any]) -> None:
    if len(parts) > MAX_PARTS:
        raise UsageError(f"a schema refers only to itself, or combines more than {MAX_PARTS} others")


def merge(first: JsonObject, second: JsonObject) -> JsonObject:
    merged = first | second
    if "properties" in merged:
        merged["properties"] = properties(first) | properties(second)
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(required(first) + required(second)))
    return merged


def listed(schema: JsonObject, keyword: str) -> list[Any]:
    found = schema.get(keyword) or []
    if not isinstance(found, list):
        raise UsageError(f"`{keyword}` must be a list")
    return found


def properties(schema: JsonObject) -> JsonObject:
    found = schema.get("properties") or {}
    if not isinstance(found, dict):
        raise UsageError("`properties` must be an object")
    return found


def required(schema: JsonObject) -> list[str]:
    names = schema.get("required")
    # Older schemas say `required: true` on the property itself.
    return list(dict.fromkeys(map(str, names))) if isinstance(names, list) else []


def branches(schema: Any, root: JsonObject) -> list[JsonObject]:
    """The flat schemas of which a value must fit one."""
    found, parts = [], [flatten(schema, root)]
    for part in parts:
        keyword = "anyOf" if "anyOf" in part else "oneOf"
        if options := listed(part, keyword):
            shared = {key: value for key, value in part.items() if key != keyword}
            parts += (merge(shared, flatten(option, root)) for option in options)
            _limit(parts)
        else:
            found.append(part)
    return found


def types(schema: JsonObject) -> list[str]:
    declared = schema.get("type")
    if declared is None:
        return ["object"] if "properties" in schema else ["array"] if "items" in schema else list(TYPES)
    names = declared if isinstance(declared, list) else [declared]
    if not names or any(name not in TYPES for name in names):
        raise UsageError(f"type {declared!r} is not one of {', '.join(TYPES)}")
    return list(dict.fromkeys(names))


def type_of(value: object) -> str:
    return _KINDS.get(type(value), "null")


def has_type(value: object, names: list[str]) -> bool:
    kind = type_of(value)
    return kind in names or (kind == "integer" and "number" in names)


def choices(schema: JsonObject) -> list[Any]:
    """The values of `const` or `enum`. Those that contradict `type` are a slip in the schema, and are left out."""
    values = [schema["const"]] if "const" in schema else listed(schema, "enum")
    return [value for value in values if has_type(value, types(schema))]


def fault_in(value: Any, schema: JsonObject) -> str | None:
    """What is wrong with a finished value, by the whole schema, including the parts that a grammar cannot hold."""
    return lenient_violation(schema, value, excuse=_no_value_could_fit)


def _no_value_could_fit(error: ValidationError) -> bool:
    return error.validator == "enum" and isinstance(error.schema, dict) and not choices(error.schema)
