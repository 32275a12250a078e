"""Checking a finished value against its whole schema, including the parts that a grammar cannot hold."""

import json
import re
from functools import lru_cache
from typing import Any

from jsonschema import (
    Draft4Validator,
    Draft7Validator,
    Draft202012Validator,
    FormatChecker,
    SchemaError,
    ValidationError,
)
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from appliance.core.errors import UsageError
from appliance.core.value import JsonObject
from appliance.inference.dialects import schemas


@lru_cache(maxsize=256)
def _validator(source: str) -> Validator | str:
    """A validator of the newest draft that takes the schema, or what is wrong with it."""
    schema = json.loads(source)
    faults = []
    for draft in (Draft202012Validator, Draft7Validator, Draft4Validator):
        try:
            draft.check_schema(schema, format_checker=FormatChecker(formats=()))
        except SchemaError as error:
            faults.append(_describe(error))
        else:
            # With a registry of its own, it never fetches a $ref.
            return draft(schema, registry=Registry())
    return faults[0]


def check_schema(schema: JsonObject) -> None:
    if isinstance(fault := _validator(json.dumps(schema)), str):
        raise UsageError(f"the JSON schema is not valid: {fault}")


def fault_in(value: Any, schema: JsonObject) -> str | None:
    """What is wrong with the value. A schema that cannot be applied finds nothing, and the grammar has to do."""
    validator = _validator(json.dumps(schema))
    if isinstance(validator, str):
        return None
    try:
        error = best_match(error for error in validator.iter_errors(value) if not _impossible(error))
    except (Unresolvable, re.error, RecursionError):
        return None
    return _describe(error) if error else None


def _impossible(error: ValidationError) -> bool:
    return error.validator == "enum" and isinstance(error.schema, dict) and not schemas.choices(error.schema)


def _describe(error: ValidationError | SchemaError) -> str:
    message = error.message if len(error.message) < 200 else f"{error.message[:80]} ... {error.message[-100:]}"
    return f"`{'.'.join(map(str, error.absolute_path))}`: {message}" if error.absolute_path else message
