"""Turning the owner's TOML and JSON into values, with errors that name the key at fault."""

import difflib
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from appliance.core.errors import TooLargeError, UsageError

MAX_BYTES = 1024 * 1024
_MOST_PROBLEMS = 1000

V = TypeVar("V", bound=BaseModel)


def decode(content: bytes, source: str) -> str:
    if len(content) > MAX_BYTES:
        raise TooLargeError(f"{source} is larger than the limit of 1 MB")
    if b"\0" in content:
        raise UsageError(f"{source} is not UTF-8 (it has NUL bytes, as UTF-16 does); save it as UTF-8")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{source} is not UTF-8 (at byte {error.start}); save it as UTF-8") from None


def parse_toml(kind: type[V], content: bytes, source: str) -> V:
    try:
        return validate(kind, tomllib.loads(decode(content, source)), source)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{source} is not valid TOML: {error}") from None


def parse_json(kind: type[V], content: bytes, source: str) -> V:
    try:
        return validate(kind, from_json(decode(content, source), allow_inf_nan=False), source)
    except ValueError as error:
        raise UsageError(f"{source} is not valid JSON: {error}") from None


def validate(kind: type[V], data: object, source: str) -> V:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise UsageError(f"{source}: {explain(kind, error)}") from None


def explain(kind: type[BaseModel], error: ValidationError) -> str:
    # A misspelt key also shows as a missing one, and the misspelling is the useful half.
    problem = min(_problems(error), key=lambda problem: problem["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        *outer, last = map(str, problem["loc"])
        if len(outer) == 2 and last[:1].isdigit() and isinstance(problem["input"], dict):
            return f'unknown key `{key}`; a name with a dot needs quotes, as in [{outer[0]}."{outer[1]}.{last}"]'
        known = _keys_at(kind, problem["loc"][:-1])
        nearest = difflib.get_close_matches(str(problem["loc"][-1]).lower(), known, n=1, cutoff=0)
        return f"unknown key `{key}`" + (f"; the nearest is `{nearest[0]}`" if nearest else "")
    if problem["type"] == "missing":
        return f"`{key}` is missing"
    if problem["type"] == "model_type":
        problem["msg"] = problem["msg"].partition(" or instance of")[0]
    message = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
    return f"`{key}`: {message}" if key else message


def _problems(error: ValidationError) -> list[ErrorDetails]:
    """Of very many only the first few, since as objects they would take a hundred times the size of the input."""
    if error.error_count() <= _MOST_PROBLEMS:
        return error.errors()
    text = error.json(include_url=False, include_context=False, include_input=False)
    first = from_json(text[:MAX_BYTES], allow_partial=True)[:-1]
    return [problem | {"input": None} for problem in first] or error.errors()


def _keys_at(kind: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    steps = iter(location)
    for step in steps:
        if field := {field.alias or name: field for name, field in kind.model_fields.items()}.get(str(step)):
            kind = next(_values_in(field.annotation), kind)
            if getattr(field.annotation, "__origin__", None) is dict:
                next(steps, None)
    return [field.alias or name for name, field in kind.model_fields.items()]


def _values_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _values_in(inner)
