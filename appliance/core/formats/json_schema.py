"""Checking JSON Schemas, and values against them. A `$ref` is resolved inside its own schema, and never fetched.

The owner's schemas are read strictly, as the draft that they name. Those that other makers' clients send with a model
request are read leniently: as the newest draft that takes them, and with patterns that Python may not understand.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, FormatChecker
from jsonschema.exceptions import SchemaError, ValidationError, best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from appliance.core.errors import UsageError
from appliance.core.value import JsonObject

Excuse = Callable[[ValidationError], bool]
"""Whether an error is to be passed over."""


def check_schema(schema: JsonObject, source: str, *, lenient: bool = False) -> None:
    fault = None
    if lenient:
        _, fault = _newest_draft(json.dumps(schema))
    else:
        try:
            _named_draft(schema).check_schema(schema)
        except SchemaError as error:
            fault = _describe(error)
    if fault:
        raise UsageError(f"{source} is not a valid JSON Schema: {fault}")


def violation(schema: JsonObject, value: Any) -> str | None:
    """What is wrong with the value, if anything."""
    try:
        return _worst_error(_named_draft(schema), schema, value, None)
    except (Unresolvable, RecursionError):
        raise UsageError("the schema has a `$ref` that does not resolve within it") from None
    except re.error as error:
        raise UsageError(f"the schema has a pattern that is not a regular expression: {error}") from None


def lenient_violation(schema: JsonObject, value: Any, excuse: Excuse) -> str | None:
    """The same, but a schema that cannot be applied finds nothing wrong."""
    draft, _ = _newest_draft(json.dumps(schema))
    if draft is None:
        return None
    try:
        return _worst_error(draft, schema, value, excuse)
    except (Unresolvable, RecursionError, re.error):
        return None


def options_of(schema: JsonObject | None) -> list[str]:
    """The words that an answer may be, if the schema says that and nothing else."""
    options = schema["enum"] if schema and schema.keys() == {"enum"} else []
    return options if all(isinstance(option, str) for option in options) else []


def _named_draft(schema: JsonObject) -> type[Validator]:
    """The draft that the schema names, since a later one would pass over some of its rules."""
    named = {"$schema": str(schema.get("$schema", ""))}
    return validator_for(named, default=Draft202012Validator)


@lru_cache(maxsize=256)
def _newest_draft(schema_json: str) -> tuple[type[Validator] | None, str | None]:
    """The newest draft that takes the schema, or else what is wrong with the schema."""
    schema = json.loads(schema_json)
    faults = []
    for draft in (Draft202012Validator, Draft7Validator, Draft4Validator):
        try:
            draft.check_schema(schema, format_checker=FormatChecker(formats=()))
        except SchemaError as error:
            faults.append(_describe(error))
        else:
            return draft, None
    return None, faults[0]


def _worst_error(draft: type[Validator], schema: JsonObject, value: Any, excuse: Excuse | None) -> str | None:
    # With an empty registry of its own, the validator never fetches a `$ref`.
    errors = draft(schema, registry=Registry()).iter_errors(value)
    worst = best_match(error for error in errors if excuse is None or not excuse(error))
    return None if worst is None else _describe(worst)


def _describe(error: ValidationError | SchemaError) -> str:
    message = error.message if len(error.message) < 300 else f"{error.message[:100]} … {error.message[-150:]}"
    return f"`{'.'.join(map(str, error.absolute_path))}`: {message}" if error.absolute_path else message
