"""Users' JSON Schemas. A `$ref` is resolved inside its own schema, and never fetched."""

from typing import Any

import jsonschema
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from appliance.core.errors import UsageError
from appliance.core.value import JsonObject


def _draft(schema: JsonObject) -> type[Validator]:
    """The draft that the schema names, since a later one would pass over some of its rules."""
    named = {"$schema": str(schema.get("$schema", ""))}
    return validator_for(named, default=jsonschema.Draft202012Validator)


def check_schema(schema: JsonObject, source: str) -> None:
    try:
        _draft(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UsageError(f"{source} is not a valid JSON Schema: {error.message[:200]}") from None


def options_of(schema: JsonObject | None) -> list[str]:
    """The words that an answer may be, if the schema says that and nothing else."""
    options = schema["enum"] if schema and schema.keys() == {"enum"} else []
    return options if all(isinstance(option, str) for option in options) else []


def violation(schema: JsonObject, value: Any) -> str | None:
    try:
        error = best_match(_draft(schema)(schema, registry=Registry()).iter_errors(value))
    except (Unresolvable, RecursionError):
        raise UsageError("the schema has a `$ref` that does not resolve within it") from None
    if error is None:
        return None
    message = error.message if len(error.message) < 300 else f"{error.message[:100]} … {error.message[-150:]}"
    return f"`{'.'.join(map(str, error.absolute_path))}`: {message}" if error.absolute_path else message
