"""Reading a request's body, within a limit."""

import codecs
import io
import re
from collections.abc import AsyncIterator
from itertools import islice
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from pydantic_core import from_json

from appliance.core.errors import TooLargeError, UsageError
from appliance.core.formats.parsing import validate
from appliance.core.value import JsonObject

MOST_BODY_BYTES = 16 * 1024 * 1024
MOST_VALUES = 250_000
"""Names and values in a body. Parsed, each takes up to twenty times its bytes, so those alone are no limit."""
_VALUE = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[{]|[\w.+-]++', re.DOTALL)

V = TypeVar("V", bound=BaseModel)

_described: list[type[BaseModel]] = []


async def chunks(request: Request, most: int, refusal: str) -> AsyncIterator[bytes]:
    if int(request.headers.get("content-length", 0)) > most:
        raise TooLargeError(refusal)
    async for chunk in request.stream():
        if (most := most - len(chunk)) < 0:
            raise TooLargeError(refusal)
        yield chunk


async def read_bytes(request: Request, most: int, refusal: str) -> bytes:
    body = io.BytesIO()
    async for chunk in chunks(request, most, refusal):
        body.write(chunk)
    return body.getvalue()


async def read_json(request: Request, most: int = MOST_BODY_BYTES, most_values: int = MOST_VALUES) -> bytes:
    """Not parsed yet, but known to be small enough for that."""
    body = await read_bytes(request, most, f"the request's body is over the limit of {most >> 20} MB")
    body = body.removeprefix(codecs.BOM_UTF8)
    if len(body) > most_values and any(islice(_VALUE.finditer(body), most_values, None)):
        raise TooLargeError(f"the request's body is over the limit of {most_values:,} names and values")
    return body


async def read_body(request: Request, kind: type[V], most: int = MOST_BODY_BYTES, most_values: int = MOST_VALUES) -> V:
    body = await read_json(request, most, most_values)
    try:
        return validate(kind, from_json(body or b"{}", allow_inf_nan=False), "the request")
    except ValueError as error:
        raise UsageError(f"the request's body is not valid JSON: {error}") from None


def takes(kind: type[BaseModel]) -> JsonObject:
    """For OpenAPI, which cannot see a body that `read_body` reads."""
    if kind not in _described:
        _described.append(kind)
    schema = {"$ref": f"#/components/schemas/In{kind.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def body_schemas() -> JsonObject:
    """What `takes` refers to."""
    kinds = [(kind, "validation") for kind in _described]
    found = models_json_schema(kinds, ref_template="#/components/schemas/In{model}")[1]  # type: ignore[arg-type]
    return {f"In{name}": schema for name, schema in found["$defs"].items()}
